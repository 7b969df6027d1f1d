"""What the stages keep for one another: the inspection, tiles and checkpoints."""
