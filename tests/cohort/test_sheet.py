import os

import pytest
from openpyxl import Workbook

from nucleiflow.cohort.inputs.sheet import Entry, read_sheet
from nucleiflow.errors import InputError

CLEAN = "path,slide,mpp,annotations,case,site\nscans/a.svs,A1,0.25,a.xml,007,Zürich\nb.svs,,,,1e3,\n"


def expected(folder):
    return [
        Entry(folder / "scans/a.svs", "A1", True, 0.25, folder / "a.xml", {"case": "007", "site": "Zürich"}),
        Entry(folder / "b.svs", "b.svs", columns={"case": "1e3", "site": ""}),
    ]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.replace(",", ";").replace("0.25", "0,25").encode("cp1252"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace(",", ", ").encode(),
        CLEAN.replace("scans/", "scans\\").encode(),
        CLEAN.replace("path,slide,mpp,annotations", "Path,Slide Name,MPP,Annotation file").encode(),
        CLEAN.replace("b.svs,,,", "b.svs,,NA,").encode(),
        CLEAN.replace("\n", ",,\n").encode(),
        f"sep=,\nSkin study, 2026\n\n{CLEAN},,,,,\n\n".encode(),
    ],
)
def test_sheets_as_spreadsheets_save_them(tmp_path, content):
    (tmp_path / "sheet.csv").write_bytes(content)
    assert read_sheet(tmp_path / "sheet.csv") == expected(tmp_path)


def test_a_workbook_reads_as_excel_shows_it(tmp_path):
    workbook = Workbook()
    workbook.active.append(["Notes on this study"])
    sheet = workbook.create_sheet()
    sheet.append(["path", "slide", "mpp", "annotations", "case", "site"])
    sheet.append(["scans/a.svs", "A1", 0.25, "a.xml", 7, "Zürich"])
    sheet.append(["b.svs", None, None, None, "1e3"])
    sheet["E2"].number_format = "000"
    workbook.save(tmp_path / "sheet.XLSX")
    assert read_sheet(tmp_path / "sheet.XLSX") == expected(tmp_path)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("s.csv", "slide,mpp\na,1\n", "no column named 'path'"),
        ("s.csv", "", "no column named 'path'"),
        ("s.csv", "path,slide\na.svs,x\nb.svs,x\n", "lines 2 and 3 are both for x"),
        ("s.csv", "path,mpp\na.svs,0,25\n", "line 2 has more cells"),
        ("s.csv", "path,mpp,MPP\na.svs,1,2\n", "two columns named 'mpp'"),
        ("s.csv", 'path,note\na.svs,"open\nb.svs,x\n', "line 2"),
        ("s.xlsx", "path\na.svs\n", "not an Excel workbook"),
    ],
)
def test_an_ambiguous_sheet_is_refused(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        read_sheet(tmp_path / name)


@pytest.mark.parametrize(
    ("heading", "cell", "meant"),
    [
        *((heading, "", "mpp") for heading in ("mpp (um/px)", "pixel size", "µm/px", "MPP_X", "PixelSize")),
        *((heading, "", "mpp") for heading in ("microns per pixel", "Resolution (µm)", "scan mpp")),
        *((heading, "", "annotations") for heading in ("annotations_path", "anotations", "AnnotationFile")),
        *((heading, "", "annotations") for heading in ("Annotaitons", "annotation xml", "annotation(s)")),
        *((heading, "", "slide") for heading in ("SlideName", "slide names", "silde")),
        ("resolution", "0.25", "mpp"),
        ("mmp", "0.5", "mpp"),
        ("roi_file", "a.geojson", "annotations"),
        ("mask", "a.png", "annotations"),
    ],
)
def test_a_heading_that_is_nearly_ours_stops_the_run_unless_ours_is_there(tmp_path, heading, cell, meant):
    sheet = tmp_path / "s.csv"
    sheet.write_text(f"path,{heading}\na.svs,{cell}\n", "utf-8")
    with pytest.raises(InputError) as refusal:
        read_sheet(sheet)
    assert all(part in str(refusal.value) for part in ("s.csv", repr(heading), f"rename it to '{meant}'"))
    sheet.write_text(f"path,{heading},{meant}\na.svs,{cell},\n", "utf-8")
    assert read_sheet(sheet)[0].columns == {heading: cell}


def test_ordinary_columns_are_the_user_s_own(tmp_path):
    headings = (
        "Slide ID,pathologist,pathology,slide_type,mmp9,MPP7,annotation_notes,annotator,annotators,annotated,"
        "annotation_time,patient name,side,size,tumour size (um),file_size,image,magnification"
    )
    own = dict.fromkeys(headings.split(","), "0.5")
    own |= {"resolution": "40x", "region": "cortex", "mask": "yes", "MMP": "3"}
    (tmp_path / "s.csv").write_text(f"path,{','.join(own)}\na.svs,{','.join(own.values())}\n")
    assert read_sheet(tmp_path / "s.csv")[0].columns == own


@pytest.mark.parametrize("heading", ["image_path", "File Location", "paths"])
def test_a_heading_that_is_nearly_path_is_named(tmp_path, heading):
    (tmp_path / "s.csv").write_text(f"pathologist;{heading}\nx;a.svs\n")
    with pytest.raises(InputError, match=f"no column named 'path'. If '{heading}' is that column"):
        read_sheet(tmp_path / "s.csv")


@pytest.mark.parametrize(("encoding", "lines"), [("cp1252", 1), ("utf-8", 0), ("utf-16", 0)])
def test_only_windows_1252_is_remarked_on(tmp_path, capsys, encoding, lines):
    (tmp_path / "s.csv").write_text(CLEAN, encoding)
    read_sheet(tmp_path / "s.csv")
    said = capsys.readouterr().err
    assert said.count("\n") == said.count("s.csv is not UTF-8, so it was read as Windows-1252") == lines


@pytest.mark.parametrize("name", ["s.csv", "s.xlsx"])
def test_a_pipe_is_no_sheet(tmp_path, name):
    os.mkfifo(tmp_path / name)
    with pytest.raises(InputError, match=f"{name} is a named pipe"):
        read_sheet(tmp_path / name)


def test_a_nul_in_a_path_fails_only_its_row(tmp_path):
    (tmp_path / "s.csv").write_text("path\nx\0/a.svs\nb.svs\n")
    bad, good = read_sheet(tmp_path / "s.csv")
    assert "line 2 has a NUL" in bad.problem and good.problem is None
