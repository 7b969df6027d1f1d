"""tiles.ome.zarr, for napari: the stored tissue as a pyramid, and the nuclei as a label image."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import zarr

from nucleiflow.core.boxes import blocks, scaled
from nucleiflow.core.grid import Box
from nucleiflow.core.kernel import kernel
from nucleiflow.core.masks import Masks
from nucleiflow.export.pyramid import SHARD_PX, level_count, write_pyramid
from nucleiflow.steps.tile import open_tiles, tile
from nucleiflow.stores.inspection import Inspection
from nucleiflow.stores.job import SlideJob
from nucleiflow.stores.tiles import CHUNK_PX, image_metadata

CHANNELS = {"red": "FF0000", "green": "00FF00", "blue": "0000FF"}


class ZarrSink:
    """Nuclei wait in scratch space as runs of analysis pixels, in one file for each row of shards."""

    def __init__(self, job: SlideJob, inspection: Inspection) -> None:
        self._job, self._grid = job, inspection.grid
        self._waiting = job.scratch / "label-runs"
        shutil.rmtree(self._waiting, ignore_errors=True)
        self._waiting.mkdir(parents=True)

    def add(self, table: pa.Table, masks: Masks) -> None:
        ids = np.array(table["nucleus_id"], np.int64)
        arguments = masks.boxes, masks.starts, masks.pixels, ids, self._grid.step_y, self._grid.step_x
        runs = np.empty((_sample_runs(*arguments, np.empty((0, 4), np.uint32)), 4), np.uint32)
        _sample_runs(*arguments, runs)
        bands = runs[:, 0] // SHARD_PX
        for band in np.unique(bands):
            with self._runs_path(band).open("ab") as file:
                file.write(runs[bands == band].data)

    def close(self) -> None:
        tile(self._job)
        store = open_tiles(self._job)
        # A Zarr array has one fill value for all its channels.
        glass = round(store.glass[1])
        store = replace(store, glass=(glass, glass, glass))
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
            self._job.results / "tiles.ome.zarr",
            overwrite=True,
            attributes={"ome": image_metadata(self._job.name, levels) | {"omero": {"channels": channels}}},
        )
        labels = image.create_group("labels", attributes={"ome": {"version": "0.5", "labels": ["nuclei"]}})
        description = image_metadata("nuclei", levels, channels=False) | {
            "image-label": {"source": {"image": "../../"}}
        }
        nuclei = labels.create_group("nuclei", attributes={"ome": description})
        with zarr.config.set({"async.concurrency": self._job.threads}):
            write_pyramid(image, store.shape, shards, store.read, np.uint8(glass))
            write_pyramid(nuclei, store.shape, shards, self._labels, np.uint32(0))
        shutil.rmtree(self._waiting)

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
    """Counts the runs of analysis pixels with their centres in a mask, and fills in (y, start, stop, id)."""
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
    for i in range(len(runs)):
        if runs[i, 0] - top < len(labels):
            for x in range(max(runs[i, 1] - left, 0), min(runs[i, 2] - left, labels.shape[1])):
                labels[runs[i, 0] - top, x] = runs[i, 3]
