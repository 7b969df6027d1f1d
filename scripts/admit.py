"""Prepares the output folder for a run."""

from pathlib import Path

from nucleiflow_job import open_run

snakemake = globals()["snakemake"]
open_run(Path(snakemake.input.proposal), snakemake.params.wanted)
