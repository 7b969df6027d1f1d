"""The Python functions: the workflow's own code, run on an image in memory."""
