"""The note at the end of a slide's page: what the cohort says of the slide, which changes after publishing.

It is inside the page, so it goes wherever the page is sent. The published bytes before it are never written
again, and provenance has their size and checksum. The note ends with its own.
"""

import hashlib
from pathlib import Path

from pydantic import BaseModel

PAGE = "report.html"
_OPENING, _CLOSING = b"\n<!-- The cohort's note -->\n", b"\n<!-- SHA-256 of the note: "


class PublishedPage(BaseModel):
    """A slide's page without its note. Each method takes the slide's folder of `results`."""

    size: int
    sha256: str

    def is_in(self, results: Path) -> bool:
        """Whether the page is there, and ends or goes on to a note where it should."""
        try:
            return _OPENING.startswith(self._note(results)[: len(_OPENING)])
        except (OSError, EOFError):
            return False

    def is_unaltered(self, results: Path) -> bool:
        """Whether the page has its checksum, and so has its note if there is one."""
        content = (results / PAGE).read_bytes()
        page, sealed = content[: self.size], content[self.size :]
        note = sealed.removeprefix(_OPENING).rpartition(_CLOSING)[0]
        return hashlib.sha256(page).hexdigest() == self.sha256 and sealed == _sealed(note)

    def put_note(self, results: Path, note: str) -> None:
        """Ends the page with the HTML `note`, which may be empty. It is not written if it has that note."""
        sealed = _sealed(note.encode(errors="backslashreplace"))
        if self._note(results) != sealed:
            # In place, since copying a large cohort's pages takes gigabytes. The next run mends a cut note.
            with (results / PAGE).open("ab") as file:
                file.truncate(self.size)
                file.write(sealed)

    def _note(self, results: Path) -> bytes:
        with (results / PAGE).open("rb", buffering=0) as file:
            file.seek(self.size - 1)
            if not (rest := file.read()):
                raise EOFError(f"{results / PAGE} is cut short.")
            return rest[1:]


def _sealed(note: bytes) -> bytes:
    return note and _OPENING + note + _CLOSING + f"{hashlib.sha256(note).hexdigest()} -->\n".encode()
