"""The end of a run: the cohort's table and report, and the last lines."""

from collections import Counter
from collections.abc import Collection

from nucleiflow.cohort.records.folder import OutputFolder
from nucleiflow.cohort.records.made_with import keep_cores
from nucleiflow.cohort.records.registry import Registry, Setback
from nucleiflow.cohort.records.table import QUEUED, CohortTable, written_rows
from nucleiflow.cohort.records.verification import Manifest
from nucleiflow.cohort.records.work import setback_of
from nucleiflow.cohort.study.record import Study, wants_study
from nucleiflow.core.checksums import file_sha256
from nucleiflow.core.files import write_text
from nucleiflow.core.tables import as_text
from nucleiflow.settings import Settings
from nucleiflow.workflow.neighbourhoods import unmeasured_because
from nucleiflow.workflow.plan import PLAN, Plan

UNFINISHED = Setback(
    status="failed",
    reason="Its job never started, or ran out of memory or time, or was ended. The same command resumes it.",
)

_MAX_LISTED = 20


def write_study(folder: OutputFolder) -> Study:
    """Writes the study's tables and figures in `folder`, and returns its record."""
    from nucleiflow.cohort.study import writing
    from nucleiflow.report.trends import WATCHED

    return writing.write_study(folder, [measure.column for measure in WATCHED])


def write_cohort(folder: OutputFolder, new: Collection[str], unfinished: Setback = QUEUED) -> None:
    """Writes the table, the report, its notes on the slides' pages, and the manifest.

    Args:
        folder: The output folder.
        new: The names of the slides that this run admitted.
        unfinished: Is said of slides that have neither current results nor a recorded failure.
    """
    from nucleiflow.report.cohort import write_cohort_report

    registry = Registry.model_validate_json(folder.registry.read_bytes())
    table = CohortTable(folder, registry, unfinished)
    write_text(folder.table, table.text())
    # The study's own rule has not run if a job has failed.
    study = (Study.read(folder.study) or write_study(folder)) if wants_study(registry) else None
    for row, record in zip(table.rows, registry.records, strict=True):
        row.update(new=record.name in new, annotations=record.annotations, sheet=record.sheet)
    settings = Settings(**registry.settings)
    drift, notes = write_cohort_report(folder.root, table.rows, settings, table.sheet_columns, study)
    for name, page in table.pages.items():
        page.put_note(folder.slides / name, notes[name])
    files = {path.name: file_sha256(path) for path in (folder.table, folder.report, folder.config)}
    files |= keep_cores(folder, settings.study.cores)
    if study:
        files |= study.files | {folder.study.name: file_sha256(folder.study)}
    done = [row["slide"] for row in table.rows if row["status"] == "done"]
    Manifest(files=files, slides=done, drift=drift).write(folder.manifest)


def close_run(folder: OutputFolder, plan: Plan, has_failed: bool) -> int:
    """Prints the last lines of `plan`'s run in `folder`, and returns its exit status.

    If a job `has_failed`, or Snakemake was told to stop early, the cohort's rule has not run, so its work is
    done here.
    """
    if not folder.manifest.exists():
        write_cohort(folder, plan.pending, UNFINISHED if has_failed else QUEUED)
    (folder.runs / plan.run / PLAN).unlink(missing_ok=True)
    rows, manifest = written_rows(folder.table), Manifest.read(folder.manifest)
    new = set(map(as_text, plan.pending))  # As the table spells them.
    troubled = [row for row in rows if row["status"] != "done"]
    troubled.sort(key=lambda row: (row["status"], row["slide"] not in new))
    lines = [f"{row['status'].capitalize()}: {row['slide']}: {row['reason']}" for row in troubled]
    done = {row["slide"] for row in rows if row["status"] == "done"}
    # Only a forced slide can have failed in this run and still be done.
    with_results = [ticket.record for ticket in plan.tickets.values() if as_text(ticket.record.name) in done]
    in_vain = {record.name: setback for record in with_results if (setback := setback_of(folder, record))}
    lines += [f"Not run again: {name}: {setback.reason}" for name, setback in in_vain.items()]
    if len(lines) > _MAX_LISTED:
        lines[_MAX_LISTED:] = [f"... and {len(lines) - _MAX_LISTED} more, which `nucleiflow status` lists."]
    study = Study.read(folder.study) or Study()
    errors = [*plan.complaints, *unmeasured_because(folder, plan)[:_MAX_LISTED], *study.errors]
    lines += [*(f"Error: {error}" for error in errors), *(manifest.drift if manifest else ()), *study.notes]
    if flags := Counter(flag for row in rows for flag in row["flags"].split(";") if flag):
        lines.append(f"Flags: {', '.join(f'{flag} {count}' for flag, count in flags.most_common())}.")
    counts = Counter(row["status"] for row in rows)
    fresh = len(done & new) - len(in_vain)
    others = f"{counts['failed']} failed, {counts['waiting']} waiting"
    lines.append(f"Slides: {counts['done']} done ({fresh} in this run), {others}.")
    lines.append(f"Table:  {folder.table}")
    if made := [name for name in study.files if "/" not in name] + ["figures/"] * bool(study.charts):
        lines.append(f"Study:  {folder.root / made[0]}" + "".join(f", {name}" for name in made[1:]))
    print(*lines, f"Report: {folder.report}", sep="\n", flush=True)
    return 1 if has_failed or counts["failed"] or errors or in_vain else 0
