"""Rows of numbers as text. Fixed decimals are several times faster to print than shortest ones."""

import math
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nucleiflow.core.kernel import inlined, kernel
from nucleiflow.features.catalogue import Column

_LARGEST, _MAX_CHARACTERS = 1e18, 24
_POINT, _MINUS = b".-"
_GROUP = np.uint64(10_000)
_DIGITS = (np.arange(10_001)[:, None] // [1000, 100, 10, 1] % 10 + ord("0")).astype(np.uint8).ravel()


def format_columns(
    table: pa.Table, columns: Sequence[Column], prefixes: Sequence[str], *, skip_missing: bool = False
) -> pa.Array:
    """`format_rows` for a `table`'s numeric `columns`, which give the decimals.

    `prefixes` and `skip_missing` are passed on.
    """
    rows = np.array([table[column.name].to_numpy() for column in columns], np.float64).T
    return format_rows(rows, [column.decimals for column in columns], prefixes, skip_missing=skip_missing)


def format_rows(
    rows: np.ndarray, decimals: Sequence[int], prefixes: Sequence[str], *, skip_missing: bool = False
) -> pa.Array:
    """Each row of numbers as one text.

    Args:
        rows: (rows, columns).
        decimals: How many to print, for each column.
        prefixes: What goes before the number, for each column.
        skip_missing: Whether NaN and infinity drop their prefix too. They are never printed themselves.
    """
    encoded = [prefix.encode() for prefix in prefixes]
    characters = np.array(list(b"".join(encoded)), np.uint8)
    prefix_starts = np.cumsum([0, *map(len, encoded)])
    text = np.empty(len(rows) * len(characters) + rows.size * _MAX_CHARACTERS, np.uint8)
    columns = np.ascontiguousarray(rows.T)  # A table's values lie so already.
    starts = _write_rows(columns, np.array(decimals), characters, prefix_starts, skip_missing, text)
    return slices(text[: starts[-1]], starts)


def slices(data: np.ndarray, starts: np.ndarray) -> pa.Array:
    """The bytes of `data[starts[i]:starts[i + 1]]` for each i, without a copy."""
    offsets = starts.astype(np.int64) * data.itemsize * math.prod(data.shape[1:])
    return pa.Array.from_buffers(
        pa.large_binary(), len(starts) - 1, [None, *map(pa.py_buffer, (offsets, data))]
    )


def join(*pieces: pa.Array | bytes) -> pa.Array:
    """For each row, its `pieces` end to end. Plain bytes are the same in every row."""
    return pc.binary_join_element_wise(*map(_typed, pieces), _typed(b""))


def join_groups(pieces: pa.Array, starts: np.ndarray, separator: bytes = b"") -> pa.Array:
    """For each i, `pieces[starts[i]:starts[i + 1]]` with `separator` between them."""
    return pc.binary_join(pa.LargeListArray.from_arrays(starts, pieces), _typed(separator))


def all_bytes(rows: pa.Array) -> pa.Buffer:
    """The texts of `rows` end to end, without a copy. The array must not be a slice of another."""
    _, offsets, data = rows.buffers()
    return data[: np.frombuffer(offsets, np.int64)[len(rows)]]


def _typed(piece: pa.Array | bytes) -> pa.Array | pa.Scalar:
    return pa.scalar(piece, pa.large_binary()) if isinstance(piece, bytes) else piece


@kernel
def _write_rows(
    columns: np.ndarray,
    decimals: np.ndarray,
    prefixes: np.ndarray,
    prefix_starts: np.ndarray,
    skip_missing: bool,
    text: np.ndarray,
) -> np.ndarray:
    """Prints the rows into `text`.

    Args:
        columns: float64 (columns, n).
        decimals: int64 (columns,).
        prefixes: uint8 (bytes,), those of all columns end to end.
        prefix_starts: int64 (columns + 1,), into `prefixes`.
        skip_missing: Whether a missing number drops its prefix.
        text: uint8, with room for each prefix and `_MAX_CHARACTERS` a number.

    Returns:
        int64 (n + 1,): where each row starts in `text`, and where the last ends.
    """
    starts, scales = np.zeros(columns.shape[1] + 1, np.int64), np.empty(len(decimals), np.uint64)
    for k in range(len(decimals)):
        scales[k] = 10 ** decimals[k]
    # numba checks a signed index for being negative, so these are unsigned.
    at, one = np.uint64(0), np.uint64(1)
    for i in range(columns.shape[1]):
        for k in range(len(decimals)):
            value = columns[k, i] * scales[k]
            is_number = abs(value) < _LARGEST
            if is_number or not skip_missing:
                for c in range(np.uint64(prefix_starts[k]), np.uint64(prefix_starts[k + 1])):
                    text[at] = prefixes[c]
                    at += one
            if not is_number:
                continue
            text[at] = _MINUS  # The digits overwrite it unless the number is negative.
            whole, fraction = divmod(np.uint64(np.int64(abs(value) + 0.5)), scales[k])
            at = _write_digits(whole, _length(whole), text, at + np.uint64(value <= -0.5))
            if decimals[k]:
                text[at] = _POINT
                at = _write_digits(fraction, np.uint64(decimals[k]), text, at + one)
        starts[i + 1] = at
    return starts


@inlined
def _length(number: np.uint64) -> np.uint64:
    """How many digits `number` has."""
    length = 1
    while number >= _GROUP:
        number, length = number // _GROUP, length + 4
    return np.uint64(length + (number > 9) + (number > 99) + (number > 999))


@inlined
def _write_digits(number: np.uint64, length: np.uint64, text: np.ndarray, at: np.uint64) -> np.uint64:
    """Prints `number` with `length` digits from `at` of the uint8 `text`, and returns where it ends.

    The first four are copied at once, so up to three bytes after a shorter number are spoilt.
    """
    four, ten, end = np.uint64(4), np.uint64(10), at + length
    while length > four:
        length -= np.uint64(1)
        text[at + length], number = _DIGITS[four * (number % ten) + np.uint64(3)], number // ten
    source = four * number + four - length
    for k in range(four):
        text[at + k] = _DIGITS[source + k]
    return end
