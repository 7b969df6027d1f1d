import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis.strategies import integers, lists

from nucleiflow.export.text import format_rows


@settings(max_examples=200, deadline=None, derandomize=True)
@given(lists(integers(-(10**13), 10**13) | integers(-1100, 1100), min_size=1), integers(0, 4))
def test_numbers_read_as_python_writes_them(units, decimals):
    values = np.array(units, float)[:, None] / 10**decimals
    expected = [f"={value:.{decimals}f}".encode() for value in values[:, 0]]
    assert format_rows(values, [decimals], ["="]).to_pylist() == expected


@pytest.mark.parametrize("missing", [np.nan, np.inf])
def test_missing_numbers_leave_a_gap_or_nothing(missing):
    rows, layout = np.array([[1, missing, -0.004]]), ([0, 1, 2], ["a=", " b=", " c="])
    assert format_rows(rows, *layout).to_pylist() == [b"a=1 b= c=0.00"]
    assert format_rows(rows, *layout, skip_missing=True).to_pylist() == [b"a=1 c=0.00"]
