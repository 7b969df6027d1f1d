"""Finds lasting changes of level in a series, by sequentially normalised maximum likelihood (SNML)."""

from nucleiflow.drift.changes import MIN_SERIES, Change, find_changes

__all__ = ["MIN_SERIES", "Change", "find_changes"]
