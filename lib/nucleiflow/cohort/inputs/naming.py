"""Which known slide an entry is, and what a new slide is called."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePosixPath

from nucleiflow.cohort.checksums import digest
from nucleiflow.cohort.inputs.sheet import Entry
from nucleiflow.cohort.records.registry import Source
from nucleiflow.slides.formats import slide_stem

MAX_NAME_BYTES = 200

_UNSAFE = re.compile(r"[/\\\x00-\x1f\x7f]|^[.\s]|[.\s]$")


def identify(entries: Sequence[Entry], known: Iterable[Source]) -> list[str]:
    """A distinct identity for each entry, which is the one it had in earlier runs.

    Two folders may each hold a `1.svs`. The later one is then `<its folder>/1.svs`, and stays so.
    """
    by_identity = {source.identity: source for source in known}
    by_path = {source.path: source.identity for source in by_identity.values() if not source.is_named}
    plain = Counter(entry.identity for entry in entries)
    chosen = {index: entry.identity for index, entry in enumerate(entries) if entry.is_named}
    taken = set(chosen.values())

    def claim(index: int, options: Iterable[str | None]) -> None:
        if index not in chosen and (free := next((one for one in options if one and one not in taken), None)):
            chosen[index] = free
            taken.add(free)

    for index, entry in enumerate(entries):
        claim(index, [by_path.get(entry.path)])
    moved = {index: entry for index, entry in enumerate(entries) if index not in chosen}
    for index, entry in moved.items():
        claim(index, (one for one in _qualified(entry) if one in by_identity and one not in plain))
    for index, entry in moved.items():
        claim(index, [entry.identity])
    for index, entry in moved.items():
        claim(index, [*_qualified(entry), f"{entry.identity} ({digest([str(entry.path), index])})"])
    return [chosen[index] for index in range(len(entries))]


def _qualified(entry: Entry) -> list[str]:
    """The entry's identity with ever more of its parent folders."""
    parts = entry.path.parts[1:]
    depth = len(PurePosixPath(entry.identity).parts)
    return ["/".join(parts[-count:]) for count in range(depth + 1, len(parts) + 1)]


def new_names(entries: Mapping[str, Entry], taken: Iterable[str]) -> dict[str, str]:
    """A folder name for each new identity: its stem where that is unique, else the identity itself."""
    used = set(map(_folded, taken))
    stems = {
        identity: _safe(identity if entry.is_named else slide_stem(entry.path))
        for identity, entry in entries.items()
    }
    wanted = Counter([*used, *map(_folded, stems.values())])
    names = {identity: stem for identity, stem in stems.items() if wanted[_folded(stem)] == 1}
    used.update(map(_folded, names.values()))
    for identity in sorted(stems.keys() - names.keys()):
        name = _safe(identity)
        while _folded(name) in used:
            name = f"{name}-{digest(identity)[:6]}"
        names[identity] = name
        used.add(_folded(name))
    return names


def _safe(name: str) -> str:
    return _UNSAFE.sub("_", name.encode()[:MAX_NAME_BYTES].decode(errors="ignore")) or "_"


def _folded(name: str) -> str:
    """Some file systems ignore case, and how accents are encoded."""
    return unicodedata.normalize("NFC", name).casefold()
