"""Gathers a slide's outputs with their provenance, and puts them in place by one rename."""

import json
import shutil
from datetime import UTC, datetime

from nucleiflow.cohort.records.folder import OutputFolder
from nucleiflow.cohort.records.made_with import keep_files_of_slide
from nucleiflow.cohort.records.page_note import PAGE, PublishedPage
from nucleiflow.cohort.records.provenance import PROVENANCE, Provenance, seal_of
from nucleiflow.cohort.records.registry import Origin, Record
from nucleiflow.cohort.records.stages import STAGES, Fingerprint
from nucleiflow.cohort.records.work import (
    CONTENTS,
    FACTS,
    SUMMARY,
    Contents,
    Facts,
    Work,
    flush_to_disk,
    remove,
)
from nucleiflow.settings import Settings


def publish(
    folder: OutputFolder, record: Record, settings: Settings, fingerprint: Fingerprint, run: str
) -> Provenance:
    """Publishes a slide whose stages are all complete. Its earlier results go to `superseded/`.

    Args:
        folder: The output folder.
        record: The slide.
        settings, fingerprint: What its stages ran with.
        run: The name of this run.
    """
    work = Work(folder, record, fingerprint)
    made = {
        stage: Contents.model_validate_json((path / CONTENTS).read_bytes())
        for stage, path in work.folders.items()
    }
    facts = Facts.model_validate_json((work.folders["inspect"] / FACTS).read_bytes())
    copies = keep_files_of_slide(folder, record, settings, fingerprint, work.root)
    staging = work.root / "publish"
    remove(staging)
    work.folders["merge"].rename(staging)
    summary, outputs = json.loads((staging / SUMMARY).read_bytes()), dict(made["merge"].files)
    for stage, pattern in (("classify", "tissue_classes.*"), ("report", "*")):
        for name, output in made[stage].files.items() if stage in made else ():
            if (path := work.folders[stage] / name).match(pattern):
                shutil.copyfile(path, staging / name)
                outputs[name] = output
    del outputs[SUMMARY]
    page = PublishedPage(**outputs.pop(PAGE).model_dump())
    for name in (SUMMARY, CONTENTS, ".snakemake_timestamp"):
        (staging / name).unlink(missing_ok=True)
    provenance = Provenance(
        slide=Origin(**record.model_dump()),
        sha256=facts.sha256,
        recipe=fingerprint,
        summary=summary,
        outputs=dict(sorted(outputs.items())),
        page=page,
        run=run,
        finished=datetime.now(UTC).isoformat(timespec="seconds"),
        settings=settings.model_dump(mode="json"),
        versions=made["merge"].versions,
        algorithms={name: stage.version for name, stage in STAGES.items()},
        fitted=facts.fitted,
        timings={stage: contents.timing for stage, contents in made.items()},
        kept=copies,
    )
    provenance.seal = seal_of(json.loads(provenance.model_dump_json()))
    provenance.write(staging / PROVENANCE)
    for name in {PROVENANCE, PAGE, *outputs} - made["merge"].files.keys():  # The merge has flushed its own.
        flush_to_disk(staging / name)
    folder.slides.mkdir(exist_ok=True)
    for name in filter(None, (record.former_name, record.name)):
        folder.set_aside(name)
    staging.rename(folder.slides / record.name)
    work.tidy(settings.run.keep_checkpoints)
    return provenance
