"""RoiSet.zip, for the ROI Manager of ImageJ and Fiji."""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pyarrow as pa
from roifile import ROI_TYPE, ImagejRoi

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
        legend: With it, the tables' type columns give each ROI a colour and properties.
    """
    types = {one.name: one for one in legend}
    with ZipFile(path, "w") as archive:
        for table, outlines in batches:
            for row, rings in zip(table.to_pylist(), _rings(outlines, origin_px), strict=True):
                roi = _roi(rings, str(row["nucleus_id"]))
                if legend:
                    _classify(roi, types[row["cell_type"]], row["cell_type_confidence"])
                # Opening by name gives the entry a fixed date, so the same nuclei give the same bytes.
                with archive.open(f"{roi.name}.roi", "w") as entry:
                    entry.write(roi.tobytes())


def _classify(roi: ImagejRoi, cell_type: CellType, confidence: float) -> None:
    # It gets no group, since ImageJ would paint it in that group's colour.
    roi.stroke_color = bytes([255, *cell_type.colour])
    # Java reads these as a properties file, which takes JSON's escapes and only ASCII.
    roi.props = f"cell_type: {json.dumps(cell_type.name)[1:-1]}\ncell_type_confidence: {confidence:.3f}\n"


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
