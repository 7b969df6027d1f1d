import os
import resource
import shutil
import signal
import socket
import sqlite3
from dataclasses import replace

import pytest

from nucleiflow.demo import write_slide
from nucleiflow.segmentation import Segmenter
from nucleiflow.settings import Settings
from nucleiflow.steps import stage_folders
from nucleiflow.steps.inspect import inspect
from nucleiflow.steps.segment import segment
from nucleiflow.steps.tile import tile
from nucleiflow.stores.checkpoints import Checkpoints
from nucleiflow.stores.job import SlideJob


def on_cluster(job, address):
    return replace(job, settings=Settings(method="classical", tile_px=200, run={"dask_address": address}))


def test_tiles_and_threads_change_no_byte_and_open_no_socket(again, assert_same_bytes, monkeypatch):
    monkeypatch.setattr(socket, "socket", None)
    job = replace(again, threads=3)
    segment(job)
    assert_same_bytes(job)


def test_a_failed_tile_stops_the_slide_and_a_rerun_does_only_the_rest(again, assert_same_bytes, monkeypatch):
    find, cores = Segmenter.find, []

    def failing_once(self, rgb, analysed, window, core):
        cores.append(core)
        if len(cores) == 4:
            raise MemoryError
        return find(self, rgb, analysed, window, core)

    monkeypatch.setattr(Segmenter, "find", failing_once)
    with pytest.raises(MemoryError):
        segment(again)
    segment(again)
    assert len(cores) == len(set(cores)) + 1
    assert_same_bytes(again)


def test_a_write_that_finds_no_room_loses_only_its_tile(tmp_path):
    write_slide(tmp_path / "a.svs", (2000, 2000), mpp=0.5, seed=1)  # Its checkpoints take several pages.
    settings = Settings(method="classical", tile_px=400)
    job = SlideJob("a", tmp_path / "a.svs", settings, stage_folders(tmp_path), tmp_path)
    for step in (inspect, tile, segment):
        step(job)
    checkpoints, limits = Checkpoints(job.folders["segment"]), resource.getrlimit(resource.RLIMIT_FSIZE)
    tiles, records = checkpoints.finished_tiles(), checkpoints.records(range(100))
    size = checkpoints.path.stat().st_size
    checkpoints.clear()
    resource.setrlimit(resource.RLIMIT_FSIZE, ((size + checkpoints.path.stat().st_size) // 2, limits[1]))
    try:
        with pytest.raises(sqlite3.OperationalError):
            segment(job)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert set() < checkpoints.finished_tiles() < tiles
    segment(job)
    assert checkpoints.records(range(100)).tobytes() == records.tobytes()


@pytest.mark.parametrize("kept", [0, 0.3, 0.999])
def test_checkpoints_that_were_cut_are_made_again(again, assert_same_bytes, kept):
    segment(again)
    path = Checkpoints(again.folders["segment"]).path
    os.truncate(path, int(kept * path.stat().st_size))
    segment(again)
    assert_same_bytes(again)


def test_checkpoints_of_other_tiles_are_not_mixed_in(again, finished, assert_same_bytes):
    shutil.copytree(finished.folders["segment"], again.folders["segment"], dirs_exist_ok=True)
    segment(again)
    assert_same_bytes(again)


def test_a_cluster_gives_the_same_bytes_though_a_worker_is_killed(again, assert_same_bytes):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with distributed.LocalCluster(n_workers=1, **options) as cluster:
        first_worker = cluster.workers[0].pid

        def kill_the_worker(done, total):
            if done == 1:
                os.kill(first_worker, signal.SIGKILL)

        segment(replace(on_cluster(again, cluster.scheduler_address), progress=kill_the_worker))
        assert cluster.workers[0].pid != first_worker
    assert_same_bytes(again)


def test_a_cluster_that_does_not_answer_is_named(again, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr("nucleiflow.core.parallel.CONNECT_TIMEOUT_S", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        with pytest.raises(ConnectionError, match=r"run\.dask_address"):
            segment(on_cluster(again, f"tcp://127.0.0.1:{silent.getsockname()[1]}"))
