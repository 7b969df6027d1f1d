"""Runs stages of one slide, and records what goes wrong."""

import errno
import os
import signal
import time
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from importlib import import_module
from pathlib import Path
from typing import Any

from nucleiflow.cohort.records.folder import OutputFolder
from nucleiflow.cohort.records.provenance import Published, Timing, versions
from nucleiflow.cohort.records.stages import READ_TILES, Fingerprint
from nucleiflow.cohort.records.work import CONTENTS, Activity, Contents, Failure, Work, describe_files, remove
from nucleiflow.core.imports import hidden
from nucleiflow.errors import InputError, SlideError, cannot_read
from nucleiflow.slides.content import Stamp, annotations_sha256
from nucleiflow.steps.publish import publish
from nucleiflow.stores.job import SlideJob
from nucleiflow.workflow.locks import JOB_WAIT_S, take_lock
from nucleiflow.workflow.plan import PLAN, Plan, Ticket

_PROGRESS_EVERY_S = 10
_FULL = errno.ENOSPC, errno.EDQUOT
_CHANGED = "It, or a file that it needs, changed during the run. The next run takes it."
_LOST = "A working file was lost during the run. The same command makes it again."


class _LostError(Exception):
    """A stage's input is not complete. Only another run can make it again."""


class SlideWorker:
    def __init__(
        self, folder: OutputFolder, plan: Plan, ticket: Ticket, threads: int, is_last_try: bool
    ) -> None:
        """For a `ticket` of the `plan` in `folder`, on `threads`. If it `is_last_try`, failures are final."""
        self._folder, self._plan, self._record = folder, plan, ticket.record
        self._threads, self._is_last_try, self._last_shown = threads, is_last_try, time.monotonic()
        self.work = Work(folder, ticket.record, plan.registry.fingerprint)
        self._run, self._log = folder.runs / plan.run, folder.logs / f"{ticket.record.name}.log"
        chosen = Path(os.path.expandvars(plan.settings.run.scratch or "")).expanduser()
        self._is_on_node = chosen.is_absolute()
        self.work.tiles = chosen / self.work.tiles.name if self._is_on_node else self.work.tiles
        self._activity = Activity()
        self.kills = ticket.kills + self.work.last_activity().tries

    def advance(self, stages: Sequence[str]) -> None:
        """Runs those of `stages` that are outstanding. Whatever goes wrong is recorded, not raised."""
        work, name = self.work, self._record.name
        with take_lock(self._run / f"{self._record.work_id}.lock", JOB_WAIT_S, f"Another job has {name}."):
            failure, published = Failure.read(work.failure), Published.of(self._folder.slides / name)
            is_settled = (failure and failure.is_final) or (published and published.run == self._plan.run)
            if is_settled or not (self._run / PLAN).exists():
                return
            work.failure.unlink(missing_ok=True)
            self._activity = Activity(tries=work.last_activity().tries + 1)
            with _errors_to(self._log):
                try:
                    for stage in self._to_run(stages):
                        self._note(stage)
                        self._publish() if stage == "publish" else self._make(stage)
                except Exception as error:
                    self._record_error(error, failure)
            work.activity.unlink(missing_ok=True)

    def record_crash(self, exit_code: int) -> None:
        """Records that the process which worked on this slide ended with `exit_code`."""
        cause = signal.strsignal(-exit_code) if exit_code < 0 else f"exit status {exit_code}"
        with _errors_to(self._log):
            reason = f"Its process ended ({cause}) in {self.work.last_activity().text or 'starting'}."
            self._fail(f"{reason} It may need more memory, or the file may be damaged; see its log.")

    def _to_run(self, stages: Sequence[str]) -> Sequence[str]:
        """Admission goes by sizes, so only the merge's job can find that it must segment again first."""
        if must_segment := "merge" in stages and self.work.forget_damaged_nuclei():
            self._say("its published nuclei have been altered or damaged, so it is segmented again")
        if len(stages) > 1:
            return [*self.work.outstanding(), "publish"]
        return [stage for stage in self.work.outstanding() if stage != "report"] if must_segment else stages

    def _make(self, stage: str) -> None:
        """The stage's folder takes its name only when it is complete. Only segmentation resumes."""
        from nucleiflow.core.kernel_cache import compiling_once

        with hidden("scipy.linalg"):  # Numba looks for its BLAS, which no kernel uses.
            import_module("numba.np.arraymath")
        work, made = self.work, self.work.folders[stage]
        earlier = {name: work.contents(name) for name in work.reads(stage)}
        if not all(earlier.values()) or (stage in READ_TILES and not Contents.of(work.tiles)):
            raise _LostError
        self._require_unchanged()
        _write_to_log(f"{stage} started")
        partial = made.with_suffix(".partial")
        remove(made) if stage == "segment" else remove(made, partial)
        partial.mkdir(parents=True, exist_ok=True)
        if stage == "tile":
            remove(work.tiles)
            # A node's scratch space has other users, and the output folder has its group.
            work.tiles.mkdir(mode=0o700 if self._is_on_node else 0o777, parents=True)
        stand_in = work.stand_in() if stage == "merge" else None
        job = SlideJob(
            name=self._record.name,
            path=self._record.path,
            settings=self._plan.settings,
            folders=work.folders | {stage: partial},
            scratch=work.tiles,
            sheet_mpp=self._record.sheet_mpp,
            annotations=self._record.annotations,
            threads=self._threads,
            progress=self._show_progress,
            timings={name: contents.timing.wall_s for name, contents in earlier.items() if contents},
            stand_in=stand_in.results if stand_in else None,
        )
        wall_s, cpu_s = time.monotonic(), time.process_time()
        with compiling_once(self._folder.state / "kernels", warms_cache=stage == "report"):
            getattr(import_module(f"nucleiflow.steps.{stage}"), stage)(job)
        timing = Timing(
            wall_s=round(time.monotonic() - wall_s, 3), cpu_s=round(time.process_time() - cpu_s, 3)
        )
        self._require_unchanged()
        for folder in (work.tiles, partial) if stage == "tile" else (partial,):
            files = describe_files(folder, stage in ("classify", "merge", "report"), self._threads)
            Contents(files=files, timing=timing, versions=versions()).write(folder / CONTENTS)
        partial.rename(made)
        if stage in READ_TILES and not READ_TILES & set(work.outstanding()):
            remove(work.tiles)

    def _publish(self) -> None:
        plan = self._plan
        if self.work.outstanding():
            raise _LostError
        provenance = publish(self._folder, self._record, plan.settings, plan.registry.fingerprint, plan.run)
        remove(self.work.tiles)
        self._say(f"done, {provenance.summary['nuclei']:,} nuclei {self._count_off()}")

    def _require_unchanged(self) -> None:
        if self._has_changed():
            raise InputError(_CHANGED)

    def _has_changed(self) -> bool:
        record = self._record
        return (
            Stamp.of(record.path).signature != record.signature
            or annotations_sha256(record.annotations) != record.annotations_sha256
            or Fingerprint.of(self._plan.settings) != self._plan.registry.fingerprint
        )

    def _record_error(self, error: Exception, earlier: Failure | None) -> None:
        remove(*self.work.root.glob("merge/*.partial"))
        if isinstance(error, OSError) and error.errno in _FULL:
            remove(self.work.tiles)  # This makes room to say so.
        try:
            if self._has_changed():
                remove(*self.work.root.glob("*/*.partial"))
                return self._fail(_CHANGED, is_final=True, status="waiting")
        except (OSError, InputError) as unreadable:
            error = InputError(cannot_read(unreadable))
        if isinstance(error, _LostError):
            return self._fail(earlier.reason if earlier else _LOST, is_final=True)
        if not isinstance(error, InputError):
            traceback.print_exception(error)
        reason, is_refusal = (
            " ".join(_explain(error, self._activity.text).split()),
            isinstance(error, SlideError),
        )
        self._fail(reason, is_refusal, refused_as=self.work.refusal_key if is_refusal else None)

    def _fail(self, reason: str, is_final: bool = False, **more: Any) -> None:
        failure = Failure(reason=reason, is_final=is_final or self._is_last_try, **more)
        if failure.is_final:
            remove(self.work.tiles)
        failure.write(self.work.failure)
        self._say(f"{failure.status} {self._count_off() if failure.is_final else 'in this try'}: {reason}")

    def _note(self, text: str) -> None:
        self._activity.text = text
        self._activity.write(self.work.activity)

    def _show_progress(self, done: int, total: int) -> None:
        if done < total and time.monotonic() - self._last_shown >= _PROGRESS_EVERY_S:
            self._last_shown = time.monotonic()
            self._note(f"{self._activity.text.partition(',')[0]}, {done / total:.0%}")
            self._say(self._activity.text)

    def _count_off(self) -> str:
        with (self._run / "tally").open("ab", buffering=0) as tally:
            tally.write(b".")
            return f"({tally.tell()} of {len(self._plan.tickets)})"

    def _say(self, message: str) -> None:
        print(f"{self._record.name}: {message}", flush=True)
        _write_to_log(message)


def _write_to_log(message: str) -> None:
    os.write(2, f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S} {message}\n".encode(errors="replace"))


def _explain(error: Exception, activity: str) -> str:
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, OSError) and error.errno in _FULL:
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
