"""What every stage is told about its slide."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from nucleiflow.core.grid import Box
from nucleiflow.settings import Settings


def _silent(done: int, total: int) -> None:
    """No progress is shown."""


@dataclass(frozen=True)
class SlideJob:
    name: str
    path: Path
    settings: Settings
    folders: Mapping[str, Path]
    """By stage. A stage writes only to its own, which exists, and reads those of the stages before it."""
    scratch: Path
    """Holds the tiles. It may be local to the node."""
    sheet_mpp: float | None = None
    annotations: Path | None = None
    threads: int = 1
    progress: Callable[[int, int], None] = _silent
    """Is told how many items are done, and of how many."""
    timings: Mapping[str, float] = field(default_factory=dict)
    """Wall seconds of the stages done so far."""
    part: Box | None = None
    """Only this window of the analysis grid is segmented. By default all is."""
    stand_in: Path | None = None
    """Published results that hold the nuclei, once the checkpoints have been removed."""
