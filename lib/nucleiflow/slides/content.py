"""Telling whether a slide's content has changed."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from nucleiflow.core.checksums import digest, file_sha256
from nucleiflow.core.user_files import require_regular_file
from nucleiflow.slides.formats import slide_files


def slide_sha256(slide: Path) -> str:
    """What `sha256sum` gives for a `slide` of one file; for several, the hash of their hashes in order."""
    hashes = [file_sha256(file) for file in slide_files(slide)]
    return hashes[0] if len(hashes) == 1 else hashlib.sha256("".join(hashes).encode()).hexdigest()


def annotations_sha256(path: Path | None) -> str | None:
    """The checksum of the annotations at `path`, if a slide has any."""
    return file_sha256(path) if path and require_regular_file(path) else None


@dataclass(frozen=True)
class Stamp:
    """What the file system says of a slide. While `signature` stays the same, so does the content."""

    signature: str
    size: int
    modified: float
    changed: float
    """Unlike `modified`, no copying program can set this back."""

    @classmethod
    def of(cls, slide: Path) -> "Stamp":
        """Raises OSError if a file of `slide` is missing, and InputError if it is a pipe or a device."""
        stats = [require_regular_file(file) for file in slide_files(slide)] or [slide.stat()]
        return cls(
            signature=digest([slide.name, [(s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in stats]]),
            size=sum(one.st_size for one in stats),
            modified=max(one.st_mtime for one in stats),
            changed=max(one.st_ctime for one in stats),
        )
