"""Where everything lies in an output folder."""

import os
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path

from nucleiflow.cohort.records.provenance import PROVENANCE, Published
from nucleiflow.errors import InputError


class OutputFolder:
    def __init__(self, root: Path) -> None:
        """`root` is the folder that `--out` names. It need not exist."""
        self.root = root
        self.table, self.report, self.config = root / "cohort.csv", root / "report.html", root / "config.yaml"
        self.manifest, self.registry = root / "manifest.json", root / "registry.json"
        self.slides, self.superseded, self.logs = root / "slides", root / "superseded", root / "logs"
        self.patients, self.regions = root / "patients.csv", root / "regions.csv"
        self.comparisons, self.figures = root / "comparisons.csv", root / "figures"
        self.study, self.neighbourhoods = root / "study.json", root / "neighbourhoods"
        self.made_with = root / "made_with"
        self.state = root / ".nucleiflow"
        """Working files, all of which can be made again, and Snakemake's working directory."""
        self.work, self.scratch, self.runs = self.state / "work", self.state / "scratch", self.state / "runs"
        self.proposal, self.pooled_rows = self.state / "proposal.json", self.state / "pooled-rows.json"
        self.first_registry = self.state / "registry.json"
        """Where format 1 has it."""
        self.lock, self.analysed = self.state / "lock", self.state / "analysed"

    @classmethod
    def existing(cls, root: Path) -> "OutputFolder":
        """Raises InputError unless `root` holds results."""
        folder = cls(root.absolute())
        if not folder.is_in_use():
            raise InputError(f"{root} holds no results. Give the folder that `--out` named.")
        return folder

    def published(self) -> list[str]:
        """The slides that have results. Asking for a failed one's file leaves an empty folder."""
        return sorted(path.name for path in self.slides.glob("[!.]*/") if os.listdir(path))  # noqa: PTH208

    def is_in_use(self) -> bool:
        has_records = all(path.exists() for path in (self.registry, self.manifest, self.table))
        return self.state.is_dir() or has_records or any(self.slides.glob("*/provenance.json"))

    def check_safe_for(self, inputs: Iterable[Path]) -> None:
        """Refuses a folder in which a run on `inputs` would overwrite the user's own files."""
        root = self.root.resolve()
        if root.exists() and not root.is_dir():
            raise InputError(f"{self.root} is a file. Give a folder for the outputs.")
        own = self.table, self.report, self.config, self.manifest, self.registry, self.slides, self.superseded
        outputs = [root / path.name for path in (*own, self.logs)]
        of_study = [root / path.name for path in (self.patients, self.regions, self.comparisons)]
        for path in map(Path.resolve, inputs):
            if path in (root, *of_study) or any(map(path.is_relative_to, outputs)):
                raise InputError(f"The input {path} lies among the outputs. Choose another output folder.")
        if not self.is_in_use() and (taken := [path for path in outputs if path.exists()]):
            raise InputError(f"{taken[0]} is not from nucleiflow. Choose another output folder.")

    def set_aside(self, slide: str) -> None:
        """Moves the results of `slide`, if it has any, to where they cannot be taken for current ones."""
        if any((results := self.slides / slide).glob("*")):
            published = Published.read(results / PROVENANCE)
            if published and published.page and published.page.is_in(results):
                published.page.put_note(results, "")  # No later run would bring it up to date.
            shelf = self.superseded / slide
            shelf.mkdir(parents=True, exist_ok=True)
            results.rename(shelf / _now())

    def set_file_aside(self, path: Path) -> Path:
        """Moves a user's file at `path` out of the way of ours, and returns where it is now."""
        self.superseded.mkdir(exist_ok=True)
        return path.rename(self.superseded / f"{_now()}-{path.name}")


def _now() -> str:
    return f"{datetime.now(UTC):%Y-%m-%dT%H%M%S.%fZ}"
