# A Slurm cluster: `nucleiflow run --profile slurm`. docs/clusters.md says how to name a partition or account.
executor: slurm
jobs: 100
scheduler: greedy
latency-wait: 60
# sacct would wait for ever on a cluster that keeps no accounts.
slurm-status-command: squeue
slurm-init-seconds-before-status-checks: 10
