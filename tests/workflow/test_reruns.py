"""The same command, night after night."""

import json
import os
import shutil
import socket

import pytest
from PIL import Image

from nucleiflow.demo import draw_field

ALL = ["inspect", "tile", "segment", "merge", "report"]
STAGED = "run.batch_mb=0"


def test_only_new_slides_run_and_a_quiet_night_changes_no_file(finished, put_slide):
    put_slide(finished.slides / "b.svs", seed=1)
    assert finished.run() == {"b": ALL}
    nuclei = (finished.out / "slides/b/nuclei.csv").read_text().splitlines()[1:]
    assert int(finished.rows["b"]["nuclei"]) == len(nuclei) > 0
    assert not list(finished.out.glob(".nucleiflow/scratch/*")) and not list(finished.out.rglob("*.sqlite"))
    assert "will run again" not in finished.said
    dates = finished.dates()
    assert finished.run() == {} and finished.dates() == dates
    assert "2 done (0 in this run)" in finished.said

    (finished.slides / "a.svs").touch()
    assert finished.run("run.retries=1") == {}
    changed = {path.name for path, date in finished.dates().items() if dates[path] != date}
    assert changed == {"registry.json", "config.yaml", "manifest.json"}


def test_other_content_of_the_same_size_and_an_older_date_reruns(finished):
    finished.run()
    slide, earlier = finished.slides / "a.svs", finished.rows["a"]["sha256"]
    slide.write_bytes(slide.read_bytes().replace(b"MPP = 0.5", b"MPP = 0.4"))
    os.utime(slide, (0, 0))
    assert finished.run(options=["--", "--until", "inspect"]) == {"a": ["inspect"]}
    assert "The slide's file has other content." in finished.said
    assert not (finished.out / "slides/a").exists() and finished.cells("status", "nuclei") == {"a": "waiting"}
    assert finished.run() == {"a": ALL[1:]}
    assert finished.rows["a"]["mpp"] == "0.4"
    (shelved,) = finished.out.glob("superseded/a/*/provenance.json")
    assert json.loads(shelved.read_text())["sha256"] == earlier != finished.rows["a"]["sha256"]


@pytest.mark.parametrize(
    ("settings", "expected", "is_comparable"),
    [
        (["mpp=0.25", "segmentation.hybrid.min_area_um2=9", "report.group_by=arm", "tile_px=2048"], {}, True),
        (["roi.keep=none", "slide.keep_tiles=true", STAGED], {"a": ["merge", "report"]}, True),
        (["tile_px=512"], {"a": ALL[1:]}, True),
        (["segmentation.classical.min_area_um2=9"], {"a": ALL}, False),
    ],
)
def test_a_setting_reruns_the_stages_it_affects(finished, settings, expected, is_comparable):
    earlier = finished.rows["a"]["settings_hash"]
    assert finished.run(*settings) == expected
    assert finished.cells("status", "pooled") == {"a": "done True"}
    assert (finished.rows["a"]["settings_hash"] == earlier) == is_comparable


def test_the_mpp_option_counts_for_the_slides_that_use_it(finished):
    field = finished.slides / "field.png"
    Image.fromarray(draw_field(shape=(128, 128))[0]).save(field)
    assert finished.run("mpp=0.5") == {"field": ALL}
    assert finished.run("mpp=0.4") == {"field": ALL}
    assert finished.cells("mpp", "mpp_source") == {"a": "0.5 slide", "field": "0.4 setting"}

    dates = finished.dates("slides")
    assert finished.run(status=1) == {} and "--mpp 0.4" in finished.rows["field"]["reason"]
    assert finished.cells("pooled") == {"a": "True", "field": "False"}
    field.unlink()
    assert finished.run("mpp=0.5") == {}
    assert finished.cells("flags", "pooled")["field"] == "archived;old_settings False"
    assert finished.run("mpp=0.4") == {} and finished.rows["field"]["pooled"] == "True"
    assert finished.dates("slides") == dates


def test_an_archived_slide_is_pooled_while_its_numbers_can_be_compared(finished, put_slide):
    (finished.slides / "a.svs").unlink()
    put_slide(finished.slides / "b.svs", seed=1)
    assert finished.run("roi.keep=none", "tile_px=512", "dab.hotspot_min_nuclei=9") == {"b": ALL}
    assert finished.cells("flags", "pooled") == {"a": "archived True", "b": "True"}
    assert finished.plan("roi.keep=none", "tile_px=512").tickets == {}
    finished.run("slide.tissue_gap_um=100")
    assert finished.cells("flags", "pooled") == {"a": "archived;old_settings False", "b": "True"}


def test_a_deleted_output_is_made_again(finished, data_files):
    before = data_files(finished.out)
    for name in ("slides/a/nuclei.csv", "cohort.csv"):
        (finished.out / name).unlink()
    assert finished.run() == {"a": ["merge", "report"]}
    assert data_files(finished.out) == before and finished.cells("status") == {"a": "done"}


@pytest.mark.parametrize(("name", "setting"), [("nuclei.parquet", STAGED), ("rois.nfroi", "run.retries=0")])
def test_altered_results_do_not_stand_in_for_segmentation(finished, data_files, name, setting):
    before, path = data_files(finished.out), finished.out / "slides/a" / name
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    (finished.out / "slides/a/nuclei.csv").unlink()
    assert finished.run(setting) == {"a": ALL[1:]} and "segmented again" in finished.said
    assert data_files(finished.out) == before


def test_without_its_table_a_slide_is_segmented_again(finished):
    (finished.out / "slides/a/nuclei.parquet").unlink()
    assert finished.plan().tickets["a"].stages == ALL[1:]


def test_a_dry_run_changes_nothing_and_forcing_reruns(finished, data_files):
    dates, before = finished.dates("*"), data_files(finished.out)
    assert finished.run("tile_px=512", options=["--dry-run"]) == {} and finished.dates("*") == dates
    assert "a: tile, segment, merge, report" in finished.said
    assert "from the tile stage:\n  tile_px was 2048, and is now 512.\n" in finished.said
    assert finished.run(options=["--", "--forceall"]) == {"a": ALL}
    assert finished.run(options=["--", "--forcerun", "segment"]) == {"a": ALL[1:]}
    assert "rule segment:" in finished.said and data_files(finished.out) == before


def test_without_checkpoints_no_stage_is_kept(finished):
    finished.run("run.keep_checkpoints=false", "roi.seed=1")
    assert not [path for path in finished.dates(".nucleiflow/work") if path.stat().st_size]
    assert finished.plan("roi.seed=1").tickets == {} and finished.plan().tickets["a"].stages == ALL


def test_a_slide_that_is_still_being_copied_waits(study, put_slide):
    os.utime(put_slide(study.slides / "a.svs"), (0, 0))
    assert study.run("run.settle_minutes=10") == {} and study.cells("status") == {"a": "waiting"}
    assert list(study.plan("run.settle_minutes=0.000001").tickets) == ["a"]


def test_a_refused_slide_stops_no_other_and_is_not_tried_again(study, put_slide):
    put_slide(study.slides / "b.svs")
    (study.slides / "a.svs").write_text("not a slide")
    os.mkfifo(study.slides / "pipe.svs")
    assert study.run(STAGED, status=1) == {"a": ["inspect"], "b": ALL}
    assert study.cells("status") == {"a": "failed", "b": "done", "pipe": "failed"}
    assert "Failed: a: a.svs" in study.said and "named pipe" in study.rows["pipe"]["reason"]
    assert study.run(status=1) == {}
    assert list(study.plan("run.retry_failed=true").tickets) == ["a"]
    put_slide(study.slides / "a.svs", seed=1)
    assert study.run(status=1) == {"a": ALL}


def test_bad_weights_or_a_silent_scheduler_are_refused_before_any_work(finished, tmp_path):
    dates = finished.dates()
    (tmp_path / "weights.onnx").write_text("not a network")
    finished.run("method=hybrid", f"segmentation.network_weights={tmp_path / 'weights.onnx'}", status=2)
    assert "weights.onnx" in finished.said
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        finished.run("tile_px=512", f"run.dask_address=127.0.0.1:{deaf.getsockname()[1]}", status=2)
    assert "run.dask_address" in finished.said and finished.dates() == dates


def test_a_folder_from_a_later_version_is_refused(finished):
    registry = finished.out / "registry.json"
    registry.write_text(registry.read_text().replace('"format_version": 2', '"format_version": 3'))
    finished.run(status=2)
    assert "later version" in finished.said


def test_results_copied_without_hidden_files_or_a_registry_still_count(finished):
    finished.sheet("path,group", "in/a.svs,treated")
    finished.run()
    shutil.rmtree(finished.out / ".nucleiflow")
    (finished.out / "registry.json").write_text("{")
    (finished.slides / "b.svs").write_text("not a slide")
    finished.inputs = [finished.slides / "b.svs"]
    assert finished.run(status=1) == {"b": ["inspect"]}
    assert finished.cells("status", "flags", "group")["a"] == "done archived treated"
