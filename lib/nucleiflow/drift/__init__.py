"""Finds lasting changes of level in a series, by sequentially normalised maximum likelihood (SNML)."""

from nucleiflow.drift.changes import MIN_SERIES, Change, find_changes, shuffled
from nucleiflow.drift.order import ARRIVED, TimeOrder

__all__ = ["ARRIVED", "MIN_SERIES", "Change", "TimeOrder", "find_changes", "shuffled"]
