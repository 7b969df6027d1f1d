"""The classes of a mask that was smoothed or compressed. Differences are on a scale of 0 to 255."""

from itertools import combinations

import cv2
import numpy as np

from nucleiflow.slides.annotations.mask_values import (
    EXACT_REMEDY,
    MaskValues,
    distinct,
    off_blend,
    packed,
    patches,
    solid_codes,
)
from nucleiflow.slides.annotations.refusal import RefusedError

MAX_CLASSES = 32
MIN_GAP = 32  # between classes
_NOISE, _FLAT = 12, 4  # within a class beside an edge, and far from any
_PATCH_PX = 5  # Anything narrower may be an edge.
_OVERSHOOT = 0.3  # of an edge's height, by Lanczos filters and JPEG
_MAX_OFF_BLEND = 64  # and twice that in JPEG, whose colour is coarser than its brightness
_MAX_DOUBTFUL_SHARE = 0.05  # of the pixels along edges
_TOO_CLOSE = "two of its values are too close to keep them apart"
TOO_THIN = "some shapes are too thin to tell their class"


def restored(mask: MaskValues, is_jpeg: bool) -> MaskValues:
    """`mask` with each pixel set to the code of its class. `is_jpeg` says how it was saved.

    Raises:
        RefusedError: If the classes cannot be told from one another, or from the edges between them.
    """
    picture = _Picture(mask, is_jpeg)
    classes = picture.classes()
    labels = picture.labels(classes)
    picture.require_no_other_class(classes, labels)
    if is_jpeg:  # Without its rounding at the ends of the scale, red is #ff0000.
        colours = picture.colours_of(classes)
        colours[colours <= _FLAT], colours[colours >= 255 - _FLAT] = 0, 255
        classes = packed(colours) if mask.is_coloured else colours[:, 0]
    return MaskValues(classes[labels], mask.is_coloured)


def unclear(cause: str) -> RefusedError:
    """The error for a mask whose classes cannot be restored, because of `cause`."""
    return RefusedError(f"the mask is smoothed or compressed, and {cause}. {EXACT_REMEDY}")


class _Picture:
    """A class shows as level places of one colour. What lies between them is an edge."""

    def __init__(self, mask: MaskValues, is_jpeg: bool) -> None:
        self._mask, self._is_jpeg = mask, is_jpeg
        self._block_px = 16 if mask.is_coloured else 8  # JPEG's
        self._scale = 1 if is_jpeg else 255 / float(mask.channels(distinct(mask.codes)).max() or 1)
        self._pixels = self.colours_of(mask.codes)
        self._calm = cv2.medianBlur(self._pixels, 3) if is_jpeg else self._pixels
        self._slope = slope = _spread(self._calm, 3)
        self._is_level = (slope <= _FLAT) | ((slope <= _spread(self._calm, 9) // 8) & (slope <= 2 * _NOISE))

    def colours_of(self, codes: np.ndarray) -> np.ndarray:
        channels = self._mask.channels(codes)
        if self._scale == 1 and channels.dtype == np.uint8:
            return channels.copy()
        return np.multiply(channels, self._scale, dtype=np.float32).round().clip(0, 255).astype(np.uint8)

    def classes(self) -> np.ndarray:
        """The code of each class, after the background's."""
        codes = self._candidates()
        colours = self.colours_of(codes)
        may_be_edge = _are_blends(colours)
        if self._is_jpeg:
            side_px = _PATCH_PX + 2 if self._mask.is_coloured else _PATCH_PX - 2
            is_wide = np.array([patches(self._level_part(colour), side_px).any() for colour in colours])
            is_class = is_wide | ~(may_be_edge | self._mask.is_coloured)
        else:
            is_class = np.isin(codes, solid_codes(self._mask.codes, _PATCH_PX)) | ~may_be_edge
            if len(small := np.intersect1d(codes[1:][~is_class[1:]], solid_codes(self._mask.codes, 3))):
                raise unclear(f"{self._mask.name(small[0])} could be a small class or part of an edge")
        if not is_class[1:].any():
            raise unclear("no class stands out from the background")
        is_class[0] = True
        return codes[is_class]

    def labels(self, classes: np.ndarray) -> np.ndarray:
        """Each pixel's index in `classes`. One on an edge takes the likelier of the two that lie nearest."""
        colours = self.colours_of(classes)
        labels = np.full(self._slope.shape, len(classes), np.uint8)
        for label, may_be_edge in enumerate(_are_blends(colours)):
            labels[self._level_part(colours[label])] = label
            if not may_be_edge:
                labels[_within(self._pixels, colours[label], MIN_GAP // 2)] = label
        on_edge = labels == len(classes)
        edge, pairs = self._pixels[on_edge].astype(np.float32), _two_nearest(labels, on_edge, len(classes))
        misfits = np.linalg.norm(edge - colours[pairs], axis=-1)
        limit = _MAX_OFF_BLEND * (1 + self._is_jpeg)
        is_doubtful = off_blend(edge, *colours[pairs]) > limit
        is_doubtful |= (self._slope[on_edge] <= 2 * _NOISE) & (misfits.min(0) > 0.6 * limit)
        if is_doubtful.sum() > _MAX_DOUBTFUL_SHARE * len(edge):
            raise unclear(TOO_THIN)
        labels[on_edge] = np.where(misfits[1] < misfits[0], pairs[1], pairs[0])
        return labels

    def require_no_other_class(self, classes: np.ndarray, labels: np.ndarray) -> None:
        """Refuses the mask if something was taken for one of `classes`, though it has a value of its own."""
        codes, colours = self._mask.codes, self.colours_of(classes)
        if self._is_jpeg:  # Beyond the blocks that an edge runs through, it gives a class just one value.
            is_stray = _is_inside(labels, self._block_px + 3) & (codes != classes[labels])
            if patches(is_stray, _PATCH_PX).any() or self._has_fringe(classes):
                raise unclear(_TOO_CLOSE)
        elif not np.isin(solid_codes(codes, _PATCH_PX), classes).all():
            raise unclear(_TOO_CLOSE)
        # Ringing swings about a class's value, but another class stays to one side of it.
        shift = _widest(cv2.absdiff(cv2.blur(self._calm, (3, 3)), colours[labels]))
        is_shifted = _is_inside(labels, 2) & (shift > (_NOISE if self._mask.is_coloured else _NOISE // 2))
        is_halfway = (shift > MIN_GAP) & (self._slope <= 2 * MIN_GAP)
        if patches(is_shifted | is_halfway, _PATCH_PX).any():
            raise unclear("a patch of it is neither a class nor an edge")

    def _has_fringe(self, classes: np.ndarray) -> bool:
        """Whether one of `classes` may be no more than blocks to which JPEG gave a neighbour's tint."""
        colours = self.colours_of(classes).astype(int)
        has_twin = (np.abs(colours - colours[:, None]).max(-1) <= 2 * MIN_GAP).sum(0) > 1
        if not (self._mask.is_coloured and has_twin.any()):
            return False
        return not np.isin(classes[has_twin], solid_codes(self._mask.codes, self._block_px + 1)).all()

    def _level_part(self, colour: np.ndarray) -> np.ndarray:
        return self._is_level & _within(self._calm, colour, _NOISE)

    def _candidates(self) -> np.ndarray:
        """The background's code, then the commonest of each group of like codes in level places."""
        codes, counts = np.unique(self._mask.codes[self._is_level], return_counts=True)
        codes = codes[np.argsort(-counts, kind="stable")]
        colours = self.colours_of(codes).astype(np.int16)
        is_black = (colours <= _FLAT).all(1) & self._is_jpeg
        found, is_left = [codes[is_black][0] if is_black.any() else 0], (colours > MIN_GAP).any(1)
        while is_left.any():
            if len(found) > MAX_CLASSES:
                raise unclear(f"has over {MAX_CLASSES} shades, as a picture has")
            first = int(is_left.argmax())
            found.append(codes[first])
            is_left &= np.abs(colours - colours[first]).max(1) > MIN_GAP
        return np.array(found, codes.dtype)


def _widest(differences: np.ndarray) -> np.ndarray:
    return np.maximum.reduce(cv2.split(differences))


def _spread(pixels: np.ndarray, side_px: int) -> np.ndarray:
    """The range of values within a square round each pixel."""
    return _widest(cv2.morphologyEx(pixels, cv2.MORPH_GRADIENT, np.ones((side_px, side_px), np.uint8)))


def _within(pixels: np.ndarray, colour: np.ndarray, tolerance: int) -> np.ndarray:
    return cv2.inRange(pixels, colour.astype(float) - tolerance, colour.astype(float) + tolerance) > 0


def _is_inside(labels: np.ndarray, depth_px: int) -> np.ndarray:
    return _spread(labels, 2 * depth_px + 1) == 0


def _are_blends(colours: np.ndarray) -> np.ndarray:
    """Whether each of `colours` could also come of an edge between two others."""
    is_blend = np.zeros(len(colours), bool)
    for first, second in combinations(range(len(colours)), 2):
        is_near = off_blend(colours, colours[first], colours[second], _OVERSHOOT) < MIN_GAP
        is_near[[first, second]] = False
        is_blend |= is_near
    return is_blend


def _two_nearest(labels: np.ndarray, asking: np.ndarray, count: int) -> np.ndarray:
    """(2, n): which two of the first `count` labels lie nearest to each pixel that is `asking`."""
    pairs = np.zeros((2, np.count_nonzero(asking)), np.uint8)
    distances_px = np.full(pairs.shape, np.inf, np.float32)
    for label in range(count):
        distance_px = cv2.distanceTransform((labels != label).view(np.uint8), cv2.DIST_L2, 3)[asking]
        is_nearest, is_next = distance_px < distances_px
        pairs[1, is_next], distances_px[1, is_next] = label, distance_px[is_next]
        for kept in (pairs, distances_px):
            kept[:, is_nearest] = kept[::-1, is_nearest]
    return pairs
