"""Which published nuclei a user means by a folder, regions, types and a box."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import pyarrow.dataset as ds

from nucleiflow.cohort.records.folder import OutputFolder
from nucleiflow.cohort.records.provenance import PROVENANCE, Published
from nucleiflow.cohort.records.recovery import known_records
from nucleiflow.cohort.records.registry import Record, Registry
from nucleiflow.cohort.records.table import written_rows
from nucleiflow.cohort.study.neighbourhoods import Neighbourhoods
from nucleiflow.core.tables import as_text
from nucleiflow.errors import InputError
from nucleiflow.export.joined import Chosen
from nucleiflow.export.selection import SavedNuclei, everywhere
from nucleiflow.settings.neighbourhoods import NeighbourhoodSettings

_OF_A_SLIDE = re.compile(
    r"(nuclei|regions|tissue_classes)\.(csv|geojson\.gz)|tissue_classes\.png|(provenance|sums)\.json"
)


def slides_in(results: Path, names: Sequence[str], stain_type: str | None) -> list[Path]:
    """The slides' folders that `results` stands for.

    Args:
        results: One slide's, or an output folder.
        names: Slides of that output folder. By default, those that are pooled.
        stain_type: Of the pooled ones, if there are both.
    """
    folder = OutputFolder(results)
    if not folder.is_in_use():
        if names or stain_type:
            raise InputError(f"{results} is no output folder, which --slide and --stain-type choose from.")
        return [results]
    if unknown := sorted(set(names).difference(folder.published())):
        raise InputError(
            f"{folder.slides} has no results for {unknown[0]!r}. Give the name of a folder in it."
        )
    return [folder.slides / name for name in dict.fromkeys(names)] or _pooled(folder, stain_type)


def record_of(results: Path) -> tuple[Record, Published]:
    """Where the slide of a folder of `results` was last seen, and its provenance."""
    if not (published := Published.of(results)):
        raise InputError(
            f"{results / PROVENANCE} is missing or damaged. Run `nucleiflow verify` on the results."
        )
    record = _records(_folder_of(results)).get(published.slide.name)
    return record or Record(**published.slide.model_dump()), published


def _folder_of(results: Path) -> OutputFolder:
    return OutputFolder(results.resolve().parent.parent)


def _records(folder: OutputFolder) -> dict[str, Record]:
    """There are none round results that were copied out of their output folder."""
    return {record.name: record for record in known_records(folder)} if folder.is_in_use() else {}


def _pooled(folder: OutputFolder, stain_type: str | None) -> list[Path]:
    rows = written_rows(folder.table)
    if not rows or "pooled" not in rows[0]:
        raise InputError(
            f"{folder.table} is missing or was saved in another form. Repeat the run to write it."
        )
    # The first release had one stain, and no column `pool`.
    pools = {row["slide"]: row.get("pool", "he" if row["pooled"] == "True" else "") for row in rows}
    if not stain_type and len(set(pools.values()) - {""}) > 1:
        raise InputError(f"{folder.root} has H&E and H-DAB slides. Choose with --stain-type he or hdab.")
    wanted = {name for name, pool in pools.items() if pool and stain_type in (None, pool)}
    if found := [folder.slides / name for name in folder.published() if as_text(name) in wanted]:
        if len(found) < len(wanted):
            raise InputError(f"{folder.slides} lacks some slides' results. Run `nucleiflow verify` on it.")
        return found
    raise InputError(f"{folder.root} has no such pooled slide. Name slides with --slide.")


def choose(slides: Sequence[Path], regions: Sequence[str], types: Sequence[str]) -> list[Chosen]:
    """Nuclei of published slides, with what their output folder knows of them.

    Args:
        slides: Each one's folder of results, or its nuclei.parquet.
        regions, types: As `SavedNuclei` takes them; by default all. Each need only be on some slide.
    """
    tables = [SavedNuclei(path) for path in slides]
    folder = _folder_of(tables[0].path.parent)
    sheets = {name: record.columns for name, record in _records(folder).items()}
    registry = Registry.read(folder.registry)
    settings = NeighbourhoodSettings(**registry.settings.get("neighbourhoods", {}) if registry else {})
    in_regions, of_types = (
        _filters(tables, regions, SavedNuclei.in_regions),
        _filters(tables, types, SavedNuclei.of_types),
    )
    chosen = []
    for saved, first, second in zip(tables, in_regions, of_types, strict=True):
        name = saved.path.resolve().parent.name
        published, nearby = Published.of(saved.path.parent), folder.neighbourhoods / name
        has_nearby = published and Neighbourhoods.current(nearby, published, settings)
        chosen.append(
            Chosen(
                name,
                saved,
                first & second,
                sheets.get(name, {}),
                nearby / "nuclei.parquet" if has_nearby else None,
            )
        )
    return chosen


def is_a_result(path: Path) -> bool:
    """Whether `path` is one that runs write."""
    path = path.resolve()
    if path.with_name("nuclei.parquet").exists():  # of a slide, or of its neighbourhoods
        return bool(_OF_A_SLIDE.fullmatch(path.name))
    folder = OutputFolder(path.parent)
    own = folder.table, folder.patients, folder.regions, folder.comparisons, folder.manifest, folder.registry
    return path in own and folder.is_in_use()


def _filters(
    tables: list[SavedNuclei],
    wanted: Sequence[str],
    filter_for: Callable[[SavedNuclei, Sequence[str]], ds.Expression],
) -> list[ds.Expression]:
    """For each table, the nuclei that have any of `wanted`. One that no table has is an error."""
    filters = [ds.scalar(False) if wanted else everywhere()] * len(tables)
    for text in wanted:
        is_known = False
        for index, saved in enumerate(tables):
            with suppress(InputError):
                filters[index], is_known = filters[index] | filter_for(saved, [text]), True
        if not is_known:
            filter_for(tables[0], [text])  # Raises, and lists the choices.
    return filters
