"""Pooling, watersheds, ellipses and outlines, on shapes whose answers are known."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from skimage import draw, measure
from skimage.segmentation import watershed

from nucleiflow.core.grid import Grid
from nucleiflow.core.masks import Masks
from nucleiflow.segmentation import ellipse, morphology
from nucleiflow.segmentation.candidates import Candidates
from nucleiflow.segmentation.clumps import split_clumps
from nucleiflow.segmentation.drawing import level0_masks
from nucleiflow.segmentation.filters import disc
from nucleiflow.segmentation.joining import join_pieces
from nucleiflow.segmentation.watershed import relief_of, watersheds
from nucleiflow.settings.segmentation import Recipe

seeded = settings(max_examples=25, deadline=None, derandomize=True)


def drawn(*ellipses, shape=(64, 64)):
    mask = np.zeros(shape, bool)
    for y, x, a, b, turn in ellipses:
        mask[draw.ellipse(y, x, a, b, rotation=turn)] = True
    return mask


def read(mask, **changes):
    recipe, contrast = Recipe(**changes), np.where(mask, 160, 64).astype(np.uint8)
    relief = relief_of(mask, contrast, None, recipe)
    return split_clumps(watersheds(relief, mask, recipe), relief, contrast, recipe)


def test_cleaning_the_summed_votes_equals_cleaning_each_mask():
    grey = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(60, 60)), 1.5)
    masks = [grey > level for level in (-0.1, 0, 0.1)]
    each = [ndimage.binary_opening(ndimage.binary_closing(mask, disc(1)), disc(2)) for mask in masks]
    pooled = morphology.pool(
        (85 * sum(masks)).astype(np.uint8), Recipe(cleaning_radii_um=[1], hole_reach_um=0)
    )
    assert np.array_equal(pooled[8:-8, 8:-8], 85 * sum(each)[8:-8, 8:-8])


def test_a_vesicular_nucleus_is_filled_and_a_gland_is_not():
    nucleus = drawn((15, 15, 6, 6, 0)) & ~drawn((15, 15, 4, 4, 0))
    gland = drawn((42, 42, 19, 19, 0)) & ~drawn((42, 42, 15, 15, 0))
    filled = morphology.filled_holes(np.uint8(255) * (nucleus | gland), 10) > 0
    assert np.array_equal(filled, ndimage.binary_fill_holes(nucleus) | gland)


def test_the_pooled_watershed_agrees_with_scikit_images():
    centres = [(20, 20), (22, 34), (35, 26)]
    mask = drawn(*[(y, x, 9, 9, 0) for y, x in centres])
    markers = np.zeros(mask.shape, int)
    markers[tuple(np.transpose(centres))] = 1, 2, 3
    expected = watershed(-ndimage.distance_transform_edt(mask), markers, mask=mask)
    assert (read(mask, snef=False).image == expected)[mask].mean() > 0.95


@seeded
@given(st.floats(3, 20), st.floats(0.3, 0.95), st.floats(0, np.pi), st.integers(0, 99))
def test_the_direct_fit_is_scikit_images(major, aspect, turn, seed):
    true = measure.EllipseModel((1, -2), (major, major * aspect), turn)
    points = true.predict_xy(np.linspace(0, 5, 20)) + np.random.default_rng(seed).normal(0, 0.1, (20, 2))
    scatter = np.zeros((6, 6))
    for x, y in points:
        ellipse.add_point(scatter, y, x)
    ours, theirs = ellipse.direct_fit(scatter), measure.EllipseModel.from_estimate(points)
    assert ours[1::-1] == pytest.approx(tuple(theirs.center), abs=1e-4)
    assert ellipse.semi_axes(ours) == pytest.approx(sorted(theirs.axis_lengths, reverse=True), rel=1e-4)


def test_ellipses_split_what_the_watershed_leaves_whole():
    first, second = drawn((26, 24, 8, 7, 0)), drawn((32, 35, 8, 7, 0))
    timid = {"marker_dip": 10}
    assert read(first | second, snef=False, **timid).image.max() == 1
    regions = read(first | second, **timid)
    assert regions.split_by_ellipses[1:].tolist() == [True, True]
    assert np.array_equal(regions.image > 0, first | second)
    assert (regions.image[first & ~second] == regions.image[26, 24]).mean() > 0.97
    assert (regions.image[second & ~first] == 3 - regions.image[26, 24]).mean() > 0.97


@pytest.mark.parametrize("turn", [0, 0.4, 0.8])
def test_a_spindle_stays_one_nucleus(turn):
    assert read(drawn((32, 32, 17, 5, turn))).image.max() == 1


def joined(pieces, depth):
    image, count = pieces.astype(np.int32), pieces.max() + 1
    pixels = np.flatnonzero(image).astype(np.uint32)
    candidates = Candidates(image, pixels, np.zeros(count, bool), np.arange(count))
    join_pieces(candidates, np.broadcast_to(255 * depth, image.shape).astype(np.uint8), 0.4)
    return image


@pytest.mark.parametrize(
    ("ellipses", "depth", "nuclei"),
    [
        ([(32, 32, 9, 12, 0)], 0.25, 1),
        ([(32, 32, 9, 12, 0)], 0.0, 2),
        ([(32, 32, 4, 6, 0)], 0.25, 2),
        ([(32, 23, 10, 10, 0), (32, 40, 10, 10, 0)], 0.25, 2),
    ],
    ids=["a large oval", "a deep cut", "a small oval", "two discs"],
)
def test_only_the_halves_of_a_large_oval_with_a_shallow_cut_are_joined(ellipses, depth, nuclei):
    mask = drawn(*ellipses)
    image = joined(mask * (1 + (np.arange(64) >= 32)), depth)
    assert image.max() == nuclei
    assert np.array_equal(image > 0, mask)


def test_a_piece_joins_only_its_likeliest_partner():
    thirds = np.pad(np.arange(1, 4).repeat(16) * np.ones((20, 1), int), 8)
    depth = np.where(np.arange(64) < 32, 0.7, 0.9)
    assert np.array_equal(joined(thirds, depth), thirds.clip(max=2))


def outlined(image, vote, mpp):
    ids, coarse = Masks.from_labels(image)
    grid = Grid(*(round(side * 0.5 / mpp) for side in image.shape), mpp, mpp)
    return level0_masks(image, ids.astype(int), coarse.boxes, vote, 127.5, (0, 0), grid)[0], grid


@pytest.mark.parametrize("mpp", [0.092, 0.227, 0.346])
def test_an_outline_follows_the_vote_between_the_analysis_pixels(mpp):
    radius_px = np.hypot(*(np.indices((32, 32)) + 0.5 - [[[15.3]], [[17.1]]]))
    vote = (127.5 + 60 * (8 - radius_px)).clip(0, 255).astype(np.uint8)
    masks, grid = outlined((vote > 127).astype(np.int32), vote, mpp)
    labels = masks.to_labels((grid.height_px, grid.width_px))
    radius_um = np.hypot(*((np.indices(labels.shape) + 0.5) * mpp - [[[7.65]], [[8.55]]]))
    assert labels[radius_um < 3.9].all()
    assert not labels[radius_um > 4.1].any()


@seeded
@given(st.integers(0, 999), st.sampled_from([0.2, 0.25, 0.5, 0.9]))
def test_masks_never_overlap_and_each_is_one_piece(seed, mpp):
    rng = np.random.default_rng(seed)
    image = np.pad(rng.integers(0, 4, (8, 8), np.int32).repeat(3, 0).repeat(2, 1), 4)
    masks, grid = outlined(image, rng.integers(100, 256, image.shape, np.uint8), mpp)
    assert np.count_nonzero(masks.to_labels((grid.height_px, grid.width_px))) == masks.pixels.sum()
    assert all(measure.label(masks[i], connectivity=1).max() == 1 for i in range(len(masks)))
