"""A level set driven by bias-field fuzzy c-means, with size classes (after Edulapuram et al. 2017)."""

from collections.abc import Sequence

import cv2
import numpy as np

from nucleiflow.core.kernel import kernel
from nucleiflow.segmentation.filters import disc, smoothed, to_px
from nucleiflow.segmentation.members import BaseVoter, Patch, State, Vote
from nucleiflow.segmentation.members.histogram import above
from nucleiflow.segmentation.morphology import filled_holes
from nucleiflow.settings.members import LevelSet

BIAS_UM, BIAS_ROUNDS = 7.0, 2
CENTRE_ROUNDS = 6
TIME_STEP, CURVATURE_WEIGHT = 0.5, 0.2
NUCLEUS_RADIUS_UM = 4.0
# From and to this many times a nucleus's area, and the radius in pixels at which the class is opened.
SIZE_CLASSES = ((0.1, 0.5, 0), (0.5, 2, 1), (2, 10, 2))


def nuclear_membership(level: np.ndarray, centres: Sequence[float]) -> np.ndarray:
    """How far each `level` belongs to the upper of two `centres`, from 0 to 1, at fuzziness 2."""
    low, high = (level - centres[0]) ** 2, (level - centres[1]) ** 2
    return low / (low + high + 1e-6)


def without_bias(patch: Patch, centres: Sequence[float]) -> np.ndarray:
    """The haematoxylin of `patch`, less a smooth field of its departures from the two `centres`.

    The field is subtracted, not divided out, because optical density is a logarithm already.
    """
    level = corrected = patch.haematoxylin.astype(np.float32)
    for _ in range(BIAS_ROUNDS):
        nuclear = nuclear_membership(corrected, centres)
        low, high = (1 - nuclear) ** 2 * patch.analysed, nuclear**2 * patch.analysed
        residuals = low * (level - centres[0]) + high * (level - centres[1])
        corrected = level - smoothed(residuals, BIAS_UM) / (smoothed(low + high, BIAS_UM) + 1e-6)
    return corrected


def by_size_class(mask: np.ndarray) -> np.ndarray:
    """Opens each piece of the uint8 `mask` by its size class, drops those in none, and fills holes."""
    _, pieces, statistics, _ = cv2.connectedComponentsWithStats(mask, connectivity=4)
    sizes = statistics[:, cv2.CC_STAT_AREA] / (np.pi * to_px(NUCLEUS_RADIUS_UM) ** 2)
    united = np.zeros_like(mask)
    for low, high, radius_px in SIZE_CLASSES:
        chosen = mask * ((sizes >= low) & (sizes < high)).take(pieces.astype(int))
        united |= cv2.morphologyEx(chosen, cv2.MORPH_OPEN, disc(radius_px))
    return filled_holes(united, to_px(NUCLEUS_RADIUS_UM))


class Voter(BaseVoter[LevelSet]):
    """Fits two centres of haematoxylin, and moves a level set by each pixel's membership of them."""

    def fit(self, samples: Sequence[Patch]) -> State:
        levels = np.concatenate([[0, 255], *(p.haematoxylin[p.analysed] for p in samples)])
        centres = np.percentile(levels, [30, 95]).tolist()
        for _ in range(CENTRE_ROUNDS):
            corrected = np.concatenate([centres, *(without_bias(p, centres)[p.analysed] for p in samples)])
            nuclear = nuclear_membership(corrected, centres)
            centres = [
                round(float(np.average(corrected, weights=u**2 + 1e-9)), 2) for u in (1 - nuclear, nuclear)
            ]
        return {"centres": centres}

    def vote(self, state: State, patch: Patch) -> Vote:
        low, high = state["centres"]
        # Beyond the centres a membership falls back towards a half, and the darkest nuclei would fade.
        force = 2 * nuclear_membership(without_bias(patch, (low, high)).clip(low, high), (low, high)) - 1
        surface, moved = force.copy(), force.copy()
        for _ in range(self.spec.steps):
            _move(surface, force, moved)
            surface, moved = moved, surface
        return Vote(by_size_class(above(patch.signal, 0) * (surface > 0)))


@kernel
def _move(surface: np.ndarray, force: np.ndarray, out: np.ndarray) -> None:
    """One step of the level set, which is positive inside nuclei.

    `surface`, `force` and `out` are float32 (h, w). The border of `out` is left as it is.
    """
    for y in range(1, surface.shape[0] - 1):
        up, row, down, push, moved = surface[y - 1], surface[y], surface[y + 1], force[y], out[y]
        for x in range(len(row) - 2):
            here = row[x + 1]
            dx, dy = (row[x + 2] - row[x]) / 2, (down[x + 1] - up[x + 1]) / 2
            dxx, dyy = row[x + 2] + row[x] - 2 * here, down[x + 1] + up[x + 1] - 2 * here
            dxy = (down[x + 2] + up[x] - down[x] - up[x + 2]) / 4
            slope = dx * dx + dy * dy + 1e-2
            curvature = (dxx * dy * dy - 2 * dxy * dx * dy + dyy * dx * dx) / (slope * np.sqrt(slope))
            speed = push[x + 1] + CURVATURE_WEIGHT * curvature
            moved[x + 1] = here + TIME_STEP * speed / (np.pi * (1 + here * here))
