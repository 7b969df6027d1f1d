"""Takes each slide of a batch through every stage."""

import sys

snakemake = globals()["snakemake"]
sys.path.append(snakemake.params.places["library"])  # For a conda environment, which lacks this package.

from nucleiflow.cohort.records.stages import EVERY_STAGE  # noqa: E402
from nucleiflow.workflow.isolation import run_job  # noqa: E402

run_job(snakemake, EVERY_STAGE)
