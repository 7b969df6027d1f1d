"""What is kept off the pages, since they get mailed: full paths, and columns that identify a person."""

import re
from collections.abc import Iterable
from pathlib import PurePath
from typing import Any

# A folder's name may hold spaces, so a path goes on until something shows that the sentence has resumed:
# a colon, a full stop, a file's extension, another path or the unit um/px.
_RESUMES = r": |\w{3}\. |\.\w+[,;)'\"]* | ['\"(]?/|m/px"
_FOLDERS = re.compile(rf"(?<![^\s'\"(\[=])(?:file://)?/(?=\S)(?:(?:(?!{_RESUMES})[^/])*/)*")

_PERSONAL_PARTS = re.compile(
    "pa[tcz]ient|subject|participant|donor|person|name|birth|geburt|naissance|nacimiento|accession"
    "|address|phone|mail|postcode|barcode|initials|identifier|comment"
)
_PERSONAL_WORDS = re.compile(
    "(pat|pt|case|sample|specimen|block|slide|record|hospital|study|lab)(id|no|nr|num|number)"
    "|pat|pt|cases?|sample|specimen|block|record|u?u?id|pid|mrn|nhs|ssn|number|no|nr|num"
    "|dob|born|date|zip|notes?|nom|nombre|fall"
)
# `sample_type` and `batch_number` describe many slides, whatever their other word says.
_KINDS = {"type", "group", "class", "category", "status", "control", "arm", "sex", "gender"}
_SHARED_THINGS = {"batch", "scanner", "site", "centre", "center", "stain", "cohort", "group", "arm", "run"}
_DATE_CODE_OR_PATH = re.compile(r"\d{5}|\d+[-./]\d+[-./]\d+|\d[-_/]\d{3}|^[/~]|\\|/.*/|@")


def without_folders(text: str, known: Iterable[str | PurePath | None] = ()) -> str:
    """Cuts each full path in a message to its file's name.

    Args:
        text: A reason for failure, or a note.
        known: Paths that it may quote. These are cut exactly, whatever their folders are called.
    """
    paths = [PurePath(path) for path in known if path] if "/" in text else []
    places = {place for path in paths for place in (path, *path.parents) if place.name and place.root}
    for place in sorted(places, key=lambda place: -len(str(place))):
        # Messages have their white space collapsed.
        quoted = r"(?<![\w/])" + r"\s+".join(map(re.escape, str(place).split()))
        text = re.sub(f"{quoted}/", "/", text)
    return _FOLDERS.sub("", text)


def file_name(value: Any) -> Any:
    """A setting's `value`, or only the file's name if it is a full path."""
    return PurePath(value).name if isinstance(value, str) and PurePath(value).is_absolute() else value


def is_identifying(heading: str, values: Iterable[str]) -> bool:
    """Whether a sheet's column may name a person or a case, by its `heading` or the look of its `values`."""
    if any(map(_DATE_CODE_OR_PATH.search, values)):
        return True
    words = re.findall(r"[^\W\d_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", heading).casefold())
    if words and words[-1] in _KINDS:
        return False
    if len(words) == 2 and words[0] in _SHARED_THINGS and words[1] in ("id", "name", "number", "no"):
        return False
    return "#" in heading or any(
        _PERSONAL_PARTS.search(word) or _PERSONAL_WORDS.fullmatch(word) for word in words
    )
