"""What stands between Snakemake and the stages: admission, batches, crash isolation and launching."""
