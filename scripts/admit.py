"""Prepares the output folder for a run."""

import sys
from pathlib import Path

snakemake = globals()["snakemake"]
sys.path.append(snakemake.params.places["library"])  # For a conda environment, which lacks this package.

from nucleiflow.cohort.records.folder import OutputFolder  # noqa: E402
from nucleiflow.workflow.opening import open_run  # noqa: E402

open_run(
    Path(snakemake.input[0]), OutputFolder(Path(snakemake.params.places["out"])), snakemake.params.wanted
)
