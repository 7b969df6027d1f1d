"""The figures of docs/checks.md, as Markdown tables.

python benchmarks/checks.py colours|ordinary|compression|cellularity DATA_DIR [--every N]

DATA_DIR holds the public sets, such as nuclei/monuseg-train, each with its index.csv. After retraining the
network, run `compression`: its last line is the lowest value for LEAST_QUALITY.
"""

import csv
import io
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import click
import cv2
import numpy as np
from PIL import Image

from nucleiflow import segment
from nucleiflow.api.image import ArraySlide, InspectedImage
from nucleiflow.core.arrays import checked_image
from nucleiflow.core.boxes import blocks
from nucleiflow.core.grid import ANALYSIS_MPP, Box
from nucleiflow.evaluation.fields import read_fields
from nucleiflow.settings import Settings
from nucleiflow.slides.compression import compression_quality, is_overcompressed
from nucleiflow.slides.survey import SAMPLE_PATCH_PX
from nucleiflow.tissue.cellularity import has_few_nuclei, stained_share
from nucleiflow.tissue.false_colours import false_colours
from nucleiflow.tissue.squares import SQUARE_UM
from nucleiflow.tissue.swapped_colours import judge_swap

Field = tuple[np.ndarray, float]  # RGB, and micrometres per pixel

LOSSLESS = "nuclei/monuseg-train"
MOST_LOSS = 0.04
CASTS = (1, 1, 1), (0.9, 1, 1), (1, 0.9, 1), (1, 1, 0.9)

JPEG_OPTIONS = {
    "4:2:0": {"subsampling": 2},
    "4:2:2": {"subsampling": 1},
    "4:4:4": {"subsampling": 0},
    "RGB": {"subsampling": 0, "keep_rgb": True},
}
QUALITIES = {0.25: (10, 20, 30), 0.5: (10, 20, 30, 40, 50, 70, 90), 1.0: (50, 70, 90)}
WAVELETS = {"9/7": {"mct": 1, "irreversible": True}, "5/3": {"mct": 1}}
JPEG_2000_RATIOS = {0.25: (50, 100, 200), 0.5: (15, 30, 50), 1.0: (8, 15, 30)}

# Optical densities of red, green and blue.
HAEMATOXYLIN, EOSIN, DAB = (0.65, 0.7, 0.29), (0.15, 0.9, 0.35), (0.27, 0.57, 0.78)
FAST_RED, ALCIAN, BLOOD = (0.21, 0.85, 0.48), (0.87, 0.46, 0.16), (0.1, 0.85, 0.55)
MELANIN, HAEMOSIDERIN = (0.42, 0.58, 0.7), (0.2, 0.5, 0.84)


def rows(folder: Path) -> list[dict[str, str]]:
    with (folder / "index.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def read(folder: Path, chosen: Iterable[dict[str, str]]) -> Iterator[Field]:
    for row in chosen:
        yield np.array(Image.open(folder / row["image"]).convert("RGB")), float(row["mpp"] or ANALYSIS_MPP)


def every_set(data: Path, every: int) -> Iterator[tuple[str, Iterator[Field]]]:
    for folder in sorted(index.parent for index in data.glob("*/*/index.csv")):
        yield folder.name, read(folder, rows(folder)[::every])


def at(rgb: np.ndarray, mpp: float, pixel_um: float) -> np.ndarray:
    return cv2.resize(rgb, None, fx=mpp / pixel_um, fy=mpp / pixel_um, interpolation=cv2.INTER_AREA)


def lossless_fields(data: Path, every: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """The 40x fields and their labels, cut off the blocks of the slides that they came from."""
    fields = [field.read() for field in read_fields(data / LOSSLESS) if field.mpp < 0.3][::every]
    return [(rgb[3:995, 3:995], labels[3:995, 3:995]) for rgb, labels in fields]


def saved(rgb: np.ndarray, kind: str, **options: object) -> np.ndarray:
    file = io.BytesIO()
    Image.fromarray(rgb).save(file, kind, **options)
    return np.array(Image.open(file))


def table(heading: str, lines: Iterable[Iterable[object]]) -> None:
    print(f"| {heading} |\n|{' --- |' * (heading.count('|') + 1)}")
    for line in lines:
        print(f"| {' | '.join(map(str, line))} |", flush=True)


def other_stains(rgb: np.ndarray, labels: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Paints other stains on the nuclei and the texture of a 40x field, at 0.5 um/px."""
    rng, rgb, labels = np.random.default_rng(labels.max()), at(rgb, 0.25, 0.5), labels[::2, ::2]

    def blurred(image: np.ndarray, sigma_px: float) -> np.ndarray:
        return cv2.GaussianBlur(image.astype(np.float32), (0, 0), sigma_px)

    def patches(sigma_px: float, above: float) -> np.ndarray:
        noise = blurred(rng.normal(size=labels.shape), sigma_px)
        return (2 * (noise / noise.std() - above)).clip(0, 1)

    own = np.log10(245 / rgb.clip(1)).clip(0)
    inside, green = blurred(labels > 0, 0.8), own[..., 1]
    nuclei = 0.8 * inside * green / green[labels > 0].mean()
    rest = 0.3 * (1 - inside) * green / green[labels == 0].mean()
    positive = nuclei * (rng.random(labels.max() + 1) < 0.6)[labels]
    half, grains = patches(14, -0.25), patches(3, 1)
    some, other = 2 * rest * half, 2 * rest * (1 - half)
    counterstain = 0.6 * nuclei + 0.3 * rest, HAEMATOXYLIN
    stains = {
        "DAB in nuclei": [counterstain, (1.3 * positive, DAB)],
        "DAB in cytoplasm": [counterstain, (some, DAB)],
        "red chromogen": [counterstain, (1.2 * positive, FAST_RED)],
        "trichrome": [(nuclei, (0.55, 0.65, 0.52)), (some, (0.8, 0.59, 0.11)), (other, (0.1, 0.74, 0.67))],
        "PAS": [counterstain, (some, (0.18, 0.97, 0.16))],
        "Alcian blue": [(0.8 * nuclei + 0.5 * rest, FAST_RED), (some, ALCIAN)],
        "Giemsa": [(1.2 * nuclei, (0.55, 0.8, 0.22)), (0.6 * some, (0.83, 0.51, 0.2)), (0.5 * other, EOSIN)],
        "haematoxylin only": [counterstain],
        "eosin only": [(1.3 * rest + 0.2 * nuclei, EOSIN)],
        "faded": [(0.12 * nuclei, HAEMATOXYLIN), (0.7 * rest + 0.15 * nuclei, EOSIN)],
        "overstained": [(1.8 * nuclei + 1.3 * rest, HAEMATOXYLIN), (1.5 * rest, EOSIN)],
    }
    densities = {name: sum(np.multiply.outer(*dye) for dye in dyes) for name, dyes in stains.items()}
    for name, colour in {"blood": BLOOD, "melanin": MELANIN, "haemosiderin": HAEMOSIDERIN}.items():
        densities[f"H&E with {name}"] = own + np.multiply.outer(0.7 * grains, colour)
    for name, density in densities.items():
        yield name, saved(np.asarray(243 * 10**-density, np.uint8), "JPEG", quality=85)


def swap_verdict(rgb: np.ndarray, mpp: float) -> str | None:
    image = InspectedImage.of(np.ascontiguousarray(rgb), mpp, Settings())
    return judge_swap(image.samples, image.glass)


def colours(data: Path, every: int) -> None:
    """How many wrongly coloured fields are caught."""

    def outcomes(rgb: np.ndarray, mpp: float) -> tuple[bool, ...]:
        as_ycbcr = np.array(Image.fromarray(rgb).convert("YCbCr"))
        converted = np.array(Image.frombytes("YCbCr", rgb.shape[1::-1], rgb.tobytes()).convert("RGB"))
        first, second = (false_colours(at(wrong, mpp, SQUARE_UM)) or "" for wrong in (as_ycbcr, converted))
        verdict = swap_verdict(rgb[..., ::-1], mpp)
        return "read as RGB" in first, "as if it were" in second, verdict == "certain", verdict is not None

    table(
        "Set | YCbCr read as RGB | RGB converted | Swapped: failed | Failed or flagged",
        (
            (name, *(f"{share:.0%}" for share in np.mean([outcomes(*field) for field in fields], 0)))
            for name, fields in every_set(data, every)
        ),
    )


def quality_of(rgb: np.ndarray, mpp: float) -> int:
    with ArraySlide(*checked_image(np.ascontiguousarray(rgb), mpp)) as slide:
        boxes = list(blocks(Box(0, 0, *slide.grid.shape), SAMPLE_PATCH_PX))
        return compression_quality(slide, boxes) or 100


def ordinary(data: Path, every: int) -> None:
    """False alarms on real fields and on simulated stains. Each is judged under the next of CASTS too."""

    def alarms(name: str, fields: Iterable[Field]) -> tuple[object, ...]:
        impossible, verdicts, qualities = 0, [], []
        for number, (rgb, mpp) in enumerate(fields):
            qualities.append(quality_of(rgb, mpp))
            for cast in CASTS[0], CASTS[1 + number % 3]:
                tinted = (rgb * np.array(cast, np.float32)).astype(np.uint8)
                impossible += false_colours(at(tinted, mpp, SQUARE_UM)) is not None
                verdicts.append(swap_verdict(tinted, mpp))
        return (
            name,
            len(qualities),
            impossible,
            *map(verdicts.count, ("certain", "suspected")),
            min(qualities),
        )

    painted = defaultdict(list)
    for field in lossless_fields(data, 2 * every):
        for name, rgb in other_stains(*field):
            painted[name].append((rgb, ANALYSIS_MPP))
    table(
        "Set | Fields | Impossible | Swapped | Suspected | Lowest compression_quality",
        (alarms(*pair) for pair in (*every_set(data, every), *painted.items())),
    )


def compression(data: Path, every: int) -> None:
    """The nuclei that each codec loses, beside the quality that is measured."""
    originals, reference = [rgb for rgb, _ in lossless_fields(data, 2 * every)], []

    def lines(mpp: float) -> Iterator[tuple[object, ...]]:
        fields = [at(rgb, 0.25, mpp) for rgb in originals]
        counts = np.array([segment(rgb, mpp).max() for rgb in fields])
        codecs: list[tuple[str, object, str, dict[str, object]]] = [
            (f"JPEG {kind}", quality, "JPEG", {"quality": quality, **options})
            for kind, options in JPEG_OPTIONS.items()
            for quality in QUALITIES[mpp]
        ]
        codecs += [
            (f"JPEG 2000 {wavelet}", f"{ratio}:1", "JPEG2000", {"quality_layers": [ratio], **options})
            for wavelet, options in WAVELETS.items()
            for ratio in JPEG_2000_RATIOS[mpp]
        ]
        for name, setting, kind, options in codecs:
            decoded = [saved(rgb, kind, **options) for rgb in fields]
            lost = 1 - np.array([segment(rgb, mpp).max() for rgb in decoded]) / counts
            qualities = [quality_of(rgb, mpp) for rgb in decoded]
            if (name, mpp) == ("JPEG 4:2:0", ANALYSIS_MPP):
                reference.append((np.median(lost), setting))
            flagged = f"{sum(map(is_overcompressed, qualities))} of {len(fields)}"
            yield (
                mpp,
                name,
                setting,
                f"{np.median(lost):.1%}",
                f"{lost.max():.0%}",
                np.median(qualities),
                flagged,
            )

    heading = "um/px | Codec | Setting | Lost, median | Lost, worst | compression_quality | Flagged"
    table(heading, (line for mpp in QUALITIES for line in lines(mpp)))
    began = time.process_time()
    for rgb in originals:
        quality_of(rgb, ANALYSIS_MPP)
    print(f"\n{1000 * (time.process_time() - began) / len(originals):.0f} CPU ms for a field")
    least = np.interp(MOST_LOSS, *zip(*sorted(reference), strict=True))
    print(f"{MOST_LOSS:.0%} of the nuclei are lost at a compression_quality of {least:.0f}")


def cellularity(data: Path, every: int) -> None:
    """The density of nuclei in the sparsest real tissue, and in broken inputs."""

    def line(name: str, fields: Iterable[Field]) -> tuple[object, ...]:
        found = []
        for rgb, mpp in fields:
            image = InspectedImage.of(rgb, mpp, Settings())
            share = stained_share(image.samples, image.glass)
            found.append((int(segment(rgb, mpp).max()), image.area.total.tissue_mm2, share))
        nuclei, mm2, share = np.array([field for field in found if field[1]]).T
        flagged = sum(has_few_nuclei(*field, in_regions=False) for field in found)
        densities = nuclei.sum() / mm2.sum(), nuclei.sum() / (mm2 @ share), np.nanmin(nuclei / mm2 / share)
        return name, *map(round, densities), f"{flagged} of {len(found)}"

    def mosaics(tissue: str) -> Iterator[Field]:
        by_slide = defaultdict(list)
        for row in rows(data / "tissue/kather2016"):
            if row["tissue"] == tissue:
                by_slide[row["case"]].append(row)
        for chosen in (tiles[:16] for tiles in by_slide.values() if len(tiles) >= 16):
            tiles = [rgb for rgb, _ in read(data / "tissue/kather2016", chosen)]
            yield np.vstack([np.hstack(tiles[i : i + 4]) for i in range(0, 16, 4)]), float(chosen[0]["mpp"])

    def organ(word: str) -> Iterator[Field]:
        folder = data / "nuclei/nuinsseg"
        return read(folder, [row for row in rows(folder) if word in row["image"]][::every])

    fields, rng = lossless_fields(data, 3 * every), np.random.default_rng(0)
    noise = rng.normal((220, 150, 200), 15, (3, 500, 500, 3)).clip(0, 255).astype(np.uint8)
    kinds = {
        **{f"Kather {tissue}": mosaics(tissue) for tissue in ("adipose", "debris", "stroma", "mucosa")},
        **{f"NuInsSeg {word}": organ(word) for word in ("subscapula", "muscle", "brain", "umbilical")},
        "eosin only": ((dict(other_stains(*field))["eosin only"], 0.5) for field in fields),
        "pink noise": ((rgb, 0.5) for rgb in noise),
        "pixel size 4 times too large": ((rgb[:400, :400], 1.0) for rgb, _ in fields),
    }
    heading = "Tissue | Nuclei per mm2 | Per mm2 of stain | In the sparsest field | Flagged"
    table(heading, (line(*kind) for kind in kinds.items()))


TABLES: dict[str, Callable[[Path, int], None]] = {
    write.__name__: write for write in (colours, ordinary, compression, cellularity)
}


@click.command(help=__doc__)
@click.argument("name", type=click.Choice(list(TABLES)))
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--every", default=1, help="Use only every Nth field.")
def main(name: str, data: Path, every: int) -> None:
    cv2.setNumThreads(1)
    TABLES[name](data, every)


if __name__ == "__main__":
    main()
