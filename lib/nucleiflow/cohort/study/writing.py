"""Writes a cohort's study from the published tables: regions.csv, patients.csv, comparisons.csv, figures."""

from collections.abc import Sequence

import numpy as np

from nucleiflow.cohort.records.folder import OutputFolder
from nucleiflow.cohort.records.registry import Registry
from nucleiflow.cohort.records.table import CohortTable, whole_results
from nucleiflow.cohort.study.cases import sort_into_cases
from nucleiflow.cohort.study.labels import folded, listed
from nucleiflow.cohort.study.parts import Part, Slide
from nucleiflow.cohort.study.pooling import Pooler
from nucleiflow.cohort.study.record import Study, StudyWriter, wants_patients
from nucleiflow.cohort.study.specimens import find_specimens
from nucleiflow.cohort.study.tables import patient_row, patients_text, regions_text
from nucleiflow.core.tables import find_column
from nucleiflow.drift import TimeOrder, find_changes
from nucleiflow.errors import InputError
from nucleiflow.settings import Settings


def write_study(folder: OutputFolder, watched: Sequence[str]) -> Study:
    """Replaces the study in `folder`. A wrong table or setting is recorded in study.json, and not raised.

    Args:
        folder: The output folder.
        watched: The columns of cohort.csv in which drift is looked for.
    """
    registry = Registry.model_validate_json(folder.registry.read_bytes())
    settings, writer = Settings(**registry.settings), StudyWriter(folder)
    writer.study.has_patients = wants_patients(registry)
    results = [whole_results(folder, record.name) for record in registry.records]
    cohort = CohortTable(folder, registry, published=results)
    slides = [
        Slide(
            row,
            one if row["status"] == "done" else None,
            folder.slides / record.name,
            folder.work / record.work_id / "tallies",
        )
        for row, one, record in zip(cohort.rows, results, registry.records, strict=True)
    ]
    try:
        _write_regions_and_patients(
            writer, sorted(slides, key=lambda slide: slide.name), cohort, settings, watched
        )
    except InputError as error:
        writer.study.errors.append(str(error))
    writer.study.write(folder.study)
    return writer.study


def _write_regions_and_patients(
    writer: StudyWriter, slides: list[Slide], cohort: CohortTable, settings: Settings, watched: Sequence[str]
) -> None:
    folder, study = writer.folder, writer.study
    regions = _chosen_regions(slides, settings.study.region_classes, study.notes)
    with Pooler(folder, settings.neighbourhoods) as pooler:
        if any(regions.values()):
            pooler.expect(part for parts in regions.values() for part in parts)
            writer.put(folder.regions, regions_text(regions, pooler, cohort))
        if not study.has_patients:
            return
        specimens = find_specimens(regions, cohort.sheet_columns, settings, study.notes)
        cases = sort_into_cases(specimens, settings.study, study.notes)
        pooler.expect(part for case in cases for part in case.parts)
        measured = {case: pooler.measures(case.parts) for case in cases if case.parts}
    patients = {case: patient_row(case, measured.get(case, {})) for case in cases}
    writer.put(folder.patients, patients_text(patients, cohort))
    if bare := {case.patient for case in patients} - {case.patient for case in measured}:
        study.notes.append(f"Patients with no pooled slide or region have no numbers: {listed(bare)}.")
    if measured:
        from nucleiflow.cohort.study.groups import write_groups  # Its libraries take two seconds to load.

        periods = _drift_periods(cohort, settings.report.date_column, watched)
        write_groups(
            writer, {case: patients[case] for case in measured}, measured.values(), periods, settings
        )


def _chosen_regions(
    slides: Sequence[Slide], classes: Sequence[str], notes: list[str]
) -> dict[Slide, list[Part]]:
    """Each slide's regions by class: those of `classes`, if there are any. Adds to the `notes`."""
    regions = {slide: slide.regions() for slide in slides}
    if not classes or not any(slide.published for slide in slides):
        return regions
    known = {folded(part.region_class): part.region_class for parts in regions.values() for part in parts}
    if absent := [name for name in classes if folded(name) not in known]:
        others = list(filter(None, known.values()))
        remedy = (
            f"Choose from: {listed(others)}." if others else "Give the slides annotations that have classes."
        )
        fault = f"Setting study.region_classes: no slide has a region of class {listed(absent)}. {remedy}"
        if len(absent) == len(classes):
            raise InputError(fault)
        notes.append(fault)
    chosen = set(map(folded, classes))
    return {
        slide: [part for part in parts if folded(part.region_class) in chosen]
        for slide, parts in regions.items()
    }


def _drift_periods(
    cohort: CohortTable, date_column: str | None, watched: Sequence[str]
) -> list[dict[str, bool]]:
    """For each lasting change within a type of stain, whether each of its slides came after."""
    named, periods = date_column and (find_column(date_column, cohort.sheet_columns) or date_column), []
    for stain_type in {row.get("stain_type") for row in cohort.rows if row["pooled"]}:
        rows = [
            row | {"pooled": row["pooled"] and row.get("stain_type") == stain_type} for row in cohort.rows
        ]
        order = TimeOrder.of(rows, cohort.sheet_columns, named)
        series = (np.array([row.get(column) for row in order.rows], float) for column in watched)
        for start in {change.began for values in series for change in find_changes(values, order.batches)}:
            periods.append({row["slide"]: place >= start for place, row in enumerate(order.rows)})
    return periods
