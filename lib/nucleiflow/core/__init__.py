"""What every other package stands on: the grid, boxes, masks, kernels, files and tables."""
