"""The jobs of one run: which slides share one, and what each asks for."""

from collections.abc import Sequence
from math import ceil

from pydantic import BaseModel

from nucleiflow.cohort.records.registry import Record
from nucleiflow.cohort.records.stored import Stored
from nucleiflow.cohort.survey import Finding
from nucleiflow.settings import Settings
from nucleiflow.settings.run import RunSettings
from nucleiflow.workflow.stages import Recipe

MAX_BATCH_SLIDES = 50

_MB_PER_THREAD = 8
_USUAL_THREADS = 4  # Beyond this, several slides at once use the cores better.
_BASE_MEMORY_MB = 1500  # With the two Snakemake processes that a cluster job carries.
_THREAD_MEMORY_MB = 500  # At tile_px=1536.
_BASE_MINUTES = 5  # Enough to compile the kernels.
_SECONDS_PER_SLIDE = 10
_SECONDS_PER_MM2 = 8  # Four times the usual cost, for dense tissue on a slow node.
_MM2_PER_MB = 1  # Until a slide has been inspected: what a 20x scan holds.


class Batch(BaseModel):
    """One large slide, or several small ones."""

    records: list[Record]
    rules: list[str]
    """Each has one job, which runs whatever is outstanding up to its own stage."""
    threads: int = 1

    @property
    def largest_mb(self) -> float:
        return max(record.size for record in self.records) / 1e6

    def memory_mb(self, settings: Settings, threads: int, attempt: int) -> int:
        for_tiles = threads * _THREAD_MEMORY_MB * (settings.tile_px / 1536) ** 2
        for_slide = min(self.largest_mb, 1000)  # Its masks, its index, or a picture that is decoded whole.
        return attempt * (settings.run.memory_mb or ceil(_BASE_MEMORY_MB + for_tiles + for_slide))

    def minutes(self, tissue_mm2: Sequence[float | None], threads: int, attempt: int) -> int:
        area_mm2 = sum(
            record.size / 1e6 * _MM2_PER_MB if known is None else known
            for record, known in zip(self.records, tissue_mm2, strict=True)
        )
        # Snakemake adds up the times of a group, so each job asks for a share.
        jobs = len(set(self.rules) - {"inspect"})
        seconds = len(self.records) * _SECONDS_PER_SLIDE + area_mm2 * _SECONDS_PER_MM2 / threads
        return attempt * ceil(_BASE_MINUTES + seconds / 60 / jobs)


class Plan(Stored):
    """Jobs stop as soon as their plan is gone, which is how a later run ends its orphans."""

    run: str
    settings: Settings
    recipe: Recipe
    batches: dict[str, Batch]
    is_on_cluster: bool

    @property
    def slides(self) -> list[str]:
        return [record.name for batch in self.batches.values() for record in batch.records]


def form_batches(findings: Sequence[Finding], run: RunSettings, cores: int | None) -> dict[str, Batch]:
    """`cores` is None on a cluster. Small slides skip to the last rule, and so pay for one start-up."""
    admitted = [finding for finding in findings if finding.stages]
    batches = [
        Batch(records=[one.record], rules=[*(name for name in one.stages if name != "report"), "publish"])
        for one in admitted
        if one.record.size >= run.batch_mb * 1e6
    ]
    small = [one.record for one in admitted if one.record.size < run.batch_mb * 1e6]
    batches += [Batch(records=records, rules=["publish"]) for records in _share_out(small, run, cores or 1)]
    for batch in batches:
        batch.threads = run.threads or _threads(batch.largest_mb, len(batches), cores)
    return {f"{number:04}": batch for number, batch in enumerate(batches, 1)}


def _share_out(records: list[Record], run: RunSettings, cores: int) -> list[list[Record]]:
    if not records:
        return []
    sizes_mb = [record.size / 1e6 for record in records]
    at_once = ceil(cores / (run.threads or _useful_threads(max(sizes_mb))))
    needed = max(len(records) / MAX_BATCH_SLIDES, sum(sizes_mb) / run.batch_mb)
    count = min(len(records), at_once * ceil(needed / at_once))
    by_size = sorted(records, key=lambda record: record.size)
    return [sorted(by_size[first::count], key=lambda record: record.name) for first in range(count)]


def _useful_threads(size_mb: float) -> int:
    return min(1 + int(size_mb / _MB_PER_THREAD), _USUAL_THREADS)


def _threads(size_mb: float, batches: int, cores: int | None) -> int:
    useful = _useful_threads(size_mb)
    return cores // min(batches, ceil(cores / useful)) if cores else useful
