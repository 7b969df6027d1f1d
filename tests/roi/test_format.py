"""A second decoder that follows docs/roi-format.md, and an archive that every later version must open."""

import json
import struct
import zlib
from collections import defaultdict
from itertools import accumulate
from pathlib import Path

import numpy as np

from nucleiflow import roi

GOLDEN = Path(__file__).with_name("golden-v1.nfroi")
NEIGHBOURS = [(0, -1), (-1, 0), (-1, -1), (-1, 1), (0, -2), (-2, 0), (-1, -2), (-1, 2), (-2, -1)]
NEIGHBOURS += [(-2, 1), (-2, -2), (-2, 2), (0, -3), (-3, 0), (-1, -3), (-1, 3), (-3, -1), (-3, 1)]
LEVELS = [2, 3, 4, 6, 8, 10, 13, 16, 20, 25, 32, 40, 50, 64, 80, 100, 128, 160, 200, 256, 320, 400, 512]


def golden_drawing():
    """The golden archive holds these nuclei, crops of 2 and 300, and the region, so never change this."""
    y, x = np.mgrid[:72, :96]
    green = 90 + (y // 8 * 5 + x // 8 * 11) ** 2 % 61 + (x * x * 7 + y * y * y) % 5
    colour = (y // 2 * 3 + x // 2) ** 2 % 23
    rgb = np.dstack([green + 30 + colour, green, green * 2 - colour * 6]).astype(np.uint8)
    labels = np.zeros(y.shape, np.int64)
    for label, centre_y, centre_x, radius in [
        (2, 12, 14, 9),
        (3, 15, 28, 7),
        (300, 50, 70, 14),
        (0, 50, 70, 4),
    ]:
        labels[(y - centre_y) ** 2 + (x - centre_x) ** 2 <= radius**2] = label
    labels[0, 95], labels[71, 0], labels[60:63, 5:9] = 7, 1 << 40, 1 << 40
    return rgb, labels, (y - 36) ** 2 * 2 + (x - 48) ** 2 < 48**2


class Stream:
    def __init__(self, data):
        self.low, self.high, self.window = 0, 2**32 - 1, int.from_bytes(data[:4].ljust(4, b"\0"), "big")
        self.bytes = iter(data[4:])

    def bit(self, p):
        middle = self.low + ((self.high - self.low) * p >> 16)
        bit = int(self.window <= middle)
        self.low, self.high = (self.low, middle) if bit else (middle + 1, self.high)
        while self.low >> 24 == self.high >> 24:
            self.low, self.high = (self.low & 0xFFFFFF) << 8, (self.high & 0xFFFFFF) << 8 | 255
            self.window = (self.window & 0xFFFFFF) << 8 | next(self.bytes, 0)
        return bit

    def adaptive_bit(self, states, index):
        q, n = states[index]
        bit = self.bit(q >> 6 | 1)
        states[index] = q + ((bit * 0x3FFFFF - q) * (65536 // (n + 2)) >> 16), min(n + 1, 255)
        return bit

    def number(self, states):
        e, v = 0, 1
        while e < len(states) // 4 - 1 and self.adaptive_bit(states, 4 * e):
            e += 1
        for _ in range(e):
            v = 2 * v + (self.adaptive_bit(states, 4 * e + v) if v < 4 else self.bit(32768))
        return v - 1


def unfold(number):
    return -(number + 1) // 2 if number % 2 else number // 2


def sections(data):
    while data:
        end = 4 + int.from_bytes(data[:4], "little")
        yield data[4:end]
        data = data[end:]


def table(data, columns):
    stream, states = Stream(data[4:]), [[(2**21, 0)] * 132 for _ in range(columns)]
    return [[stream.number(row) for row in states] for _ in range(int.from_bytes(data[:4], "little"))]


def read_chances(data):
    rare = [(4 + g % 4) << g // 4 >> 2 for g in range(60)]
    by_grade = [*rare, 32768, *(65536 - p for p in reversed(rare))]
    return [by_grade[grade] for height, grade in table(data, 2) for _ in range(2**height)]


def read_mask(stream, chances, height, width):
    m, down, right = defaultdict(int), defaultdict(int), defaultdict(int)
    for y, x in np.ndindex(height, width):
        bits = [
            *(down[y - 1, x], right[y, x - 1], down[y - 1, x + 1], down[y, x - 1]),
            *(m[y, x - 1], down[y - 1, x - 1], right[y - 1, x], down[y - 1, x + 2]),
            *(down[y - 2, x], down[y - 2, x + 1], 2 * y >= height, down[y - 2, x - 1]),
            *(down[y, x - 2], 2 * x >= width, down[y - 2, x + 2], down[y - 1, x - 2]),
        ]
        down[y, x] = stream.bit(chances[sum(bit << 15 - i for i, bit in enumerate(bits))])
        m[y, x] = m[y, x - 1] ^ down[y, x]
        right[y, x] = m[y, x] ^ m[y - 1, x]
    return sorted(place for place, inside in m.items() if inside)


def read_pixels(stream, periods, predictors, priors, places):
    channels, firsts = len(priors) // 24, [0, *accumulate(period**2 for period in periods)]
    states = [[((2 * s + 1) << 13, 100) if s else (2**21, 0) for s in row] for row in priors]
    pixels, past, last = {}, {}, [128] * 3
    for y, x in places:
        around = [(y + dy, x + dx) for dy, dx in NEIGHBOURS]
        present = [place in pixels for place in around]
        pattern = 17 if all(present) else 16 if all(present[:12]) else sum(present[k] << k for k in range(4))
        predictor = firsts[pattern] + y % periods[pattern] * periods[pattern] + x % periods[pattern]
        reference = next((pixels[place] for place in around[:4] if place in pixels), last)
        taps = [1, *(pixels.get(place, reference)[c] - reference[c] for place in around for c in range(3))]
        last, past[y, x] = [0, 0, 0], []
        for c in range(channels):
            *weights, spread = predictors[predictor * channels + c]
            total = sum(unfold(weight) * tap for weight, tap in zip(weights, taps, strict=False))
            guess = min(max(256 * reference[c] + total, 0), 255 * 256)
            near = [past[place][c] for place in around[:2] + around[:6] if place in pixels] + past[y, x]
            expected = spread * (sum(e for e, _ in near) + 32) // (sum(s for _, s in near) + 32)
            rank = stream.number(states[24 * c + sum(start <= expected for start in LEVELS)])
            nearest = (guess + 128) >> 8
            last[c] = (nearest + (1 if guess < 256 * nearest else -1) * unfold(rank)) % 256
            past[y, x].append((abs(256 * last[c] - guess) >> 4, spread))
            taps.append(last[c] - reference[c])
        pixels[y, x] = last
    return {
        place: [red, green, blue] if channels == 3 else green for place, (green, red, blue) in pixels.items()
    }


def read_chunk(data, offset):
    marker, version, _, _, _, length, checksum, own_checksum = struct.unpack_from("<4sBBQQIII", data, offset)
    payload = data[offset + 34 : offset + 34 + length]
    assert (marker, version) == (b"\x89NFR", 1)
    assert (zlib.crc32(data[offset : offset + 30]), zlib.crc32(payload)) == (own_checksum, checksum)
    return payload, offset + 34 + length


def read_shapes(data):
    """The pixels of each layer and id, by their place in the image."""
    shapes = defaultdict(dict)
    index, _ = read_chunk(data, int.from_bytes(data[-8:], "little"))
    for kind, label, _, offset in struct.iter_unpack("<BQQQ", index):
        payload, at = read_chunk(data, offset)
        if kind % 2 == 0:
            description, tree, pixel_model = sections(payload)
            periods, predictors, priors = sections(pixel_model)
            chances, model = read_chances(tree), (periods, table(predictors, 58), table(priors, 36))
            assert len(model[2]) == 24 * json.loads(description)["channels"]
            continue
        parts, outlines = sections(payload)
        outlines, top, left = Stream(outlines), 0, 0
        for high, low, dy, dx, height, width, length in table(parts, 7):
            label, top, left = label + 2**32 * high + low, top + unfold(dy), left + unfold(dx)
            places = [(top + y, left + x) for y, x in read_mask(outlines, chances, height + 1, width + 1)]
            stream, checksum = struct.unpack_from(f"<{length - 4}sI", data, at)
            assert zlib.crc32(stream) == checksum
            shapes[kind // 2, label] |= read_pixels(Stream(stream), *model, places)
            at += length
    return shapes


def pixels_under(image, mask):
    return {(y, x): image[y, x].tolist() for y, x in np.argwhere(mask).tolist()}


def test_the_golden_archive_opens():
    rgb, labels, region = golden_drawing()
    decoded_rgb, decoded_labels = roi.decode(GOLDEN.read_bytes())
    np.testing.assert_array_equal(decoded_labels, labels, strict=True)
    np.testing.assert_array_equal(decoded_rgb, rgb * (labels > 0)[..., None])
    with roi.open(GOLDEN) as archive:
        assert (archive.sampled(), archive.region_names()) == ({300: "largest", 2: "sample"}, {1: "Tumör"})
        assert archive.description().mpp == (0.25, 0.26)
        np.testing.assert_array_equal(archive.nucleus(2).pixels, rgb[1:24, 3:26])
        np.testing.assert_array_equal(archive.region(1, (0, 0, 72, 96)).pixels, rgb * region[..., None])


def test_the_specification_decodes_the_golden_archive():
    rgb, labels, region = golden_drawing()
    shapes = read_shapes(GOLDEN.read_bytes())
    assert shapes[2, 1] == pixels_under(rgb, region)
    for label in (2, 3, 7, 300, 1 << 40):
        assert shapes[0, label] == pixels_under(rgb, labels == label)


def test_the_specification_decodes_what_is_written_today():
    random = np.random.default_rng(0)
    labels = np.kron(random.integers(0, 4, (2, 550)), np.ones((2, 2), int))
    for image in (
        random.integers(0, 256, labels.shape, np.uint8),
        np.tile(golden_drawing()[0], (1, 12, 1))[:4, :1100],
    ):
        expected = {(0, label): pixels_under(image, labels == label) for label in (1, 2, 3)}
        assert read_shapes(roi.encode(image, labels)) == expected
