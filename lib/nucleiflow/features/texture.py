"""Gradient and grey-level co-occurrence (Haralick et al. 1973) of haematoxylin."""

import math

import numpy as np

from nucleiflow.core.grid import ANALYSIS_MPP
from nucleiflow.core.kernel import kernel, leaf
from nucleiflow.features.catalogue import GLCM_MEANINGS, GLCM_NORMALISED, GLCM_STEPS_PX
from nucleiflow.features.cutouts import Cutouts

# Fixed levels, not stretched over each nucleus's range, so that a smooth nucleus has little contrast.
LEVELS = 64
LEVELS_PER_OD = 20
LEVELS_PER_REFERENCE = 16


def texture_features(cutouts: Cutouts, reference_od: float) -> dict[str, np.ndarray]:
    """The gradient and co-occurrence columns for `cutouts`, whose slide's haematoxylin is `reference_od`."""
    nuclei, rims, widths = cutouts.nuclei, cutouts.rims, cutouts.widths
    mean, sd, greatest = _slopes(cutouts.haematoxylin, nuclei.at, nuclei.starts, widths)
    features = {
        "gradient_mean_od_per_um": mean,
        "gradient_sd_od_per_um": sd,
        "gradient_max_od_per_um": greatest,
        "gradient_rim_od_per_um": _slopes(cutouts.haematoxylin, rims.at, rims.starts, widths)[0],
        "gradient_mean_normalised": mean / reference_od,
    }
    log2 = np.log2(np.arange(8 * nuclei.sizes.max(initial=0) + 1).clip(1))

    def described(levels: np.ndarray, scale: str) -> dict[str, np.ndarray]:
        values = _cooccurrence(levels, nuclei.at, nuclei.starts, widths, GLCM_STEPS_PX[scale], log2)
        return dict(zip(GLCM_MEANINGS, values.T, strict=True))

    raw_levels = _levels(cutouts.haematoxylin, nuclei.at, float(LEVELS_PER_OD))
    for scale in GLCM_STEPS_PX:
        features |= {f"glcm_{scale}_{name}": values for name, values in described(raw_levels, scale).items()}
    normalised = described(
        _levels(cutouts.haematoxylin, nuclei.at, LEVELS_PER_REFERENCE / reference_od), "fine"
    )
    return features | {f"glcm_fine_{name}_normalised": normalised[name] for name in GLCM_NORMALISED}


@kernel
def _slopes(plane: np.ndarray, at: np.ndarray, starts: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """float64 (3, n): mean, standard deviation and greatest length of the gradient, in OD per micrometre.

    Args:
        plane: float32 (cutout pixels,).
        at: uint64 (pixels,), into `plane`.
        starts: int64 (n + 1,), into `at`.
        widths: int64 (n,), of the cutouts.
    """
    out = np.empty((3, len(widths)))
    for i in range(len(widths)):
        down, across = np.uint64(widths[i]), np.uint64(1)
        total = squares = greatest = 0.0
        for pixel in at[starts[i] : starts[i + 1]]:
            dy = (plane[pixel + down] - plane[pixel - down]) / np.float64(2 * ANALYSIS_MPP)
            dx = (plane[pixel + across] - plane[pixel - across]) / np.float64(2 * ANALYSIS_MPP)
            square = dy * dy + dx * dx
            total, squares, greatest = total + math.sqrt(square), squares + square, max(greatest, square)
        n = starts[i + 1] - starts[i]
        out[0, i], out[1, i] = total / n, math.sqrt(max(squares * n - total * total, 0.0)) / n
        out[2, i] = math.sqrt(greatest)
    return out


@kernel
def _levels(plane: np.ndarray, at: np.ndarray, levels_per_od: float) -> np.ndarray:
    """uint8 (cutout pixels,): the grey level of `plane`, float32, at the pixels `at`, uint64 (pixels,).

    The other pixels get one more level, LEVELS, so that counting pairs needs no test. It is never read.
    """
    levels = np.full(len(plane), LEVELS, np.uint8)
    for pixel in at:
        levels[pixel] = min(max(int(np.float64(plane[pixel]) * levels_per_od), 0), LEVELS - 1)
    return levels


@kernel
def _cooccurrence(
    levels: np.ndarray, at: np.ndarray, starts: np.ndarray, widths: np.ndarray, step: int, log2: np.ndarray
) -> np.ndarray:
    """Describes one symmetric matrix a nucleus, of its own pixels' pairs along rows, columns and diagonals.

    Args:
        levels: uint8 (cutout pixels,), from `_levels`.
        at: uint64 (pixels,), into `levels`.
        starts: int64 (n + 1,), into `at`.
        widths: int64 (n,), of the cutouts.
        step: The rows or columns between the pixels of a pair.
        log2: float64 (8 * most pixels + 1,), the logarithm of every possible count.

    Returns:
        float64 (n, 8), in the order of GLCM_MEANINGS.
    """
    out = np.empty((len(widths), 8))
    counts = np.zeros((LEVELS, LEVELS + 1), np.int32)
    for i, width in enumerate(widths):
        lowest, highest = LEVELS, 0
        for pixel in at[starts[i] : starts[i + 1]]:
            level = levels[pixel]
            lowest, highest = min(lowest, level), max(highest, level)
            for direction in (1, width - 1, width, width + 1):
                counts[level, levels[pixel + np.uint64(step * direction)]] += 1
        _describe_and_clear(counts[lowest : highest + 1, lowest : highest + 1], log2, out[i])
    return out


@leaf
def _describe_and_clear(counts: np.ndarray, log2: np.ndarray, out: np.ndarray) -> None:
    """Fills `out`, float64 (8,), in the order of GLCM_MEANINGS, a diagonal of the matrix at a time.

    `counts` is int32 (levels, levels), not yet symmetric, and is zeroed. `log2` is as for `_cooccurrence`.
    """
    pairs = contrast = dissimilarity = energy = likeliest = level_sum = square_sum = 0
    homogeneity = information = 0.0
    for d in range(len(counts)):
        diagonal = 0
        for low in range(len(counts) - d):
            a, b = np.uint64(low), np.uint64(low + d)
            entry = counts[a, b] + counts[b, a]
            counts[a, b] = counts[b, a] = 0
            count = entry if d else entry // 2
            diagonal, energy, likeliest = diagonal + count, energy + count * entry, max(likeliest, entry)
            level_sum, square_sum = level_sum + count * (2 * low + d), square_sum + count * (2 * low + d) ** 2
            information += count * log2[np.uint64(entry)]
        pairs, contrast, dissimilarity = (
            pairs + diagonal,
            contrast + diagonal * d * d,
            dissimilarity + diagonal * d,
        )
        homogeneity += diagonal / (1 + d * d)
    if pairs == 0:  # Too small to have texture: as if constant.
        pairs, energy, likeliest, homogeneity, information = 1, 2, 2, 1.0, 1.0
    variance = (square_sum + contrast) / (4 * pairs) - (level_sum / (2 * pairs)) ** 2
    out[0], out[1], out[2] = contrast / pairs, dissimilarity / pairs, homogeneity / pairs
    out[3], out[4] = energy / (2 * pairs * pairs), max(log2[2 * pairs] - information / pairs, 0.0)
    out[5], out[7] = likeliest / (2 * pairs), variance
    out[6] = 1 - out[0] / (2 * variance) if variance > 0 else 1.0
