"""The jobs of one run: which slides share one, and what each asks for."""

from collections.abc import Iterable, Sequence
from math import ceil
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from nucleiflow.cohort.records.registry import Record, Registry
from nucleiflow.cohort.records.stored import Stored
from nucleiflow.settings import Settings
from nucleiflow.settings.run import RunSettings

PLAN = "plan.json"
MAX_BATCH_SLIDES = 50

_USUAL_BATCH_MB = 500
_MB_PER_THREAD = 8
_USUAL_THREADS = 4  # Beyond this, several slides at once use the cores better.
_BASE_MEMORY_MB = 1500  # With the two Snakemake processes that a cluster job carries.
_THREAD_MEMORY_MB = 600  # At tile_px=2048.
_BASE_MINUTES = 5  # Enough to compile the kernels.
_SECONDS_PER_SLIDE = 10
_SECONDS_PER_MM2 = 8  # Over ten times the usual cost, for dense tissue on a slow node.
_MM2_PER_MB = 1  # Until a slide has been inspected: what a 20x scan holds.


class Ticket(BaseModel):
    """A slide that this run is to publish."""

    record: Record
    stages: list[str]
    forced: list[str] = []
    """Stages whose earlier work is thrown away."""
    reasons: list[str] = []
    """Why it runs again, if it has results."""
    tissue_mm2: float | None = None
    kills: int = 0
    """How many jobs of the last run were killed while they worked on it."""
    batch: str | None = None
    """None if it has a job for each stage."""
    threads: int = 1

    @property
    def size_mb(self) -> float:
        return self.record.size / 1e6


class Plan(Stored):
    """Jobs stop as soon as their plan is gone, which is how they are ended."""

    run: str
    out: Path
    settings: Settings
    registry: Registry
    tickets: dict[str, Ticket]
    """By work id."""
    displaced: list[str]
    """The folders of results that were made from other content than their slide now has."""
    complaints: list[str]
    """What is wrong with the call, though the run can go on."""
    table: str | None
    """cohort.csv as it is to stand during the run. None if the cohort's files are up to date."""
    unmeasured: dict[str, int] = Field(default_factory=dict)
    """The count of nuclei, by work id, of each slide that is done but lacks its neighbourhoods."""
    neighbourhoods: dict[str, list[str]] = Field(default_factory=dict)
    """The work ids of each job that measures them."""

    @property
    def pending(self) -> set[str]:
        """The names of the slides that have a ticket."""
        return {ticket.record.name for ticket in self.tickets.values()}

    def tickets_of(self, wildcards: Any) -> list[Ticket]:
        """Those of the job with these `wildcards`, which name a batch or a slide's work id."""
        if batch := wildcards.get("nf_batch"):
            return [ticket for ticket in self.tickets.values() if ticket.batch == batch]
        return [self.tickets[wildcards.work_id]] if wildcards.work_id in self.tickets else []


def share_jobs(tickets: Sequence[Ticket], run: RunSettings, cores: int | None, may_batch: bool) -> None:
    """Sets each ticket's batch and threads. Small slides share a process, and so its seconds of imports.

    Args:
        tickets: The slides of the run.
        run: Its settings.
        cores: Of this machine, or None on a cluster.
        may_batch: If not, every slide has a job for each stage.
    """
    batch_mb = _USUAL_BATCH_MB if run.batch_mb is None else run.batch_mb

    def share(ticket: Ticket) -> float:
        return ticket.size_mb / batch_mb if ticket.tissue_mm2 is None else ticket.tissue_mm2 / run.batch_mm2

    def is_small(ticket: Ticket) -> bool:
        return may_batch and batch_mb > 0 and share(ticket) < 1

    small, jobs = sorted(filter(is_small, tickets), key=share), []
    if small:
        at_once = ceil((cores or 1) / (run.threads or _useful_threads(small)))
        needed = max(len(small) / MAX_BATCH_SLIDES, sum(map(share, small)))
        count = min(len(small), at_once * ceil(needed / at_once))
        jobs = [small[first::count] for first in range(count)]
    large = [[one] for one in tickets if not is_small(one)]
    # A job for each stage lets a cluster fit its requests. On one machine it would only repeat the imports.
    batches = len(jobs) + len(large) * bool(may_batch and cores and run.batch_mb is None)
    jobs += large
    for number, job in enumerate(jobs, 1):
        useful = _useful_threads(job)
        for ticket in job:
            ticket.batch = f"{number:04}" if number <= batches else None
            ticket.threads = run.threads or (
                cores // min(len(jobs), ceil(cores / useful)) if cores else useful
            )


def memory_mb(tickets: Sequence[Ticket], settings: Settings, threads: int) -> int:
    """For the first try of a job that takes `tickets` on `threads`, under `settings`."""
    for_tiles = threads * _THREAD_MEMORY_MB * (settings.tile_px / 2048) ** 2
    largest_mb = max((ticket.size_mb for ticket in tickets), default=0)
    for_slide = min(largest_mb, 1000)  # Its masks, its index, or a picture that is decoded whole.
    return settings.run.memory_mb or ceil(_BASE_MEMORY_MB + for_tiles + for_slide)


def minutes(tickets: Sequence[Ticket], threads: int, share: float) -> int:
    """For the first try of a job that does a `share` of the work on `tickets`, on `threads`."""
    area_mm2 = sum(one.size_mb * _MM2_PER_MB if one.tissue_mm2 is None else one.tissue_mm2 for one in tickets)
    return ceil(
        _BASE_MINUTES
        + share * (len(tickets) * _SECONDS_PER_SLIDE + area_mm2 * _SECONDS_PER_MM2 / threads) / 60
    )


def gpus(tickets: Iterable[Ticket], settings: Settings) -> int:
    """For a job that takes `tickets`: one if it runs the network itself, and `settings` put that on a GPU."""
    is_on_gpu = settings.segmentation.network_device == "cuda" and settings.recipe.has_network
    segments = not settings.run.dask_address and any("segment" in ticket.stages for ticket in tickets)
    return int(is_on_gpu and segments)


def _useful_threads(tickets: Sequence[Ticket]) -> int:
    return min(1 + int(max(ticket.size_mb for ticket in tickets) / _MB_PER_THREAD), _USUAL_THREADS)
