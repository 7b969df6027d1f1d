"""Optical density in and around each nucleus, and how its chromatin is laid out."""

import math

import numpy as np

from nucleiflow.core.grid import ANALYSIS_MPP
from nucleiflow.core.kernel import kernel
from nucleiflow.features.catalogue import PERCENTILES
from nucleiflow.features.cutouts import QUANTUM_OD, Cutouts, Pixels
from nucleiflow.stain.reference import StainReference

# A density takes 24 bits, which leaves the top of a sort key to tell nuclei apart.
_SPARE_BITS, _SORTED_AT_ONCE = 8, 128


def intensity_features(
    cutouts: Cutouts, area_um2: np.ndarray, reference: StainReference
) -> dict[str, np.ndarray]:
    """The stain, chromatin and ring columns for `cutouts`, given their level-0 `area_um2` and `reference`."""
    haematoxylin, second, name = cutouts.haematoxylin, cutouts.second, reference.dyes.second_name
    nuclei, rims, rings = cutouts.nuclei, cutouts.rims, cutouts.rings
    ranked = _ranked(haematoxylin, nuclei)
    features = {
        **_distribution("haematoxylin", ranked, nuclei, area_um2),
        **_distribution(name, _ranked(second, nuclei), nuclei, area_um2),
    }
    mean = features["haematoxylin_mean_od"]
    fraction, dense, pale = _otsu_classes(ranked, nuclei.starts, mean)
    offset_px = _mass_offset(haematoxylin, nuclei.at, nuclei.starts, cutouts.starts, cutouts.widths)
    ring_mean, ring_sd = _mean_and_sd(haematoxylin, rings.at, rings.starts)
    ring_second_mean, ring_second_sd = _mean_and_sd(second, rings.at, rings.starts)
    return features | {
        "chromatin_fraction": fraction,
        "chromatin_dense_od": dense,
        "chromatin_pale_od": pale,
        "chromatin_margination_od": _mean_and_sd(haematoxylin, rims.at, rims.starts)[0] - mean,
        "chromatin_offset_um": offset_px * ANALYSIS_MPP,
        "ring_area_um2": rings.sizes * ANALYSIS_MPP**2,
        "ring_haematoxylin_mean_od": ring_mean,
        "ring_haematoxylin_sd_od": ring_sd,
        f"ring_{name}_mean_od": ring_second_mean,
        f"ring_{name}_sd_od": ring_second_sd,
        "ring_contrast_od": mean - ring_mean,
        "haematoxylin_mean_normalised": mean / reference.haematoxylin_od,
        "haematoxylin_sd_normalised": features["haematoxylin_sd_od"] / reference.haematoxylin_od,
        f"{name}_mean_normalised": features[f"{name}_mean_od"] / reference.second_od,
        f"{name}_p25_normalised": features[f"{name}_p25_od"] / reference.second_od,
    }


def _ranked(plane: np.ndarray, pixels: Pixels) -> np.ndarray:
    """Each nucleus's values in ascending order. numpy sorts many at once faster than a kernel sorts each."""
    keys = _sort_keys(plane, pixels.at, pixels.starts)
    for group in np.split(keys, pixels.starts[::_SORTED_AT_ONCE]):
        group.sort()
    keys <<= _SPARE_BITS
    return keys * (QUANTUM_OD / 2**_SPARE_BITS)


def _distribution(
    stain: str, ranked: np.ndarray, pixels: Pixels, area_um2: np.ndarray
) -> dict[str, np.ndarray]:
    mean, sd, skewness, kurtosis = _four_moments(ranked, pixels.starts)
    first, last = pixels.starts[:-1], pixels.sizes - 1
    share, whole = np.modf(np.outer(list(PERCENTILES.values()), last) / 100)
    below = first + whole.astype(np.int64)
    percentiles = ranked[below] + share * (ranked[np.minimum(below + 1, first + last)] - ranked[below])
    return {
        f"{stain}_mean_od": mean,
        f"{stain}_sd_od": sd,
        **{f"{stain}_{name}_od": values for name, values in zip(PERCENTILES, percentiles, strict=True)},
        f"{stain}_skewness": skewness,
        f"{stain}_kurtosis": kurtosis,
        f"{stain}_integrated_od_um2": mean * area_um2,
    }


@kernel
def _sort_keys(plane: np.ndarray, at: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """int32 (pixels,): each density in quanta, with its nucleus's place in the group in the top bits.

    Args:
        plane: float32 (cutout pixels,).
        at: uint64 (pixels,), into `plane`.
        starts: int64 (n + 1,), into `at`.
    """
    keys = np.empty(len(at), np.int32)
    for i in range(len(starts) - 1):
        own, offset = keys[starts[i] :], (i % _SORTED_AT_ONCE) << (32 - _SPARE_BITS)
        for k, pixel in enumerate(at[starts[i] : starts[i + 1]]):
            own[k] = offset + int(plane[pixel] / QUANTUM_OD)
    return keys


@kernel
def _four_moments(values: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """float64 (4, n): mean, standard deviation, skewness and excess kurtosis.

    `values` is float64 (pixels,), and `starts`, int64 (n + 1,), cuts it into nuclei.
    """
    out = np.zeros((4, len(starts) - 1))
    for i in range(len(starts) - 1):
        own = values[starts[i] : starts[i + 1]]
        total = second = third = fourth = 0.0
        for value in own:
            total += value
        out[0, i] = mean = total / len(own)
        for value in own:
            square = (value - mean) * (value - mean)
            second, third, fourth = second + square, third + square * (value - mean), fourth + square * square
        if second > 0:
            out[1, i] = sd = math.sqrt(second / len(own))
            out[2, i], out[3, i] = third / (second * sd), fourth / (second * sd * sd) - 3
    return out


@kernel
def _mean_and_sd(plane: np.ndarray, at: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """float64 (2, n): the mean and standard deviation of each list of pixels; NaN for an empty one.

    Args:
        plane: float32 (cutout pixels,).
        at: uint64 (pixels,), into `plane`.
        starts: int64 (n + 1,), into `at`.
    """
    out = np.full((2, len(starts) - 1), np.nan)
    for i in range(len(starts) - 1):
        total = squares = 0.0
        for pixel in at[starts[i] : starts[i + 1]]:
            value = np.float64(plane[pixel])
            total, squares = total + value, squares + value * value
        n = starts[i + 1] - starts[i]
        if n:
            out[0, i], out[1, i] = total / n, math.sqrt(max(squares * n - total * total, 0.0)) / n
    return out


@kernel
def _otsu_classes(ranked: np.ndarray, starts: np.ndarray, means: np.ndarray) -> np.ndarray:
    """float64 (3, n): the upper class's share and mean, and the lower's mean, by trying every split.

    Args:
        ranked: float64 (pixels,), ascending within each nucleus.
        starts: int64 (n + 1,), into `ranked`.
        means: float64 (n,).
    """
    out = np.empty((3, len(means)))
    for i in range(len(means)):
        own, mean = ranked[starts[i] : starts[i + 1]], means[i]
        deficit = best = best_deficit = 0.0
        best_lower = len(own)
        for lower in range(1, len(own)):
            deficit += mean - own[lower - 1]
            between = deficit * deficit / (lower * (len(own) - lower))
            if between > best:
                best, best_deficit, best_lower = between, deficit, lower
        upper = len(own) - best_lower
        out[0, i], out[1, i] = upper / len(own), mean + best_deficit / max(upper, 1)
        out[2, i] = mean - best_deficit / best_lower
    return out


@kernel
def _mass_offset(
    plane: np.ndarray, at: np.ndarray, starts: np.ndarray, cutout_starts: np.ndarray, widths: np.ndarray
) -> np.ndarray:
    """float64 (n,): the pixels from the plain centroid to the one weighted by positive density.

    Args:
        plane: float32 (cutout pixels,).
        at: uint64 (pixels,), into `plane`.
        starts: int64 (n + 1,), into `at`.
        cutout_starts: int64 (n + 1,), into `plane`.
        widths: int64 (n,), of the cutouts.
    """
    out = np.zeros(len(widths))
    for i, width in enumerate(widths):
        own = at[starts[i] : starts[i + 1]]
        mass = mass_y = mass_x = sum_y = sum_x = 0.0
        for pixel in own:
            y, x = divmod(np.uint32(np.int64(pixel) - cutout_starts[i]), np.uint32(width))
            weight = max(np.float64(plane[pixel]), 0.0)
            mass, mass_y, mass_x = mass + weight, mass_y + weight * y, mass_x + weight * x
            sum_y, sum_x = sum_y + y, sum_x + x
        if mass > 0:
            out[i] = math.hypot(mass_y / mass - sum_y / len(own), mass_x / mass - sum_x / len(own))
    return out
