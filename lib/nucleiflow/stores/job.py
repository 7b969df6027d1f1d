"""What every step is told about its slide."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from nucleiflow.settings import Settings


def _silent(done: int, total: int) -> None:
    """No progress is shown."""


@dataclass(frozen=True)
class SlideJob:
    name: str
    path: Path
    settings: Settings
    work: Path
    """Lasts through a crash. Each step keeps its state and checkpoints in `work / <step>`."""
    scratch: Path
    """May be local to the node, and may vanish between runs."""
    results: Path
    """Where the outputs are put together, before they are published by one rename."""
    sheet_mpp: float | None = None
    annotations: Path | None = None
    threads: int = 1
    progress: Callable[[int, int], None] = _silent
    timings: Mapping[str, float] = field(default_factory=dict)
    """Wall seconds of the steps done so far."""
