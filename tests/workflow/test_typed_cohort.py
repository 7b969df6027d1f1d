"""What `types.model` reruns, refuses, pools and records."""

import csv
import hashlib
import json

import pytest
from click.testing import CliRunner

from nucleiflow.cli import main
from nucleiflow.errors import InputError
from nucleiflow.settings.loading import load_settings, own_config
from nucleiflow.workflow.admission import check_means

LATE = ["merge", "report"]


def test_a_model_reruns_no_segmentation_and_counts_by_content(
    finished, write_type_model, data_files, nucleiflow
):
    model, untyped = write_type_model(finished.root / "mine.json"), data_files(finished.out)
    before = finished.rows["a"]
    assert finished.run(f"types.model={model}") == {"a": LATE}
    row = finished.rows["a"]
    assert int(row["type_large_nuclei"]) + int(row["type_small_nuclei"]) == int(before["nuclei"])
    assert [column for column in row if not column.startswith("type_")] == list(before)
    provenance = json.loads((finished.out / "slides/a/provenance.json").read_text())
    assert provenance["settings"]["types"] == {"model": str(model)}
    assert provenance["recipe"]["files"]["types.model"] == hashlib.sha256(model.read_bytes()).hexdigest()
    assert CliRunner().invoke(main, ["verify", str(finished.out)]).exit_code == 0
    nucleiflow("reproduce", finished.out, "--out", finished.root / "again", "--cores", 1)

    moved = model.rename(finished.root / "moved.json")
    assert finished.plan(f"types.model={moved}").tickets == {}
    write_type_model(moved, area_um2=40)
    assert finished.plan(f"types.model={moved}").tickets["a"].stages == LATE
    assert finished.run() == {"a": LATE}
    assert data_files(finished.out) == untyped and list(finished.rows["a"]) == list(before)


def test_an_archived_slide_without_the_run_s_types_is_not_pooled(finished, write_type_model, put_slide):
    model = write_type_model(finished.root / "mine.json")
    (finished.slides / "a.svs").unlink()
    put_slide(finished.slides / "b.svs", seed=1)
    for settings, flags in (([], "archived"), ([f"types.model={model}"], "archived;old_settings")):
        row = next(csv.DictReader(finished.plan(*settings).table.splitlines()))
        assert (row["slide"], row["flags"], row["pooled"]) == ("a", flags, str(not settings))


def test_a_model_that_cannot_serve_is_refused_before_any_work(finished):
    dates = finished.dates()
    finished.run("types.model=builtin", status=2)
    assert "Use method=hybrid" in finished.said and finished.dates() == dates


@pytest.mark.parametrize(
    ("method", "model", "words"),
    [
        ("hybrid", "missing.json", "no file .*missing.json. Give builtin"),
        ("hybrid", "[a, b]", "give builtin"),
        ("hybrid", "notes.txt", "notes.txt is not a model"),
        ("hybrid", "foreign.json", "foreign.json .*network"),
        ("classical", "foreign.json", "foreign.json needs the network"),
        ("classical", "Built-in", "method=hybrid"),
    ],
)
def test_each_wrong_model_has_its_message(tmp_path, monkeypatch, write_type_model, method, model, words):
    monkeypatch.chdir(tmp_path)
    write_type_model(tmp_path / "foreign.json", network="0" * 12)
    (tmp_path / "notes.txt").write_text("not a model")
    with pytest.raises(InputError, match=words):
        check_means(load_settings(None, [f"method={method}", f"types.model={model}"]), tries_gpu=False)


def test_the_group_s_name_alone_points_to_its_setting():
    with pytest.raises(InputError, match=r"did you mean types\.model"):
        load_settings(None, ["types=builtin"])


def test_another_workflow_keeps_its_own_key_named_types():
    assert own_config({"slides": "in", "types": ["tumour", "normal"]}, is_shared=True) == {"slides": "in"}
    assert own_config(ours := {"types": {"model": "builtin"}}, is_shared=True) == ours
