"""Reading the small files that users name, without blocking or filling the memory."""

import os
import stat
from pathlib import Path
from typing import NamedTuple

from nucleiflow.errors import InputError

MAX_FILE_MB = 50

_SPECIAL_KINDS = {stat.S_IFDIR: "a folder", stat.S_IFIFO: "a named pipe", stat.S_IFSOCK: "a socket"}


class Decoded(NamedTuple):
    """A file's text, and the name of the encoding that it was read in."""

    text: str
    encoding: str


def require_regular_file(path: Path, error: type[InputError] = InputError) -> os.stat_result:
    """Refuses a folder, pipe or device, since reading the last two may never end.

    Args:
        path: A link is followed.
        error: What to raise for anything but an ordinary file.

    Returns:
        What `stat` says of the file.

    Raises:
        OSError: If `path` is missing or out of reach, as opening it would.
    """
    kind = stat.S_IFMT((status := path.stat()).st_mode)
    if kind != stat.S_IFREG:
        raise error(
            f"{path} is {_SPECIAL_KINDS.get(kind, 'a device')}, not an ordinary file. "
            "Put the file itself in its place."
        )
    return status


def read_bytes(path: Path, max_mb: int = MAX_FILE_MB) -> bytes:
    """All of `path`. Raises InputError unless it is a readable, ordinary file of at most `max_mb`."""
    try:
        require_regular_file(path)
        if path.stat().st_size > max_mb * 1e6:
            raise InputError(f"{path} is over the limit of {max_mb} MB. Is it the right file?")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def decode(content: bytes) -> Decoded:
    """Reads `content` as its byte-order mark says, else as UTF-8, else as Windows-1252."""
    from bs4 import UnicodeDammit

    read = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"])
    return Decoded(read.unicode_markup or "", read.original_encoding or "utf-8")


def read_text(path: Path, max_mb: int = MAX_FILE_MB) -> str:
    """The decoded text of `path`, which must be an ordinary file of at most `max_mb`."""
    return decode(read_bytes(path, max_mb)).text
