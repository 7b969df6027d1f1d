"""The same command, night after night."""

import errno
import json
import os
import shutil
import socket

import pytest

import nucleiflow.steps.merge
import nucleiflow.steps.report
import nucleiflow.steps.segment
from nucleiflow.demo import draw_field
from nucleiflow.errors import InputError
from nucleiflow.workflow import stages
from nucleiflow.workflow.closing import close_run
from nucleiflow.workflow.status import current_rows

ALL = ["inspect", "tile", "segment", "merge", "report"]


@pytest.fixture
def finished(cohort, put_slide):
    put_slide(cohort.slides / "a.svs")
    assert cohort.run() == {"a": ALL}
    return cohort


def test_only_new_slides_run(finished, put_slide):
    first = finished.rows["a"]
    assert finished.run() == {}
    put_slide(finished.slides / "b.svs", seed=1)
    assert finished.run() == {"b": ALL}
    assert finished.rows["a"] == first
    assert (
        int(first["nuclei"]) == len((finished.out / "slides/a/nuclei.csv").read_text().splitlines()) - 1 > 0
    )
    assert not list(finished.folder.scratch.glob("*"))


def test_touching_moving_and_copying_rerun_nothing(finished, tmp_path):
    (finished.slides / "a.svs").touch()
    assert finished.run() == {}
    finished.inputs = [finished.slides.rename(tmp_path / "moved")]
    assert finished.run() == {}
    finished.inputs = [shutil.copytree(tmp_path / "moved", tmp_path / "copied")]
    assert finished.run() == {}
    assert finished.rows["a"]["path"] == str(tmp_path / "copied" / "a.svs")


def test_results_copied_without_hidden_files_still_count(finished):
    shutil.rmtree(finished.folder.state)
    assert finished.run() == {}
    assert finished.statuses == {"a": "done"}


def test_other_content_of_the_same_size_and_an_older_date_reruns(finished):
    slide = finished.slides / "a.svs"
    earlier = finished.rows["a"]["sha256"]
    slide.write_bytes(slide.read_bytes().replace(b"MPP = 0.5", b"MPP = 0.4"))
    os.utime(slide, (0, 0))
    finished.plan()
    assert not (finished.out / "slides/a").exists()
    assert finished.rows["a"]["status"] == "waiting" and finished.rows["a"]["nuclei"] == ""
    assert finished.run() == {"a": ALL}
    assert finished.rows["a"]["mpp"] == "0.4"
    (shelved,) = finished.out.glob("superseded/a/*/provenance.json")
    assert json.loads(shelved.read_text())["sha256"] == earlier != finished.rows["a"]["sha256"]


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ("run.retries=0", {}),
        ("mpp=0.25", {}),
        ("segmentation.hybrid.min_area_um2=9", {}),
        ("roi.keep=none", {"a": ["merge", "report"]}),
        ("tile_px=512", {"a": ALL[1:]}),
        ("segmentation.classical.min_area_um2=9", {"a": ALL}),
    ],
)
def test_a_setting_reruns_the_stages_it_affects(finished, setting, expected):
    earlier = finished.rows["a"]["settings_hash"]
    assert finished.run(setting) == expected
    assert finished.rows["a"]["status"] == "done"
    assert (finished.rows["a"]["settings_hash"] != earlier) == bool(expected)


def test_a_new_algorithm_version_reruns_its_stage_and_keeps_the_data(finished, monkeypatch, data_files):
    before = data_files(finished.out)
    monkeypatch.setitem(stages.STAGES, "report", stages.Stage(version=999, needs=("merge",)))
    assert finished.run() == {"a": ["report"]}
    assert data_files(finished.out) == before
    table = finished.out / "slides/a/nuclei.csv"
    table.write_bytes(table.read_bytes().replace(b"1", b"2"))
    monkeypatch.setitem(stages.STAGES, "report", stages.Stage(version=1000, needs=("merge",)))
    assert finished.run() == {"a": ["merge", "report"]}
    assert data_files(finished.out) == before


def test_a_file_that_a_setting_names_counts_by_content(tmp_path):
    from nucleiflow.settings.loading import load_settings

    def hashes(name, content):
        (tmp_path / name).write_bytes(content)
        return stages.Recipe.of(load_settings(None, [f"tissue_classes.model={tmp_path / name}"])).hashes

    first, moved, changed = hashes("a", b"1"), hashes("b", b"1"), hashes("a", b"2")
    assert first == moved
    assert [stage for stage in first if first[stage] != changed[stage]] == ["classify", "merge", "report"]


def test_the_mpp_option_counts_for_the_slides_that_use_it(finished):
    from PIL import Image

    Image.fromarray(draw_field(shape=(128, 128))[0]).save(finished.slides / "field.png")
    finished.run()
    assert "--mpp" in finished.rows["field"]["reason"]
    assert finished.run("mpp=0.5") == {"field": ALL}
    assert finished.run("mpp=0.4") == {"field": ALL}
    assert [(row["mpp"], row["mpp_source"]) for row in finished.rows.values()] == [
        ("0.5", "slide"),
        ("0.4", "setting"),
    ]


def test_archived_slides_stay_and_old_settings_are_not_pooled(finished, put_slide):
    (finished.slides / "a.svs").unlink()
    finished.run()
    assert (finished.rows["a"]["flags"], finished.rows["a"]["pooled"]) == ("archived", "True")
    put_slide(finished.slides / "b.svs", seed=1)
    assert finished.run("roi.keep=none") == {"b": ALL}
    a, b = finished.rows.values()
    assert (a["status"], a["flags"], a["pooled"], b["pooled"]) == (
        "done",
        "archived;old_settings",
        "False",
        "True",
    )
    assert a["settings_hash"] != b["settings_hash"]


def test_a_deleted_output_is_made_again(finished, data_files):
    before = data_files(finished.out)
    (finished.out / "slides/a/nuclei.csv").unlink()
    assert finished.run() == {"a": ["merge", "report"]}
    assert data_files(finished.out) == before


def test_forcing_reruns_everything_and_a_dry_run_nothing(finished):
    table = (finished.out / "cohort.csv").read_bytes()
    assert finished.plan("tile_px=512", is_dry=True).slides == ["a"]
    assert (finished.out / "cohort.csv").read_bytes() == table
    assert finished.run(is_forced=True) == {"a": ALL}


def test_without_checkpoints_only_the_state_is_kept(cohort, put_slide):
    put_slide(cohort.slides / "a.svs")
    cohort.run("run.keep_checkpoints=false")
    assert [path.name for path in cohort.folder.work("a").iterdir()] == ["state.json"]
    assert cohort.run() == {}
    assert cohort.run("roi.keep=none") == {"a": ALL}


def test_a_slide_that_is_still_being_copied_waits(cohort, put_slide):
    os.utime(put_slide(cohort.slides / "a.svs"), (0, 0))
    assert cohort.run("run.settle_minutes=10") == {}
    assert cohort.statuses == {"a": "waiting"} and cohort.summary.failed == 0
    assert cohort.run("run.settle_minutes=0.000001") == {"a": ALL}


def test_a_slide_that_changes_during_its_run_is_not_published(cohort, put_slide, monkeypatch):
    slide = put_slide(cohort.slides / "a.svs")
    with monkeypatch.context() as patch:
        patch.setattr(nucleiflow.steps.report, "report", lambda job: put_slide(slide, seed=1))
        cohort.run()
    assert cohort.statuses == {"a": "waiting"} and not (cohort.out / "slides/a").exists()
    assert cohort.run() == {"a": ALL}


def test_a_slide_that_a_node_cannot_see_fails_and_runs_next_time(cohort, put_slide, tmp_path):
    put_slide(cohort.slides / "a.svs")
    plan = cohort.plan()
    cohort.slides.rename(tmp_path / "unmounted")
    cohort.work(plan)
    assert "Cannot read" in close_run(cohort.folder, plan.run).lines[0]
    (tmp_path / "unmounted").rename(cohort.slides)
    assert cohort.run() == {"a": ALL}


def test_a_refused_slide_stops_no_other_and_is_not_tried_again(cohort, put_slide):
    put_slide(cohort.slides / "b.svs")
    (cohort.slides / "a.svs").write_text("not a slide")
    cohort.run()
    (cohort.slides / "a.svs").touch()
    assert cohort.run() == {}
    assert cohort.statuses == {"a": "failed", "b": "done"}
    assert cohort.summary.failed == 1 and cohort.summary.lines[0].startswith("Failed: a: a.svs")
    assert cohort.run("run.retry_failed=true") == {"a": ["inspect"]}
    put_slide(cohort.slides / "a.svs", seed=1)
    assert cohort.run() == {"a": ALL}


def test_a_failed_rerun_leaves_no_results_and_the_next_run_resumes(finished, monkeypatch):
    def full_disk(job):
        (job.results / "half.csv").write_text("nucleus")
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(nucleiflow.steps.merge, "merge", full_disk)
        finished.run("tile_px=512")
    row = finished.rows["a"]
    assert (row["status"], row["nuclei"]) == ("failed", "") and "disk is full" in row["reason"]
    assert not (finished.out / "slides/a").exists()
    assert finished.run("tile_px=512") == {"a": ["merge", "report"]}
    assert not (finished.out / "slides/a/half.csv").exists()


def test_checkpoints_outlive_a_kill_but_not_a_changed_setting(cohort, put_slide, monkeypatch):
    put_slide(cohort.slides / "a.svs")
    checkpoint, found = cohort.folder.work("a") / "segment" / "tile", []

    def killed(job):
        found.append(checkpoint.exists())
        checkpoint.parent.mkdir(exist_ok=True)
        checkpoint.touch()
        raise KeyboardInterrupt

    monkeypatch.setattr(nucleiflow.steps.segment, "segment", killed)
    for tile_px in (256, 256, 512):
        with pytest.raises(KeyboardInterrupt):
            cohort.run(f"tile_px={tile_px}")
    assert found == [False, True, False]


def test_a_rerun_whose_job_never_starts_leaves_no_results(finished):
    close_run(finished.folder, finished.plan("tile_px=512").run)
    assert finished.statuses == {"a": "failed"} and not (finished.out / "slides/a").exists()


def test_tiles_that_vanish_between_jobs_are_rebuilt(finished, tmp_path, data_files):
    before = data_files(finished.out)
    plan = finished.plan(f"run.scratch={tmp_path / 'node'}", is_forced=True)
    finished.work(plan, "tile")
    shutil.rmtree(tmp_path / "node")
    assert "interrupted" in current_rows(finished.folder)[0]["reason"]
    finished.work(plan)
    assert data_files(finished.out) == before
    assert not list((tmp_path / "node").iterdir())


def test_bad_weights_or_a_silent_scheduler_are_refused_before_any_work(finished, tmp_path):
    (tmp_path / "weights.onnx").write_text("not a network")
    with pytest.raises(InputError, match=r"weights\.onnx"):
        finished.run("method=hybrid", f"segmentation.network_weights={tmp_path / 'weights.onnx'}")
    with socket.socket() as deaf, pytest.raises(InputError, match=r"run\.dask_address"):
        deaf.bind(("127.0.0.1", 0))
        finished.run("tile_px=512", f"run.dask_address=127.0.0.1:{deaf.getsockname()[1]}")
    assert finished.run() == {}


def test_a_folder_from_a_later_version_is_refused(finished):
    registry = finished.folder.registry
    registry.write_text(registry.read_text().replace('"format_version": 1', '"format_version": 2'))
    with pytest.raises(InputError, match="later version"):
        finished.run()
