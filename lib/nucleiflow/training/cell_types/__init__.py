"""Learning cell types from marked nuclei."""
