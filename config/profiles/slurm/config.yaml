# A Slurm cluster: `nucleiflow run --profile slurm`. docs/clusters.md says how to name a partition or account.
executor: slurm
jobs: 100
scheduler: greedy
latency-wait: 60
slurm-init-seconds-before-status-checks: 10
# In a copy of this profile for a cluster that keeps no accounts, add `slurm-status-command: squeue`.
