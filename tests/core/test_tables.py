import csv
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nucleiflow.core.tables import as_text, csv_text, parse_number, read_table
from nucleiflow.core.user_files import read_text


@pytest.mark.parametrize("formula", ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1"])
def test_a_formula_stays_text(formula):
    assert as_text(formula) == f"'{formula}"


@pytest.mark.parametrize("plain", ["007", "-5", "+1.5e3", "-", "a=b", ""])
def test_anything_else_is_left_as_typed(plain):
    assert as_text(plain) == plain


def test_numbers():
    cells = ["0.25", " 0,25", "2.5E-1", ".25", "1,234.5", "nan", "40x", ""]
    assert [parse_number(cell) for cell in cells] == [0.25] * 4 + [None] * 4


def test_a_single_column_may_hold_commas(tmp_path):
    (tmp_path / "t.csv").write_text("path\nSmith, J.svs\n")
    assert read_table(tmp_path / "t.csv", ["path"]).rows == {2: {"path": "Smith, J.svs"}}


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    st.one_of(
        st.tuples(st.text("a, \n±№β切片Жß€😀µ"), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"])),
        st.tuples(st.text("a, \nüéµ±€"), st.just("cp1252")),
    )
)
def test_text_in_any_script_comes_back_as_saved(tmp_path_factory, saved):
    body, encoding = saved
    path = tmp_path_factory.getbasetemp() / "saved.csv"
    path.write_bytes(f"path\n{body}\n".encode(encoding))
    assert read_text(path) == f"path\n{body}\n"


def test_csv_has_each_kind_of_cell():
    rows = [["name", "-x"], [None, 1.5], ['a,"b"', -3], ["=1", True], [np.float32(-0.5), "-0.25"], [None]]
    assert csv_text(rows) == 'name,\'-x\n,1.5\n"a,""b""",-3\n\'=1,TRUE\n-0.5,-0.25\n""\n'


def test_no_control_character_splits_or_cuts_a_row():
    names = [f"a{chr(code)}b" for code in (*range(1, 32), *range(127, 160), 0x2028, 0x2029)]
    content = csv_text([("name", "n"), *((name, 1) for name in [*names, "a\0b", "a\ud800b"])]).encode()
    wanted = [[name, "1"] for name in [*names, "a\ufffdb", "a\ufffdb"]]
    assert list(csv.reader(io.StringIO(content.decode(), newline="")))[1:] == wanted
    assert pd.read_csv(io.BytesIO(content), dtype=str).to_numpy().tolist() == wanted
