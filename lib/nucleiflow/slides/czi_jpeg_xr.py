"""CZI subblocks of JPEG XR. libCZI decodes only BGR order, finds no zeroed bytes, and hides the stream."""

import struct
import threading
from functools import cached_property, lru_cache
from pathlib import Path

import cv2
import imagecodecs
import numpy as np

from nucleiflow.slides.blame import BrokenFileError
from nucleiflow.slides.zero_runs import require_whole_jpeg_xr

_REFUSAL = "Unsupported pixel format: {6FDDC324-4E03-4BFE-B185-3D77768DC9D}"
_DIRECTORY_AT, _SEGMENT_HEADER_BYTES = 84, 32
_ENTRY_BYTES, _AXIS_BYTES = 32, 20


class JpegXrBlocks:
    """Checks such subblocks of the file at `path`, and draws those in RGB order."""

    def __init__(self, path: Path) -> None:
        self._path, self._turn = path, threading.Lock()
        self._decoded = lru_cache(4)(self._decode)
        self._checked: set[int] = set()

    @staticmethod
    def explains(error: RuntimeError) -> bool:
        """Whether `error` is libCZI's refusal of a subblock in RGB order."""
        return _REFUSAL in str(error)

    def check(self, number: int) -> None:
        """Raises BrokenFileError if part of the subblock `number` is zeroed."""
        if number not in self._checked:
            require_whole_jpeg_xr(self._stream(number))
            self._checked.add(number)

    def draw(self, number: int, tile: np.ndarray, start: np.ndarray, end: np.ndarray) -> None:
        """Fits the subblock `number` into `tile`, between the x, y corners `start` and `end`."""
        with self._turn:  # so that threads hold few subblocks between them
            pixels = self._decoded(number)
        pixels = cv2.resize(pixels, np.maximum(end - start, 1).tolist(), interpolation=cv2.INTER_AREA)
        (left, top), (x, y) = start.clip(0), (-start).clip(0)
        target = tile[top : end[1], left : end[0]]
        target[:] = pixels[y : y + target.shape[0], x : x + target.shape[1]]

    def _stream(self, number: int) -> bytes:
        position, entry_bytes = self._entries[number]
        start = position + _SEGMENT_HEADER_BYTES
        metadata_bytes, _, data_bytes = struct.unpack("<IIQ", self._read(start, 16))
        return self._read(start + max(256, 16 + entry_bytes) + metadata_bytes, data_bytes)

    def _decode(self, number: int) -> np.ndarray:
        pixels = imagecodecs.jpegxr_decode(self._stream(number))
        if pixels.shape[2:] != (3,):
            raise BrokenFileError("a subblock is not in colour")
        return pixels

    @cached_property
    def _entries(self) -> list[tuple[int, int]]:
        """Where each subblock starts, and the length of its entry in the directory."""
        at = int.from_bytes(self._read(_DIRECTORY_AT, 8), "little") + _SEGMENT_HEADER_BYTES
        count, at = int.from_bytes(self._read(at, 4), "little"), at + 128
        entries = []
        for _ in range(count):
            position, axes = struct.unpack("<6xQ14xI", self._read(at, _ENTRY_BYTES))
            entries.append((position, _ENTRY_BYTES + axes * _AXIS_BYTES))
            at += entries[-1][1]
        return entries

    def _read(self, start: int, count: int) -> bytes:
        if start + count > self._path.stat().st_size:
            raise BrokenFileError("it lies past the end of the file")
        with self._path.open("rb") as file:
            file.seek(start)
            return file.read(count)
