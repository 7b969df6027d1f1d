"""Times a change of the sample sheet in a large finished study.

One small field is analysed, its table is enlarged with jittered copies of its rows, and its results are
copied under many names. No cache can tell that the copies are alike.
"""

import json
import resource
import tempfile
from pathlib import Path

import click
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from cohort import multiply, put_field, timed_run

from nucleiflow.cohort.records.provenance import PROVENANCE
from nucleiflow.core.tables import csv_text
from nucleiflow.features.catalogue import COLUMNS, SUMMARISED

TABLE = "nuclei.parquet"


def enlarge(results: Path, nuclei: int) -> None:
    rng = np.random.default_rng(0)
    table = pq.read_table(results / TABLE).drop_columns("geometry")
    table = table.take(rng.integers(len(table), size=nuclei))
    for name in set(SUMMARISED) & set(table.column_names):
        values = COLUMNS[name].rounded(table[name].to_numpy() * rng.lognormal(0, 0.2, nuclei))
        table = table.set_column(table.column_names.index(name), name, pa.array(values))
    pq.write_table(table, results / TABLE, use_dictionary=False)


def record_tables(out: Path) -> None:
    """Gives each table its new size, and a checksum of its own."""
    for path in out.glob(f"slides/*/{PROVENANCE}"):
        provenance = json.loads(path.read_text())
        size = path.with_name(TABLE).stat().st_size
        provenance["outputs"][TABLE] = {"size": size, "sha256": provenance["sha256"]}
        path.write_text(json.dumps(provenance, indent=1))


def write_sheet(sheet: Path, slides: list[Path], patient_seed: int, group_seed: int) -> None:
    """Patients have about three slides each, and four columns of groups."""
    patients = np.random.default_rng(patient_seed).integers(len(slides) // 3, size=len(slides))
    groups = np.random.default_rng(group_seed).integers((2, 2, 3, 8), size=(len(slides), 4)).tolist()
    rows = [[slide, f"P{one}", *groups[one]] for slide, one in zip(slides, patients, strict=True)]
    sheet.write_text(csv_text([["path", "patient", "arm", "sex", "grade", "site"], *rows]))


@click.command(help=__doc__)
@click.option("--slides", "count", default=1000, show_default=True)
@click.option("--nuclei", default=100_000, show_default=True, help="On each slide.")
def main(count: int, nuclei: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, out, sheet = Path(name, "slides"), Path(name, "out"), Path(name, "sheet.csv")
        put_field(folder / "first.png", seed=1, side_px=500)
        timed_run("One field", folder, out, cores=1)
        enlarge(out / "slides/first", nuclei)
        multiply(folder, out, count)
        record_tables(out)
        timed_run(f"{count} finished slides, with no study", folder, out, cores=1)
        for label, seeds in {
            "The first study, which reads every table": (0, 0),
            "Patients change groups": (0, 1),
            "Every slide changes patient": (1, 1),
        }.items():
            write_sheet(sheet, sorted(folder.iterdir()), *seeds)
            timed_run(label, sheet, out, cores=1)
        patients = len((out / "patients.csv").read_text().splitlines()) - 1
        peak_mb = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
        click.echo(f"Patients: {patients}. The largest process took {peak_mb:.0f} MB.")


if __name__ == "__main__":
    main()
