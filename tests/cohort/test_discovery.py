"""Folders, files and names as users have them."""

import os
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nucleiflow.cohort.inputs.naming import identify, new_names
from nucleiflow.cohort.inputs.sheet import Entry
from nucleiflow.errors import InputError


def make(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name, errors="replace")


def planned(cohort):
    """Each slide's name, by its path below the test's folder."""
    cohort.plan()
    return {
        Path(row["path"]).relative_to(cohort.out.parent).as_posix(): name for name, row in cohort.rows.items()
    }


def test_folders_are_searched_in_depth_and_outputs_left_out(cohort):
    make(cohort.slides, "a.SVS", "deep/er/b.ome.tif", "._a.svs", ".trash/c.svs", "notes.txt")
    make(cohort.slides, "earlier/slides/x/provenance.json", "earlier/slides/x/classes.tif")
    assert planned(cohort) == {"in/a.SVS": "a", "in/deep/er/b.ome.tif": "b"}


def test_the_output_folder_may_lie_in_the_input_folder(cohort):
    make(cohort.slides, "a.svs")
    cohort.inputs = [cohort.out.parent]
    cohort.plan()
    make(cohort.out, "picture.png")
    assert planned(cohort) == {"in/a.svs": "a"}


def test_one_stem_never_shares_a_result_and_a_newcomer_renames_nothing(cohort):
    make(cohort.slides, "x/s.svs", "y/s.svs", "t.svs")
    before = planned(cohort)
    assert before == {"in/t.svs": "t", "in/x/s.svs": "x_s.svs", "in/y/s.svs": "y_s.svs"}
    make(cohort.slides, "T.ndpi", "a/t.svs")
    assert planned(cohort) == before | {"in/T.ndpi": "T.ndpi", "in/a/t.svs": "a_t.svs"}


def test_two_input_folders_with_one_name_stay_apart_when_moved(cohort, tmp_path):
    make(cohort.slides, "b/1.svs")
    cohort.inputs = [cohort.slides / "b"]
    assert planned(cohort) == {"in/b/1.svs": "1"}
    make(cohort.slides, "a/1.svs")
    cohort.inputs = [cohort.slides / "a", cohort.slides / "b", cohort.slides / "b" / "1.svs"]
    assert planned(cohort) == {"in/b/1.svs": "1", "in/a/1.svs": "a_1.svs"}
    cohort.slides.rename(tmp_path / "moved")
    cohort.inputs = [tmp_path / "moved" / "a", tmp_path / "moved" / "b"]
    assert planned(cohort) == {"moved/b/1.svs": "1", "moved/a/1.svs": "a_1.svs"}


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(st.tuples(st.text("aA./ é\n", min_size=1, max_size=4), st.booleans()), max_size=8))
def test_names_are_always_distinct_safe_folders(given_names):
    entries = [
        Entry(Path(f"/in/{index}/a.svs"), text, is_named)
        for index, (text, is_named) in enumerate(dict(given_names).items())
    ]
    entries += [Entry(Path(f"/in/more{index}/a.svs"), "a.svs") for index in range(2)]
    names = new_names(dict(zip(identify(entries, []), entries, strict=True)), ["a"]).values()
    assert len({name.casefold() for name in names} - {"a"}) == len(entries)
    assert all(Path(name).name == name and not name.startswith(".") for name in names)


def test_awkward_names_and_duplicates(cohort, put_slide):
    names = ["=1+1", "a.b {c} [d], 'e' \"f\" 切片"]
    for name in names:
        put_slide(cohort.slides / f"{name}.svs")
    cohort.run()
    assert list(cohort.rows) == ["'=1+1", names[1]]
    assert [(row["flags"], row["duplicate_of"]) for row in cohort.rows.values()] == [
        ("duplicate", names[1]),
        ("duplicate", "'=1+1"),
    ]
    nuclei = pd.read_parquet(list(cohort.out.glob("slides/*/nuclei.parquet")), columns=["slide"])
    assert nuclei["slide"].value_counts().to_dict() == dict.fromkeys(
        names, int(cohort.rows[names[1]]["nuclei"])
    )


def test_missing_and_unnameable_files_get_failed_rows(cohort):
    make(cohort.slides, "a.svs", os.fsdecode(b"caf\xe9.svs"))
    (cohort.slides / "link.svs").symlink_to("nowhere")
    cohort.inputs.append(cohort.slides / "gone.svs")
    assert cohort.plan().slides == ["a"]
    reasons = {name: row["reason"] for name, row in cohort.rows.items() if row["status"] == "failed"}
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
def test_a_wrong_call_is_refused_and_nothing_written(cohort, tmp_path, files, given_path, message):
    make(tmp_path, *files)
    before = set(tmp_path.rglob("*"))
    cohort.inputs = [tmp_path / given_path]
    with pytest.raises(InputError, match=message):
        cohort.plan()
    assert set(tmp_path.rglob("*")) == before
