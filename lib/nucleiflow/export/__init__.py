"""The files that hold a slide's nuclei."""
