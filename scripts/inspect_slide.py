"""Inspects one slide."""

import sys

snakemake = globals()["snakemake"]
sys.path.append(snakemake.params.places["library"])  # For a conda environment, which lacks this package.

from nucleiflow.workflow.isolation import run_job  # noqa: E402

run_job(snakemake, ["inspect"])
