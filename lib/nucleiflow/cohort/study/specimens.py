"""Whose each slide or core is."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from nucleiflow.cohort.study.cores import Core, Position, core_of_each_region, read_cores
from nucleiflow.cohort.study.labels import folded, folded_patient, listed
from nucleiflow.cohort.study.parts import Part, Slide
from nucleiflow.cohort.study.record import patient_column, patient_headings
from nucleiflow.core.tables import find_column
from nucleiflow.errors import InputError
from nucleiflow.settings import Settings


class Specimen(NamedTuple):
    """A slide or a core, with its patient as typed."""

    patient: str
    slide: Slide
    cells: dict[str, str]
    """Under the user's own headings, which are the same for every specimen."""
    parts: list[Part]
    """What it adds to its patient: nothing if its slide is not pooled."""


def find_specimens(
    regions: Mapping[Slide, list[Part]], sheet_columns: Sequence[str], settings: Settings, notes: list[str]
) -> list[Specimen]:
    """Those that have a patient. There is at least one.

    Args:
        regions: Each slide of the cohort, with its regions that count.
        sheet_columns: Those of cohort.csv that are from the sheet.
        settings: Of the run.
        notes: Gains a line for what is left out.
    """
    study, headings = settings.study, patient_headings(settings.study)
    patient = patient_column(study, sheet_columns)
    columns, cores = [column for column in sheet_columns if column != patient], {}
    if study.cores:
        table = read_cores(study.cores, list(regions), headings)
        columns += [column for column in table.columns if not find_column(column, columns)]
        cores = table.by_slide
        notes += table.notes
    specimens, nameless = list[Specimen](), []
    for slide, parts in regions.items():
        cells = {column: slide.row[column] if column in sheet_columns else "" for column in columns}
        if not (study.region_classes or study.by_region_class or slide in cores):
            parts = [slide.whole()] if slide.published else []
        whole = Specimen(
            slide.row[patient] if patient else "", slide, cells, parts if slide.row["pooled"] else []
        )
        if slide in cores:
            specimens += _cores_in(whole, cores[slide], settings, notes)
        elif folded_patient(whole.patient):
            specimens.append(whole)
        else:
            nameless.append(slide.name)
    if not specimens:
        raise InputError(
            f"No slide has a patient. Fill in the sample sheet's column {patient or headings[0]!r}, "
            "or name another with study.patient_column."
        )
    if nameless:
        notes.append(f"Slides with no patient are left out of patients.csv: {listed(nameless)}.")
    return specimens


def _cores_in(
    whole: Specimen, cores: Mapping[Position, Core], settings: Settings, notes: list[str]
) -> Iterator[Specimen]:
    slide, classes, parts = (
        whole.slide,
        {folded(part.region_class) for part in whole.parts},
        defaultdict(list),
    )
    if slide.row["pooled"]:
        names = core_of_each_region(slide, cores, settings.slide)
        strays = {
            row["region"] or "(unnamed)" for row in slide.region_rows() if int(row["region_id"]) not in names
        }
        if strays:
            notes.append(f"These regions of {slide.name} are in no patient's core: {listed(strays)}.")
        if absent := {core.name for core in cores.values()} - set(names.values()):
            notes.append(f"{slide.name} has no region for these cores: {listed(absent)}.")
        for part in slide.regions(names):
            parts[part.core] += [part] if folded(part.region_class) in classes else []
    for core in cores.values():
        if folded_patient(core.patient):  # Else it is a control or a marker.
            own = {
                find_column(column, whole.cells) or column: cell
                for column, cell in core.cells.items()
                if cell
            }
            yield Specimen(core.patient, slide, whole.cells | own, parts[core.name])
