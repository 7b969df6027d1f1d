"""Which fields a slide's page shows: a typical one, and those where each kind of error is likeliest."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from nucleiflow.report.scan import TableScan
from nucleiflow.stain.density import Glass
from nucleiflow.stores.inspection import Overview

FIELD_UM = 128
_FIELDS, _FIELDS_SEARCHED_FOR_MISSES = 6, 12
_FULL, _LEAST_FULL = 0.8, 0.4  # of the fullest candidate's share of tissue
_LEAST_CROWDING = 0.15  # In emptier fields, dark spots are mostly keratin or debris.
_LEAST_SCORE = 0.05  # one nucleus, or a twentieth of a field


class Tissue(NamedTuple):
    """What the overview shows of each candidate field."""

    stained: np.ndarray  # the share that was analysed, and is not a gap in the tissue
    usable: np.ndarray  # the share that is also in focus and unfolded
    darkness: np.ndarray  # the mean density of red there, which nuclear stains absorb and eosin hardly does

    @classmethod
    def of(cls, overview: Overview, glass: Glass, shape: tuple[int, ...]) -> "Tissue":
        """From a slide's `overview` and `glass`, for the grid of candidates, which has that `shape`."""
        density = np.log10(np.array(glass, np.float32) / overview.rgb.clip(1))
        total, analysed = density.sum(2), overview.masks["tissue"]
        stained = analysed & (total >= 0.5 * np.median(total[analysed])) if analysed.any() else analysed
        usable, side = stained & overview.masks["usable"], FIELD_UM / overview.um_per_px
        corners = [
            (np.arange(count) * side).astype(int).clip(0, size - 1)
            for count, size in zip(shape, analysed.shape, strict=True)
        ]

        def means(image: np.ndarray) -> np.ndarray:
            window = (max(round(side), 1),) * 2
            blurred = cv2.blur(
                image.astype(np.float32), window, anchor=(0, 0), borderType=cv2.BORDER_CONSTANT
            )
            return blurred[np.ix_(*corners)]

        return cls(means(stained), means(usable), means(usable * density[..., 0]))


def choose_fields(
    found: TableScan, tissue: Tissue, count_misses: Callable[[Sequence[int]], np.ndarray]
) -> list[tuple[str, int]]:
    """Up to six different fields that are full of tissue.

    Errors are counted, not averaged, so a speck of debris with one false nucleus is never the worst field.

    Args:
        found: The nuclei in each candidate, on a grid of `FIELD_UM`.
        tissue: The tissue in each.
        count_misses: For some candidates, how many nuclei each seems to have without an outline.

    Returns:
        The title of each field, and its flat index in that grid.
    """
    candidates = _fullest(tissue.stained.ravel())
    if not len(candidates):
        return []
    tallies = found.sharp, found.spoilt, found.doubt, found.odd
    sharp, spoilt, doubt, odd = (tally.sums.ravel()[candidates] for tally in tallies)
    stained, usable, darkness = (values.ravel()[candidates] for values in tissue)
    excess_doubt = doubt - sharp * doubt.sum() / max(sharp.sum(), 1)
    is_sharp, crowding = usable >= stained / 2, _ranks(sharp + spoilt, sharp + spoilt)

    # Reading pixels is slow, so misses are sought only where there is more stain than the nuclei explain.
    known = np.column_stack([usable, sharp])
    unexplained = darkness - known @ np.linalg.lstsq(known, darkness)[0]
    cellular = np.flatnonzero(is_sharp & (crowding > _LEAST_CROWDING))
    searched = cellular[np.argsort(-unexplained[cellular], kind="stable")[:_FIELDS_SEARCHED_FOR_MISSES]]
    misses = np.zeros(len(candidates))
    misses[searched] = count_misses(candidates[searched].tolist())

    titles = defaultdict(list)
    for title, score in {
        "most crowded": sharp,
        "oddest shapes": odd,
        "likeliest misses": misses,
        "most doubtful": excess_doubt,
        "out of focus or folded": stained - usable,
    }.items():
        if score.max() > _LEAST_SCORE and len(candidates) > 1:
            titles[score.argmax()].append(title)
    atypical = np.hypot(crowding - 0.5, _ranks(excess_doubt, sharp) - 0.5) - stained
    rest = [i for i in np.lexsort((atypical, ~is_sharp)) if i not in titles][: _FIELDS - len(titles)]
    typical = [i for i in rest if stained[i] >= _FULL * stained.max()] or rest[:1]
    chosen = {i: ["typical"] for i in typical} | titles
    return [(", ".join(words).capitalize(), int(candidates[i])) for i, words in chosen.items()]


def _fullest(shares: np.ndarray) -> np.ndarray:
    """The indices of the full candidates. A small or thin section has few, so the next best join them."""
    enough = np.sort(shares)[::-1][: 2 * _FIELDS][-1]
    least = np.clip(enough, _LEAST_FULL * shares.max(), _FULL * shares.max())
    return np.flatnonzero(shares >= max(least, 1e-6))


def _ranks(values: np.ndarray, nuclei: np.ndarray) -> np.ndarray:
    """For each field, the share of all `nuclei` that are in fields of lower `values`, with half its own."""
    order, weights = values.argsort(kind="stable"), nuclei + 1
    return (weights[order].cumsum()[order.argsort()] - weights / 2) / weights.sum()
