import io
import re
from zipfile import ZIP_DEFLATED, ZipFile

import pytest
from openpyxl import Workbook

from nucleiflow.core.tables import read_table
from nucleiflow.errors import InputError

SHEET, BOOK = "xl/worksheets/sheet1.xml", "xl/workbook.xml"
ENTITIES = b"".join(b'<!ENTITY e%d "%s">' % (n + 1, b"&e%d;" % n * 10) for n in range(10))


def parts_of(*rows):
    workbook, content = Workbook(), io.BytesIO()
    for row in rows:
        workbook.active.append(row)
    workbook.save(content)
    with ZipFile(content) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


@pytest.fixture
def read(tmp_path):
    def read(parts):
        with ZipFile(tmp_path / "t.xlsx", "w", ZIP_DEFLATED, compresslevel=1) as archive:
            for name, content in parts.items():
                archive.writestr(name, content)
        return list(read_table(tmp_path / "t.xlsx", ["path"]).rows.values())

    return read


def with_formula(cell, by_excel):
    parts = parts_of(["=TODAY()"], ["path", "mpp"], ["a.svs", "=1/2"])
    parts[SHEET] = re.sub(rb'<c r="B3".*?</c>', cell, parts[SHEET])
    if by_excel:
        parts[BOOK] = parts[BOOK].replace(b'fullCalcOnLoad="1"', b"")
    return parts


@pytest.mark.parametrize(("value", "by_excel"), [(b"<v/>", False), (b"<v>0</v>", False), (b"", True)])
def test_a_formula_without_a_saved_value_is_refused(read, value, by_excel):
    with pytest.raises(InputError, match=r"t\.xlsx, cell B3 of 'Sheet' is a formula.*recalculate"):
        read(with_formula(b'<c r="B3"><f>1/2</f>%s</c>' % value, by_excel))


@pytest.mark.parametrize(("kind", "value"), [("n", "0.5"), ("n", "0"), ("str", "")])
def test_a_formula_reads_as_its_saved_value(read, kind, value):
    cell = f'<c r="B3" t="{kind}"><f>C3</f><v>{value}</v></c>'.encode()
    assert read(with_formula(cell, by_excel=True)) == [{"path": "a.svs", "mpp": value}]


@pytest.mark.parametrize(
    ("part", "change", "cause"),
    [
        (SHEET, lambda xml: xml[:-60], "damaged"),
        (SHEET, lambda xml: xml.replace(b"<v>7</v>", b"<v>x</v>"), "damaged"),
        (SHEET, lambda xml: xml.replace(b'r="B2"', b'r="B2" s="99"'), "damaged"),
        (SHEET, lambda xml: b'<!DOCTYPE a [<!ENTITY e0 "ha">%s]><a>&e10;</a>' % ENTITIES, "damaged"),
        ("xl/_rels/workbook.xml.rels", lambda xml: xml.replace(b"sheet1", b"gone"), "damaged"),
        (BOOK, lambda xml: b"", "damaged"),
        ("xl/styles.xml", lambda xml: xml[:200], "damaged"),
        ("[Content_Types].xml", lambda xml: b"<Types/>", "damaged"),
        (SHEET, lambda xml: xml + b" " * 101_000_000, "unpacks to over 100 MB"),
        (SHEET, lambda xml: xml.replace(b'<row r="2"', b'<row r="2000000000"'), "spans over"),
    ],
)
def test_a_damaged_or_vast_workbook_is_refused(read, monkeypatch, part, change, cause):
    monkeypatch.setattr("nucleiflow.core.workbooks.MAX_CELLS", 1000)
    parts = parts_of(["path", "n"], ["a.svs", 7])
    with pytest.raises(InputError, match=rf"t\.xlsx .*{cause}.* CSV"):
        read(parts | {part: change(parts[part])})


def test_a_changed_byte_gives_the_same_rows_or_a_plain_refusal(read, tmp_path):
    rows, path = read(parts_of(["path", "n"], ["a.svs", 7])), tmp_path / "t.xlsx"
    content, refusals = path.read_bytes(), 0
    for place in range(0, len(content), 61):
        path.write_bytes(content[:place] + bytes([content[place] ^ 0xFF]) + content[place + 1 :])
        try:
            assert list(read_table(path, ["path"]).rows.values()) == rows
        except InputError:
            refusals += 1
    assert refusals > 20


def test_a_cell_merged_over_rows_counts_in_each(tmp_path):
    workbook = Workbook()
    for row in (["Study"], ["path", "patient", "mpp"], ["a", "P1", 0.25], ["b"], ["c", "P2"], ["d"]):
        workbook.active.append(row)
    for span in ("A1:C1", "B3:B4", "C3:C5"):
        workbook.active.merge_cells(span)
    workbook.save(tmp_path / "t.xlsx")
    rows = [" ".join(row.values()) for row in read_table(tmp_path / "t.xlsx", ["path"]).rows.values()]
    assert rows == ["a P1 0.25", "b P1 0.25", "c P2 0.25", "d  "]
