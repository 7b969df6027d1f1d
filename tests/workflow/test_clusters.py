"""Real Slurm and a real dask.distributed cluster give the bytes of a local run."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import pytest

from nucleiflow.workflow.slurm import Watch

NAMESPACES = ["unshare", "--mount", "--net", "--pid", "--mount-proc", "--fork", "--kill-child"]
QUICK_POLLS = ["--slurm-init-seconds-before-status-checks", 2, "--seconds-between-status-checks", 1]


@pytest.fixture(scope="module")
def in_slurm():
    """The prefix that runs a command beside a private one-node Slurm."""
    if not (shutil.which("slurmctld") and find_spec("snakemake_executor_plugin_slurm") and os.geteuid() == 0):
        pytest.skip("needs root, the `slurm` extra, and Debian's slurm-wlm, munge and iproute2")
    script = Path(__file__).with_name("one_node_slurm.sh")
    # A short path, as sockets lie in it.
    with (
        tempfile.TemporaryDirectory() as state,
        subprocess.Popen(
            [*NAMESPACES, "bash", script, state], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        ) as node,
    ):
        assert node.stdout.readline() == b"ready\n"
        spaces = Path(f"/proc/{node.pid}/ns")
        yield ["nsenter", f"--mount={spaces}/mnt", f"--net={spaces}/net", f"--pid={spaces}/pid_for_children"]


def queue(in_slurm, *options, columns="--format=%k %T %m"):
    listing = [*in_slurm, "squeue", "--noheader", "--sort=i", columns, *options]
    return [line.split() for line in subprocess.check_output(listing, text=True).splitlines()]


def test_slurm(in_slurm, nucleiflow, slides, settings, local_run, tmp_path, data_files, wait_until):
    out = tmp_path / "my results"
    large_mb = (slides / "large.svs").stat().st_size / 1e6
    run = ["run", slides, "--out", out, "--profile", "slurm", *settings, "--set", f"run.batch_mb={large_mb}"]
    # So little for the small slides that Slurm cannot miss it between polls. The large slide gets enough.
    run += [
        "--set",
        "run.memory_mb=250",
        "--set",
        "run.retries=4",
        "--set",
        f"run.scratch={tmp_path}/$SLURM_JOB_ID",
    ]
    run += [
        "--",
        *QUICK_POLLS,
        "--set-resources",
        *(f"{rule}:mem_mb=2000" for rule in ("inspect", "segment", "merge")),
    ]

    # A run that is killed leaves its jobs in the queue, where a closed partition keeps them.
    subprocess.run([*in_slurm, "scontrol", "update", "PartitionName=main", "State=DOWN"], check=True)
    killable = ["sh", "-c", '"$@" & read _; kill -9 $!; wait', "-", sys.executable, "-m", "nucleiflow"]
    with subprocess.Popen([*in_slurm, *killable, *map(str, run)], stdin=subprocess.PIPE):
        wait_until(lambda: len(queue(in_slurm)) == 2)
    subprocess.run(
        [*in_slurm, "sh", "-c", "scontrol hold 1 2; scontrol update Partition=main State=UP"], check=True
    )

    said = nucleiflow(*run, prefix=in_slurm, status=1).stdout
    assert "Cancelling Slurm jobs" in said and "2 done (2 in this run), 1 failed" in said
    assert data_files(out) == data_files(local_run[0])
    assert (out / "logs/cut.log").read_text().count("failed") == 1

    jobs = queue(in_slurm, "--states=all")
    assert [state for _, state, _ in jobs[:2]] == ["CANCELLED"] * 2
    small = [(state, memory) for name, state, memory in jobs[2:] if name.startswith("rule_batch")]
    assert small[0] == ("FAILED", "250M") and small[1][1] == "500M" and small[-1][0] == "COMPLETED"
    assert any("memory limit" in log.read_text() for log in out.glob(".nucleiflow/**/slurm_logs/**/*.log"))
    groups = [
        name.rpartition("nucleiflow_")[2].partition("_wildcards")[0]
        for name, _, _ in jobs
        if "nucleiflow_" in name
    ]
    assert groups == ["tiles_segment_tile", "outputs_merge_report"]


def test_only_jobs_that_segment_ask_for_a_gpu(in_slurm, nucleiflow, slides, tmp_path, cohort_rows):
    run = ["run", slides / "large.svs", "--out", tmp_path, "--profile", "slurm"]
    for setting in ("segmentation.network_device=cuda", "run.batch_mb=0", "run.retries=0"):
        run += ["--set", setting]
    before = len(queue(in_slurm, "--states=all"))
    nucleiflow(*run, "--", *QUICK_POLLS, prefix=in_slurm, status=1)
    jobs = queue(in_slurm, "--states=all", columns="--Format=Comment:200,tres-per-job")[before:]
    assert [(name.count("segment"), gpus) for name, gpus in jobs] == [
        (0, "N/A"),
        (1, "gres:gpu:1"),
        (0, "N/A"),
    ]
    assert re.findall(r"(\w+) started", (tmp_path / "logs/large.log").read_text())[-1] == "segment"
    assert "cannot use CUDA here" in cohort_rows(tmp_path)["large"]["reason"]


@pytest.fixture
def on_slurm(in_slurm, finished):
    """Options for a run that resumes a study, with a rerun to do."""
    return {
        "prefix": in_slurm,
        "options": ["--set", "tile_px=512", "--profile", "slurm", "--", *map(str, QUICK_POLLS)],
    }


@pytest.mark.parametrize(
    ("resource", "message"),
    [
        (["--default-resources", "slurm_partition=nowhere"], "invalid partition"),
        (["--default-resources", "slurm_account=nobody"], "nobody appears to be invalid"),
        (["--set-resources", "batch:runtime=90"], "can never start (PartitionTimeLimit)"),
    ],
)
def test_a_job_that_cannot_start_ends_in_a_message(
    finished, on_slurm, resource, message, tmp_path, monkeypatch
):
    (tmp_path / "sacctmgr").write_text("#!/bin/sh\necho pathology\n")  # This Slurm keeps no accounts itself.
    (tmp_path / "sacctmgr").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    on_slurm["options"] += resource
    assert finished.run("run.retries=0", status=1, **on_slurm) == {}
    assert message in finished.said and finished.cells("status") == {"a": "failed"}
    assert (finished.out / "slides/a/nuclei.csv").exists()


@pytest.mark.parametrize(
    ("blow", "state"),
    [
        ("sbatch --partition urgent --cpus-per-task 4 --mem 100 --output /dev/null --wrap true", "PREEMPTED"),
        ("scontrol update JobId=$(squeue --noheader --format=%i) EndTime=now+1", "TIMEOUT"),
    ],
)
def test_a_job_that_is_preempted_or_out_of_time_is_tried_again(finished, on_slurm, in_slurm, blow, state):
    once = [
        r"mkdir .*/a/merge/\w+\.partial$",
        f"os.system({blow!r}); time.sleep(600)",
        str(finished.root / "count"),
        1,
    ]
    assert finished.run(fault=once, **on_slurm) == {"a": ["tile", "segment", "merge", "merge", "report"]}
    ours = [job for job in queue(in_slurm, "--states=all") if job[0].startswith("rule_batch")]
    (_, first_state, first_memory), (_, last_state, last_memory) = ours[-2:]
    assert (first_state, last_state) == (state, "COMPLETED") and int(last_memory[:-1]) == 2 * int(
        first_memory[:-1]
    )


def test_a_cluster_that_keeps_no_accounts_and_soon_forgets_its_jobs(finished, on_slurm, in_slurm):
    def set_age(seconds):
        edit = f"sed -i 's/^MinJobAge=.*/MinJobAge={seconds}/' /etc/slurm/slurm.conf && scontrol reconfigure"
        subprocess.run([*in_slurm, "sh", "-c", edit], check=True)

    set_age(2)
    try:
        assert finished.run(**on_slurm) == {"a": ["tile", "segment", "merge", "report"]}
    finally:
        set_age(900)
    assert "forgotten" in finished.said and finished.cells("status") == {"a": "done"}


@pytest.mark.parametrize(("storage", "expected"), [("slurmdbd", True), ("none", False)])
def test_accounting_is_used_where_the_cluster_has_it(tmp_path, monkeypatch, storage, expected):
    (tmp_path / "scontrol").write_text(
        f"#!/bin/sh\necho 'AccountingStorageType   = accounting_storage/{storage}'\n"
    )
    (tmp_path / "scontrol").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert Watch(tmp_path).has_accounting == expected


def test_dask_distributed(nucleiflow, slides, settings, local_run, tmp_path, data_files):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None, "processes": False}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        address = f"run.dask_address={cluster.scheduler_address}"
        nucleiflow("run", slides, "--out", tmp_path, "--cores", 1, *settings, "--set", address, status=1)
        assert cluster.scheduler.n_tasks > 4
    assert data_files(tmp_path) == data_files(local_run[0])
