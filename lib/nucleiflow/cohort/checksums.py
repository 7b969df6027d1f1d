"""Telling whether content has changed."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nucleiflow.slides.formats import slide_files


def digest(value: Any) -> str:
    """A short hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def slide_sha256(path: Path) -> str:
    """What `sha256sum` gives for a slide of one file; for several, the hash of their hashes in order."""
    hashes = [file_sha256(file) for file in slide_files(path)]
    return hashes[0] if len(hashes) == 1 else hashlib.sha256("".join(hashes).encode()).hexdigest()


def cannot_read(error: OSError) -> str:
    return f"Cannot read {error.filename}: {error.strerror}. Check the path and its permissions."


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
        stats = [file.stat() for file in slide_files(slide) or [slide]]
        return cls(
            signature=digest([(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in stats]),
            size=sum(stat.st_size for stat in stats),
            modified=max(stat.st_mtime for stat in stats),
            changed=max(stat.st_ctime for stat in stats),
        )
