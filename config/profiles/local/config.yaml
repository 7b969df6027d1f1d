# One machine. `nucleiflow run` uses this profile unless it is given another.
cores: all
scheduler: greedy # The default starts a solver for each decision.
