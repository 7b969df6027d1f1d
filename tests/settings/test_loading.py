import os
import runpy
from pathlib import Path

import jsonschema
import pytest
import yaml

from nucleiflow.errors import InputError
from nucleiflow.settings import Settings
from nucleiflow.settings.loading import load_settings, settings_from

ROOT = Path(__file__).parents[2]
CONFIG = "# 0.25 µm scans\ntile_px: 512\nrun:\n  retries: 0\nroi:\n"


@pytest.mark.parametrize(
    "content",
    [
        CONFIG.encode(),
        CONFIG.replace("\n", "\r\n").encode("utf-8-sig"),
        CONFIG.encode("utf-16"),
        CONFIG.encode("cp1252"),
        CONFIG.replace("  ", "\t").encode(),
        b"tile_px: '512'\nrun.retries: 0\nslides: here\nout: there\n",
    ],
)
def test_configs_as_editors_save_them(tmp_path, content):
    (tmp_path / "c.yaml").write_bytes(content)
    assert load_settings(tmp_path / "c.yaml") == Settings(tile_px=512, run={"retries": 0})


def test_the_command_line_wins_and_keeps_the_rest_of_a_group(tmp_path):
    (tmp_path / "c.yaml").write_text("run: {retries: 0, threads: 2}")
    settings = load_settings(tmp_path / "c.yaml", ["run.threads=3", "report.group_by=2024"])
    assert (settings.run.retries, settings.run.threads, settings.report.group_by) == (0, 3, "2024")


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("tile_pix=512", "Unknown setting tile_pix. Did you mean tile_px?"),
        ("retries=1", "Did you mean run.retries?"),
        ("run.retrys=1", "Unknown setting run.retrys"),
        ("tile_px=5", "Setting tile_px: .* 128"),
        ("mpp=nan", "Setting mpp"),
        ("method=deep", "Setting method: .*classical"),
        ("run.scratch=tmp", "Setting run.scratch: give a full path"),
        ("tile_px", "KEY=VALUE"),
        ("tissue_classes.model=gone.json", "tissue_classes.model: there is no file"),
    ],
)
def test_a_bad_setting_is_refused_by_its_key(override, message):
    with pytest.raises(InputError, match=message):
        load_settings(None, [override])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tile_px: 512\ntile_px: 256", "given twice"),
        ("tile_px=512", "must hold lines"),
        ("a: [", "not valid YAML"),
        ("mpp: 2025-13-01", "not valid YAML"),
        ("mpp: \0", "not valid YAML"),
        ("run.retries: 0\nrun: {retries: 1}", "run.retries is given twice"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, text, message):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_settings(tmp_path / "c.yaml")


def multiplied(first, repeat):
    levels = [f"&a{n + 1} {repeat.format(', '.join([f'*a{n}'] * 9))}" for n in range(10)]
    return f"[&a0 {first}, {', '.join(levels)}]"


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (multiplied("ha", "[{}]"), "repeats too much"),
        (multiplied("{x: 1}", "{{<<: [{}]}}"), "repeats too much"),
        ("&a [*a]", "nested too deeply"),
        ("[" * 50 + "]" * 50, "nested too deeply"),
        ("{a: " * 5000 + "}" * 5000, "nested too deeply"),
    ],
    ids=["aliases", "merges", "loop", "deep", "deeper than Python goes"],
)
def test_yaml_that_would_never_end_is_refused(tmp_path, value, cause):
    (tmp_path / "c.yaml").write_text(f"mpp: {value}")
    with pytest.raises(InputError, match=f"c.yaml .*{cause}"):
        load_settings(tmp_path / "c.yaml")
    with pytest.raises(InputError, match=f"value of mpp .*{cause}"):
        load_settings(None, [f"mpp={value}"])


def test_anchors_and_merges_work_and_a_leading_zero_is_not_octal(tmp_path):
    (tmp_path / "c.yaml").write_text("tile_px: 0512\nrun: {<<: {retries: &n 3, threads: 1}, threads: *n}")
    assert load_settings(tmp_path / "c.yaml") == Settings(tile_px=512, run={"retries": 3, "threads": 3})


def test_a_pipe_or_a_device_is_no_config(tmp_path):
    os.mkfifo(tmp_path / "c.yaml")
    for path, kind in ((tmp_path / "c.yaml", "a named pipe"), (Path(os.devnull), "a device")):
        with pytest.raises(InputError, match=f"{path.name} is {kind}"):
            load_settings(path)


@pytest.mark.parametrize("value", ["[site, 2024]", "site,2024"])
def test_the_page_s_columns_are_a_list_of_names(value):
    assert load_settings(None, [f"report.columns={value}"]).report.columns == ("site", "2024")


def test_a_relative_path_starts_at_the_config(tmp_path):
    (tmp_path / "model.json").touch()
    (tmp_path / "c.yaml").write_text("tissue_classes: {model: model.json}")
    assert load_settings(tmp_path / "c.yaml").tissue_classes.model == tmp_path / "model.json"


def test_the_config_schema_and_reference_are_in_step_with_the_settings():
    for path, text in runpy.run_path(ROOT / "scripts/describe_settings.py")["generated"]().items():
        assert path.read_text(encoding="utf-8") == text, "Run `make settings`."
    config = yaml.safe_load((ROOT / "config/config.yaml").read_bytes())
    jsonschema.validate(config, yaml.safe_load((ROOT / "config/config.schema.json").read_bytes()))
    assert settings_from(config).model_dump() == Settings().model_dump()
