"""Takes each slide of a batch through every stage."""

from nucleiflow_job import EVERY_STAGE, run_job

run_job(globals()["snakemake"], EVERY_STAGE)
