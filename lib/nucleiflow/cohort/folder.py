"""Where everything lies in an output folder."""

import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

from nucleiflow.errors import InputError

STATE = ".nucleiflow"
_OUTPUTS = ("cohort.csv", "report.html", "config.yaml", "manifest.json", "slides", "superseded", "logs")


@dataclass(frozen=True)
class OutputFolder:
    root: Path

    @classmethod
    def existing(cls, root: Path) -> "OutputFolder":
        folder = cls(root.absolute())
        if not folder.is_in_use():
            raise InputError(f"{root} holds no results. Give the folder that `--out` named.")
        return folder

    @cached_property
    def slides(self) -> Path:
        return self.root / "slides"

    @cached_property
    def state(self) -> Path:
        """Everything that is not for users to read, and Snakemake's working directory."""
        return self.root / STATE

    @property
    def table(self) -> Path:
        return self.root / "cohort.csv"

    @property
    def report(self) -> Path:
        return self.root / "report.html"

    @property
    def config(self) -> Path:
        return self.root / "config.yaml"

    @property
    def registry(self) -> Path:
        return self.state / "registry.json"

    @property
    def manifest(self) -> Path:
        return self.root / "manifest.json"

    @property
    def lock(self) -> Path:
        return self.state / "lock"

    @property
    def runs(self) -> Path:
        return self.state / "runs"

    @property
    def scratch(self) -> Path:
        return self.state / "scratch"

    def plan(self, run: str) -> Path:
        return self.runs / run / "plan.json"

    def summary(self, run: str) -> Path:
        """Exists once the run has ended."""
        return self.runs / run / "summary.json"

    def tally(self, run: str) -> Path:
        """Grows by a byte for each slide that is through."""
        return self.runs / run / "tally"

    def batch_lock(self, run: str, batch: str) -> Path:
        return self.runs / run / f"{batch}.lock"

    def results(self, slide: str) -> Path:
        return self.slides / slide

    def work(self, slide: str) -> Path:
        return self.state / "work" / slide

    def log(self, slide: str) -> Path:
        return self.root / "logs" / f"{slide}.log"

    def published(self) -> list[str]:
        return sorted(path.name for path in self.slides.glob("[!.]*/"))

    def in_work(self) -> list[str]:
        return [path.name for path in self.state.glob("work/[!.]*")]

    def is_in_use(self) -> bool:
        return self.state.is_dir() or any(self.slides.glob("*/provenance.json"))

    def check_safe_for(self, inputs: Iterable[Path]) -> None:
        """Refuses a folder in which a run would overwrite the user's own files."""
        root = self.root.resolve()
        if root.exists() and not root.is_dir():
            raise InputError(f"{self.root} is a file. Give a folder for the outputs.")
        outputs = [root / name for name in _OUTPUTS]
        for path in map(Path.resolve, inputs):
            if path == root or any(map(path.is_relative_to, outputs)):
                raise InputError(f"The input {path} lies among the outputs. Choose another output folder.")
        if not self.is_in_use() and (taken := [path for path in outputs if path.exists()]):
            raise InputError(f"{taken[0]} is not from nucleiflow. Choose another output folder.")

    def set_aside(self, slide: str) -> None:
        """Moves a slide's results, if it has any, to where they cannot be taken for current ones."""
        if self.results(slide).exists():
            shelf = self.root / "superseded" / slide
            shelf.mkdir(parents=True, exist_ok=True)
            self.results(slide).rename(shelf / f"{datetime.now(UTC):%Y-%m-%dT%H%M%S.%fZ}")


def remove(folder: Path) -> None:
    """Renames first, so that a kill cannot leave half a folder that looks whole."""
    doomed = folder.with_name(f".removing-{folder.name}")
    shutil.rmtree(doomed, ignore_errors=True)
    if folder.exists():
        shutil.rmtree(folder.rename(doomed), ignore_errors=True)
