"""Finds the nucleus under each mark, and accounts for every mark that has none."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress

import numpy as np
import shapely
from scipy.spatial import KDTree
from scipy.stats import binom

from nucleiflow.errors import InputError
from nucleiflow.features.outlines import Outlines
from nucleiflow.slides.annotations.marks import Mark, describe_counts

REACH_UM = 1.0  # A mark this near an outline is taken as meant for it, unless another lies inside.
SAME_SPOT_UM = 0.5
ASIDE_UM = 20.0  # Marks are moved this far, to learn how many would hit a nucleus by chance.
# Marks are astray if they do worse than this beyond doubt, and little better than chance.
_POOR_HIT_SHARE = 0.8
_DOUBT = 0.01


def polygons(outlines: Outlines) -> np.ndarray:
    """The shape of each of `outlines`."""
    offsets = outlines.ring_starts, outlines.part_starts, outlines.starts
    return shapely.from_ragged_array(shapely.GeometryType.MULTIPOLYGON, outlines.points, offsets)


def probes_px(places_px: np.ndarray, mpp: float) -> np.ndarray:
    """(5, n, 2): the n `places_px`, and then the same moved aside in each direction. `mpp` is their scale."""
    return places_px + np.array([(0, 0), (1, 0), (-1, 0), (0, 1), (0, -1)])[:, None] * ASIDE_UM / mpp


class MarkedNuclei:
    """The nuclei of one slide or field, under its marks.

    Args:
        shapes: Of the nuclei, in level-0 pixels.
        marks: The marks.
        places_px: (marks, 2), their x and y at level 0.
        mpp: Micrometres per pixel.
    """

    def __init__(self, shapes: np.ndarray, marks: Sequence[Mark], places_px: np.ndarray, mpp: float) -> None:
        self._tree, self.marks, self._places_px, self._mpp = shapely.STRtree(shapes), marks, places_px, mpp
        (hits, nuclei), gaps = self._tree.query_nearest(
            shapely.points(places_px), REACH_UM / mpp, return_distance=True, all_matches=False
        )
        is_taken = (gaps > 0) & np.isin(nuclei, nuclei[gaps == 0])
        self.nuclei = np.full(len(marks), -1)
        """For each mark, the index of its nucleus, or -1."""
        self.nuclei[hits[~is_taken]] = nuclei[~is_taken]

    def are_astray(self) -> bool:
        """Whether the marks lie on nuclei little more often than they would by chance."""
        hits, *aside = (
            len(np.unique(self._tree.query(shapely.points(probes), "intersects")[0]))
            for probes in probes_px(self._places_px, self._mpp)
        )
        count, by_chance = len(self.marks), np.mean(aside)
        return hits < by_chance + (count - by_chance) / 4 and binom.cdf(hits, count, _POOR_HIT_SHARE) < _DOUBT

    def types(self, used: np.ndarray, ledger: "Ledger") -> dict[int, str]:
        """The type of each marked nucleus by its index, from the marks that are `used`. Fills `ledger`."""
        marks = list(compress(self.marks, used))
        for first, second in sorted(KDTree(self._places_px[used]).query_pairs(SAME_SPOT_UM / self._mpp)):
            if marks[first].type_name != marks[second].type_name:
                raise InputError(
                    f"One spot has two types: {marks[first]}, and {marks[second]}. Delete one of the marks."
                )
        by_nucleus = defaultdict(list)
        for mark, nucleus in zip(marks, self.nuclei[used].tolist(), strict=True):
            by_nucleus[nucleus].append(mark)
        ledger.marks.update(mark.type_name for mark in marks)
        ledger.missed += by_nucleus.pop(-1, [])
        types = {}
        for nucleus, own in sorted(by_nucleus.items()):
            if len({mark.type_name for mark in own}) > 1:
                ledger.conflicting += own
            else:
                types[nucleus] = own[0].type_name
                ledger.repeats += len(own) - 1
        return types


@dataclass
class Ledger:
    """What became of the marks of all slides."""

    marks: Counter[str] = field(default_factory=Counter)
    """By type."""
    missed: list[Mark] = field(default_factory=list)
    conflicting: list[Mark] = field(default_factory=list)
    repeats: int = 0
    left_out: Counter[str] = field(default_factory=Counter)
    """Things that are not marks, by a plural."""
    notes: list[str] = field(default_factory=list)

    def sentences(self) -> list[str]:
        """One for each reason that something was not learnt from."""
        sentences = list(self.notes)
        if +self.left_out:
            sentences.append(f"Not taken as marks: {describe_counts(self.left_out)}.")
        reasons = {"hit no nucleus": self.missed, "share a nucleus with another type": self.conflicting}
        for reason, marks in reasons.items():
            if marks:
                by_type = describe_counts(Counter(sorted(mark.type_name for mark in marks)))
                share = f"{len(marks):,} of {self.marks.total():,} marks"
                sentences.append(f"Left out {share}, which {reason}: {by_type}. The first is {marks[0]}.")
        if self.repeats:
            sentences.append(f"Marks that repeat another on the same nucleus: {self.repeats:,}.")
        return sentences
