"""Tissue classes from a few clicks: a generalised regression neural network on window features."""
