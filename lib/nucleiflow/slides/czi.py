"""Zeiss CZI through Zeiss's libCZI, for the files that OpenSlide refuses."""

from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import cv2
import numpy as np
from pylibCZIrw.czi import CacheOptions, CziReader, ReaderOptions

from nucleiflow.core.grid import Box
from nucleiflow.slides.blame import VariantError, unchecked_fields
from nucleiflow.slides.czi_jpeg_xr import JpegXrBlocks
from nucleiflow.slides.depth import narrowed
from nucleiflow.slides.scenes import count_hidden
from nucleiflow.slides.source import Level, Source, UnsuitableError, require_rgb, require_size, to_um

TILE_PX = 1024
LARGE_BLOCK_PX = 4096**2
CACHE_BYTES = 256 << 20  # of decoded subblocks: each lies under several tiles

_DTYPES: dict[str, np.dtype] = {
    "Bgr24": np.dtype("u1"),
    "Bgr48": np.dtype("u2"),
    "Bgr96Float": np.dtype("f4"),
}
_JPEG_XR = 4
_COMPRESSIONS = {0, _JPEG_XR, 5, 6}  # none, JPEG XR and two kinds of Zstandard


class _Block(NamedTuple):
    """A subblock: one stored picture."""

    number: int
    order: int  # higher ones lie on top
    plane: dict[str, int]
    rectangle: tuple[int, int, int, int]  # x, y, width and height in pixels of level 0
    shape: tuple[int, int]  # as stored
    pixel_type: str
    compression: int

    @property
    def step(self) -> int:
        return round(max(self.rectangle[2:]) / max(1, *self.shape))


def open_czi(path: Path) -> Source:
    """All the scenes of the file at `path`, placed as they lie on the slide."""
    reader = CziReader(
        str(path),
        cache_options=CacheOptions(max_memory_usage=CACHE_BYTES),
        reader_options=ReaderOptions(enable_mask_awareness=True),
    )
    try:
        mosaic = _Mosaic(path, reader)
        scenes = [Box(y, x, y + h, x + w) for x, y, w, h in reader.scenes_bounding_rectangle.values()]
        others = count_hidden(scenes) + mosaic.other_images
        return Source(narrowed(mosaic.levels()), _pixel_size(reader), reader.close, other_scenes=others)
    except BaseException:
        reader.close()
        raise


class _Mosaic:
    """One plane of a file. libCZI lets threads share a reader."""

    def __init__(self, path: Path, reader: CziReader) -> None:
        self._reader = reader
        subblocks = _subblocks(reader)
        self._plane, self._blocks = _one_plane(subblocks)
        # Times, blocks and the like are further scans. Focal planes and channels are not.
        images = {tuple(b.plane.get(axis, 0) for axis in self._plane if axis not in "ZC") for b in subblocks}
        self.other_images = len(images) - 1
        self._base = sorted((block for block in self._blocks if block.step == 1), key=lambda b: b.order)
        if not self._base:
            raise UnsuitableError("the file holds no image at full resolution. Copy or export it again.")
        self._dtype = _DTYPES[self._base[0].pixel_type]
        require_rgb(3, self._dtype)
        if unknown := {block.compression for block in self._blocks} - _COMPRESSIONS:
            raise VariantError(f"CZI compression {min(unknown)}")
        rectangles = np.array([block.rectangle for block in self._base], np.int64)
        self._origin = rectangles[:, :2].min(axis=0)
        self._starts = rectangles[:, :2] - self._origin
        self._ends = self._starts + rectangles[:, 2:]
        self._jpeg_xr = JpegXrBlocks(path)

    def levels(self) -> list[Level]:
        width, height = map(int, self._ends.max(axis=0))
        largest = max((block.shape for block in self._blocks), key=lambda shape: shape[0] * shape[1])
        require_size((height, width), largest)
        # libCZI decodes whole subblocks, so huge ones must not be cut into many tiles.
        tile = largest if largest[0] * largest[1] > LARGE_BLOCK_PX else (TILE_PX, TILE_PX)
        # The rounded size of a sliver gives no exact step.
        steps = sorted({1, *(block.step for block in self._blocks if max(block.shape) >= 128)} - {0})
        shapes = {step: (-(-height // step), -(-width // step)) for step in steps}
        return [
            Level(shape, tile, partial(self._decode, step, shape, tile), self._dtype.itemsize == 2)
            for step, shape in shapes.items()
        ]

    def _decode(
        self, step: int, shape: tuple[int, int], tile: tuple[int, int], row: int, column: int
    ) -> np.ndarray | None:
        corner = np.array([column * tile[1], row * tile[0]])
        size = np.minimum(tile[::-1], shape[::-1] - corner)
        # Rounded inwards, so that libCZI's background is never taken for the scan.
        starts, ends = -(-self._starts // step) - corner, self._ends // step - corner
        under = np.flatnonzero(((starts < size) & (ends > 0) & (starts < ends)).all(axis=1))
        if not under.size:
            return None
        for block in (self._base[i] for i in under if step == 1):
            if block.compression == _JPEG_XR:
                self._jpeg_xr.check(block.number)
        try:
            rgb = self._read(corner * step + self._origin, size, step)
        except RuntimeError as error:
            if not self._jpeg_xr.explains(error):
                raise
            rgb = np.zeros((size[1], size[0], 3), self._dtype)
            for i in under:
                self._jpeg_xr.draw(self._base[i].number, rgb, starts[i], ends[i])
        pixels = cv2.cvtColor(rgb, cv2.COLOR_RGB2RGBA)
        pixels[..., 3] = 0
        for (left, top), (right, bottom) in zip(starts[under].clip(0), ends[under], strict=True):
            pixels[top:bottom, left:right, 3] = np.iinfo(self._dtype).max
        return pixels

    def _read(self, corner: np.ndarray, size: np.ndarray, step: int) -> np.ndarray:
        spare = int(step > 1)  # libCZI rounds a reduced size down
        region = (*corner.tolist(), *((size + spare) * step).tolist())
        bgr = self._reader.read(region, self._plane, zoom=1 / step, pixel_type=self._base[0].pixel_type)
        return cv2.cvtColor(bgr[: size[1], : size[0]], cv2.COLOR_BGR2RGB)


def _subblocks(reader: CziReader) -> list[_Block]:
    blocks = []

    def note(number: int, info: Any) -> bool:
        place, size = info.logicalRect, info.physicalSize
        plane = {axis: value for axis, value in info.coordinate.to_dict().items() if axis != "S"}
        order = info.mIndex if info.is_mindex_valid() else number
        rectangle, shape = (place.x, place.y, place.w, place.h), (size.h, size.w)
        blocks.append(
            _Block(number, order, plane, rectangle, shape, info.pixelType.name, info.compressionModeRaw)
        )
        return True

    reader.enumerate_subblocks(note)
    return blocks


def _one_plane(blocks: list[_Block]) -> tuple[dict[str, int], list[_Block]]:
    """The colour image's coordinates and subblocks: of a stack, the middle plane."""
    chosen = [block for block in blocks if block.pixel_type in _DTYPES]
    if blocks and not chosen:
        channels = len({block.plane.get("C") for block in blocks})
        kind = "is greyscale" if channels == 1 else f"has {channels} grey channels, as fluorescence images do"
        raise UnsuitableError(f"the image {kind}. Use a colour bright-field scan of an H&E slide.")
    plane = {}
    for axis in sorted({axis for block in chosen for axis in block.plane}):
        values = sorted({block.plane.get(axis, 0) for block in chosen})
        plane[axis] = values[0 if axis == "C" else len(values) // 2]
        chosen = [block for block in chosen if block.plane.get(axis, 0) == plane[axis]]
    return plane, chosen


def _pixel_size(reader: CziReader) -> tuple[float | None, float | None]:
    root = ElementTree.fromstring(reader.raw_metadata.rstrip("\0") or "<none/>")
    stated = [root.findtext(f"Metadata/Scaling/Items/Distance[@Id='{axis}']/Value") for axis in "YX"]
    with unchecked_fields():
        y, x = (to_um(float(metres or 0), "m") for metres in stated)
    return y, x
