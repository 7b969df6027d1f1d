"""Accidents, which checksums catch, and malformed archives whose checksums are right."""

import io
import tracemalloc
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from nucleiflow import roi
from nucleiflow.errors import InputError
from nucleiflow.roi import chunks
from nucleiflow.roi.contents import listings, totals

GOLDEN = Path(__file__).with_name("golden-v1.nfroi")


@pytest.fixture(scope="module")
def field():
    """300 small shapes, so two blocks."""
    labels = np.kron(np.arange(1, 301).reshape(15, 20), [[0, 1, 1], [1, 1, 1], [0, 1, 0]]).astype(np.uint16)
    grey = np.random.default_rng(0).integers(100, 120, labels.shape, np.uint8)
    return grey, labels, roi.encode(grey, labels)


def readable_ids(archive, grey, labels, ids):
    readable = set()
    for label in ids:
        with suppress(roi.DamagedError):
            found = archive.nucleus(label)
            np.testing.assert_array_equal(found.pixels[found.mask], grey[labels == label])
            readable.add(label)
    return readable


def flipped(data, position, bit=0):
    return data[:position] + bytes([data[position] ^ 1 << bit]) + data[position + 1 :]


def test_a_flipped_bit_anywhere_is_reported_and_costs_at_most_one_block(field):
    grey, labels, data = field
    for position in [*range(40), *range(40, len(data) - 160, 97), *range(len(data) - 160, len(data), 7)]:
        archive = roi.open(flipped(data, position, position % 8))
        (damage,) = archive.verify()
        assert len(damage.ids) in (0, 1, 256, 44)
        probes = {1, 256, 257, 300, *damage.ids[:1]}
        assert readable_ids(archive, grey, labels, probes) == probes - set(damage.ids)


def test_damaged_pixels_cost_one_nucleus_and_spare_its_outline(field):
    grey, labels, data = field
    broken = flipped(data, next(roi.open(data).blocks(roi.Layer.NUCLEI)).stream_offsets[41])
    archive = roi.open(broken)
    assert [str(damage) for damage in archive.verify()] == [
        "nucleus 42: pixels are damaged at x 3 to 6, y 6 to 9"
    ]
    assert readable_ids(archive, grey, labels, range(1, 301)) == set(range(1, 301)) - {42}
    assert archive.nucleus(42, pixels=False).mask.sum() == 6
    with pytest.raises(roi.DamagedError, match="nucleus 42"):
        roi.decode(broken)


def test_a_file_cut_short_gives_all_that_is_left(field):
    grey, labels, data = field
    first, second = roi.open(data).blocks(roi.Layer.NUCLEI)
    for length, left in [
        (first.stream_offsets[-1], 255),
        (second.stream_offsets[10] + 2, 266),
        (len(data) - 1, 300),
    ]:
        archive = roi.open(data[:length])
        assert "cut short" in str(archive.verify()[0])
        assert readable_ids(archive, grey, labels, range(250, 301)) == set(range(250, left + 1))


def test_a_shape_that_may_have_lost_parts_is_never_passed_off_as_whole():
    data = roi.encode(None, np.ones((1024, 2100), np.uint8))
    first, _ = roi.open(data).blocks(roi.Layer.NUCLEI)
    with pytest.raises(roi.DamagedError, match="cut short"):
        roi.open(data[: first.stream_offsets[-1]]).nucleus(1)


def test_damaged_crops_spare_the_other_nuclei():
    data = GOLDEN.read_bytes()
    intact = roi.open(data)
    archive = roi.open(flipped(data, next(intact.blocks(roi.Layer.CROPS)).stream_offsets[0] - 1))
    assert [damage.layer for damage in archive.verify()] == [roi.Layer.CROPS]
    for label in set(intact.ids().tolist()) - set(intact.sampled()):
        np.testing.assert_array_equal(archive.nucleus(label).pixels, intact.nucleus(label).pixels)


def test_a_newer_version_is_refused_by_name(field, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(chunks, "VERSION", 2)
        data = roi.encode(field[0])
    with pytest.raises(InputError, match=r"format version 2.*Upgrade"):
        roi.open(data)


def taken_apart(data):
    reader = chunks.ChunkReader(data)
    ends = [*reader.index["offset"][1:].tolist(), int.from_bytes(data[-8:], "little")]
    for (kind, first_id, last_id, offset), end in zip(reader.index.tolist(), ends, strict=True):
        payload, tail_offset = reader.read(kind, offset)
        yield chunks.Chunk(kind, first_id, last_id, payload, data[tail_offset:end])


def put_together(parts):
    file = io.BytesIO()
    writer = chunks.ChunkWriter(file)
    for chunk in parts:
        writer.write(chunk)
    writer.finish()
    return file.getvalue()


def mutated(data, random):
    begin = int(random.integers(len(data) + 1) * random.random())  # lengths and counts come early
    removed, added = random.choice([(1, 1), (1, 1), (4, 4), (0, 3), (9, 0), (len(data), 0)])
    return (
        data[:begin]
        + random.choice([random.bytes(added), b"9" * added, b"\xff" * added])
        + data[begin + removed :]
    )


def malformed(data, random):
    parts = list(taken_apart(data))
    victim = random.integers(len(parts))
    chunk = parts[victim]
    match random.integers(8):
        case 0:
            parts[victim] = chunk._replace(kind=random.integers(7))
        case 1:
            parts[victim] = chunk._replace(first_id=0, last_id=2**64 - 1)
        case 2:
            tail = mutated(chunk.tail[:-4], random)
            parts[victim] = chunk._replace(tail=chunks.sealed(tail))
        case _:
            parts[victim] = chunk._replace(payload=mutated(chunk.payload, random))
    return put_together(parts)


def use_every_way(data):
    with suppress(InputError):
        archive = roi.open(data)
        [str(damage) for damage in archive.verify()], list(listings(archive)), list(totals(archive))
        for label in archive.ids()[:3]:
            with suppress(InputError):
                archive.nucleus(label)
        with suppress(InputError):
            archive.sampled(), archive.region(1)
        roi.decode(data, max_pixels=1 << 22)


def test_malformed_archives_raise_input_errors_and_allocate_little(field):
    grey, labels, _ = field
    random = np.random.default_rng(0)
    originals = [roi.encode(grey[:9, :12], labels[:9, :12]), GOLDEN.read_bytes()]
    use_every_way(originals[0])  # compiles
    tracemalloc.start()
    try:
        for trial in range(200):
            data = originals[trial % 2]
            use_every_way(malformed(data, random) if trial % 5 else mutated(data, random))
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()


def test_shapes_on_top_of_each_other_cannot_ask_for_endless_work():
    model, block, _ = taken_apart(roi.encode(np.zeros((200, 200), np.uint8)))
    data = put_together([model, *[block] * 200, model])
    with pytest.raises(roi.DamagedError, match="overlap"):
        roi.decode(data)
    with pytest.raises(roi.DamagedError, match="overlap"):
        roi.open(data).nucleus(1)


def test_a_claim_of_a_vast_image_is_refused_before_anything_is_allocated():
    model, *rest = taken_apart(roi.encode(None, np.pad([[1]], (0, 999))))
    vast = model._replace(
        payload=model.payload.replace(b'1000,"label_type":"int64"', b"2000000000".ljust(25))
    )
    with pytest.raises(InputError, match="2000000000 x 1000 pixels"):
        roi.decode(put_together([vast, *rest]))
