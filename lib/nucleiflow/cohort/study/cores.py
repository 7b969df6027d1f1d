"""The table that says whose each core of a tissue microarray is."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from nucleiflow.cohort.inputs.headings import HEADINGS
from nucleiflow.cohort.study.labels import folded_patient, listed
from nucleiflow.cohort.study.pieces import Slide
from nucleiflow.core.spelling import folded
from nucleiflow.core.tables import Table, find_column, read_table
from nucleiflow.errors import InputError
from nucleiflow.settings.slide import SlideSettings

_CORE = ("core", "core_id", "core_name", "tma_core", "region")
_SLIDE = (*HEADINGS["slide"], "tma", *HEADINGS["path"])

Position = tuple[str, ...]


class Core(NamedTuple):
    """One row of the table."""

    name: str
    patient: str
    cells: dict[str, str]
    """Under the user's own headings."""


@dataclass(frozen=True)
class Cores:
    """The table, matched to a cohort."""

    columns: list[str]
    """The user's own, such as groups."""
    by_slide: dict[Slide, dict[Position, Core]]
    notes: list[str]


def position(name: str) -> Position:
    """A core's `name` as it is compared: `A-1`, `a1` and `A01` are one core."""
    return tuple(run.lstrip("0") for run in re.findall(r"\d+|[^\W\d_]+", name.casefold()))


def read_cores(path: Path, slides: Sequence[Slide], patient_headings: Sequence[str]) -> Cores:
    """Reads the table at `path` for a cohort of `slides`. One of `patient_headings` names the patients.

    Raises:
        InputError: If it cannot be read, fits no slide, or could mean two things.
    """
    table = read_table(path, _CORE)
    core, patient, slide = (_heading(table, names) for names in (_CORE, patient_headings, _SLIDE))
    assert core
    if not patient:
        raise InputError(f"{path} has no column named {patient_headings[0]!r}. Add it to the header row.")
    if not slide and len(slides) > 1:
        raise InputError(f"{path} has no column named 'slide'. Add it, to say which slide holds each core.")
    columns = [column for column in table.columns if column not in (core, patient, slide)]
    known, unknown = _by_any_name(slides), set()
    by_slide = defaultdict[Slide, dict[Position, Core]](dict)
    for line, row in table.rows.items():
        if not position(row[core]) or (slide and not row[slide]):
            raise InputError(
                f"{path}, line {line} lacks its core or its slide. Fill it in, or remove the line."
            )
        named = (
            (known[folded(row[slide])] or known[folded(PureWindowsPath(row[slide]).name)])
            if slide
            else slides
        )
        if len(named) > 1:
            raise InputError(f"{path}, line {line} fits several slides. Give the name that cohort.csv has.")
        unknown.update([row[slide]] if slide and not named else [])
        new = Core(row[core], row[patient], {column: row[column] for column in columns})
        for one in named:
            first = by_slide[one].setdefault(position(new.name), new)
            if folded_patient(first.patient) != folded_patient(new.patient):
                raise InputError(f"{path}, line {line} gives core {new.name} a second patient. Remove one.")
    if not by_slide:
        raise InputError(f"{path} names no slide of the cohort. Give the names that cohort.csv has.")
    notes = [f"{path.name} names slides that the cohort lacks: {listed(unknown)}."] if unknown else []
    return Cores(columns, dict(by_slide), notes)


def core_of_each_region(
    slide: Slide, cores: Mapping[Position, Core], settings: SlideSettings
) -> dict[int, str]:
    """By region id: the one of `cores` that a region of `slide` is named as, or else mostly lies in.

    `settings` are those that it was analysed with.
    """
    places = {int(row["region_id"]): position(row["region"]) for row in slide.region_rows()}
    names = {region_id: cores[place].name for region_id, place in places.items() if place in cores}
    if not names or len(names) == len(places):
        return names
    import shapely

    from nucleiflow.export.areas import read_areas
    from nucleiflow.tissue.regions import is_excluded

    areas = read_areas(slide.results)
    drawn = [one.geometry for one in (areas.annotations if areas else ()) if not is_excluded(one, settings)]
    core_ids = list(names) if drawn else []
    tree = shapely.STRtree([drawn[region_id - 1] for region_id in core_ids])
    for region_id, shape in enumerate(drawn, 1):
        for near in tree.query(shape) if region_id not in names else ():
            if shape.intersection(tree.geometries[near]).area > shape.area / 2:
                names[region_id] = names[core_ids[near]]
    return names


def _heading(table: Table, names: Sequence[str]) -> str | None:
    return next(filter(None, (find_column(name, table.columns) for name in names)), None)


def _by_any_name(slides: Sequence[Slide]) -> dict[str, list[Slide]]:
    """A slide's own name goes before another's file."""
    by_file = defaultdict(list)
    for slide in slides:
        for name in {slide.row["identity"], Path(slide.row["path"]).name, Path(slide.row["path"]).stem}:
            by_file[folded(name)].append(slide)
    return by_file | {folded(slide.name): [slide] for slide in slides}
