"""Which specimens are pooled in each row of patients.csv."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from nucleiflow.cohort.study.labels import (
    folded_patient,
    folded_stain,
    listed,
    named_columns,
    value_of,
)
from nucleiflow.cohort.study.pieces import Piece
from nucleiflow.cohort.study.specimens import Specimen
from nucleiflow.core.spelling import folded, in_natural_order, spellings
from nucleiflow.core.tables import column_key
from nucleiflow.settings.study import StudySettings

_STAIN_HEADING = re.compile("(sheet_)?(ihc_|primary_)?(stain|staining|marker|antibody)(_type|_name)?")


@dataclass(eq=False)
class Case:
    """One row of patients.csv: a patient within one stratum."""

    patient: str
    stratum: dict[str, str]
    """The stain, and whatever else must agree for slides to be pooled or compared."""
    specimens: list[Specimen] = field(default_factory=list)
    pieces: list[Piece] = field(default_factory=list)
    values: dict[str, list[str]] = field(default_factory=dict)
    """For each of the user's other columns, what its specimens have: one value, unless they disagree."""


def names_stain(heading: str) -> bool:
    """Whether a column with this `heading` tells one stain from another."""
    return bool(_STAIN_HEADING.fullmatch(column_key(heading)))


def sort_into_cases(specimens: Sequence[Specimen], settings: StudySettings, notes: list[str]) -> list[Case]:
    """The cases of `specimens` under `settings`, by patient. Adds to the `notes`."""
    columns = list(specimens[0].cells)
    stains = list(filter(names_stain, columns))
    apart = [*stains, *named_columns("separate_by", settings.separate_by, columns)]
    classes = spellings(piece.region_class for one in specimens for piece in one.pieces)
    alike = defaultdict[tuple[str, ...], dict[tuple[str, ...], Case]](dict)
    for one in sorted(_spelt_alike(specimens, stains, notes), key=lambda one: not one.pieces):
        cells = {column: one.cells[column] for column in apart}
        cases = alike[one.patient, *cells.values()]
        pieces: Sequence[Piece | None] = one.pieces
        for piece in pieces or [None]:
            stratum = {"stain_type": one.slide.stain_type if piece else "", **cells}
            if settings.by_region_class:
                stratum["region_class"] = classes.get(folded(piece.region_class), "") if piece else ""
            # What is not pooled makes no row of its own, if there is one that it might have joined.
            key = tuple(stratum.values()) if piece else next(iter(cases), ())
            case = cases.setdefault(key, Case(one.patient, stratum))
            case.specimens.append(one)
            case.pieces += [piece] if piece else []
    found = [case for cases in alike.values() for case in cases.values()]
    for column in stains:
        if len(kinds := {case.stratum[column] or "(empty)" for case in found if case.pieces}) > 1:
            notes.append(f"Slides that differ in {column!r} are pooled and compared apart: {listed(kinds)}.")
    _fill_values(found, [column for column in columns if column not in apart])
    return sorted(
        found, key=lambda case: (in_natural_order(case.patient), case.patient, *case.stratum.values())
    )


def _spelt_alike(specimens: Sequence[Specimen], stains: Sequence[str], notes: list[str]) -> list[Specimen]:
    """With one spelling of each patient and each value."""
    patients = spellings((one.patient for one in specimens), folded_patient)
    if respelt := {one.patient for one in specimens} - set(patients.values()):
        pairs = [f"{name} as {patients[folded_patient(name)]}" for name in respelt]
        notes.append(f"Patients that differ only in case or spaces count as one: {listed(pairs)}.")
    if padded := [name for key, name in patients.items() if key[0] == "0" and key.lstrip("0") in patients]:
        notes.append(f"These are not the same patients as those without leading zeros: {listed(padded)}.")
    alike = [one._replace(patient=patients[folded_patient(one.patient)], cells={}) for one in specimens]
    for column in specimens[0].cells:
        fold = folded_stain if column in stains else folded
        cells = [value_of(one.cells[column]) for one in specimens]
        labels = spellings(cells, fold)
        for one, cell in zip(alike, cells, strict=True):
            one.cells[column] = labels.get(fold(cell), "") if cell or one.slide.stain_type == "he" else ""
    return alike


def _fill_values(cases: Sequence[Case], columns: Sequence[str]) -> None:
    """A value that was typed for only one of a patient's slides holds for the rest."""
    by_patient = defaultdict[str, list[Specimen]](list)
    for case in cases:
        by_patient[case.patient] += case.specimens
    for case in cases:
        pooled = [one for one in case.specimens if one.pieces]
        for column in columns:
            own, anywhere = (
                {one.cells[column] for one in some} - {""} for some in (pooled, by_patient[case.patient])
            )
            case.values[column] = sorted(own or anywhere)
