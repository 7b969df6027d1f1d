"""Says which finished slides will run again, and why."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from nucleiflow import __version__
from nucleiflow.cohort.inputs.census import Standing
from nucleiflow.cohort.records.folder import OutputFolder
from nucleiflow.cohort.records.provenance import PROVENANCE, Provenance
from nucleiflow.cohort.records.registry import Origin, Record
from nucleiflow.cohort.records.stages import STAGES, Fingerprint
from nucleiflow.settings import Settings
from nucleiflow.settings.effects import settings_in_use
from nucleiflow.settings.loading import flattened
from nucleiflow.workflow.plan import Ticket

_MAX_GROUPS, _MAX_NAMES, _MAX_VALUE_CHARACTERS = 10, 3, 60


class Explainer:
    def __init__(self, folder: OutputFolder, settings: Settings, fingerprint: Fingerprint) -> None:
        """Compares the results in `folder` with this run's `settings` and their `fingerprint`."""
        self._folder, self._fingerprint = folder, fingerprint
        self._stages = {key: affects.stage for key, _, _, affects in settings_in_use(settings)}
        self._defaults = dict(flattened(Settings().model_dump(mode="json")))
        self._values = dict(flattened(settings.model_dump(mode="json")))

    def reasons(self, slide: Standing, ticket: Ticket) -> list[str]:
        """Why a `slide` that has results got its `ticket`. There are none for a slide without results."""
        record, name = slide.record, slide.published.slide.name if slide.published else slide.record.name
        if not (earlier := Provenance.read(self._folder.slides / name / PROVENANCE)):
            return []
        if slide.is_displaced:
            return ["The slide's file has other content."]
        reasons = [*self._upgrade(earlier), *self._settings(earlier)]
        if not slide.published:
            return [*reasons, "One of the slide's outputs is missing or cut short."]
        reasons += _of_sheet(slide.published.slide, record)
        if ticket.forced:
            return [*reasons, "Snakemake was told to force it."]
        if "segment" in ticket.stages and slide.published.has_nuclei_of(record, self._fingerprint):
            reasons.append("The slide's working files in .nucleiflow are gone.")
        return reasons

    def _upgrade(self, earlier: Provenance) -> Iterator[str]:
        versions = earlier.algorithms
        stages = [name for name in self._fingerprint.hashes if versions.get(name) != STAGES[name].version]
        changed = [f"the stage{'s' * (len(stages) > 1)} {', '.join(stages)}"] if stages else []
        old, new, named = earlier.recipe.files, self._fingerprint.files, dict(flattened(earlier.settings))
        shipped = (key for key in old.keys() & new.keys() if not (self._values.get(key) or named.get(key)))
        if any(old[key] != new[key] for key in shipped):
            changed.append("the shipped weights")
        if changed:
            releases = f"from {earlier.versions['nucleiflow']} to {__version__}"
            yield f"The upgrade of nucleiflow {releases} changes {' and '.join(changed)}."

    def _settings(self, earlier: Provenance) -> Iterator[str]:
        values, files = self._defaults | dict(flattened(earlier.settings)), self._fingerprint.files
        for key, stage in self._stages.items():
            old, new, old_file = values[key], self._values[key], earlier.recipe.files.get(key)
            is_same_file = old_file and old_file == files.get(key)
            if stage not in (*self._fingerprint.hashes, *earlier.timings) or is_same_file:
                continue
            if key.startswith("dab.") and not earlier.has_dab:
                continue
            if old != new:
                source = " by default" if new is not None and new == self._defaults[key] else ""
                yield f"{key} was {_shown(old)}, and is now {_shown(new)}{source}."
            elif old_file and new:
                yield f"The file {new} ({key}) has other content."


def _of_sheet(old: Origin, new: Record) -> Iterator[str]:
    if old.name != new.name:
        yield "The slide has a new name."
    for what, before, now in (
        ("The slide's mpp in the sheet", old.sheet_mpp, new.sheet_mpp),
        ("mpp", old.setting_mpp, new.setting_mpp),
    ):
        if before != now:
            yield f"{what} was {_shown(before)}, and is now {_shown(now)}."
    if old.annotations_sha256 != new.annotations_sha256:
        yield "The slide's annotations have changed."


def _shown(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or "unset"
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _MAX_VALUE_CHARACTERS else f"{text[:_MAX_VALUE_CHARACTERS]}..."


def rerun_notice(tickets: Iterable[Ticket]) -> Iterator[str]:
    """Lines on those of the `tickets` that redo a finished slide. Slides with the same reasons share them."""
    groups = defaultdict(list)
    for ticket in tickets:
        if ticket.reasons:
            groups[[*ticket.stages, "publish"][0], *ticket.reasons].append(ticket.record.name)
    ranked = sorted(groups.items(), key=lambda group: -len(group[1]))
    for (stage, *reasons), names in ranked[:_MAX_GROUPS]:
        listed = ", ".join(names[:_MAX_NAMES] + ["..."] * (len(names) > _MAX_NAMES))
        yield f"{_finished(len(names))} ({listed}) will run again, from the {stage} stage:"
        yield from (f"  {reason}" for reason in reasons)
    if others := sum(len(names) for _, names in ranked[_MAX_GROUPS:]):
        yield f"{_finished(others)} will run again for other reasons."
    if groups:
        yield "The earlier results move to superseded/. Empty that folder to get their space back."


def _finished(count: int) -> str:
    return f"{count:,} finished slide{'s' * (count != 1)}"
