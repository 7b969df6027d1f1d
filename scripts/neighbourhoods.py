"""Measures the neighbourhoods of some published slides."""

from nucleiflow_job import measure_neighbourhoods

measure_neighbourhoods(globals()["snakemake"])
