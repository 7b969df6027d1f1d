"""tiles.ome.zarr, for napari: the stored tissue as a pyramid, and the nuclei as a label image."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import zarr

from nucleiflow.core.boxes import blocks, scaled, within
from nucleiflow.core.grid import Box
from nucleiflow.core.kernel import kernel
from nucleiflow.core.masks import Masks
from nucleiflow.export.pyramid import SHARD_PX, level_count, write_pyramid
from nucleiflow.slides.slide import Slide
from nucleiflow.stores.inspection import Inspection
from nucleiflow.stores.job import SlideJob
from nucleiflow.stores.tiles import CHUNK_PX, image_metadata

CHANNELS = {"red": "FF0000", "green": "00FF00", "blue": "0000FF"}


class ZarrSink:
    """Nuclei wait on disk as runs of analysis pixels, in one file for each row of shards."""

    def __init__(self, job: SlideJob, inspection: Inspection) -> None:
        """Writes into `job`'s merge folder, with pixels from the slide of the `inspection`."""
        self._job, self._inspection, self._grid = job, inspection, inspection.grid
        self._waiting = job.folders["merge"] / "label-runs"
        self._waiting.mkdir(parents=True)

    def add(self, table: pa.Table, masks: Masks) -> None:
        """Takes the next nuclei: their rows in `table`, and their level-0 `masks`."""
        ids = np.array(table["nucleus_id"], np.int64)
        arguments = masks.boxes, masks.starts, masks.pixels, ids, self._grid.step_y, self._grid.step_x
        runs = np.empty((_sample_runs(*arguments, np.empty((0, 4), np.uint32)), 4), np.uint32)
        _sample_runs(*arguments, runs)
        bands = runs[:, 0] // SHARD_PX
        for band in np.unique(bands):
            with self._runs_path(band).open("ab") as file:
                file.write(runs[bands == band].data)

    def close(self) -> None:
        """Writes the store. The pixels come from the slide, since the tiles are gone by now."""
        store = self._inspection.tile_store
        glass = round(store.glass[1])  # A Zarr array has one fill value for all its channels.
        shards = [
            s
            for s in blocks(Box(0, 0, *store.shape), SHARD_PX)
            if store.stored[scaled(s, 1 / CHUNK_PX).slices].any()
        ]
        levels = level_count(store.shape)
        window = {"min": 0, "max": 255, "start": 0, "end": 255}
        channels = [
            {"label": name, "color": colour, "active": True, "window": window}
            for name, colour in CHANNELS.items()
        ]
        image = zarr.create_group(
            self._job.folders["merge"] / "tiles.ome.zarr",
            overwrite=True,
            attributes={"ome": image_metadata(self._job.name, levels) | {"omero": {"channels": channels}}},
        )
        labels = image.create_group("labels", attributes={"ome": {"version": "0.5", "labels": ["nuclei"]}})
        description = image_metadata("nuclei", levels, channels=False) | {
            "image-label": {"source": {"image": "../../"}}
        }
        nuclei = labels.create_group("nuclei", attributes={"ome": description})
        with (
            zarr.config.set({"async.concurrency": self._job.threads}),
            self._inspection.open_slide() as slide,
        ):
            write_pyramid(image, store.shape, shards, partial(self._pixels, slide, glass), np.uint8(glass))
            write_pyramid(nuclei, store.shape, shards, self._labels, np.uint32(0))
        shutil.rmtree(self._waiting)

    def _pixels(self, slide: Slide, glass: int, shard: Box) -> np.ndarray:
        pixels, stored = np.full((*shard.shape, 3), glass, np.uint8), self._inspection.tile_store.stored
        chunks = [box for box in blocks(shard, CHUNK_PX) if stored[box.top // CHUNK_PX, box.left // CHUNK_PX]]
        with ThreadPoolExecutor(self._job.threads) as pool:
            for chunk, rgb in zip(chunks, pool.map(slide.read_analysis, chunks), strict=True):
                pixels[within(chunk, shard)] = rgb
        return pixels

    def _runs_path(self, band: int) -> Path:
        return self._waiting / f"{band}.bin"

    def _labels(self, shard: Box) -> np.ndarray:
        labels, path = np.zeros(shard.shape, np.uint32), self._runs_path(shard.top // SHARD_PX)
        if path.exists():
            _paint_runs(np.fromfile(path, np.uint32).reshape(-1, 4), shard.top, shard.left, labels)
        return labels


@kernel
def _sample_runs(
    boxes: np.ndarray,
    starts: np.ndarray,
    pixels: np.ndarray,
    ids: np.ndarray,
    step_y: float,
    step_x: float,
    runs: np.ndarray,
) -> int:
    """Counts the runs of analysis pixels that have their centres in a mask.

    Args:
        boxes, starts, pixels: The arrays of level-0 `Masks`: (n, 4) int64, (n + 1,) int64 and flat uint8.
        ids: (n,) int64.
        step_y, step_x: Level-0 pixels to an analysis pixel.
        runs: (m, 4) uint32, filled with y, start, stop and id as far as it has room.
    """
    count = 0
    for i in range(len(boxes)):
        top, left, bottom, right = boxes[i]
        for y in range(int(top / step_y), int(bottom / step_y) + 1):
            row, start = int((y + 0.5) * step_y), -1
            if not top <= row < bottom:
                continue
            line = pixels[starts[i] + (row - top) * (right - left) :]
            for x in range(int(left / step_x), int(right / step_x) + 2):
                column = int((x + 0.5) * step_x)
                inside = left <= column < right and line[column - left] != 0
                if inside and start < 0:
                    start = x
                elif not inside and start >= 0:
                    if count < len(runs):
                        runs[count, 0], runs[count, 1], runs[count, 2], runs[count, 3] = y, start, x, ids[i]
                    count, start = count + 1, -1
    return count


@kernel
def _paint_runs(runs: np.ndarray, top: int, left: int, labels: np.ndarray) -> None:
    """Draws (m, 4) uint32 `runs` into (height, width) uint32 `labels`, whose corner is `top`, `left`."""
    for i in range(len(runs)):
        if runs[i, 0] - top < len(labels):
            for x in range(max(runs[i, 1] - left, 0), min(runs[i, 2] - left, labels.shape[1])):
                labels[runs[i, 0] - top, x] = runs[i, 3]
