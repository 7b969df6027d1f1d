"""A binary arithmetic coder in integers, and adaptive codes for numbers on top of it.

Every `code_*` function runs both ways. It takes a value and returns one: an encoder writes the value and
returns it, a decoder ignores it and returns what it read. So the two directions cannot drift apart.
"""

from collections.abc import Callable

import numpy as np

from nucleiflow.core.kernel import kernel, leaf, subkernel

Coder = tuple[int, int, int, int]
"""The interval's ends, the decoder's window on the stream (-1 in an encoder), and the stream position."""

# An adaptive state is one integer: the high 22 bits hold the chance of a one, the low 8 count the bits seen.
FRESH_STATE = 1 << 29
STATES_PER_EXPONENT = 4
_RATES = 65536 // (np.arange(256) + 2)
_TABLE_EXPONENTS = 33


class MalformedError(ValueError):
    """Bytes that no encoder wrote."""


@leaf
def _byte_at(stream: np.ndarray, position: int) -> int:
    """The byte at `position` of the uint8 (bytes,) `stream`, or 0 past its end."""
    return stream[position] & 255 if position < len(stream) else 0


@leaf
def start(stream: np.ndarray, decoding: bool) -> Coder:
    """A coder at the start of the uint8 (bytes,) `stream`, which it reads if `decoding` and else writes."""
    window, position = -1, 0
    if decoding:
        window = 0
        while position < 4:
            window = window << 8 | _byte_at(stream, position)
            position += 1
    return 0, 0xFFFFFFFF, window, position


@leaf
def finish(coder: Coder, stream: np.ndarray) -> int:
    """Ends the `coder`'s uint8 (bytes,) `stream`. Returns the length needed, even if it did not fit."""
    low, _, window, position = coder
    if window < 0 and position < len(stream):
        stream[position] = (low >> 24) + 1
    return position + 1


@leaf
def code_bit(coder: Coder, stream: np.ndarray, bit: int, chance: int) -> tuple[Coder, int]:
    """Codes `bit` with `coder` in the uint8 (bytes,) `stream`. `chance` is that of a one, in 65536ths."""
    low, high, window, position = coder
    middle = low + ((high - low) * chance >> 16)
    if window >= 0:
        bit = 1 if window <= middle else 0
    low, high = (low, middle) if bit else (middle + 1, high)
    while low ^ high < 1 << 24:
        if window >= 0:
            window = (window & 0xFFFFFF) << 8 | _byte_at(stream, position)
        elif position < len(stream):
            stream[position] = low >> 24
        low, high, position = (low & 0xFFFFFF) << 8, (high & 0xFFFFFF) << 8 | 255, position + 1
    return (low, high, window, position), bit


@subkernel
def _learn(state: int, bit: int) -> int:
    """The adaptive `state` after `bit`. It learns more slowly the more bits it has seen."""
    chance, seen = state >> 8, state & 255
    chance += ((bit * 0x3FFFFF - chance) * _RATES[seen]) >> 16
    return chance << 8 | min(seen + 1, 255)


@leaf
def code_number(
    coder: Coder, stream: np.ndarray, number: int, states: np.ndarray, context: int
) -> tuple[Coder, int]:
    """Codes a number in an adaptive Elias gamma code.

    Args:
        coder: As the last call returned it.
        stream: uint8 (bytes,).
        number: From 0 to 2**exponents - 2.
        states: int32 (contexts, exponents * STATES_PER_EXPONENT), which are updated.
        context: The row of `states` to use.
    """
    exponent = 0
    while exponent < states.shape[1] // STATES_PER_EXPONENT - 1:
        slot = exponent * STATES_PER_EXPONENT
        state = states[context, slot]
        coder, more = code_bit(coder, stream, 1 if number + 1 >= 2 << exponent else 0, state >> 14 | 1)
        states[context, slot] = _learn(state, more)
        if not more:
            break
        exponent += 1
    value = 1
    for place in range(exponent - 1, -1, -1):
        learnt = value < STATES_PER_EXPONENT  # Later bits are nearly random, so they are not modelled.
        slot = exponent * STATES_PER_EXPONENT + value
        chance = states[context, slot] >> 14 | 1 if learnt else 32768
        coder, bit = code_bit(coder, stream, (number + 1) >> place & 1, chance)
        if learnt:
            states[context, slot] = _learn(states[context, slot], bit)
        value = value << 1 | bit
    return coder, value - 1


@leaf
def code_residual(
    coder: Coder, stream: np.ndarray, value: int, guess: int, states: np.ndarray, context: int
) -> tuple[Coder, int]:
    """Codes an 8-bit value as its distance, modulo 256, from a guess. The nearer side comes first.

    Args:
        coder: As the last call returned it.
        stream: uint8 (bytes,).
        value: From 0 to 255.
        guess: In 256ths of a level.
        states: int32 (contexts, 9 * STATES_PER_EXPONENT), which are updated.
        context: The row of `states` to use.
    """
    nearest = (guess + 128) >> 8
    side = 1 if guess < nearest << 8 else -1
    error = ((value - nearest) * side + 128 & 255) - 128
    coder, rank = code_number(coder, stream, error << 1 ^ error >> 63, states, context)
    return coder, (nearest + side * (rank >> 1 ^ -(rank & 1))) & 255


def fresh_states(contexts: int, exponents: int = 9) -> np.ndarray:
    """A row of untrained states for each of `contexts`, for numbers up to 2**`exponents` - 2."""
    return np.full((contexts, exponents * STATES_PER_EXPONENT), FRESH_STATE, np.int32)


def written(encode: Callable[[np.ndarray], int], expected_bytes: int) -> bytes:
    """The bytes that `encode` puts in a stream. It is called again if they outgrow `expected_bytes`."""
    stream = np.empty(expected_bytes, np.uint8)
    length = encode(stream)
    return stream[:length].tobytes() if length <= len(stream) else written(encode, length)


def as_stream(data: bytes) -> np.ndarray:
    """`data` as the uint8 array that the kernels read."""
    # A copy, since a read-only array would compile every kernel a second time.
    return np.frombuffer(data, np.uint8).copy()


def fold(signed: np.ndarray) -> np.ndarray:
    """The `signed` numbers 0, -1, 1, -2, ... as 0, 1, 2, 3, ..."""
    return np.where(signed < 0, -2 * signed - 1, 2 * signed)


def unfold(folded: np.ndarray) -> np.ndarray:
    """The signed numbers that `fold` turned into `folded`."""
    return folded >> 1 ^ -(folded & 1)


def encode_table(table: np.ndarray) -> bytes:
    """Codes a 2-D `table` of numbers from 0 to 2**32. Each column learns its own statistics."""
    cells = np.array(table, np.int64, order="C")
    return len(cells).to_bytes(4, "little") + written(
        lambda stream: _code_table(stream, False, cells, fresh_states(cells.shape[1], _TABLE_EXPONENTS)),
        2 * cells.size + 16,
    )


def decode_table(data: bytes, columns: int, max_rows: int) -> np.ndarray:
    """The int64 table in `data`, which has that many `columns`. Over `max_rows` is MalformedError."""
    rows = int.from_bytes(data[:4], "little")
    if not 0 < rows <= max_rows:
        raise MalformedError(f"a table has {rows} rows, not 1 to {max_rows}")
    cells = np.zeros((rows, columns), np.int64)
    _code_table(as_stream(data[4:]), True, cells, fresh_states(columns, _TABLE_EXPONENTS))
    return cells


@kernel
def _code_table(stream: np.ndarray, decoding: bool, cells: np.ndarray, states: np.ndarray) -> int:
    """Codes a table, and returns the length of its code.

    Args:
        stream: uint8 (bytes,).
        decoding: Whether `cells` is filled from `stream`.
        cells: int64 (rows, columns).
        states: int32 (columns, _TABLE_EXPONENTS * STATES_PER_EXPONENT).
    """
    coder = start(stream, decoding)
    for row in range(cells.shape[0]):
        for column in range(cells.shape[1]):
            coder, cells[row, column] = code_number(coder, stream, cells[row, column], states, column)
    return finish(coder, stream)


def join_sections(*sections: bytes) -> bytes:
    """The `sections` end to end, each after its length."""
    return b"".join(len(section).to_bytes(4, "little") + section for section in sections)


def split_sections(data: bytes, count: int) -> list[bytes]:
    """The `count` sections that were joined into `data`."""
    sections, end = [], 0
    for _ in range(count):
        begin = end + 4
        end = begin + int.from_bytes(data[end:begin], "little")
        sections.append(data[begin:end])
    if end != len(data):
        raise MalformedError("its sections do not add up to its length")
    return sections
