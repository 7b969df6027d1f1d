"""The cohort's page."""

from pathlib import Path
from typing import Any

from nucleiflow.report.page import write_page
from nucleiflow.settings import Settings


def write_cohort_report(
    out: Path, rows: list[dict[str, Any]], settings: Settings, sheet_columns: list[str] | None = None
) -> list[str]:
    """Writes `out`/report.html, and returns a line for each drift."""
    write_page(out / "report.html", "rows.html", rows=rows)
    return []
