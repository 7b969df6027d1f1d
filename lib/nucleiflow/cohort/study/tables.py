"""The rows of regions.csv and patients.csv."""

from collections.abc import Iterable, Mapping, Sequence

from nucleiflow.cohort.records.table import FIRST_COLUMNS, CohortTable, Row
from nucleiflow.cohort.study.cases import Case
from nucleiflow.cohort.study.pieces import Piece, Slide
from nucleiflow.cohort.study.pooling import Pooler, describe_scans
from nucleiflow.core.spelling import folded, spellings
from nucleiflow.core.tables import csv_text


def regions_text(pieces: Mapping[Slide, Sequence[Piece]], pooler: Pooler, cohort: CohortTable) -> str:
    """A row for each of the `pieces` of the slides of `cohort`, with the numbers that `pooler` gives."""
    classes = spellings(piece.region_class for own in pieces.values() for piece in own)
    rows, cells = [], []
    for slide, own in pieces.items():
        for piece in sorted(own, key=lambda piece: folded(piece.region_class)):
            measures = pooler.measures([piece])
            measures.pop("hotspot_slide", None)
            identity = {
                "slide": slide.name,
                "region_class": classes.get(folded(piece.region_class), ""),
                "stain_type": slide.stain_type,
                **cohort.pooling(slide.row),
                "regions": len(piece.region_ids),
                "area_mm2": measures.pop("tissue_mm2"),
            }
            rows.append(identity | measures)
            cells.append({column: slide.row[column] for column in cohort.sheet_columns})
    return _text(rows, cells, list(identity), cohort)


def patient_row(case: Case, measures: Row) -> Row:
    """The row of a `case`, whose pieces have these `measures`."""
    pooled = sorted({piece.slide.name for piece in case.pieces})
    cores = {(piece.slide, piece.core) for piece in case.pieces if piece.core}
    return {
        **_identity(case),
        "slides": len(pooled),
        "slides_left_out": len({one.slide for one in case.specimens}) - len(pooled),
        **({"cores": len(cores)} if cores else {}),
        **measures,
        **describe_scans(case.pieces, measures),
        "slide_names": ";".join(pooled),
    }


def patients_text(patients: Mapping[Case, Row], cohort: CohortTable) -> str:
    """The rows of the `patients` of `cohort`, each with its values from the sheet."""
    cells = [{column: ";".join(values) for column, values in case.values.items()} for case in patients]
    first = [*_identity(next(iter(patients))), "slides", "slides_left_out", "cores"]
    return _text(list(patients.values()), cells, first, cohort)


def _identity(case: Case) -> Row:
    return {"patient": case.patient, **case.stratum}


def _text(rows: Sequence[Row], cells: Sequence[Row], first: Iterable[str], cohort: CohortTable) -> str:
    """The columns are in the order of cohort.csv, with the user's `cells` after the `first` few."""
    ours = dict.fromkeys(column for row in rows for column in row)
    leading = [column for column in dict.fromkeys([*first, *FIRST_COLUMNS]) if column in ours]
    rest = [one for one in dict.fromkeys([*cohort.columns, *ours]) if one in ours and one not in leading]
    theirs = [f"sheet_{column}" if column.lower() in ours else column for column in cells[0]]
    lines = (
        [*map(row.get, leading), *own.values(), *map(row.get, rest)]
        for row, own in zip(rows, cells, strict=True)
    )
    return csv_text([[*leading, *theirs, *rest], *lines])
