"""What slides are called."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePosixPath

from nucleiflow.cohort.inputs.identity import Sighting
from nucleiflow.cohort.inputs.sheet import Entry
from nucleiflow.cohort.records.registry import Record
from nucleiflow.core.checksums import digest
from nucleiflow.slides.formats import slide_stem

MAX_NAME_BYTES = 200

_UNSAFE = re.compile(r"[/\\\x00-\x1f\x7f]|^[.\s]|[.\s]$")
_WORK_ID_LETTERS = 19  # Snakemake takes twenty repeats in a wildcard for a cycle.


def name_slides(
    records: Sequence[Record], sightings: Sequence[Sighting], others: Sequence[Record], folders: Iterable[str]
) -> None:
    """Sets identities and names. A slide keeps its name when its file is renamed; only a sheet changes it.

    Args:
        records: The slides that were given.
        sightings: One for each of them.
        others: The rest of the cohort.
        folders: The names that results have.
    """
    for record, seen in zip(records, sightings, strict=True):
        has_moved = seen.known and seen.known.record.path != record.path and not record.is_named
        record.identity = seen.entry.identity if seen.entry.is_named else "" if has_moved else record.identity
    identities, unnamed = {record.identity for record in [*records, *others]}, {}
    for record, seen in zip(records, sightings, strict=True):
        record.identity = record.identity or _free_identity(seen.entry, identities)
        old, published = seen.known or (None, None)
        own = (record.name, record.former_name)
        record.former_name = published.slide.name if published and published.slide.name in own else None
        was = published.slide if published else old  # Results have their slide's name in them.
        is_renamed = was and seen.entry.is_named and (was.is_named, was.identity) != (True, record.identity)
        if not old or (is_renamed and not record.is_archived):
            if _safe(record.identity) in own:
                record.name = _safe(record.identity)
            else:
                unnamed[record.identity] = seen.entry
    names = _new_names(unnamed, [*folders, *(record.name for record in [*records, *others])])
    for record in records:
        record.name = names.get(record.identity, record.name)
        record.former_name = None if record.former_name == record.name else record.former_name


def _free_identity(entry: Entry, taken: set[str]) -> str:
    """The entry's identity, with enough parent folders to set it apart from those taken, which it joins."""
    parts, depth = entry.path.parts[1:], len(PurePosixPath(entry.identity).parts)
    qualified = ("/".join(parts[-count:]) for count in range(depth + 1, len(parts) + 1))
    options = [entry.identity, *qualified, f"{entry.identity} ({digest([str(entry.path), len(taken)])})"]
    taken.add(identity := next(option for option in options if option not in taken))
    return identity


def _new_names(entries: Mapping[str, Entry], taken: Iterable[str]) -> dict[str, str]:
    """A folder name for each identity: its stem where that is unique, else the identity itself."""
    used = set(map(_folded, taken))
    stems = {
        identity: _safe(identity if entry.is_named else slide_stem(entry.path))
        for identity, entry in entries.items()
    }
    wanted = Counter([*used, *map(_folded, stems.values())])
    names = {identity: stem for identity, stem in stems.items() if wanted[_folded(stem)] == 1}
    used.update(map(_folded, names.values()))
    for identity in sorted(stems.keys() - names.keys(), key=lambda one: (not entries[one].is_named, one)):
        name = _safe(identity)
        while _folded(name) in used:
            name = f"{name}-{digest(identity)[:6]}"
        names[identity] = name
        used.add(_folded(name))
    return names


def free_work_id(name: str, taken: set[str]) -> str:
    """A slide's `name` in a few plain letters. In lower case, it joins those that are `taken`."""
    work_id = plain = re.sub(r"[^\w.-]", "_", name, flags=re.ASCII)[:_WORK_ID_LETTERS]
    while work_id.lower() in taken:
        work_id = f"{plain}-{digest([name, work_id])[:6]}"
    taken.add(work_id.lower())
    return work_id


def _safe(name: str) -> str:
    return _UNSAFE.sub("_", name.encode()[:MAX_NAME_BYTES].decode(errors="ignore")) or "_"


def _folded(name: str) -> str:
    """Some file systems ignore case, and how accents are encoded."""
    return unicodedata.normalize("NFC", name).casefold()
