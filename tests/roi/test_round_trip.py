from pathlib import Path

import imagecodecs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from nucleiflow import roi
from nucleiflow.demo import draw_field
from nucleiflow.errors import InputError

MONUSEG = Path(__file__).parents[3] / "shared/data/nuclei/monuseg-train"


def assert_round_trip(image, labels):
    data = roi.encode(image, labels)
    decoded_image, decoded_labels = roi.decode(data)
    np.testing.assert_array_equal(decoded_labels, labels, strict=True)
    expected = image.copy()
    expected[labels == 0] = 0
    np.testing.assert_array_equal(decoded_image, expected, strict=True)
    return data


@st.composite
def labelled_images(draw):
    shape = draw(hnp.array_shapes(min_dims=2, max_dims=2, max_side=20))
    dtype = draw(hnp.integer_dtypes(endianness="=") | hnp.unsigned_integer_dtypes(endianness="="))
    ids = draw(st.lists(st.integers(0, np.iinfo(dtype).max), min_size=1, max_size=5))
    labels = draw(hnp.arrays(dtype, shape, elements=st.sampled_from([0, *ids])))
    return draw(hnp.arrays(np.uint8, shape + draw(st.sampled_from([(), (3,)])))), labels


@settings(max_examples=100, deadline=None, derandomize=True)
@given(labelled_images())
def test_any_labels_and_their_pixels_come_back(case):
    image, labels = case
    archive = roi.open(assert_round_trip(image, labels))
    assert archive.ids().tolist() == np.unique(labels[labels > 0]).tolist()
    for label in archive.ids().tolist():
        found = archive.nucleus(label)
        np.testing.assert_array_equal(found.mask, labels[found.box.slices] == label)
        np.testing.assert_array_equal(found.pixels[found.mask], image[labels == label])


SHAPES = {
    "one pixel": [[0, 0, 0], [0, 7, 0], [0, 0, 0]],
    "holed": [[1, 1, 1], [1, 0, 1], [1, 1, 1]],
    "nested": [[1, 1, 1], [1, 2, 1], [1, 1, 1]],
    "disconnected": [[3, 0, 3], [0, 0, 0], [3, 0, 3]],
    "touching": [[1, 1, 2], [1, 2, 2], [3, 3, 3]],
    "chequered": [[1, 2, 1], [2, 1, 2], [1, 2, 1]],
    "empty": [[0, 0, 0]],
}


@pytest.mark.parametrize("zoom", [1, 9])
@pytest.mark.parametrize("name", SHAPES)
def test_awkward_shapes(name, zoom):
    labels = np.kron(SHAPES[name], np.ones((zoom, zoom), int))
    assert_round_trip(np.random.default_rng(0).integers(0, 256, (*labels.shape, 3), np.uint8), labels)


def test_shapes_larger_than_a_part_and_more_shapes_than_a_block():
    random = np.random.default_rng(0)
    labels = np.zeros((30, 2100), np.uint16)
    labels[:20, 5:] = 400
    labels[25, :600] = random.permutation(600) + 1
    assert_round_trip(random.integers(0, 256, labels.shape, np.uint8), labels)


def test_ids_up_to_the_largest_integer():
    labels = np.array([[2**64 - 1, 1, 0, 2**63, 2**32]], np.uint64)
    assert_round_trip(np.full(labels.shape, 9, np.uint8), labels)


def test_views_booleans_and_images_without_pixels():
    rgb, labels = draw_field((64, 80), seed=1)
    rgb.flags.writeable = labels.flags.writeable = False
    assert_round_trip(rgb[::-1, ::2], labels[::-1, ::2])
    assert_round_trip(np.asfortranarray(rgb), labels > 0)
    assert_round_trip(rgb[:0], labels[:0])


def test_a_whole_field_needs_no_labels_and_outlines_need_no_image():
    rgb, labels = draw_field((64, 80), seed=1)
    assert roi.encode(rgb) == assert_round_trip(rgb, np.ones((64, 80), np.uint8))
    image, outlines = roi.decode(roi.encode(None, labels))
    assert image is None
    np.testing.assert_array_equal(outlines, labels)


def test_unlabelled_pixels_leave_no_trace():
    rgb, labels = draw_field((96, 96), seed=2)
    assert roi.encode(rgb, labels) == roi.encode(rgb * (labels > 0)[..., None], labels)


@pytest.mark.parametrize(
    ("image", "labels", "message"),
    [
        (np.zeros((4, 4), np.uint16), None, "uint8"),
        (np.zeros((4, 4, 4), np.uint8), None, r"\(height, width, 3\)"),
        (np.zeros((4, 4), np.uint8), np.ones((4, 4)), "integer ids"),
        (np.zeros((4, 4), np.uint8), np.full((4, 4), -1), "negative"),
        (np.zeros((4, 4), np.uint8), np.ones((4, 5), int), "not the image's"),
        (None, None, "2-D"),
    ],
)
def test_wrong_arrays_are_refused(image, labels, message):
    with pytest.raises(InputError, match=message):
        roi.encode(image, labels)


def test_an_unknown_id_is_named():
    archive = roi.open(roi.encode(None, np.array([[1, 3]])))
    for absent in (-1, 0, 2, 4, 1 << 70):
        with pytest.raises(LookupError, match=f"no nucleus {absent}"):
            archive.nucleus(absent)


@pytest.mark.skipif(not MONUSEG.exists(), reason="needs ../shared/data")
def test_a_real_field_is_smaller_than_in_jpeg_xl_and_png():
    rgb = imagecodecs.imread(MONUSEG / "TCGA-E2-A14V-01Z-00-DX1.png")
    labels = imagecodecs.imread(MONUSEG / "TCGA-E2-A14V-01Z-00-DX1.labels.png")
    corner = rgb[:384, :384].copy()
    assert len(roi.encode(corner)) < len(imagecodecs.jpegxl_encode(corner, lossless=True, effort=7))
    data = assert_round_trip(rgb, labels)
    archive = roi.open(data)
    boxes = [archive.nucleus(label, pixels=False).box for label in archive.ids()]
    assert len(data) <= sum(len(imagecodecs.png_encode(rgb[box.slices].copy())) for box in boxes) / 2
