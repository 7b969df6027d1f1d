import os
import shutil

import pytest

from nucleiflow.errors import SlideError
from nucleiflow.slides import open_slide
from nucleiflow.slides.formats import find_slides, slide_files, slide_stem, whole_slide


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def write_dicom(path, series):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(bytes(128) + b"DICM" + b"\x20\x00\x0e\x00UI\x06\x00" + series + b"\x00")


def found(root, **options):
    return [path.relative_to(root).as_posix() for path in find_slides(root, **options)]


def test_folders_are_searched_in_depth(tmp_path):
    touch(tmp_path, "a.SVS", "._a.SVS", "notes.txt", ".trash/b.svs", "x/y/c.ome.TIFF", "out/d.png")
    touch(tmp_path, "e.zarr/zarr.json", "e.zarr/preview.png", "f.mrxs", "f/Data0.dat", "f/label.jpg")
    (tmp_path / "x/loop").symlink_to(tmp_path)
    assert found(tmp_path, skip=[tmp_path / "out"]) == ["a.SVS", "e.zarr", "f.mrxs", "x/y/c.ome.TIFF"]
    assert [file.name for file in slide_files(tmp_path / "f.mrxs")] == ["Data0.dat", "label.jpg", "f.mrxs"]


def test_the_jpegs_of_a_vms_slide_are_not_slides(tmp_path):
    touch(tmp_path, "a(0,0).jpg", "a_macro.jpg", "other.jpg")
    (tmp_path / "a.vms").write_bytes(b"[Virtual]\r\nImageFile(0,0)=a(0,0).jpg\r\nMacroImage=a_macro.jpg\r\n")
    assert found(tmp_path) == ["a.vms", "other.jpg"]


def test_dicom_files_are_grouped_by_series(tmp_path):
    for name, series in {
        "one/1.dcm": 1,
        "one/IM2": 1,
        "two/1.dcm": 2,
        "two/2.dcm": 3,
        "two/3.dcm": 2,
    }.items():
        write_dicom(tmp_path / name, b"1.2.%d" % series)
    assert found(tmp_path) == ["one", "two/1.dcm", "two/2.dcm"]
    assert [file.name for file in slide_files(tmp_path / "one")] == ["1.dcm", "IM2"]
    assert whole_slide(tmp_path / "one/1.dcm") == tmp_path / "one"
    assert whole_slide(tmp_path / "two/3.dcm") == tmp_path / "two/1.dcm"


def test_a_real_dicom_slide_among_other_slides_is_one(shared, tmp_path):
    for file in (shared / "slides/CMU-1-Small-Region-dicom").iterdir():
        shutil.copyfile(file, tmp_path / file.name)
    assert list(find_slides(tmp_path)) == [tmp_path]
    touch(tmp_path, "z.svs")
    dicom, other = find_slides(tmp_path)
    assert (len(slide_files(dicom)), other.name) == (4, "z.svs")


@pytest.mark.parametrize(
    ("name", "stem"), [("a.b.svs", "a.b"), ("a.OME.tif", "a"), ("a.ome.zarr", "a"), ("case 1.2", "case 1.2")]
)
def test_stems(tmp_path, name, stem):
    assert slide_stem(tmp_path / name) == stem


def test_a_closed_folder_is_reported_and_lost_and_found_is_not(tmp_path, monkeypatch):
    for name in ("lost+found", "private", "open"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "a.svs").touch()
    monkeypatch.setattr("os.access", lambda path, mode: path.name == "open")  # root may enter any folder
    assert list(find_slides(tmp_path)) == [tmp_path / "open" / "a.svs", tmp_path / "private"]


@pytest.mark.parametrize("name", ["x.svs", "x.dcm", "x.vms", "x.mrxs", "x.png"])
def test_a_pipe_is_listed_but_never_opened(tmp_path, name):
    write_dicom(tmp_path / "a.dcm", b"1.2.3")
    os.mkfifo(pipe := tmp_path / name)
    assert found(tmp_path) == ["a.dcm", name]
    assert (whole_slide(pipe), slide_files(pipe)) == (pipe, [pipe])
    with pytest.raises(SlideError, match=f"{name} is a named pipe"):
        open_slide(pipe)


@pytest.mark.parametrize(
    ("slide", "file", "pipe"),
    [
        ("a.mrxs", "a.mrxs", "a/Slidedat.ini"),
        ("a.zarr", "a.zarr/0/0", "a.zarr/zarr.json"),
        ("a.dcm", "a.dcm", "b"),
    ],
)
def test_a_pipe_that_a_slide_s_reader_would_open_fails_the_slide(tmp_path, slide, file, pipe):
    touch(tmp_path, file, "a/Data0.dat")
    os.mkfifo(tmp_path / pipe)
    with pytest.raises(SlideError, match=f"{pipe} is a named pipe"):
        open_slide(tmp_path / slide)
