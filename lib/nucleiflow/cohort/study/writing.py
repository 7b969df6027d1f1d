"""Writes a cohort's study from the published tables: regions.csv, patients.csv, comparisons.csv, figures."""

from collections.abc import Sequence

from nucleiflow.cohort.records.folder import OutputFolder
from nucleiflow.cohort.records.registry import Registry
from nucleiflow.cohort.records.table import CohortTable, whole_results
from nucleiflow.cohort.study.cases import sort_into_cases
from nucleiflow.cohort.study.labels import listed
from nucleiflow.cohort.study.pieces import Piece, Slide, slides_of
from nucleiflow.cohort.study.pooling import Pooler
from nucleiflow.cohort.study.record import Study, StudyWriter, wants_patients
from nucleiflow.cohort.study.specimens import find_specimens
from nucleiflow.cohort.study.tables import patient_row, patients_text, regions_text
from nucleiflow.core.spelling import folded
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
    slides = slides_of(cohort, registry, folder, results)
    try:
        _write_regions_and_patients(writer, slides, cohort, settings, watched)
    except InputError as error:
        writer.study.errors.append(str(error))
    except OSError as error:
        writer.study.errors.append(f"The study cannot use {error.filename or folder.root}: {error.strerror}.")
    writer.study.write(folder.study)
    return writer.study


def foreseen_error(folder: OutputFolder, registry: Registry) -> str | None:
    """What is wrong with the patients of `registry`, as far as that shows before `folder` has any results."""
    settings, results = Settings(**registry.settings), [None] * len(registry.records)
    cohort = CohortTable(folder, registry, published=results)
    regions = {slide: list[Piece]() for slide in slides_of(cohort, registry, folder, results)}
    try:
        sort_into_cases(find_specimens(regions, cohort.sheet_columns, settings, []), settings.study, [])
    except InputError as error:
        return str(error)
    return None


def _write_regions_and_patients(
    writer: StudyWriter, slides: list[Slide], cohort: CohortTable, settings: Settings, watched: Sequence[str]
) -> None:
    folder, study = writer.folder, writer.study
    regions = _chosen_regions(slides, settings.study.region_classes, study.notes)
    with Pooler(folder, settings.neighbourhoods) as pooler:
        if any(regions.values()):
            pooler.expect(piece for pieces in regions.values() for piece in pieces)
            writer.put(folder.regions, regions_text(regions, pooler, cohort))
        if not study.has_patients:
            return
        specimens = find_specimens(regions, cohort.sheet_columns, settings, study.notes)
        cases = sort_into_cases(specimens, settings.study, study.notes)
        pooler.expect(piece for case in cases for piece in case.pieces)
        measured = {case: pooler.measures(case.pieces) for case in cases if case.pieces}
    patients = {case: patient_row(case, measured.get(case, {})) for case in cases}
    writer.put(folder.patients, patients_text(patients, cohort))
    if bare := {case.patient for case in patients} - {case.patient for case in measured}:
        study.notes.append(f"Patients with no pooled slide or region have no numbers: {listed(bare)}.")
    if measured:
        # SciPy and Matplotlib take two seconds to load.
        from nucleiflow.cohort.study.confounding import drift_periods
        from nucleiflow.cohort.study.groups import write_groups

        periods = drift_periods(cohort, settings.report.date_column, watched)
        write_groups(
            writer, {case: patients[case] for case in measured}, measured.values(), periods, settings
        )


def _chosen_regions(
    slides: Sequence[Slide], classes: Sequence[str], notes: list[str]
) -> dict[Slide, list[Piece]]:
    """Each slide's regions by class: those of `classes`, if there are any. Adds to the `notes`."""
    regions = {slide: slide.regions() for slide in slides}
    if not classes or not any(slide.published for slide in slides):
        return regions
    known = {
        folded(piece.region_class): piece.region_class for pieces in regions.values() for piece in pieces
    }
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
        slide: [piece for piece in pieces if folded(piece.region_class) in chosen]
        for slide, pieces in regions.items()
    }
