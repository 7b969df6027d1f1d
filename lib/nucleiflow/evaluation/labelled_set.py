"""The chosen fields of a labelled folder, with their points."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import numpy as np

from nucleiflow.cell_types.names import one_spelling
from nucleiflow.core.tables import column_key
from nucleiflow.errors import InputError
from nucleiflow.evaluation.fields import INDEX, POINTS, LabelledField, read_fields
from nucleiflow.slides.annotations.point_table import TablePoint, read_point_table

SPLIT = "split"
TRAINING_SPLITS = ("train", "training")
VALIDATION_SPLITS = ("val", "valid", "validation", "test")
_MARGIN_PX = 2  # A point on a nucleus at the edge may fall just beyond it.


class FieldPoints(NamedTuple):
    """The labelled points of one field, and the table that holds them."""

    path: Path
    points: list[TablePoint]

    @property
    def types(self) -> list[str]:
        return [point.type_name for point in self.points]

    def places_px(self, shape: tuple[int, ...]) -> np.ndarray:
        """(n, 2): x and y. Raises InputError for a point beyond an image of `shape`."""
        for line, image, x_px, y_px, *_ in self.points:
            if min(x_px, y_px, shape[1] - x_px, shape[0] - y_px) < -_MARGIN_PX:
                raise InputError(
                    f"{self.path}, line {line}: ({x_px:g}, {y_px:g}) is outside {image}, which is "
                    f"{shape[1]} x {shape[0]} pixels. Give x_px and y_px in that image's own pixels."
                )
        return np.array([(point.x_px, point.y_px) for point in self.points]).reshape(-1, 2)


class LabelledSet(NamedTuple):
    fields: Sequence[LabelledField]
    points: Mapping[Path, FieldPoints] = {}
    """By image, for every row of the index; or empty, if the folder has no points."""
    notes: Sequence[str] = ()
    """Sentences on what was left out."""

    @property
    def types(self) -> list[str]:
        """Those of the whole folder, so that names agree in the same way whichever fields are chosen."""
        return sorted({name for points in self.points.values() for name in points.types if name})


def read_set(
    folder: Path,
    mpp: float | None = None,
    where: Sequence[tuple[str, str]] = (),
    renames: Mapping[str, str] | None = None,
    other_splits: Collection[str] = TRAINING_SPLITS,
) -> LabelledSet:
    """Reads a folder of outlines, points or both.

    Args:
        folder: Holds the index.
        mpp: Serves the rows that give no pixel size.
        where: Columns of the index and values. A row is chosen if it has one of the values in each column.
        renames: New names for types, by the old ones in `casefold`.
        other_splits: In a folder with points, rows of these splits are left out unless `where` names a split.
    """
    listed = read_fields(folder, mpp, need_outlines=False)
    fields = _chosen(listed, where, folder / INDEX)
    if not (folder / POINTS).exists():
        return LabelledSet(fields)
    points, notes = _read_points(folder, listed, renames or {})
    kept = [field for field in fields if field.columns.get(SPLIT, "").casefold() not in other_splits]
    if 0 < len(kept) < len(fields) and SPLIT not in (column_key(column) for column, _ in where):
        splits = " or ".join(sorted({field.columns[SPLIT] for field in set(fields) - set(kept)}))
        notes.append(
            f"Left out {len(fields) - len(kept)} of {len(fields)} fields, whose split is {splits}. "
            "To choose others: --where split=NAME"
        )
        fields = kept
    if bare := [field.image.name for field in fields if not points[field.image].points]:
        notes.append(f"Fields without a point count as having no nuclei: {len(bare)}, such as {bare[0]}.")
    return LabelledSet(fields, points, notes)


def values_of(fields: Sequence[LabelledField], column: str) -> list[str]:
    """What each of `fields` has in a `column` of the index, in one spelling. Raises InputError without it."""
    if column_key(column) not in fields[0].columns:
        raise InputError(
            f"{INDEX} has no column named {column!r}. Choose from: {', '.join(fields[0].columns)}."
        )
    values = [field.columns[column_key(column)] for field in fields]
    spellings = one_spelling(values, {})
    return [spellings[value] for value in values]


def _chosen(
    fields: list[LabelledField], where: Sequence[tuple[str, str]], index: Path
) -> list[LabelledField]:
    wanted = defaultdict(set)
    for column, value in where:
        present = values_of(fields, column)
        if value.casefold() not in map(str.casefold, present):
            some = ", ".join(sorted(set(present))[:12])
            raise InputError(f"No row of {index} has {column}={value}. Its values include: {some}.")
        wanted[column_key(column)].add(value.casefold())
    chosen = [f for f in fields if all(f.columns[key].casefold() in values for key, values in wanted.items())]
    if not chosen:
        raise InputError(f"No row of {index} meets every --where. Give fewer.")
    return chosen


def _read_points(
    folder: Path, fields: list[LabelledField], renames: Mapping[str, str]
) -> tuple[dict[Path, FieldPoints], list[str]]:
    path = folder / POINTS
    rows = read_point_table(path).points
    spellings = one_spelling((row.type_name for row in rows), renames)
    by_image = {field.image: FieldPoints(path, []) for field in fields}
    named = {PureWindowsPath(field.columns["image"]): field.image for field in fields}  # in any letter case
    images = {owner: folder / owner for owner in {row.owner for row in rows}}
    images |= {
        o: named.get(PureWindowsPath(o), image) for o, image in images.items() if image not in by_image
    }
    unlisted = []
    for row in rows:
        if images[row.owner] in by_image:
            by_image[images[row.owner]].points.append(row._replace(type_name=spellings[row.type_name]))
        else:
            unlisted.append(row)
    if len(unlisted) == len(rows):
        raise InputError(
            f"{path} has no point on an image of {INDEX}. Give it the columns image, x_px, y_px and type, "
            "with each image named as in the index."
        )
    return by_image, [
        f"Left out {len(unlisted):,} points whose image is not in {INDEX}, "
        f"such as {row.owner!r} on line {row.line}."
        for row in unlisted[:1]
    ]
