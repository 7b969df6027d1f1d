"""The figures in docs/roi.md. Times are CPU seconds of one thread; compare them only within a run."""

import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import click
import imagecodecs
import numpy as np
from PIL import Image
from scipy import ndimage
from scipy.stats import spearmanr
from skimage.filters import threshold_otsu
from skimage.measure import label
from skimage.segmentation import expand_labels, find_boundaries
from threadpoolctl import threadpool_limits

import nucleiflow
from nucleiflow import roi
from nucleiflow.core.masks import Masks
from nucleiflow.demo import draw_field
from nucleiflow.evaluation.fields import read_fields
from nucleiflow.evaluation.scores import score
from nucleiflow.roi.codec.two_phase import PREDICTORS
from nucleiflow.roi.layers import Description, Layer, Parts
from nucleiflow.roi.rank import Candidate, mean_shift_sweep, rank
from nucleiflow.roi.writer import ArchiveWriter

FOLDER = click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
WHOLE_FIELD_CODERS: dict[str, Callable[[np.ndarray], Any]] = {
    "nucleiflow": roi.encode,
    "JPEG XL, effort 7": lambda rgb: imagecodecs.jpegxl_encode(rgb, lossless=True, effort=7, numthreads=1),
    "JPEG 2000": lambda rgb: imagecodecs.jpeg2k_encode(rgb, reversible=True, numthreads=1),
    "PNG": imagecodecs.png_encode,
}


def timed(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    start = time.process_time()
    return function(*arguments), time.process_time() - start


@click.group()
def main() -> None:
    threadpool_limits(1)
    roi.decode(roi.encode(*draw_field((64, 64))))  # compiles the kernels, or loads them


@main.command()
@FOLDER
def sizes(folder: Path) -> None:
    """Whole fields, nuclei alone and outlines of a labelled FOLDER, beside other lossless coders."""
    lengths, seconds = defaultdict(list), defaultdict[str, float](float)
    totals: Counter[str] = Counter()
    for field in read_fields(folder):
        rgb, labels = field.read()
        coded = {name: timed(encode, rgb) for name, encode in WHOLE_FIELD_CODERS.items()}
        for name, (data, taken) in coded.items():
            lengths[name].append(len(data))
            seconds[name] += taken
        (decoded, _), taken = timed(roi.decode, coded["nucleiflow"][0])
        seconds["decode"] += taken
        nuclei = roi.encode(rgb, labels)
        np.testing.assert_array_equal(decoded, rgb)
        for found, expected in zip(roi.decode(nuclei), (rgb * (labels > 0)[..., None], labels), strict=True):
            np.testing.assert_array_equal(found, expected)

        totals.update(
            {"pixels": labels.size, "nuclei": len(nuclei), "outlines": len(roi.encode(None, labels))}
        )
        totals["16-bit PNG of the labels"] += len(imagecodecs.png_encode(labels.astype(np.uint16)))
        _, masks = Masks.from_labels(labels)
        for index, (top, left, bottom, right) in enumerate(masks.boxes):
            crop = rgb[top:bottom, left:right].copy()
            totals["count"] += 1
            totals["PNG crops"] += len(imagecodecs.png_encode(crop))
            totals["PNG crops, black outside"] += len(imagecodecs.png_encode(crop * masks[index][..., None]))

    pixels, count = totals.pop("pixels"), totals.pop("count")
    for name, sizes in lengths.items():
        smaller = np.count_nonzero(np.less(lengths["nucleiflow"], sizes))
        print(
            f"{name}: {8 * sum(sizes) / pixels:.2f} bits/px, {1e6 * seconds[name] / pixels:.2f} s/Mpx; "
            f"nucleiflow is smaller on {smaller} of {len(sizes)}"
        )
    print(f"nucleiflow decodes in {1e6 * seconds['decode'] / pixels:.2f} s/Mpx")
    for name, total in totals.items():
        print(f"{name}: {total / count:.1f} bytes a nucleus")


@main.command()
@click.option("--nuclei", default=1_000_000, show_default=True)
@click.option("--pixels", is_flag=True, help="Keep every nucleus's pixels, which takes minutes.")
def fetch(nuclei: int, pixels: bool) -> None:
    """Opens a large archive, and fetches one nucleus. The slide is one drawn field, repeated."""
    side = 1024
    rgb, labels = draw_field((side, side), mpp=0.25)
    _, masks = Masks.from_labels(labels)
    copies = -(-nuclei // len(masks))
    description = Description(height=side * copies, width=side, channels=3 * pixels)
    read = (lambda box: rgb[box.top % side :, box.left : box.right][: box.shape[0]]) if pixels else None
    with tempfile.NamedTemporaryFile() as file:
        writer, ids = ArchiveWriter(file.file), np.arange(1, len(masks) + 1, dtype=np.uint64)
        writer.begin(Layer.NUCLEI, description, Parts(ids, masks), read)
        for copy in range(copies):
            moved = Masks(masks.boxes + np.array([side, 0, side, 0]) * copy, masks.pixels)
            writer.add(Parts(ids + copy * len(masks), moved), read)
        writer.finish()
        file.flush()

        times = []
        for row in np.random.default_rng(0).integers(nuclei, size=200).tolist():
            found, taken = timed(lambda wanted: roi.open(file.name).nucleus(wanted), row + 1)
            np.testing.assert_array_equal(found.mask, masks[row % len(masks)])
            times.append(1e3 * taken)
        print(f"{copies * len(masks):,} nuclei, {file.tell() / 1e6:.0f} MB")
        print(f"open and fetch: median {np.median(times):.1f} ms, worst of {len(times)} {max(times):.1f} ms")
        print(f"verify: {timed(roi.open(file.name).verify)[1]:.1f} s")


def instance_candidates(
    rgb: np.ndarray, grey: np.ndarray, truth: np.ndarray, mpp: float
) -> Iterator[Candidate]:
    """The labels, errors of known kinds in them, and the results of real methods."""
    smooth = ndimage.gaussian_filter(grey, 0.5 / mpp)
    yield "labels", truth
    yield "labels, grown", expand_labels(truth, 0.5 / mpp)
    yield "labels, shrunk", truth * ~find_boundaries(truth, connectivity=2)
    yield "labels, shifted", np.roll(truth, round(0.75 / mpp), axis=(0, 1))
    yield "labels, half of them", truth * (truth % 2)
    yield "labels, touching ones joined", label(truth > 0, connectivity=1)
    yield "classical", nucleiflow.segment(rgb, mpp, "classical")
    for factor in (0.7, 0.85, 1.0):
        yield f"Otsu x {factor}", label(smooth < factor * threshold_otsu(smooth), connectivity=1)


def dark_regions(grey: np.ndarray, regions: np.ndarray) -> np.ndarray:
    """A partition has no background, so for PQ its regions darker than Otsu's threshold are the nuclei."""
    means = ndimage.mean(grey, regions, np.arange(1, regions.max() + 1))
    return regions * (means[regions - 1] < threshold_otsu(grey))


@main.command()
@FOLDER
@click.option("--side", default=256, show_default=True, help="The corner of each field that is used.")
@click.option("--sweep", is_flag=True, help="Rank the mean-shift sweep, in place of nuclear segmentations.")
def ranking(folder: Path, side: int, sweep: bool) -> None:
    """How well code length agrees with PQ on a labelled FOLDER."""
    results, winners = defaultdict(list), defaultdict(list)
    for field in read_fields(folder):
        rgb, truth = (array[:side, :side].copy() for array in field.read())
        grey = np.array(Image.fromarray(rgb).convert("L"))
        candidates = dict(
            mean_shift_sweep(grey)
            if sweep
            else instance_candidates(rgb, grey, truth.astype(np.int32), field.mpp)
        )
        pqs = {name: score(truth, dark_regions(grey, c) if sweep else c).pq for name, c in candidates.items()}
        families = {"all": list(pqs), "labels": [name for name in pqs if name.startswith("labels")]}
        for predictor in PREDICTORS:
            ranked, _ = rank(grey, candidates.items(), predictor)
            single_wins = ranked[0].candidate == "single region"
            for family, names in families.items():
                if rows := [row for row in ranked if row.candidate in names]:
                    pq = [pqs[row.candidate] for row in rows]
                    agreement = spearmanr([-row.total_bytes for row in rows], pq)[0]
                    results[family, predictor].append((agreement, pq[0], np.mean(pq), max(pq), single_wins))
                    winners[family, predictor].append(rows[0].candidate)
    print("Means of: Spearman's rho; PQ of the shortest, a random one, the best; one region wins")
    for key, means in results.items():
        print(
            *key,
            *(f"{value:.2f}" for value in np.nanmean(np.array(means), axis=0)),
            Counter(winners[key]).most_common(3),
        )


if __name__ == "__main__":
    main()
