"""Makes a slide's checkpoints again from its published table, masks and appearances."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow.parquet as pq

from nucleiflow import roi
from nucleiflow.core.masks import Masks
from nucleiflow.export import appearance
from nucleiflow.roi.layers import Parts
from nucleiflow.roi.writer import joined, parts_from
from nucleiflow.stores.checkpoints import Checkpoints, cut_into_pieces, record_of
from nucleiflow.stores.inspection import Inspection
from nucleiflow.stores.job import SlideJob


@contextmanager
def checkpoints_of(job: SlideJob, inspection: Inspection) -> Iterator[Checkpoints]:
    """Those that segmentation made for the `job` and its `inspection`, or else a copy for this merge."""
    names, grid = inspection.stain_type.columns, inspection.grid
    segmented = Checkpoints(job.folders["segment"], names)
    if not job.stand_in:
        yield segmented
        return
    with TemporaryDirectory(dir=job.folders["merge"]) as folder:
        restored = Checkpoints(Path(folder), names)
        restored.clear()
        restored.add_pieces(segmented.saved_outsiders())
        for columns, masks, described in _bands(job.stand_in, record_of(names).names or ()):
            is_inside = np.ones(len(masks), bool)
            restored.add_pieces(cut_into_pieces(columns, masks, described, is_inside, grid, names))
        yield restored


def _bands(results: Path, names: tuple[str, ...]) -> Iterator[tuple[dict, Masks, np.ndarray]]:
    """The columns of these `names`, the masks and the appearances of each row group in `results`."""
    with pq.ParquetFile(results / "nuclei.parquet") as table, roi.open(results / "rois.nfroi") as archive:
        counts = [table.metadata.row_group(index).num_rows for index in range(table.num_row_groups)]
        appearances = _appearances(results)
        for index, masks in enumerate(masks_in_bands(archive, counts)):
            rows = table.read_row_group(index, names, use_threads=False)
            columns = {name: rows[name].to_numpy() for name in names}
            yield columns, masks, next(appearances, np.empty((len(rows), 0), np.uint8))


def masks_in_bands(archive: roi.Archive, counts: list[int]) -> Iterator[Masks]:
    """The masks of the `archive`'s nuclei in order of id, as many at a time as each of `counts` says."""
    blocks = (Parts(block.ids, block.masks) for block in archive.blocks(roi.Layer.NUCLEI))
    waiting = [joined([])]
    for last_id in accumulate(counts):
        while not (waiting[-1].ids > last_id).any() and (block := next(blocks, None)):
            waiting.append(block)
        parts = joined(waiting)
        end = int((parts.ids <= last_id).sum())
        waiting = [parts.between(end, len(parts.ids))]
        yield _whole(parts.between(0, end), archive)


def _appearances(results: Path) -> Iterator[np.ndarray]:
    if (results / appearance.FILE_NAME).exists():
        with appearance.appearance_bands(results) as (_, _, bands):
            yield from bands


def _whole(parts: Parts, archive: roi.Archive) -> Masks:
    """One mask for each nucleus, since the `archive` cuts very large ones into several `parts`."""
    ids, places, counts = np.unique(parts.ids, return_index=True, return_counts=True)
    large = [archive.nucleus(nucleus_id, pixels=False) for nucleus_id in ids[counts > 1].tolist()]
    places[counts > 1] = len(parts.ids) + np.arange(len(large))
    return joined([parts, parts_from([(one.id, one.box, one.mask) for one in large])]).masks.take(places)
