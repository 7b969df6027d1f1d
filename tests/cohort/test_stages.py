"""What each setting, file and version reruns, and which slides can be compared."""

from typing import Annotated

import pytest

from nucleiflow.cohort.records import stages
from nucleiflow.cohort.records.stages import Fingerprint
from nucleiflow.settings import Settings, effects
from nucleiflow.settings.loading import load_settings
from nucleiflow.settings.section import Affects

ALL = ["inspect", "tile", "segment", "merge", "report"]


def effect(before, after):
    reruns = [stage for stage, value in after.hashes.items() if before.hashes.get(stage) != value]
    return reruns, before.settings_hash == after.settings_hash


@pytest.mark.parametrize(
    ("setting", "reruns", "is_comparable"),
    [
        ("run.threads=3", [], True),
        ("report.group_by=arm", [], True),
        ("segmentation.classical.snef=false", [], True),
        ("tissue_classes.clean={fat: {erode_um: 8}}", [], True),
        ("outputs.qupath_measurements=[area_um2]", ALL[3:], True),
        ("roi.seed=1", ALL[3:], True),
        ("slide.keep_tiles=true", ALL[3:], True),
        ("types.model=builtin", ALL[3:], False),
        ("tile_px=512", ALL[2:], True),
        ("slide.exclude_ink=false", ALL, False),
        ("method=classical", ALL, False),
        ("segmentation.hybrid.mask_level=0.54", ALL, False),  # The default of the other recipe.
        ("segmentation.hybrid.members=[{kind: network, weight: 6}, {kind: dual}]", ALL, False),
    ],
)
def test_what_a_setting_affects(setting, reruns, is_comparable):
    assert effect(Fingerprint.of(Settings()), Fingerprint.of(load_settings(None, [setting]))) == (
        reruns,
        is_comparable,
    )


def test_a_new_setting_counts_only_away_from_its_default_and_must_say_what_it_affects(monkeypatch):
    class Later(Settings):
        sharpen: Annotated[bool, Affects("segment")] = False

    class Silent(Settings):
        sharpen: bool = False

    today = Fingerprint.of(Settings())
    monkeypatch.setattr(effects, "Settings", Later)
    assert Fingerprint.of(Later()) == today
    assert effect(today, Fingerprint.of(Later(sharpen=True))) == (ALL[2:], False)
    with pytest.raises(TypeError, match="sharpen does not say"):
        Fingerprint.of(Silent())


def test_a_new_version_reruns_its_stage_and_those_after_it(monkeypatch):
    today = Fingerprint.of(Settings())
    monkeypatch.setitem(stages.STAGES, "report", stages.STAGES["report"]._replace(version=999))
    assert effect(today, Fingerprint.of(Settings())) == (["report"], True)
    monkeypatch.setitem(stages.STAGES, "segment", stages.STAGES["segment"]._replace(version=999))
    assert effect(today, Fingerprint.of(Settings())) == (ALL[2:], False)


def test_a_file_that_a_setting_names_counts_by_content(tmp_path):
    def fingerprint(name, content):
        (tmp_path / name).write_bytes(content)
        return Fingerprint.of(load_settings(None, [f"tissue_classes.model={tmp_path / name}"]))

    first, moved, changed = fingerprint("a", b"1"), fingerprint("b", b"1"), fingerprint("a", b"2")
    assert first == moved and effect(first, changed) == (["classify", "merge", "report"], False)
