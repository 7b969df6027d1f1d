"""Whose each slide or core is."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from nucleiflow.cohort.study.cores import Core, Position, core_of_each_region, read_cores
from nucleiflow.cohort.study.labels import folded_patient, listed
from nucleiflow.cohort.study.pieces import Piece, Slide
from nucleiflow.cohort.study.record import patient_column, patient_headings
from nucleiflow.core.spelling import folded
from nucleiflow.core.tables import find_column
from nucleiflow.errors import InputError
from nucleiflow.settings import Settings


class Specimen(NamedTuple):
    """A slide or a core, with its patient as typed."""

    patient: str
    slide: Slide
    cells: dict[str, str]
    """Under the user's own headings, which are the same for every specimen."""
    pieces: list[Piece]
    """What it adds to its patient: nothing if its slide is not pooled."""


def find_specimens(
    regions: Mapping[Slide, list[Piece]], sheet_columns: Sequence[str], settings: Settings, notes: list[str]
) -> list[Specimen]:
    """Those that have a patient. There is at least one.

    Args:
        regions: Each slide of the cohort, with its regions that count.
        sheet_columns: Those of cohort.csv that are from the sheet.
        settings: Of the run.
        notes: Gains a line for what is left out.
    """
    study, headings = settings.study, patient_headings(settings.study)
    # Two sheets may spell a heading in two ways.
    spelt = {column: find_column(column, sheet_columns) or column for column in sheet_columns}
    patient = patient_column(study, sheet_columns)
    columns, cores = [column for column in dict.fromkeys(spelt.values()) if column != patient], {}
    if study.cores:
        table = read_cores(study.cores, list(regions), headings)
        columns += [column for column in table.columns if not find_column(column, columns)]
        cores = table.by_slide
        notes += table.notes
    specimens, nameless = list[Specimen](), []
    for slide, pieces in regions.items():
        typed = {"slide": slide.name} | {spelt[one]: slide.row[one] for one in spelt if slide.row[one]}
        cells = {column: typed.get(column, "") for column in columns}
        if not (study.region_classes or study.by_region_class or slide in cores):
            pieces = [slide.whole()] if slide.published else []
        whole = Specimen(typed.get(patient or "", ""), slide, cells, pieces if slide.row["pooled"] else [])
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
    slide, classes = whole.slide, {folded(piece.region_class) for piece in whole.pieces}
    pieces = defaultdict[str, list[Piece]](list)
    if slide.row["pooled"]:
        names = core_of_each_region(slide, cores, settings.slide)
        strays = {
            row["region"] or "(unnamed)" for row in slide.region_rows() if int(row["region_id"]) not in names
        }
        if strays:
            notes.append(f"These regions of {slide.name} are in no patient's core: {listed(strays)}.")
        if absent := {core.name for core in cores.values()} - set(names.values()):
            notes.append(f"{slide.name} has no region for these cores: {listed(absent)}.")
        for piece in slide.regions(names):
            pieces[piece.core] += [piece] if folded(piece.region_class) in classes else []
    for core in cores.values():
        if folded_patient(core.patient):  # Else it is a control or a marker.
            own = {
                find_column(column, whole.cells) or column: cell
                for column, cell in core.cells.items()
                if cell
            }
            yield Specimen(core.patient, slide, whole.cells | own, pieces[core.name])
