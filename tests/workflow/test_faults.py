"""Kills, crashes, lost files and a full disk."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from nucleiflow.cli import main
from nucleiflow.workflow.locks import is_held

FAULTS = Path(__file__).parents[2] / "benchmarks/faults.py"
ALL = ["inspect", "tile", "segment", "merge", "report"]
KILL = "os.killpg(0, 9)"


def starting(stage, slide="a"):
    return rf"mkdir .*/work/{slide}/{stage}/\w+\.partial$"


def say(command, study):
    return CliRunner().invoke(main, [command, str(study.out)]).stdout


def test_a_slide_that_kills_its_process_spares_its_batch(study, put_slide):
    put_slide(study.slides / "a.svs"), put_slide(study.slides / "b.svs", seed=1)
    ran = study.run("run.retries=1", fault=[starting("tile"), "ctypes.string_at(0)"], status=1)
    assert ran == {"a": ["inspect", "tile", "tile"], "b": ALL}
    assert study.cells("status") == {"a": "failed", "b": "done"}
    assert "(Segmentation fault) in tile" in study.rows["a"]["reason"]
    assert "string_at" in (study.out / "logs/a.log").read_text()
    assert study.run() == {"a": ALL[1:]}


def test_a_stages_job_that_crashes_is_tried_again_on_the_same_tiles(finished):
    once = [starting("segment"), "ctypes.string_at(0)", str(finished.root / "count"), 1]
    ran = finished.run("tile_px=512", "run.batch_mb=0", fault=once)
    assert ran == {"a": ["tile", "segment", "segment", "merge", "report"]}


def test_a_failed_rerun_leaves_the_results_in_place_and_the_next_run_resumes(finished):
    dates = finished.dates("slides")
    full_disk = [starting("merge"), "raise OSError(28, 'No space left on device')"]
    finished.run("tile_px=512", "run.retries=0", fault=full_disk, status=1)
    assert finished.cells("status", "nuclei", "pooled") == {"a": "failed  False"}
    assert "disk is full" in finished.rows["a"]["reason"] and finished.dates("slides") == dates
    assert finished.plan().tickets == {}
    assert finished.run("tile_px=512") == {"a": ["merge", "report"]}


def test_a_forced_rerun_that_fails_is_an_error_though_the_results_still_hold(finished):
    finished.run("run.retries=0", options=["--", "--forceall"], fault=[starting("tile"), "1 / 0"], status=1)
    assert "Not run again: a: ZeroDivisionError" in finished.said and finished.cells("status") == {
        "a": "done"
    }


def test_a_slide_that_changes_during_its_run_is_not_published(study, put_slide):
    slide = put_slide(study.slides / "a.svs")
    study.run(fault=[starting("report"), f"open({str(slide)!r}, 'ab', 0).write(b'more')"])
    assert study.cells("status") == {"a": "waiting"} and not (study.out / "slides/a").exists()
    assert study.run() == {"a": ALL}


def test_a_slide_that_a_node_cannot_see_fails_and_runs_next_time(study, put_slide):
    put_slide(study.slides / "a.svs")
    unmount = f"os.rename({str(study.slides)!r}, {str(study.root / 'away')!r})"
    study.run("run.retries=0", fault=[starting("inspect"), unmount], status=1)
    assert "Cannot read" in study.rows["a"]["reason"]
    (study.root / "away").rename(study.slides)
    assert study.run() == {"a": ALL}


@pytest.mark.parametrize(
    "moment",
    [
        r"rename .*/merge/\w+$",
        r"rename .*/slides/a$",
        r"rename .*/work/a/publish$",
        r"rename .*partial-report.html$",
    ],
    ids=["gathering", "setting aside", "between the renames", "writing a page"],
)
def test_a_kill_while_publishing_is_mended(finished, data_files, wait_until, moment):
    before = data_files(finished.out)
    finished.run("tile_px=512", fault=[moment, KILL], status=-9)
    assert finished.rows["a"]["status"] == "waiting"
    wait_until(lambda: "interrupted" in say("status", finished), 60)  # A killed job takes a moment to end.
    assert "segment" not in finished.run("tile_px=512").get("a", ())
    assert data_files(finished.out) == before and "missing: 0" in say("verify", finished)


def test_a_kill_after_the_earlier_results_are_set_aside_costs_no_segmentation(finished):
    finished.run("roi.seed=1", fault=[r"rename .*/work/a/publish$", KILL], status=-9)
    assert not (finished.out / "slides/a").exists()
    assert finished.run("roi.seed=1") == {"a": ["merge", "report"]}


def test_checkpoints_last_until_publishing_and_a_kill_then_does_not_keep_them(finished):
    finished.run("tile_px=512", fault=[r"remove .*/segment/\w+/nuclei.sqlite$", KILL], status=-9)
    assert list(finished.out.rglob("*.sqlite"))
    assert finished.run("tile_px=512") == {} and not list(finished.out.rglob("*.sqlite"))


@pytest.mark.parametrize("moment", [r"rename .*/segment/.*contents.json$", r"rename .*/segment/\w+.partial$"])
def test_a_kill_as_a_stage_ends_is_mended(finished, moment):
    finished.run("tile_px=512", fault=[moment, KILL], status=-9)
    assert finished.run("tile_px=512") == {"a": ALL[2:]}


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: os.truncate(path, path.stat().st_size // 2)])
def test_each_lost_or_cut_working_file_is_made_again(finished, data_files, damage):
    before = data_files(finished.out)
    finished.run("tile_px=512", options=["--", "--until", "tile"])
    assert finished.plan("tile_px=512").tickets["a"].stages == ALL[2:]
    files = [*finished.dates(".nucleiflow/work/a/*/*/"), *finished.dates(".nucleiflow/scratch")]
    for path in (path for path in files if path.stat().st_size):
        content, stage = path.read_bytes(), "tile" if "scratch" in path.parts else path.parts[-3]
        damage(path)
        assert (
            stage
            in finished.plan("roi.seed=1", "tile_px=512" if stage == "tile" else "tile_px=2048")
            .tickets["a"]
            .stages
        )
        path.write_bytes(content)
    for path in finished.dates(".nucleiflow"):
        damage(path)
    assert finished.run("tile_px=512") == {"a": ALL} and data_files(finished.out) == before


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_jobs_end_on_sigterm_and_orphans_with_the_next_run(study, put_slide, wait_until, number):
    put_slide(study.slides / "a.svs")
    with study.start(fault=[starting("segment"), "time.sleep(600)"]) as run:
        try:
            wait_until(lambda: "running  a: segment" in say("status", study))
            (lock,) = study.out.glob(".nucleiflow/runs/*/a.lock")
            run.send_signal(number)
            assert run.wait(60) == (143 if number == signal.SIGTERM else -9)
            assert (lock.exists() and is_held(lock)) == (number == signal.SIGKILL)
            assert study.run() == {"a": ALL[2:]}
            assert "Traceback" not in run.communicate(timeout=60)[0]
        finally:
            subprocess.run(["kill", "-9", "--", f"-{run.pid}"], capture_output=True)


def test_the_same_command_recovers_from_kills_and_a_full_disk():
    if os.system("unshare --mount --map-root-user true"):
        pytest.skip("needs `unshare`, and the right to mount")
    options = ["--kills", "2", "--seed", "0", "--batched"]
    done = subprocess.run([sys.executable, FAULTS, *options], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count(": recovered") == 3
