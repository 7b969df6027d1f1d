"""The container: checksummed chunks, then an index of them. Without the index they can still be found."""

import struct
import zlib
from mmap import mmap
from typing import IO, NamedTuple

import numpy as np

from nucleiflow.roi.codec.arithmetic import MalformedError

VERSION = 1
INDEX = 255
_MARKER = b"\x89NFR"
# Marker, version, kind, first id, last id, payload length, payload checksum. The same in every version.
_HEADER = struct.Struct("<4sBBQQII")
_CHECKSUM_BYTES, _TRAILER_BYTES = 4, 8
_HEADER_BYTES = _HEADER.size + _CHECKSUM_BYTES
_ENTRY = np.dtype([("kind", "u1"), ("first_id", "<u8"), ("last_id", "<u8"), ("offset", "<u8")])


class Chunk(NamedTuple):
    """One checksummed piece of the file, which holds the shapes from `first_id` to `last_id`."""

    kind: int
    first_id: int
    last_id: int
    payload: bytes
    tail: bytes = b""
    """Follows the payload, outside its checksum, so that damage to one part of it spares the others."""


class VersionError(Exception):
    """An intact chunk of a format that this code does not know."""


def sealed(data: bytes) -> bytes:
    """`data` followed by its CRC-32."""
    return data + zlib.crc32(data).to_bytes(_CHECKSUM_BYTES, "little")


def unsealed(data: bytes) -> bytes:
    """`data` without its CRC-32. Raises MalformedError if that does not match."""
    body = data[:-_CHECKSUM_BYTES]
    if not body or sealed(body) != data:
        raise MalformedError("a checksum does not match")
    return body


class ChunkWriter:
    """Writes chunks to `file`, and at the end their index."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._entries: list[tuple[int, int, int, int]] = []

    def write(self, chunk: Chunk) -> None:
        """Appends `chunk`."""
        kind, first_id, last_id, payload, tail = chunk
        self._entries.append((kind, first_id, last_id, self._file.tell()))
        header = _HEADER.pack(_MARKER, VERSION, kind, first_id, last_id, len(payload), zlib.crc32(payload))
        self._file.writelines([sealed(header), payload, tail])

    def finish(self) -> None:
        """Appends the index, and where it starts."""
        offset = self._file.tell()
        self.write(Chunk(INDEX, 0, 0, np.array(self._entries, _ENTRY).tobytes()))
        self._file.write(offset.to_bytes(_TRAILER_BYTES, "little"))


class ChunkReader:
    """Finds the chunks in an archive's `data`: by the index, or by their markers if that is damaged."""

    def __init__(self, data: bytes | mmap) -> None:
        self.data = data
        try:
            offset = int.from_bytes(data[-_TRAILER_BYTES:], "little")
            payload, end = self.read(INDEX, offset)
            if end + _TRAILER_BYTES != len(data) or len(payload) % _ENTRY.itemsize:
                raise MalformedError("the index does not end the file")
            self.index, self.index_intact = np.frombuffer(payload, _ENTRY), True
        except MalformedError:
            self.index, self.index_intact = self._scan(), False

    def entries(self, kind: int) -> np.ndarray:
        """The index's rows for one `kind` of chunk: kind, first id, last id and offset."""
        return self.index[self.index["kind"] == kind]

    def read(self, kind: int, offset: int) -> tuple[bytes, int]:
        """The checked payload of the chunk of that `kind` at byte `offset`, and where its tail begins."""
        found, _, _, length, checksum = self._header(offset)
        begin = offset + _HEADER_BYTES
        payload = self.data[begin : begin + length]
        if found != kind or zlib.crc32(payload) != checksum:
            raise MalformedError("a checksum does not match")
        return payload, begin + length

    def _header(self, offset: int) -> list[int]:
        header = unsealed(self.data[offset : offset + _HEADER_BYTES])
        if len(header) != _HEADER.size or not header.startswith(_MARKER):
            raise MalformedError("a chunk is missing")
        _, version, *fields = _HEADER.unpack(header)
        if version != VERSION:
            raise VersionError(version)
        return fields

    def _scan(self) -> np.ndarray:
        entries, position = [], 0
        while (offset := self.data.find(_MARKER, position)) >= 0:
            try:
                kind, first_id, last_id, length, _ = self._header(offset)
            except MalformedError:
                position = offset + 1
            else:
                entries.append((kind, first_id, last_id, offset))
                position = offset + _HEADER_BYTES + length
        return np.array(entries, _ENTRY)
