"""Runs the outstanding stages of one slide, and publishes its results."""

import errno
import json
import os
import time
import traceback
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from nucleiflow.cohort.checksums import Stamp, cannot_read, digest, file_sha256, slide_sha256
from nucleiflow.cohort.folder import OutputFolder, remove
from nucleiflow.cohort.records.provenance import (
    MPP_FROM_SETTING,
    PROVENANCE,
    Provenance,
    Published,
    describe_outputs,
    versions,
)
from nucleiflow.cohort.records.registry import Record, Setback, Source
from nucleiflow.cohort.state import SlideState, Timing, refusal_key
from nucleiflow.errors import InputError, SlideError
from nucleiflow.stores.job import SlideJob
from nucleiflow.workflow.plan import Plan
from nucleiflow.workflow.stages import STAGES, Recipe

if TYPE_CHECKING:
    from nucleiflow.stores.inspection import Inspection

_PROGRESS_EVERY_S = 10
_RESUMABLE = ("tile", "classify", "segment")
_CHANGED = Setback(
    status="waiting", reason="It, or a file that it needs, changed during the run. The next run takes it."
)


class SlideWorker:
    def __init__(self, folder: OutputFolder, plan: Plan, batch: str, record: Record, threads: int) -> None:
        self._folder, self._plan, self._batch, self._record = folder, plan, batch, record
        self._threads = threads
        self._state = SlideState.of(folder, record.name)
        self._keys = plan.recipe.keys(record.inputs)
        self._work = folder.work(record.name)
        self._staging = self._work / "results"
        self._last_shown = time.monotonic()

    def advance(self, last_stage: str) -> None:
        """Whatever goes wrong is recorded in the slide's state, not raised."""
        state, record, recipe = self._state, self._record, self._plan.recipe
        published = Published.whole(self._folder.results(record.name))
        is_settled = state.is_refused(record, recipe) or state.setback == _CHANGED
        if is_settled or (published and published.is_current(record, recipe)):
            return
        state.batch, state.setback, state.activity = self._batch, None, "checksum"
        state.unfinished_tries += 1
        self._save()
        with _errors_to(self._folder.log(record.name)):
            try:
                self._run_until(last_stage, published)
            except Exception as error:
                remove(self._scratch())
                self._record_setback(error)
        self._state.batch, self._state.unfinished_tries = None, 0
        self._save()

    def _run_until(self, last_stage: str, published: Published | None) -> None:
        from nucleiflow.core.kernel_cache import compiling_once

        state = self._state
        self._require_unchanged()
        self._withdraw(published)
        state.sha256 = state.sha256 or slide_sha256(self._record.path)
        order = list(STAGES)
        stages = state.outstanding(self._record, self._plan.recipe)
        self._discard_stale(stages)
        is_last = last_stage == order[-1]
        with compiling_once(self._folder.state / "kernels", warms_cache=is_last):
            for stage in stages:
                if order.index(stage) <= order.index(last_stage):
                    self._run(stage)
        self._require_unchanged()
        if is_last:
            self._publish()

    def _require_unchanged(self) -> None:
        if self._has_changed():
            raise SlideError(_CHANGED.reason)

    def _has_changed(self) -> bool:
        record = self._record
        annotations_sha256 = file_sha256(record.annotations) if record.annotations else None
        return (
            Stamp.of(record.path).signature != record.signature
            or annotations_sha256 != record.annotations_sha256
            or Recipe.of(self._plan.settings) != self._plan.recipe
        )

    def _withdraw(self, published: Published | None) -> None:
        """Takes earlier results out of sight. If only their report is stale, they are used again."""
        name, recipe = self._record.name, self._plan.recipe
        only_report = self._state.outstanding(self._record, recipe) == ["merge", "report"]
        is_reusable = published and only_report and published.is_current(self._record, recipe, "merge")
        if published and is_reusable and describe_outputs(self._folder.results(name)) == published.outputs:
            remove(self._staging)
            self._folder.results(name).rename(self._staging)
            self._state.finished["merge"] = Timing()
        else:
            self._folder.set_aside(name)

    def _discard_stale(self, stages: list[str]) -> None:
        state = self._state
        if "inspect" in stages:
            state.started, state.setting_mpp = {}, None
        stale = [
            stage
            for stage in stages
            if stage not in _RESUMABLE or state.started.get(stage) != self._keys[stage]
        ]
        for stage in stale:
            state.started.pop(stage, None)
            state.finished.pop(stage, None)
        self._save()
        for stage in stale:
            remove(self._work / stage)
        if "merge" in stale:
            remove(self._staging)

    def _run(self, stage: str) -> None:
        state = self._state
        state.started[stage], state.activity = self._keys[stage], stage
        self._save()
        self._log(f"{stage} started")
        wall_s, cpu_s = time.monotonic(), time.process_time()
        job = self._job()
        getattr(import_module(f"nucleiflow.steps.{stage}"), stage)(job)
        timing = state.finished.setdefault(stage, Timing())
        timing.wall_s = round(timing.wall_s + time.monotonic() - wall_s, 3)
        timing.cpu_s = round(timing.cpu_s + time.process_time() - cpu_s, 3)
        if stage == "inspect":
            summary = self._inspection().summary
            state.tissue_mm2 = summary["tissue_mm2"]
            state.setting_mpp = self._plan.recipe.mpp if summary["mpp_source"] == MPP_FROM_SETTING else None
        self._save()

    def _job(self) -> SlideJob:
        record = self._record
        self._scratch().mkdir(mode=0o700, parents=True, exist_ok=True)  # A node's scratch has other users.
        self._staging.mkdir(exist_ok=True)
        return SlideJob(
            name=record.name,
            path=record.path,
            settings=self._plan.settings,
            work=self._work,
            scratch=self._scratch(),
            results=self._staging,
            sheet_mpp=record.sheet_mpp,
            annotations=record.annotations,
            threads=self._threads,
            progress=self._show_progress,
            timings={stage: timing.wall_s for stage, timing in self._state.finished.items()},
        )

    def _scratch(self) -> Path:
        """Named for what it holds, since a node may still have the tiles of a job that was killed."""
        holds = digest([str(self._work), self._record.signature, self._keys["tile"], self._plan.recipe.mpp])
        chosen = Path(os.path.expandvars(self._plan.settings.run.scratch or "")).expanduser()
        return (chosen if chosen.is_absolute() else self._folder.scratch) / f"nucleiflow-{holds}"

    def _inspection(self) -> "Inspection":
        from nucleiflow.stores.inspection import Inspection

        return Inspection.load(self._job())

    def _publish(self) -> None:
        state, name = self._state, self._record.name
        fitted = self._inspection().fitted
        with ThreadPoolExecutor(2) as pool:  # These wait for the disk, while the hashing needs a core.
            waits = pool.submit(remove, self._scratch()), pool.submit(_flush_to_disk, self._staging)
            outputs = describe_outputs(self._staging, self._threads)
        for wait in waits:
            wait.result()
        provenance = Provenance(
            slide=Source(**self._record.model_dump()),
            sha256=state.sha256,
            recipe=self._plan.recipe,
            summary=json.loads((self._work / "merge" / "summary.json").read_bytes()),
            outputs=outputs,
            finished=datetime.now(UTC).isoformat(timespec="seconds"),
            settings=self._plan.settings.model_dump(mode="json"),
            versions=versions(),
            algorithms={name: stage.version for name, stage in STAGES.items()},
            fitted=fitted.model_dump(mode="json"),
            timings={stage: state.finished[stage] for stage in self._keys},
        )
        provenance.seal = provenance.expected_seal()
        provenance.write(self._staging / PROVENANCE)
        _flush_to_disk(self._staging)
        keeps = self._plan.settings.run.keep_checkpoints
        # What merge and report made is about to leave, so the state gives it up first.
        state.finished = {
            stage: timing
            for stage, timing in state.finished.items()
            if keeps and stage not in ("merge", "report")
        }
        self._save()
        self._folder.slides.mkdir(exist_ok=True)
        self._staging.rename(self._folder.results(name))
        for stage in () if keeps else STAGES:
            remove(self._work / stage)
        self._say(f"done, {provenance.summary['nuclei']:,} nuclei {self._count_off()}")

    def _record_setback(self, error: Exception) -> None:
        try:
            has_changed = self._has_changed()
        except OSError as unreadable:
            has_changed, error = False, InputError(cannot_read(unreadable))
        if has_changed:
            remove(self._work)
            self._state = SlideState(setback=_CHANGED)
            self._say(_CHANGED.reason)
            return
        if isinstance(error, SlideError):
            self._state.refused_as = refusal_key(self._record, self._plan.recipe)
        reason = " ".join(_explain(error, self._state.activity).split())
        self._state.setback = Setback(status="failed", reason=reason)
        self._say(f"failed {self._count_off() if self._state.refused_as else 'in this try'}: {reason}")
        if not isinstance(error, InputError):
            traceback.print_exception(error)

    def _show_progress(self, done: int, total: int) -> None:
        if done < total and time.monotonic() - self._last_shown >= _PROGRESS_EVERY_S:
            self._last_shown = time.monotonic()
            self._state.activity = f"{self._state.activity.partition(',')[0]}, {done / total:.0%}"
            self._save()
            self._say(self._state.activity)

    def _count_off(self) -> str:
        with self._folder.tally(self._plan.run).open("ab", buffering=0) as tally:
            tally.write(b".")
            return f"({tally.tell()} of {len(self._plan.slides)})"

    def _say(self, message: str) -> None:
        print(f"{self._record.name}: {message}", flush=True)
        self._log(message)

    def _log(self, message: str) -> None:
        os.write(2, f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S} {message}\n".encode(errors="replace"))

    def _save(self) -> None:
        self._state.save(self._folder, self._record.name)


def _explain(error: Exception, activity: str) -> str:
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return "The disk is full. Make room, and the same command resumes it."
    if isinstance(error, PermissionError):
        return f"No permission for {error.filename}. Grant it, and run again."
    if isinstance(error, MemoryError):
        return f"Out of memory in {activity}. Use fewer cores or a smaller tile_px."
    return f"{type(error).__name__} in {activity}: {error}. See its log."


@contextmanager
def _errors_to(log: Path) -> Iterator[None]:
    """By descriptor, so that the log also gets what compiled libraries and a crash have to say."""
    log.parent.mkdir(exist_ok=True)
    before = os.dup(2)
    with log.open("ab") as file:
        os.dup2(file.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(before, 2)
        os.close(before)


def _flush_to_disk(folder: Path) -> None:
    """Else a power cut could publish the names without the contents."""
    for path in folder.rglob("*"):
        if path.is_file():
            with path.open("rb") as file:
                os.fsync(file.fileno())
