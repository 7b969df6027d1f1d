"""Publishes one slide."""

from nucleiflow_job import run_job

run_job(globals()["snakemake"], ["publish"])
