"""Intensity, ring and texture features, against the same sums done slowly with other libraries."""

import numpy as np
import pytest
from scipy import ndimage, stats
from skimage.color import separate_stains
from skimage.feature import graycomatrix, graycoprops
from skimage.filters import threshold_otsu
from skimage.morphology import disk

import nucleiflow
from nucleiflow.features.catalogue import PERCENTILES
from nucleiflow.stain.density import STAINS, UNMIX

GLASS = (243, 241, 244)


@pytest.fixture(scope="module")
def nuclei(field):
    """The row and the mask of each nucleus."""
    table = nucleiflow.measure(*field, mpp=0.5, glass=GLASS)
    return [(row, field[1] == row["nucleus_id"]) for row in table.to_dict("records")]


@pytest.fixture(scope="module")
def stains(field):
    densities = np.log10(np.array(GLASS) / np.maximum(field[0], 1)) @ np.linalg.inv(STAINS)
    return {"haematoxylin": densities[..., 0], "eosin": densities[..., 1]}


def assert_has(row, expected, tolerance=1e-4):
    assert {name: row[name] for name in expected} == pytest.approx(expected, abs=tolerance, nan_ok=True)


def rim_of(mask):
    return mask & ~ndimage.binary_erosion(mask)


def test_stains_are_unmixed_as_in_scikit_image(field):
    rgb, labels = field
    # It takes logarithms to the base 10^6.
    haematoxylin = 6 * separate_stains(rgb, UNMIX)[..., 0]
    table = nucleiflow.measure(rgb, labels, mpp=0.5, glass=(255, 255, 255))
    expected = [haematoxylin[labels == i].mean() for i in table["nucleus_id"]]
    assert table["haematoxylin_mean_od"].tolist() == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("stain", ["haematoxylin", "eosin"])
def test_distributions(nuclei, stains, stain):
    for row, mask in nuclei:
        values = stains[stain][mask]
        expected = {f"{name}_od": np.percentile(values, rank) for name, rank in PERCENTILES.items()}
        expected |= {"mean_od": values.mean(), "sd_od": values.std(), "integrated_od_um2": values.sum() / 4}
        if len(values) > 3:
            expected |= {"skewness": stats.skew(values), "kurtosis": stats.kurtosis(values)}
        assert_has(row, {f"{stain}_{name}": value for name, value in expected.items()}, 1e-3)


def test_chromatin(nuclei, stains):
    haematoxylin = stains["haematoxylin"]
    for row, mask in nuclei:
        values = haematoxylin[mask]
        if len(values) > 3:
            distinct, counts = np.unique(values, return_counts=True)
            dense = values > threshold_otsu(hist=(counts, distinct))
            shift = np.subtract(
                ndimage.center_of_mass(haematoxylin.clip(0) * mask), ndimage.center_of_mass(mask)
            )
            expected = {
                "chromatin_fraction": dense.mean(),
                "chromatin_dense_od": values[dense].mean(),
                "chromatin_pale_od": values[~dense].mean(),
                "chromatin_margination_od": haematoxylin[rim_of(mask)].mean() - values.mean(),
                "chromatin_offset_um": np.hypot(*shift) / 2,
            }
            assert_has(row, expected)


def test_rings_leave_out_other_nuclei(field, nuclei, stains):
    for row, mask in nuclei:
        ring = ndimage.binary_dilation(mask, disk(4)) & (field[1] == 0)
        expected = {"ring_area_um2": ring.sum() / 4}
        for stain, plane in stains.items():
            expected |= {
                f"ring_{stain}_mean_od": plane[ring].mean(),
                f"ring_{stain}_sd_od": plane[ring].std(),
            }
        expected["ring_contrast_od"] = (
            stains["haematoxylin"][mask].mean() - stains["haematoxylin"][ring].mean()
        )
        assert_has(row, expected)


def test_gradient(nuclei, stains):
    slope = np.hypot(*np.gradient(np.pad(stains["haematoxylin"], 1, "edge"), 0.5))[1:-1, 1:-1]
    for row, mask in nuclei:
        own = slope[mask]
        expected = {"mean": own.mean(), "sd": own.std(), "max": own.max(), "rim": slope[rim_of(mask)].mean()}
        assert_has(row, {f"gradient_{name}_od_per_um": value for name, value in expected.items()})


@pytest.mark.parametrize(("scale", "step"), [("fine", 1), ("coarse", 2)])
def test_cooccurrence(nuclei, stains, scale, step):
    exact = stains["haematoxylin"] * 20
    checked = 0
    for row, mask in nuclei:
        if mask.sum() < 20 or np.abs(exact[mask] - exact[mask].round()).min() < 1e-4:
            continue  # A value on the border between two levels could go either way.
        levels = np.where(mask, exact.clip(0, 63), 64).astype(np.uint8)
        straight = graycomatrix(levels, [step], [0, np.pi / 2], 65, symmetric=True)
        diagonal = graycomatrix(levels, [step * np.sqrt(2)], [np.pi / 4, 3 * np.pi / 4], 65, symmetric=True)
        counts = (straight + diagonal).sum(axis=3, keepdims=True)[:64, :64]
        same = ["contrast", "dissimilarity", "homogeneity", "correlation", "variance"]
        expected = {name: graycoprops(counts, name).item() for name in same} | {
            "energy": graycoprops(counts, "ASM").item(),
            "entropy": graycoprops(counts, "entropy").item() / np.log(2),
            "max_probability": counts.max() / counts.sum(),
        }
        assert_has(row, {f"glcm_{scale}_{name}": value for name, value in expected.items()}, 1e-9)
        checked += 1
    assert checked > 20
