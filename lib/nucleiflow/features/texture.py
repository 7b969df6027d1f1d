"""Gradient and grey-level co-occurrence (Haralick et al. 1973) of haematoxylin."""

import math

import numpy as np

from nucleiflow.features.catalogue import GLCM_MEANINGS, GLCM_STEPS_PX
from nucleiflow.features.footprints import Layout
from nucleiflow.grid import ANALYSIS_MPP
from nucleiflow.kernel import kernel, subkernel

# Fixed levels, not stretched over each nucleus's range, so that a smooth nucleus has little contrast.
LEVELS = 64
LEVELS_PER_OD = 20


def texture_features(haematoxylin: np.ndarray, layout: Layout) -> dict[str, np.ndarray]:
    nuclei, rims = layout.nuclei, layout.rims
    mean, sd, greatest = _slopes(haematoxylin, nuclei.at, nuclei.starts, layout.width)
    features = {
        "gradient_mean_od_per_um": mean,
        "gradient_sd_od_per_um": sd,
        "gradient_max_od_per_um": greatest,
        "gradient_rim_od_per_um": _slopes(haematoxylin, rims.at, rims.starts, layout.width)[0],
    }
    levels = np.zeros(len(haematoxylin), np.uint8)
    levels[nuclei.at] = np.clip(haematoxylin.take(nuclei.at) * np.float64(LEVELS_PER_OD), 0, LEVELS - 1)
    for scale, step_px in GLCM_STEPS_PX.items():
        values = _cooccurrence(levels, layout.labels, nuclei.at, nuclei.starts, layout.width, step_px)
        features.update(zip([f"glcm_{scale}_{name}" for name in GLCM_MEANINGS], values.T, strict=True))
    return features


@kernel
def _slopes(plane: np.ndarray, at: np.ndarray, starts: np.ndarray, width: int) -> np.ndarray:
    """Mean, standard deviation and greatest value of the gradient's length."""
    out = np.empty((3, len(starts) - 1))
    for i in range(len(starts) - 1):
        total = squares = greatest = 0.0
        for pixel in at[starts[i] : starts[i + 1]]:
            dy = (plane[pixel + width] - plane[pixel - width]) / np.float64(2 * ANALYSIS_MPP)
            dx = (plane[pixel + 1] - plane[pixel - 1]) / np.float64(2 * ANALYSIS_MPP)
            square = dy * dy + dx * dx
            total, squares, greatest = total + math.sqrt(square), squares + square, max(greatest, square)
        n = starts[i + 1] - starts[i]
        out[0, i], out[1, i] = total / n, math.sqrt(max(squares * n - total * total, 0.0)) / n
        out[2, i] = math.sqrt(greatest)
    return out


@kernel
def _cooccurrence(
    levels: np.ndarray, labels: np.ndarray, at: np.ndarray, starts: np.ndarray, width: int, step: int
) -> np.ndarray:
    """One symmetric matrix a nucleus, from pairs of its own pixels along rows, columns and diagonals."""
    out = np.empty((len(starts) - 1, 8))
    counts = np.zeros((LEVELS, LEVELS), np.int64)
    for i in range(len(out)):
        lowest, highest, pairs = LEVELS, 0, 0
        for pixel in at[starts[i] : starts[i + 1]]:
            level = levels[np.uint64(pixel)]
            lowest, highest = min(lowest, level), max(highest, level)
            for direction in (1, width - 1, width, width + 1):
                other = np.uint64(pixel + step * direction)
                is_pair = labels[other] == i + 1
                counts[level, levels[other]] += is_pair
                pairs += is_pair
        if pairs == 0:  # Too small to have texture.
            counts[lowest, lowest] = pairs = 1
        _describe_and_clear(counts, lowest, highest, pairs, out[i])
    return out


@subkernel
def _describe_and_clear(counts: np.ndarray, lowest: int, highest: int, pairs: int, out: np.ndarray) -> None:
    """Fills `out` in the order of GLCM_MEANINGS."""
    contrast = dissimilarity = homogeneity = energy = entropy = likeliest = 0.0
    level_sum = square_sum = 0
    for a in range(highest - lowest + 1):
        for b in range(a + 1):
            i, j = lowest + a, lowest + b
            count = counts[i, j] + counts[j, i] * (a != b)
            if count:
                counts[i, j] = counts[j, i] = 0
                share = count / pairs
                p = share if a == b else share / 2
                contrast, dissimilarity = contrast + share * (a - b) ** 2, dissimilarity + share * (a - b)
                homogeneity += share / (1 + (a - b) ** 2)
                energy, entropy, likeliest = (
                    energy + share * p,
                    entropy - share * math.log2(p),
                    max(likeliest, p),
                )
                level_sum, square_sum = level_sum + count * (a + b), square_sum + count * (a * a + b * b)
    variance = square_sum / (2 * pairs) - (level_sum / (2 * pairs)) ** 2
    out[0], out[1], out[2], out[3], out[4] = contrast, dissimilarity, homogeneity, energy, entropy
    out[5], out[6], out[7] = likeliest, 1 - contrast / (2 * variance) if variance > 0 else 1.0, variance
