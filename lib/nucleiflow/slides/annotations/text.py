"""The text of a file of annotations, within limits that keep a bad file from filling the memory."""

import gzip
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO
from xml.etree import ElementTree

from nucleiflow.core.user_files import decode
from nucleiflow.slides.annotations.refusal import RefusedError

MAX_TEXT_MB = 100
MAX_XML_DEPTH = 20  # The programs use six levels at most.
TOO_DEEP = "the file is nested too deeply"


def unpacked_text(path: Path) -> str:
    """The text in `path`, which may be packed as gzip or ZIP, whatever its name."""
    limit = int(MAX_TEXT_MB * 1e6)
    if path.stat().st_size > limit:
        raise ValueError(f"the file is over {MAX_TEXT_MB} MB; leave detections out of it")
    with unpacked(path) as stream:
        content = stream.read(limit + 1)
    if len(content) > limit:
        raise ValueError(f"the file unpacks to over {MAX_TEXT_MB} MB; leave detections out of it")
    text = decode(content).text.strip()
    if not text:
        raise ValueError("the file is empty")
    return text


@contextmanager
def unpacked(path: Path) -> Iterator[IO[bytes] | gzip.GzipFile]:
    """A stream of the bytes in `path`, which may be packed as gzip or ZIP, whatever its name."""
    try:
        with path.open("rb") as file, _opened(file) as stream:
            yield stream
    except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile, NotImplementedError) as error:
        raise ValueError("the packed file is damaged or cut off") from error


def parse_xml(text: str) -> ElementTree.Element:
    """The root element of `text`."""
    # Entities can multiply a few lines into gigabytes, and none of the programs writes any.
    if "<!ENTITY" in text:
        raise ValueError("the file defines XML entities")
    root = ElementTree.fromstring(text)
    level = [root]
    for _ in range(MAX_XML_DEPTH):
        level = [child for element in level for child in element]
    if level:
        raise ValueError(TOO_DEEP)
    return root


def _opened(stream: IO[bytes]) -> IO[bytes] | gzip.GzipFile:
    start = stream.read(2)
    stream.seek(0)
    if start == b"\x1f\x8b":
        return gzip.GzipFile(fileobj=stream)
    return _only_file(zipfile.ZipFile(stream)) if start == b"PK" else stream


def _only_file(archive: zipfile.ZipFile) -> IO[bytes]:
    # macOS adds hidden files of its own.
    files = [
        file
        for file in archive.infolist()
        if not file.is_dir() and not PurePosixPath(file.filename).name.startswith(("._", ".DS_Store"))
    ]
    if len(files) != 1:
        raise RefusedError(
            f"the archive holds {len(files)} files, not one. Unpack it, and name this slide's own file."
        )
    # Python unpacks the other methods without a limit on their size.
    if files[0].flag_bits & 1 or files[0].compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise RefusedError(
            "the archive has a password or an unusual compression. Unpack it, and name the file in it."
        )
    return archive.open(files[0])
