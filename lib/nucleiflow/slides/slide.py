"""A slide of any format, read by rectangles."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Self

import cv2
import numpy as np
import openslide

from nucleiflow.core.boxes import blocks, within
from nucleiflow.core.grid import ANALYSIS_MPP, Box, Grid
from nucleiflow.core.resample import resample
from nucleiflow.core.user_files import require_regular_file
from nucleiflow.errors import InputError, SlideError
from nucleiflow.slides import formats, picture, tiff
from nucleiflow.slides.blame import BrokenFileError, VariantError, is_damage
from nucleiflow.slides.conversions import UNREAD, how_to_convert
from nucleiflow.slides.gaps import Gaps
from nucleiflow.slides.pixel_size import choose_grid
from nucleiflow.slides.scanners import open_with_openslide
from nucleiflow.slides.source import Source, UnsuitableError, require_size
from nucleiflow.stain.density import Glass

CACHED_PX = 1024, 8192  # how much of a level each thread keeps decoded
BLOCK_SIDE_PX = 1024
MAX_CACHE_BYTES = 256 << 20
REDRAWN_CACHE_BYTES = 64 << 20

_CZI_MAGIC = b"ZISRAWFILE"


def open_slide(
    path: Path | str,
    mpp: float | None = None,
    *,
    sheet_mpp: float | None = None,
    skip_damage: bool = False,
    threads: int = 1,
) -> "Slide":
    """Opens a slide for reading.

    Args:
        path: A file, or an OME-Zarr or DICOM folder.
        mpp: Micrometres per pixel, if the slide's own value is missing or implausible.
        sheet_mpp: Micrometres per pixel, whatever the slide says.
        skip_damage: Whether unreadable tiles read as glass instead of raising SlideError.
        threads: How many will read at once, which sets the size of the tile cache.

    Raises:
        SlideError: If it is broken, or unfit for analysis.
    """
    path = Path(path)
    with _explained(path):
        source = _open_source(path, skip_damage)
        try:
            require_size(source.levels[0].shape, source.levels[0].tile_shape)
            grid, mpp_source = choose_grid(source, mpp, sheet_mpp)
        except UnsuitableError:
            source.close()
            raise
    return Slide(path, source, grid, mpp_source, skip_damage, threads)


class Slide:
    """Made by `open_slide`. Threads may share it. What was not scanned, or is transparent, reads as glass.

    What a reduced level has lost is redrawn from the finer one. What level 0 has lost is damage.

    Args:
        path: Where it lies.
        source: Its format's reader.
        grid: Its size and pixel size.
        mpp_source: Where the pixel size came from: "sheet", "slide" or "setting".
        skip_damage: As for `open_slide`.
        threads: Likewise.
    """

    def __init__(
        self, path: Path, source: Source, grid: Grid, mpp_source: str, skip_damage: bool, threads: int
    ) -> None:
        self.path, self.source, self.grid, self.mpp_source = path, source, grid, mpp_source
        self.origin_px = (source.bounds or (0, 0))[:2]  # x, y: where QuPath's frame starts
        self.damaged: set[Box] = set()  # the level-0 tiles that have failed so far, with `skip_damage`
        self._skip_damage = skip_damage
        self._glass = np.full(3, 255, np.uint8)
        height, width = source.levels[0].tile_shape
        wanted = threads * (CACHED_PX[0] // height + 1) * (CACHED_PX[1] // width + 1)
        # Threads that all miss one huge tile would each decode a copy of it.
        self._turn = threading.RLock() if height * width > 4096**2 else nullcontext()
        self._tile = lru_cache(max(1, min(wanted, MAX_CACHE_BYTES // (3 * height * width))))(self._decode)
        self._gaps = Gaps(source)
        # A cache of their own, or the finer tiles that they are drawn from would push them out.
        self._redrawn = lru_cache(max(1, REDRAWN_CACHE_BYTES // (3 * height * width)))(self._redraw)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Lets go of the file and the cached tiles."""
        self._tile.cache_clear()
        self._redrawn.cache_clear()
        self._gaps.forget()
        self.source.close()

    def set_glass(self, glass: Glass) -> None:
        """Makes unscanned areas read as the RGB colour `glass`. Until then they are white."""
        self._glass = np.rint(glass).astype(np.uint8)
        if self._redrawn.cache_info().currsize:  # These hold the former colour.
            self._redrawn.cache_clear()
            self._tile.cache_clear()

    def read(self, box: Box, level: int = 0) -> np.ndarray:
        """The uint8 RGB pixels of `box`, which is in the pixels of `level` and may pass its edges."""
        height, width = self.source.levels[level].tile_shape
        inside = box.clipped(self.source.levels[level].shape)
        out = np.empty((*box.shape, 3), np.uint8)
        if inside != box:
            out[:] = self._glass
        for part in blocks(inside, height, width):
            (row, top), (column, left) = divmod(part.top, height), divmod(part.left, width)
            with self._turn:
                pixels = self._tile(level, row, column)
            target = out[within(part, box)]
            if pixels is None:
                target[:] = self._glass
            else:
                target[:] = self._opaque(pixels[top : top + len(target), left : left + target.shape[1]])
        return out

    def read_analysis(self, window: Box) -> np.ndarray:
        """The uint8 RGB pixels of a `window` of the analysis grid, resampled from level 0."""
        return resample(self.read, self.grid, window)

    def read_reduced(self, window: Box, pixel_um: float) -> np.ndarray:
        """A `window` in pixels of `pixel_um`, from the smallest level that has the detail."""
        level = self.level_for(pixel_um)
        try:
            return resample(lambda box: self.read(box, level), self._reduced_grid(level, pixel_um), window)
        except _DamagedLevelError:
            # One damaged tile of a small level covers millimetres, so level 0 is read instead.
            out = np.empty((*window.shape, 3), np.uint8)
            for part in blocks(window, 32):
                out[within(part, window)] = resample(self.read, self._reduced_grid(0, pixel_um), part)
            return out

    def block_shape(self, pixel_um: float) -> tuple[int, int]:
        """The size of window, in pixels of `pixel_um`, that reads with little waste and bounded memory."""
        number = self.level_for(pixel_um)
        level, step = self.source.levels[number], pixel_um / min(self.level_mpp(number))
        in_strips = level.tile_shape[1] >= level.shape[1]
        width = level.shape[1] if in_strips else BLOCK_SIDE_PX
        return math.ceil(BLOCK_SIDE_PX**2 / width / step), math.ceil(width / step) + in_strips

    def level_for(self, pixel_um: float) -> int:
        """The smallest level whose pixels are at most a tenth larger than `pixel_um`, or else 0."""
        levels = range(len(self.source.levels))
        return max((level for level in levels if max(self.level_mpp(level)) <= 1.1 * pixel_um), default=0)

    def level_mpp(self, level: int) -> tuple[float, float]:
        """The micrometres per pixel of `level`: y, then x."""
        step_y, step_x = self.source.steps[level]
        return self.grid.mpp_y * step_y, self.grid.mpp_x * step_x

    def _reduced_grid(self, level: int, pixel_um: float) -> Grid:
        """A grid whose analysis pixels measure `pixel_um` on the slide."""
        mpp_y, mpp_x = (mpp * ANALYSIS_MPP / pixel_um for mpp in self.level_mpp(level))
        return Grid(*self.source.levels[level].shape, mpp_y, mpp_x)

    def _decode(self, level: int, row: int, column: int) -> np.ndarray | None:
        box = self.source.levels[level].tile_box(row, column)
        try:
            pixels = self.source.levels[level].read(row, column)
            if not self._gaps.is_lost(level, row, column, pixels):
                return pixels
            if not level:
                raise BrokenFileError("pixels that were scanned are missing, as after an unfinished copy")
        except VariantError as error:
            if level and self._skip_damage:  # Level 0 stands in, so nothing is left out.
                raise _DamagedLevelError from error
            raise _unsupported(self.path, error) from error
        except Exception as error:  # each codec has errors of its own
            if not is_damage(error):
                raise
            if not self._skip_damage:
                raise SlideError(
                    f"{self.path.name}: the image is corrupt or cut off at x={box.left}..{box.right}, "
                    f"y={box.top}..{box.bottom} of level {level} ({error}). Copy or scan the slide again, "
                    "or set slide.damaged_areas=skip to leave such areas out."
                ) from error
            if level:
                raise _DamagedLevelError from error
            self.damaged.add(box)
            return None
        return self._redrawn(level, box)

    def _redraw(self, level: int, box: Box) -> np.ndarray:
        """The pixels of `box` in a reduced `level`, averaged from the next finer one."""
        steps = np.divide(self.source.steps[level], self.source.steps[level - 1])
        finer_shape = np.array(self.source.levels[level - 1].shape)
        out = np.empty((*box.shape, 3), np.uint8)
        for part in blocks(box, math.ceil(BLOCK_SIDE_PX / steps.max())):
            start = np.minimum(np.rint(part[:2] * steps), finer_shape - 1).astype(int)
            stop = np.clip(np.rint(part[2:] * steps), start + 1, finer_shape).astype(int)
            finer = self.read(Box(*start.tolist(), *stop.tolist()), level - 1)
            out[within(part, box)] = cv2.resize(finer, part.shape[::-1], interpolation=cv2.INTER_AREA)
        return out

    def _opaque(self, pixels: np.ndarray) -> np.ndarray:
        if pixels.shape[2] == 3:
            return pixels
        if pixels[..., 3].min() == 255:
            return cv2.cvtColor(pixels, cv2.COLOR_RGBA2RGB)
        alpha = pixels[..., 3:].astype(np.uint16)
        return (pixels[..., :3] * alpha + self._glass * (255 - alpha) + 127) // 255


class _DamagedLevelError(Exception):
    """A tile of a reduced level cannot be read."""


def _open_source(path: Path, allow_cut_off: bool) -> Source:
    for part in filter(formats.is_special, _opened_by_readers(path)):
        require_regular_file(part, SlideError)
    if formats.is_zarr(path):
        from nucleiflow.slides.ome_zarr import open_zarr  # Zarr is slow to import

        return open_zarr(path)
    if path.is_dir():
        if not formats.is_slide(path):
            raise UnsuitableError(
                "the folder is neither OME-Zarr nor one DICOM slide. Name the slide itself."
            )
        return open_with_openslide(max(formats.slide_files(path), key=lambda file: file.stat().st_size))
    with path.open("rb") as file:
        start = file.read(32)
    suffix = path.suffix.lower()
    if suffix == ".vsi":  # a TIFF, but of previews only
        raise _unread(path)
    vendor = openslide.OpenSlide.detect_format(path)
    if suffix == ".mrxs" and not vendor:
        raise UnsuitableError(
            f"its pixels are in the folder '{path.stem}', which is missing or has no Slidedat.ini. "
            "Copy that folder next to the file."
        )
    if start.startswith(tiff.MAGIC) and vendor in (None, "aperio", "generic-tiff"):
        if not vendor and suffix in (".ndpi", ".scn", ".bif"):
            raise BrokenFileError("OpenSlide does not recognise it")
        return tiff.open_tiff(path, allow_cut_off, vendor)
    if start.startswith(_CZI_MAGIC):
        with suppress(VariantError, openslide.OpenSlideError):
            return open_with_openslide(path)
        if not find_spec("pylibCZIrw"):  # Not a SlideError, so the slide is tried again once it is there.
            raise InputError(f"{path.name}: this CZI file needs nucleiflow's `czi` extra. Install it.")
        from nucleiflow.slides.czi import open_czi

        return open_czi(path)
    if vendor:
        return open_with_openslide(path)
    if start.startswith(picture.MAGIC):
        return picture.open_picture(path, start)
    if suffix in UNREAD:
        raise _unread(path)
    raise BrokenFileError("it is in no known slide format" if start else "it is empty")


def _unread(path: Path) -> SlideError:
    return SlideError(f"{path.name}: {path.suffix.lower()} files cannot be read. {how_to_convert(path)}")


def _unsupported(path: Path, error: VariantError) -> SlideError:
    return SlideError(
        f"{path.name}: this is an unsupported variant of its format ({error}). {how_to_convert(path)}"
    )


def _opened_by_readers(path: Path) -> list[Path]:
    if formats.is_zarr(path):
        return [*path.glob(".z*"), path / "zarr.json"]
    if formats.is_special(path):
        return [path]
    # OpenSlide looks into every file beside a DICOM file.
    if path.is_dir() or path.suffix.lower() in formats.DICOM_SUFFIXES:
        return sorted((path if path.is_dir() else path.parent).iterdir())
    return formats.slide_files(path)


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except UnsuitableError as error:
        raise SlideError(f"{path.name}: {error}") from None
    except VariantError as error:
        raise _unsupported(path, error) from error
    except (FileNotFoundError, PermissionError) as error:
        cause = error.strerror or "part of the slide is missing"
        raise SlideError(f"{path.name}: {cause}. Check the path and its permissions.") from error
    except Exception as error:  # a parser may fail in any way on a broken header
        if not is_damage(error):
            raise
        raise SlideError(
            f"{path.name}: the file is cut off, corrupt or not a slide: its header cannot be read ({error}). "
            "Copy or export the slide again."
        ) from error
