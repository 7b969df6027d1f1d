"""When two things that a user typed mean the same."""

import re
from collections.abc import Collection, Sequence
from difflib import get_close_matches

from nucleiflow.core.spelling import folded, in_natural_order
from nucleiflow.core.tables import find_column
from nucleiflow.errors import InputError

_NO_VALUE = {"", "na", "n/a", "#n/a", "nan", "null", "unknown", "?"}  # `none` and `-` may be groups.
_HE = re.compile("h(and)?e|ha?ematoxylin(and)?eosin")
_MAX_NAMED = 5


def value_of(cell: str) -> str:
    """The `cell`, or nothing if it stands for no value."""
    return "" if folded(cell) in _NO_VALUE else cell


def folded_patient(label: str) -> str:
    """A patient's `label` as it is compared. Empty if it names nobody."""
    return "" if (text := folded(label)) in {*_NO_VALUE, "-", "none"} else text


def folded_stain(label: str) -> str:
    """A stain's `label` as it is compared: `Ki-67` is `ki67`. Empty for H&E, which is often left blank."""
    text = re.sub(r"[\W_]", "", folded(label))
    return "" if _HE.fullmatch(text) else text


def listed(names: Collection[str]) -> str:
    """A few of the `names`, for a message."""
    first = ", ".join(sorted(names, key=in_natural_order)[:_MAX_NAMED])
    return f"{first} and {len(names) - _MAX_NAMED:,} more" if len(names) > _MAX_NAMED else first


def named_columns(setting: str, names: Sequence[str], columns: Sequence[str]) -> list[str]:
    """The `columns` that a `setting` of the study `names`. Raises InputError for any other name."""
    found = {name: find_column(name, columns) for name in names}
    if absent := [name for name, column in found.items() if not column]:
        close = get_close_matches(absent[0], columns, cutoff=0)
        remedy = f"Did you mean {' or '.join(map(repr, close))}?" if close else "Add it to the sample sheet."
        raise InputError(f"Setting study.{setting} cannot use {absent[0]!r}. {remedy}")
    return list(dict.fromkeys(filter(None, found.values())))
