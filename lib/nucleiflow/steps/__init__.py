"""One module for each stage of a slide."""

from pathlib import Path

from nucleiflow.cohort.records.stages import STAGES


def stage_folders(root: Path) -> dict[str, Path]:
    """Creates a folder in `root` for each stage, for running stages without the workflow."""
    for stage in STAGES:
        (root / stage).mkdir(parents=True, exist_ok=True)
    return {stage: root / stage for stage in STAGES}
