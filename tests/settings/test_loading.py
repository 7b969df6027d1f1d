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
    ],
)
def test_a_bad_file_is_refused(tmp_path, text, message):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_settings(tmp_path / "c.yaml")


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
