"""One module for each step of a slide. Only this package knows Dask."""
