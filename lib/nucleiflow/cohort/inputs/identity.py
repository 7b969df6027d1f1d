"""Which known slide each given file is. Identity follows content as well as path."""

import os
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from nucleiflow.cohort.inputs.sheet import Entry
from nucleiflow.cohort.records.provenance import Published
from nucleiflow.cohort.records.registry import Record
from nucleiflow.errors import InputError, cannot_read
from nucleiflow.slides.content import Stamp, slide_sha256

_HASHING_THREADS = 4


class Known(NamedTuple):
    record: Record
    published: Published | None


@dataclass
class Sighting:
    """An entry, and what was found at its path."""

    entry: Entry
    problem: str | None
    stamp: Stamp | None = None
    sha256: str | None = None
    """Read only if the file was touched, copied or replaced, and has the size of a known slide."""
    known: Known | None = None

    def content_key_of(self, known: Known) -> str | None:
        """The key of `known`'s content, if this file still has that content."""
        record, published = known
        if published and published.sha256 == self.sha256:
            return published.slide.content_key
        # Two files can have the same size and dates, so another path counts only after a move.
        is_that_file = self.entry.path == record.found_at or not os.path.lexists(record.found_at or "")
        is_untouched = is_that_file and self.stamp and self.stamp.signature == record.signature
        agrees = not published or published.slide.content_key == record.content_key
        return record.content_key if is_untouched and agrees else None


def identify(
    entries: Sequence[Entry], known: Sequence[Known], away: Callable[[Path], bool]
) -> list[Sighting]:
    """Pairs each of `entries` with at most one `known` slide, the surest pairs first.

    `away` says whether a path lies in an input that is empty tonight, where a missing file proves nothing.
    """
    sightings, free = list(map(_look_at, entries)), {one.record.name: one for one in known}

    def pair(
        of_known: Callable[[Record], Hashable], of_seen: Callable[[Sighting], Hashable], same: bool
    ) -> None:
        """Pairs those with equal keys. With `same`, only if the content is the same too."""
        candidates = defaultdict(list)
        for one in free.values():
            candidates[of_known(one.record)].append(one)
        for seen in sightings:
            for one in candidates.get(key, ()) if not seen.known and (key := of_seen(seen)) else ():
                if one.record.name in free and (not same or seen.content_key_of(one)):
                    seen.known = free.pop(one.record.name)
                    break

    pair(lambda r: r.is_named and r.identity, lambda s: s.entry.is_named and s.entry.identity, same=False)
    pair(lambda r: r.path, lambda s: s.entry.path, same=True)
    pair(lambda r: r.signature, lambda s: s.stamp and s.stamp.signature, same=True)
    _read_doubtful(sightings, {one.published.slide.size for one in free.values() if one.published})
    pair(lambda r: r.path, lambda s: s.entry.path, same=True)
    pair(lambda r: r.identity, lambda s: s.entry.identity, same=True)
    # Renamed files. Those that only swapped names stay with their paths, or each would bear the other's name.
    sha256 = {name: one.published and one.published.sha256 for name, one in free.items()}
    paths: set[Path] = set()
    while paths != (paths := {one.record.path for one in free.values()}):
        pair(lambda r: sha256[r.name], lambda s: s.entry.path not in paths and s.sha256, same=True)
    pair(lambda r: r.path, lambda s: s.entry.path, same=False)
    pair(
        lambda r: not (r.is_named or os.path.lexists(r.path) or away(r.path)) and r.identity,
        lambda s: not s.entry.is_named and s.entry.identity,
        same=False,
    )
    return sightings


def _look_at(entry: Entry) -> Sighting:
    try:
        return Sighting(entry, entry.problem, None if entry.problem else Stamp.of(entry.path))
    except (OSError, InputError) as error:
        return Sighting(entry, cannot_read(error))


def _read_doubtful(sightings: list[Sighting], free_sizes: set[int]) -> None:
    def read(seen: Sighting) -> None:
        try:
            seen.sha256 = slide_sha256(seen.entry.path)
        except OSError as error:
            seen.stamp, seen.problem = None, cannot_read(error)

    def is_doubtful(seen: Sighting, size: int) -> bool:
        if not seen.known:
            return size in free_sizes
        published = seen.known.published
        return bool(published and published.slide.size == size and not seen.content_key_of(seen.known))

    doubtful = [seen for seen in sightings if seen.stamp and is_doubtful(seen, seen.stamp.size)]
    with ThreadPoolExecutor(_HASHING_THREADS) as pool:
        list(pool.map(read, doubtful))
