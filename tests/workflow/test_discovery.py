"""Folders, files and names as users have them."""

import os
import re
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nucleiflow.cohort.inputs.identity import Sighting
from nucleiflow.cohort.inputs.naming import free_work_id, name_slides
from nucleiflow.cohort.inputs.sheet import Entry
from nucleiflow.cohort.records.registry import Record
from nucleiflow.errors import InputError


def make(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name, errors="replace")


def planned(study):
    """Each slide's name, by its path below the test's folder."""
    registry = study.plan().registry
    registry.write(study.out / "registry.json")
    (study.out / ".nucleiflow").mkdir(exist_ok=True)
    return {record.path.relative_to(study.root).as_posix(): record.name for record in registry.records}


def test_folders_are_searched_in_depth_and_outputs_left_out(study):
    make(study.slides, "a.SVS", "deep/er/b.ome.tif", "._a.svs", ".trash/c.svs", "notes.txt")
    make(study.slides, "earlier/slides/x/provenance.json", "earlier/slides/x/classes.tif")
    assert planned(study) == {"in/a.SVS": "a", "in/deep/er/b.ome.tif": "b"}


def test_the_output_folder_may_lie_in_the_input_folder(study):
    make(study.slides, "a.svs")
    study.inputs = [study.out.parent]
    planned(study)
    make(study.out, "picture.png")
    assert planned(study) == {"in/a.svs": "a"}


def test_one_stem_never_shares_a_result_and_a_newcomer_renames_nothing(study):
    make(study.slides, "x/s.svs", "y/s.svs", "t.svs")
    before = planned(study)
    assert before == {"in/t.svs": "t", "in/x/s.svs": "x_s.svs", "in/y/s.svs": "y_s.svs"}
    make(study.slides, "T.ndpi", "a/t.svs")
    assert planned(study) == before | {"in/T.ndpi": "T.ndpi", "in/a/t.svs": "a_t.svs"}


def test_two_input_folders_with_one_name_stay_apart_when_moved(study, tmp_path):
    make(study.slides, "b/1.svs")
    study.inputs = [study.slides / "b"]
    assert planned(study) == {"in/b/1.svs": "1"}
    make(study.slides, "a/1.svs")
    study.inputs = [study.slides / "a", study.slides / "b", study.slides / "b" / "1.svs"]
    assert planned(study) == {"in/b/1.svs": "1", "in/a/1.svs": "a_1.svs"}
    study.slides.rename(tmp_path / "moved")
    study.inputs = [tmp_path / "moved" / "a", tmp_path / "moved" / "b"]
    assert planned(study) == {"moved/b/1.svs": "1", "moved/a/1.svs": "a_1.svs"}


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(st.tuples(st.text("aA./ é\n", min_size=1, max_size=4), st.booleans()), max_size=8))
def test_names_are_always_distinct_safe_folders(given_names):
    entries = [
        Entry(Path(f"/in/{index}/a.svs"), text, is_named)
        for index, (text, is_named) in enumerate(dict(given_names).items())
    ]
    entries += [Entry(Path(f"/in/more{index}/a.svs"), "a.svs") for index in range(2)]
    records = [Record(name="", identity="", path=entry.path) for entry in entries]
    name_slides(records, [Sighting(entry, None) for entry in entries], [], ["a"])
    names, taken = [record.name for record in records], set()
    assert len({free_work_id(name, taken) for name in names}) == len(entries)
    assert all(re.fullmatch(r"\w[\w.-]*|-[\w.-]*", work_id, re.ASCII) for work_id in taken)
    assert len({name.casefold() for name in names} - {"a"}) == len(entries)
    assert all(Path(name).name == name and not name.startswith(".") for name in names)


def test_awkward_names_and_duplicates(study, put_slide):
    names = ["=1+1", "a.b {c} [d], 'e' \"f\" 切片"]
    for name in names:
        put_slide(study.slides / f"{name}.svs")
    study.run("run.batch_mb=0")
    assert list(study.rows) == ["'=1+1", names[1]]
    assert [(row["flags"], row["duplicate_of"]) for row in study.rows.values()] == [
        ("duplicate", names[1]),
        ("duplicate", "'=1+1"),
    ]
    nuclei = pd.read_parquet(list(study.out.glob("slides/*/nuclei.parquet")), columns=["slide"])
    assert nuclei["slide"].value_counts().to_dict() == dict.fromkeys(
        names, int(study.rows[names[1]]["nuclei"])
    )


def test_missing_and_unnameable_files_get_failed_rows(study):
    make(study.slides, "a.svs", os.fsdecode(b"caf\xe9.svs"))
    (study.slides / "link.svs").symlink_to("nowhere")
    study.inputs.append(study.slides / "gone.svs")
    plan = study.plan()
    assert list(plan.tickets) == ["a"]
    reasons = {record.name: record.held.reason for record in plan.registry.records if record.held}
    assert "No such file" in reasons["gone"] and "No such file" in reasons["link"]
    assert "Rename" in reasons["caf\ufffd"]


@pytest.mark.parametrize(
    ("files", "given_path", "message"),
    [
        ([], "typo", "There is no file or folder"),
        ([], "typo.svs", "Found no slides"),
        (["in/notes.txt"], "in", "Found no slides"),
        (["out/a.svs"], "out", "among the outputs"),
        (["out/slides/a.svs"], "out/slides", "among the outputs"),
        (["in/a.svs", "out/config.yaml"], "in", "not from nucleiflow"),
        (["sheet.xls"], "sheet.xls", "Save it as xlsx"),
    ],
)
def test_a_wrong_call_is_refused_and_nothing_written(study, tmp_path, files, given_path, message):
    make(tmp_path, *files)
    before = set(tmp_path.rglob("*"))
    study.inputs = [tmp_path / given_path]
    with pytest.raises(InputError, match=message):
        study.plan()
    assert set(tmp_path.rglob("*")) == before


def test_pictures_in_a_dicom_folder_that_is_given_itself_are_slides_too(study):
    make(study.slides, "field.png")
    (study.slides / "a.dcm").write_bytes(bytes(128) + b"DICM\x20\x00\x0e\x00UI\x04\x001.23")
    assert planned(study) == {"in": "in", "in/field.png": "field"}
