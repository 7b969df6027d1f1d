"""Reads some of a slide's nuclei back from nuclei.parquet."""

import json
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path

import pyarrow as pa
import pyarrow.dataset as ds

from nucleiflow.core.user_files import require_regular_file
from nucleiflow.errors import InputError
from nucleiflow.export.classes import CLASS_COLUMNS
from nucleiflow.export.geoparquet import FORMAT_VERSION, METADATA_KEY, TYPES_KEY, About
from nucleiflow.export.wkb import outlines_in
from nucleiflow.features.catalogue import MEASUREMENTS, TYPE_COLUMNS
from nucleiflow.features.legend import legend_in
from nucleiflow.features.outlines import Outlines


class SavedNuclei:
    """A slide's table of nuclei, read in batches."""

    def __init__(self, path: Path) -> None:
        """`path` is a slide's folder of results, or its nuclei.parquet."""
        self.path = path / "nuclei.parquet" if path.is_dir() else path
        try:
            require_regular_file(self.path)
            self.schema = _dataset_of(self).schema
            about = json.loads((self.schema.metadata or {})[METADATA_KEY])
        except (OSError, KeyError, pa.ArrowInvalid) as error:
            raise InputError(
                f"{self.path} is missing, damaged or not nucleiflow's. Name a folder like OUT/slides/NAME."
            ) from error
        if about.pop("format_version") > FORMAT_VERSION:
            raise InputError(f"{self.path} was written by a later nucleiflow. Upgrade it to read the file.")
        self.about = About(**about)
        self.legend = legend_in(json.loads(self.schema.metadata.get(TYPES_KEY, "{}")))

    @property
    def stain_type(self) -> str:
        """The stain that the slide was analysed as."""
        return "hdab" if "dab_grade" in self.schema.names else "he"

    def held(self, names: Sequence[str]) -> list[str]:
        """Those of the columns `names` that the file has."""
        return [name for name in names if name in self.schema.names]

    def measurements(self, wanted: Sequence[str]) -> list[str]:
        """The numeric columns `wanted`, where `all` stands for those that the file has."""
        held = self.held(MEASUREMENTS)
        if "all" in wanted:
            return held
        for name in wanted:
            if name in TYPE_COLUMNS:
                self._require_types()
            if name not in held and ("dab" in name or self.stain_type != "he"):
                raise InputError(
                    f"{self.path} has no column {name}, which is of another stain. Leave it out."
                )
            if name not in held:
                raise InputError(
                    f"{self.path} was written by an earlier nucleiflow, and has no column {name}. "
                    "Run the slide again to add it."
                )
        return list(wanted)

    def in_regions(self, wanted: Sequence[str]) -> ds.Expression:
        """A filter for regions. Each of `wanted` is a name, or else a class, or else a region's number."""
        ids = []
        for text in wanted:
            for field in ("region", "region_class", "region_id"):
                if found := [row["region_id"] for row in self.about.regions if str(row[field]) == text]:
                    ids += found
                    break
            else:
                known = ", ".join(dict.fromkeys(repr(row["region"]) for row in self.about.regions))
                remedy = f"Choose from {known}." if known else "The slide was run without annotations."
                raise InputError(f"{self.path} has no region named {text!r}. {remedy}")
        return ds.field("region_id").isin(ids)

    def of_types(self, wanted: Sequence[str]) -> ds.Expression:
        """A filter for the cell types `wanted`. Letter case counts only where it tells two types apart."""
        self._require_types()
        known, names = [one.name for one in self.legend], []
        for text in wanted:
            alike = (
                [text] if text in known else [name for name in known if name.casefold() == text.casefold()]
            )
            if len(alike) != 1:
                choices = ", ".join(map(repr, known))
                raise InputError(f"{self.path} has no type named {text!r}. Choose from {choices}.")
            names += alike
        return ds.field("cell_type").isin(names)

    def _require_types(self) -> None:
        if not self.legend:
            raise InputError(f"{self.path} has no cell types. Run the slide again with types.model set.")

    def count(self, where: ds.Expression) -> int:
        """How many nuclei pass the filter `where`."""
        return _dataset_of(self).count_rows(filter=where)

    def read(self, columns: Sequence[str], where: ds.Expression) -> Iterator[tuple[pa.Table, Outlines]]:
        """Batches of the nuclei that pass `where`: their ids, `columns` and classes, and their outlines."""
        names = list(dict.fromkeys(["nucleus_id", *columns, *self.held(CLASS_COLUMNS), "geometry"]))
        for batch in self.read_columns(names, where):
            yield pa.table(batch), outlines_in(batch["geometry"])

    def table(self, columns: list[str], where: ds.Expression) -> pa.Table:
        """These `columns` of all the nuclei that pass `where`."""
        schema = pa.schema(map(self.schema.field, columns))
        return pa.Table.from_batches(self.read_columns(columns, where), schema)

    def read_columns(self, columns: list[str], where: ds.Expression) -> Iterator[pa.RecordBatch]:
        """Batches of just these `columns`, for the nuclei that pass `where`."""
        try:
            (file,) = _dataset_of(self).get_fragments()
            for band in file.split_by_row_group(where):  # Arrow would read ahead through the whole file.
                yield from filter(len, band.to_batches(columns=columns, filter=where, use_threads=False))
        except (OSError, pa.ArrowInvalid) as error:
            raise InputError(
                f"{self.path} is damaged ({error}). Run `nucleiflow verify` on the results."
            ) from error


@lru_cache(2)
def _dataset_of(saved: SavedNuclei) -> ds.Dataset:
    """It keeps the file's index, and a cohort's indexes together could take gigabytes."""
    return ds.dataset(saved.path, format="parquet")


def everywhere() -> ds.Expression:
    """A filter that every nucleus passes."""
    return ds.scalar(True)


def in_box(x: int, y: int, width: int, height: int) -> ds.Expression:
    """A filter for centroids in the level-0 box with its top left at `x`, `y`, of `width` by `height`."""
    x_px, y_px = ds.field("x_px"), ds.field("y_px")
    return (x_px >= x) & (x_px < x + width) & (y_px >= y) & (y_px < y + height)
