"""What the stages keep for one another: the inspection, tiles and checkpoints."""

CHECKPOINTS = "nuclei.sqlite"  # named here, so that admission need not import the kernels
