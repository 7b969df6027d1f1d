"""QuPath's GeoJSON one object at a time, since a slide's detections do not fit in memory.

Streaming parsers refuse the bare NaN that QuPath may write for a measurement, so `json` reads each object.
"""

import codecs
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from nucleiflow.slides.annotations.qupath import features
from nucleiflow.slides.annotations.text import MAX_TEXT_MB, unpacked

CHUNK_BYTES = 1 << 20

_OPENING = re.compile(r'\s*(\{[^\[]*?"features"\s*:\s*)?\[')
_SEPARATOR = re.compile(r"[\s,]*")


def stream_features(path: Path) -> Iterator[Any]:
    """Each feature in `path`: a collection or a list, which may be packed as gzip or ZIP."""
    with unpacked(path) as stream:
        start = stream.read(CHUNK_BYTES)
        decode = codecs.getincrementaldecoder(json.detect_encoding(start))("replace").decode
        text, parse = decode(start), json.JSONDecoder().raw_decode
        if not text.lstrip().startswith(("[", "{")):
            raise ValueError("it is not GeoJSON" if text.strip() else "the file is empty")
        opening = _OPENING.match(text)
        at = opening.end() if opening else 0
        while True:
            at = _SEPARATOR.match(text, at).end()  # type: ignore[union-attr]
            if text.startswith("]", at):
                stream.read(CHUNK_BYTES)  # The checksum of a packed file is at its end.
                return
            try:
                node, at = parse(text, at)
            except json.JSONDecodeError as error:  # Most often, the object goes on in the next chunk.
                text, at = text[at:], 0
                more = stream.read(max(CHUNK_BYTES, len(text))) if len(text) < MAX_TEXT_MB * 1e6 else b""
                if not more:
                    raise ValueError("the file is damaged or cut off") from error
                text += decode(more)
                continue
            yield from features(node)
            if not opening:
                return
