"""The tile store: tissue on the analysis grid, as a sharded OME-Zarr 0.5 image.

Chunks are uncompressed and their places are known in advance, so each is one positioned read or write
from any thread. Going through zarr-python would hold a whole shard in memory, and take longer.
"""

import json
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from nucleiflow.core.boxes import blocks, within
from nucleiflow.core.grid import ANALYSIS_MPP, Box
from nucleiflow.stain.density import Glass

CHUNK_PX = 256
SHARD_CHUNKS = 32  # a side; 4 mm, so that a slide makes tens of files
CHUNK_BYTES = 3 * CHUNK_PX**2
INDEX_BYTES = 16 * SHARD_CHUNKS**2
ABSENT = 2**64 - 1


@dataclass(frozen=True)
class TileStore:
    path: Path
    shape: tuple[int, int]
    glass: Glass
    stored: np.ndarray  # bool, one for each chunk

    def create(self) -> None:
        """Lays out the shards. Then `write` each stored chunk."""
        (self.path / "0").mkdir(parents=True, exist_ok=True)
        group = {"zarr_format": 3, "node_type": "group", "attributes": {"ome": image_metadata("tiles", 1)}}
        (self.path / "zarr.json").write_text(json.dumps(group))
        (self.path / "0" / "zarr.json").write_text(json.dumps(self._array_metadata()))
        for shard in self._shards():
            index = np.full((SHARD_CHUNKS, SHARD_CHUNKS, 2), ABSENT, "<u8")
            rows, columns = np.nonzero(self.stored[shard.slices])
            index[rows, columns, 0] = self._offsets[shard.slices][rows, columns]
            index[rows, columns, 1] = CHUNK_BYTES
            self._shard_path(shard.top, shard.left).write_bytes(index.tobytes())

    def write(self, row: int, column: int, rgb: np.ndarray) -> None:
        """Stores `rgb` as the chunk at `row` and `column`. At the slide's edge, glass fills it up."""
        chunk = rgb
        if rgb.shape[:2] != (CHUNK_PX, CHUNK_PX):
            chunk = np.tile(self._glass_row, (CHUNK_PX, 1, 1))
            chunk[: rgb.shape[0], : rgb.shape[1]] = rgb
        with self._shard_path(row, column).open("r+b") as file:
            file.seek(self._offsets[row, column])
            file.write(np.ascontiguousarray(chunk, np.uint8).data)

    def read(self, window: Box) -> np.ndarray:
        """The uint8 RGB pixels of an analysis `window`; glass where nothing is stored."""
        out = np.empty((*window.shape, 3), np.uint8)
        for part in blocks(window, CHUNK_PX):
            row, column = part.top // CHUNK_PX, part.left // CHUNK_PX
            on_slide = 0 <= row < self.stored.shape[0] and 0 <= column < self.stored.shape[1]
            if not (on_slide and self.stored[row, column]):
                out[within(part, window)] = self._glass_row[: part.shape[1]]
                continue
            start = self._offsets[row, column] + part.top % CHUNK_PX * CHUNK_PX * 3
            with self._shard_path(row, column).open("rb", buffering=0) as file:
                data = os.pread(file.fileno(), part.shape[0] * CHUNK_PX * 3, start)
            lines = np.frombuffer(data, np.uint8).reshape(part.shape[0], CHUNK_PX, 3)
            out[within(part, window)] = lines[:, part.left % CHUNK_PX :][:, : part.shape[1]]
        return out

    @cached_property
    def _glass_row(self) -> np.ndarray:
        return np.tile(np.rint(self.glass).astype(np.uint8), (CHUNK_PX, 1))

    @cached_property
    def _offsets(self) -> np.ndarray:
        offsets = np.zeros(self.stored.shape, np.int64)
        for shard in self._shards():
            ranks = self.stored[shard.slices].cumsum().reshape(shard.shape) - 1
            offsets[shard.slices] = INDEX_BYTES + ranks * CHUNK_BYTES
        return offsets

    def _shards(self) -> list[Box]:
        return [s for s in blocks(Box(0, 0, *self.stored.shape), SHARD_CHUNKS) if self.stored[s.slices].any()]

    def _shard_path(self, row: int, column: int) -> Path:
        return self.path / f"0/c.0.{row // SHARD_CHUNKS}.{column // SHARD_CHUNKS}"

    def _array_metadata(self) -> dict[str, Any]:
        raw = _named("bytes", endian="little")
        sharding = _named(
            "sharding_indexed",
            chunk_shape=[3, CHUNK_PX, CHUNK_PX],
            codecs=[_named("transpose", order=[1, 2, 0]), raw],
            index_codecs=[raw],
            index_location="start",
        )
        return {
            "zarr_format": 3,
            "node_type": "array",
            "shape": [3, *self.shape],
            "dimension_names": ["c", "y", "x"],
            "data_type": "uint8",
            "fill_value": round(self.glass[1]),
            "chunk_grid": _named(
                "regular", chunk_shape=[3, SHARD_CHUNKS * CHUNK_PX, SHARD_CHUNKS * CHUNK_PX]
            ),
            "chunk_key_encoding": _named("default", separator="."),
            "codecs": [sharding],
        }


def image_metadata(name: str, levels: int, channels: bool = True) -> dict[str, Any]:
    """OME-Zarr's description of an image called `name`, with or without colour `channels`.

    The first of its `levels` is the analysis grid, and each next one halves it.
    """
    axes = [{"name": "c", "type": "channel"}] * channels
    axes += [{"name": axis, "type": "space", "unit": "micrometer"} for axis in "yx"]
    datasets = [
        {
            "path": str(level),
            "coordinateTransformations": [
                {"type": "scale", "scale": [1.0] * channels + [ANALYSIS_MPP * 2**level] * 2},
                {"type": "translation", "translation": [0.0] * channels + [ANALYSIS_MPP * 2**level / 2] * 2},
            ],
        }
        for level in range(levels)
    ]
    return {"version": "0.5", "multiscales": [{"name": name, "axes": axes, "datasets": datasets}]}


def _named(name: str, **configuration: Any) -> dict[str, Any]:
    return {"name": name, "configuration": configuration}
