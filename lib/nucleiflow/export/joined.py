"""The nuclei of one slide or of several as one table, read a batch at a time."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from nucleiflow.core.tables import parse_number
from nucleiflow.export.selection import SavedNuclei
from nucleiflow.features.catalogue import ANY_COLUMN, MEASUREMENTS

BATCH_NUCLEI = 32_768
POSITION = ("x_um", "y_um")

# Numbers that say where or which a nucleus is, and not what it is like.
_LABELS = {"nucleus_id", "x_px", "y_px", "region_id", "cell_type_confidence", "dab_grade"}
FEATURES = [name for name in MEASUREMENTS if name not in _LABELS and ANY_COLUMN[name].kind != "bool"]


class Chosen(NamedTuple):
    """Some nuclei of one slide."""

    name: str
    saved: SavedNuclei
    where: ds.Expression
    sheet: dict[str, str]  # its row of the sample sheet
    neighbourhoods: Path | None  # their table of nuclei, if they were measured


class Joined:
    """A column that a slide lacks is null in its rows.

    Args:
        slides: In the order of the rows.
        measurements: The features to keep. By default, or with `all`, every one.
    """

    def __init__(self, slides: Sequence[Chosen], measurements: Sequence[str] = ()) -> None:
        self.slides, self.counts = slides, [one.saved.count(one.where) for one in slides]
        held = [_kinds(one) for one in slides]
        own = {name: kind for kinds in held for name, kind in kinds.items()}
        for name, kind in own.items():
            if kind != pa.string() and not all(name in kinds for kinds in held):
                own[name] = pa.float32()  # So that NaN can stand for what is missing.
        features = [name for name in FEATURES if name in own]
        if measurements and "all" not in measurements:
            self.features = list(
                dict.fromkeys(name for one in slides for name in one.saved.measurements(measurements))
            )
        else:
            self.features = features
        kept = {name: kind for name, kind in own.items() if name in self.features or name not in features}
        kept |= dict.fromkeys(POSITION, pa.float64())
        self.sheet = _sheet_columns(slides, taken={*own, *kept, "element", "_index"})
        sheet = {name: values.type for name, values in self.sheet.items()}
        self.schema = pa.schema({"slide": pa.string(), **sheet, **kept})

    def texts(self) -> dict[str, list[str]]:
        """The values that each column of text has, in order."""
        found: dict[str, set[str | None]] = {f.name: set() for f in self.schema if f.type == pa.string()}
        for index, one in enumerate(self.slides):
            own = [name for name in found if name in one.saved.schema.names]
            for batch in one.saved.read_columns(own, one.where):
                for name in own:
                    found[name].update(batch[name].unique().to_pylist())
                for name in found.keys() & self.sheet.keys():
                    found[name].add(self.sheet[name][index].as_py())
        return {name: sorted(filter(None, values)) for name, values in found.items()}

    def batches(self) -> Iterator[pa.Table]:
        """All but the last have BATCH_NUCLEI rows, so that they fill the chunks of a file."""
        waiting = self.schema.empty_table()
        for index in range(len(self.slides)):
            for table in self._read(index):
                waiting = pa.concat_tables([waiting, table])
                while len(waiting) >= BATCH_NUCLEI:
                    yield waiting[:BATCH_NUCLEI]
                    waiting = waiting[BATCH_NUCLEI:]
        if len(waiting):
            yield waiting

    def _read(self, index: int) -> Iterator[pa.Table]:
        _, saved, where, _, neighbourhoods = self.slides[index]
        nearby = pq.read_table(neighbourhoods) if neighbourhoods else None
        for batch in saved.read_columns(
            [name for name in self.schema.names if name in saved.schema.names], where
        ):
            columns = {name: pa.repeat(values[index], len(batch)) for name, values in self.sheet.items()}
            for table in [batch, nearby.take(batch["nucleus_id"].to_numpy() - 1)] if nearby else [batch]:
                columns |= zip(table.column_names, table.columns, strict=True)
            columns["x_um"] = batch["x_px"].to_numpy() * saved.about.mpp_x
            columns["y_um"] = batch["y_px"].to_numpy() * saved.about.mpp_y
            arrays = [columns.get(field.name, pa.nulls(len(batch), field.type)) for field in self.schema]
            yield pa.table(arrays, schema=self.schema)


def _kinds(slide: Chosen) -> dict[str, pa.DataType]:
    fields = [*slide.saved.schema, *(pq.read_schema(slide.neighbourhoods) if slide.neighbourhoods else ())]
    return {field.name: field.type for field in fields if field.name != "geometry"}


def _sheet_columns(slides: Sequence[Chosen], taken: set[str]) -> dict[str, pa.Array]:
    """A value for each slide. As in cohort.csv, a name that is `taken` gets a prefix."""
    columns = {}
    for heading in dict.fromkeys(heading for one in slides for heading in one.sheet):
        name, cells = heading, [one.sheet.get(heading) or None for one in slides]
        while name.casefold() in taken:
            name = f"sheet_{name}"
        taken.add(name.casefold())
        columns[name] = _as_numbers(cells) or pa.array(cells, pa.string())
    return columns


def _as_numbers(cells: list[str | None]) -> pa.Array | None:
    """None unless all `cells` are numbers and nothing is lost by that, as the zeros of an id like 007 are."""
    numbers = {cell: parse_number(cell) for cell in cells if cell}
    for cell, number in numbers.items():
        if number is None or np.format_float_positional(number, trim="-") != cell.replace(",", "."):
            return None
    values = [numbers.get(cell or "") for cell in cells]
    is_whole = all(value is not None and value.is_integer() and abs(value) < 2**53 for value in values)
    return pa.array(values, pa.float64()).cast(pa.int64() if is_whole else pa.float64())
