import os
import shutil

import pytest

from nucleiflow.errors import SlideError
from nucleiflow.slides import dicom_series, open_slide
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


def test_pictures_and_unread_formats_beside_a_series_leave_it_the_same_slide(tmp_path):
    write_dicom(tmp_path / "case/1.dcm", b"1.2.3")
    touch(tmp_path, "case/a.png", "case/b.bmp", "case/c.isyntax", "case/notes.txt")
    assert found(tmp_path) == ["case", "case/a.png", "case/b.bmp", "case/c.isyntax"]
    assert slide_files(tmp_path / "case") == [tmp_path / "case/1.dcm"]
    assert whole_slide(tmp_path / "case/1.dcm") == tmp_path / "case"


@pytest.mark.parametrize(
    ("name", "remedy"),
    [
        ("a.vsi", "bioformats2raw"),
        ("a.ND2", "bioformats2raw"),
        ("a.lif", "bioformats2raw"),
        ("a.isyntax", "isyntax2raw"),
        ("a.kfb", "SVS"),
        ("a.sdpc", "SVS"),
    ],
)
def test_an_unread_format_is_listed_and_fails_with_a_conversion(tmp_path, name, remedy):
    (tmp_path / name).write_bytes(b"II*\0" if name == "a.vsi" else b"anything")
    assert found(tmp_path) == [name]
    with pytest.raises(SlideError, match=f"{name}: .* files cannot be read.*{remedy}"):
        open_slide(tmp_path / name)


def test_the_folder_of_an_unread_slide_is_listed_only_without_it(tmp_path):
    touch(
        tmp_path, "a.vsi", "_a_/stack1/frame_t.ets", "b.oif", "b.oif.files/c1.tif", "_c_/stack1/frame_t.ets"
    )
    assert found(tmp_path) == ["_c_/stack1/frame_t.ets", "a.vsi", "b.oif"]


@pytest.fixture
def many_series(tmp_path):
    for number in range(100):
        for part in "ab":
            write_dicom(tmp_path / f"{number}{part}.dcm", b"1.%03d" % number)
    return tmp_path


def test_headers_are_not_read_again_for_each_series(many_series, monkeypatch):
    read, header = [], dicom_series._header
    monkeypatch.setattr(dicom_series, "_header", lambda path: read.append(path) or header(path))
    for slide in find_slides(many_series):
        first, second = slide_files(slide)
        assert whole_slide(second) == first == slide
    assert 200 <= len(read) <= 3 * 200


def test_changes_among_many_series_are_seen(many_series):
    def files():
        return [file.stem for file in slide_files(many_series / "7a.dcm")]

    assert files() == ["7a", "7b"]
    touch(many_series, "7c.dcm")
    assert files() == ["7a", "7b"]
    write_dicom(many_series / "7c.dcm", b"1.007")
    assert files() == ["7a", "7b", "7c"]
    (many_series / "7b.dcm").unlink()
    assert files() == ["7a", "7c"]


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
