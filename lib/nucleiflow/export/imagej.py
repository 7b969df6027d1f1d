"""RoiSet.zip, for the ROI Manager of ImageJ and Fiji."""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
import pyarrow as pa
from roifile import ROI_TYPE, ImagejRoi

from nucleiflow.export.classes import CLASS_COLUMNS, classes_of
from nucleiflow.features.legend import CellType
from nucleiflow.features.outlines import Outlines

_MOVE_TO, _LINE_TO, _CLOSE = 0, 1, 4  # Java's path segments


def write_roi_set(
    path: Path,
    batches: Iterable[tuple[pa.Table, Outlines]],
    origin_px: tuple[int, int],
    legend: Sequence[CellType] = (),
) -> None:
    """Writes one ROI for each nucleus, named by its id.

    Args:
        path: The zip file to write.
        batches: Tables with a `nucleus_id` column, each with its outlines in level-0 pixels.
        origin_px: The x and y in level 0 at which ImageJ's image starts.
        legend: The tables' cell types. Types and positivity give each ROI a colour and properties.
    """
    with ZipFile(path, "w") as archive:
        for table, outlines in batches:
            classes, indices = classes_of(table, legend)
            for row, index, rings in zip(
                table.to_pylist(), indices, _rings(outlines, origin_px), strict=True
            ):
                roi = _roi(rings, str(row["nucleus_id"]))
                if classes:
                    _classify(roi, classes[index], row)
                # Opening by name gives the entry a fixed date, so the same nuclei give the same bytes.
                with archive.open(f"{roi.name}.roi", "w") as entry:
                    entry.write(roi.tobytes())


def _classify(roi: ImagejRoi, shown_as: CellType, row: dict[str, Any]) -> None:
    # It gets no group, since ImageJ would paint it in that group's colour.
    roi.stroke_color = bytes([255, *shown_as.colour])
    # Java reads these as a properties file, which takes JSON's escapes and only ASCII.
    roi.props = "".join(f"{name}: {_property(row[name])}\n" for name in CLASS_COLUMNS if name in row)


def _property(value: str | float) -> str:
    if isinstance(value, str):
        return json.dumps(value)[1:-1]
    return f"{value:.3f}" if isinstance(value, float) else json.dumps(value)


def _rings(outlines: Outlines, origin_px: tuple[int, int]) -> Iterator[list[np.ndarray]]:
    rings = [ring[:-1] for ring in np.split(outlines.points - origin_px, outlines.ring_starts[1:-1])]
    starts = outlines.part_starts[outlines.starts]
    return (rings[start:stop] for start, stop in pairwise(starts))


def _roi(rings: list[np.ndarray], name: str) -> ImagejRoi:
    if len(rings) == 1:
        roi = ImagejRoi.frompoints(rings[0], name=name)
        roi.roitype = ROI_TYPE.POLYGON
        return roi
    path = []
    for ring in rings:
        kinds = [_MOVE_TO] + [_LINE_TO] * (len(ring) - 1)
        path += [*np.column_stack([kinds, ring]).ravel(), _CLOSE]
    roi = ImagejRoi.frompoints(np.vstack(rings), name=name)
    roi.roitype, roi.n_coordinates = ROI_TYPE.RECT, 0
    roi.multi_coordinates, roi.shape_roi_size = np.array(path, np.float32), len(path)
    return roi
