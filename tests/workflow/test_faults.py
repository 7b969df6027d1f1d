"""Kills, crashes and a full disk."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from nucleiflow.cohort.folder import OutputFolder
from nucleiflow.cohort.planner import check_request, plan_run
from nucleiflow.settings import Settings
from nucleiflow.workflow.closing import close_run
from nucleiflow.workflow.status import current_rows

FAULTS = Path(__file__).parents[2] / "benchmarks/faults.py"
# A job in which slide `a` meets a fault as soon as it is inspected.
JOB = """
import ctypes, pathlib, sys, time
import nucleiflow.cohort.worker as worker
from nucleiflow.cohort.job import run_job

run_stage = worker.SlideWorker._run
def faulty(self, stage):
    if self._record.name == "a":
        {fault}
    run_stage(self, stage)
worker.SlideWorker._run = faulty
sys.exit(len(run_job(pathlib.Path(sys.argv[1]), sys.argv[2], "0001", "report", 1)))
"""


def planned(tmp_path):
    folder = OutputFolder(tmp_path / "out")
    entries = check_request([tmp_path / "in"], folder, Settings())
    return folder, plan_run(entries, folder, Settings(), cores=1)


def start_job(folder, plan, fault):
    return subprocess.Popen([sys.executable, "-c", JOB.format(fault=fault), folder.root, plan.run])


def test_a_slide_that_kills_its_process_spares_its_batch(tmp_path, put_slide, cohort_rows):
    put_slide(tmp_path / "in/a.svs")
    put_slide(tmp_path / "in/b.svs", seed=1)
    folder, plan = planned(tmp_path)
    assert start_job(folder, plan, "ctypes.string_at(0)").wait() == 1
    close_run(folder, plan.run)
    a, b = cohort_rows(folder.root).values()
    assert (a["status"], b["status"]) == ("failed", "done") and "Segmentation fault" in a["reason"]
    assert "string_at" in folder.log("a").read_text()


def test_a_new_run_ends_an_orphaned_job_first(tmp_path, put_slide, wait_until):
    put_slide(tmp_path / "in/a.svs")
    folder, plan = planned(tmp_path)
    job = start_job(folder, plan, "time.sleep(600)")
    try:
        wait_until(lambda: current_rows(folder)[0]["status"] == "running")
        assert planned(tmp_path)[1].slides == ["a"]
        assert job.wait(60) == 1
    finally:
        folder.plan(plan.run).unlink(missing_ok=True)
    assert current_rows(folder)[0]["status"] == "waiting"


def test_the_same_command_recovers_from_kills_and_a_full_disk():
    can_mount = shutil.which("unshare") and os.system("unshare --mount --map-root-user true") == 0
    options = ["--kills", "2", "--seed", "0", "--batched", "--full-disk" if can_mount else "--no-full-disk"]
    done = subprocess.run([sys.executable, FAULTS, *options], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count(": recovered") == 2 + bool(can_mount)
