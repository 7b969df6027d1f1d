"""Times the cohort's page and its notes on the slides' pages, by varying the rows of a finished run.

python benchmarks/cohort_page.py RESULTS --out FOLDER
"""

import os
import shutil
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import click
import numpy as np

from nucleiflow.cohort.records.folder import OutputFolder
from nucleiflow.cohort.records.page_note import PAGE, PublishedPage
from nucleiflow.cohort.records.registry import Registry
from nucleiflow.cohort.records.table import CohortTable
from nucleiflow.report.cohort import write_cohort_report
from nucleiflow.report.page import THUMBNAIL
from nucleiflow.settings import Settings


@click.command(help=__doc__)
@click.argument("results", type=click.Path(exists=True, path_type=Path))
@click.option("--out", required=True, type=click.Path(path_type=Path))
@click.option("--slides", default=5000, show_default=True)
def main(results: Path, out: Path, slides: int) -> None:
    folder = OutputFolder(results)
    registry = Registry.read(folder.registry)
    assert registry, f"{results} holds no run"
    table, rng, rows = CohortTable(folder, registry), np.random.default_rng(0), []
    done = [row for row in table.rows if row["pooled"] and row.get("eosin_od")]
    page = PublishedPage(size=1_300_000, sha256="")
    for number in range(slides):
        model = done[rng.integers(len(done))]
        row = {
            key: value * rng.normal(1, 0.05) if isinstance(value, float) else value
            for key, value in model.items()
        }
        row["eosin_od"] *= 1 + 0.2 * (number // 400 % 2)  # a new batch of stain now and then
        arrived = datetime(2020, 1, 1, tzinfo=UTC) + timedelta(days=number)
        name = f"slide-{number:05}"
        rows.append(row | {"slide": name, "new": number > slides - 20, "arrived": arrived.isoformat()})
        (out / "slides" / name).mkdir(parents=True, exist_ok=True)
        shutil.copy(folder.slides / model["slide"] / THUMBNAIL, out / "slides" / name)
        (out / "slides" / name / PAGE).write_bytes(b"")
        os.truncate(out / "slides" / name / PAGE, page.size)

    start = time.process_time()
    notes = write_cohort_report(out, rows, Settings(), table.sheet_columns).notes
    megabytes = (out / "report.html").stat().st_size / 1e6
    click.echo(f"{slides:,} slides: {time.process_time() - start:.1f} CPU s, {megabytes:.1f} MB")
    for case in ("Every note written", "No note changed"):
        start = time.process_time()
        for name, note in notes.items():
            page.put_note(out / "slides" / name, note)
        click.echo(f"{case}: {time.process_time() - start:.2f} CPU s")


if __name__ == "__main__":
    main()
