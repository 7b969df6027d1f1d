"""Finds lasting changes of level in a series, by sequentially normalised maximum likelihood (SNML)."""

from nucleiflow.drift.changes import MIN_SERIES, Change, find_changes, shuffled
from nucleiflow.drift.order import ARRIVED, TimeOrder, stain_type_of

__all__ = ["ARRIVED", "MIN_SERIES", "Change", "TimeOrder", "find_changes", "shuffled", "stain_type_of"]
