"""The figures of docs/immunostains.md, as Markdown tables.

python benchmarks/immunostains.py scores|stains|patterns|speed DATA_DIR [--every N] [--set KEY=VALUE]

DATA_DIR holds the public sets, such as ihc/bcdata, each with its index.csv.
"""

import os
import subprocess
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import cv2
import numpy as np
import pandas as pd
from checks import DAB, HAEMATOXYLIN, at, every_set, lossless_fields, other_stains, read, rows, table
from PIL import Image
from scipy import ndimage
from skimage.data import immunohistochemistry

from nucleiflow.api.image import InspectedImage
from nucleiflow.demo.slide import save_slide
from nucleiflow.evaluation.centres import match_centres
from nucleiflow.settings import Settings

MATCHING_UM = 4
KINDS = {"positive": True, "negative": False}


def run(slides: Iterable[Path], mpp: float, out: Path, overrides: Sequence[str]) -> pd.DataFrame:
    """cohort.csv, by slide."""
    command = [sys.executable, "-m", "nucleiflow", "run", *slides, "--out", out, "--mpp", mpp, "--cores", 1]
    subprocess.run(
        [*map(str, command), *(f"--set={one}" for one in overrides)], capture_output=True, check=True
    )
    return pd.read_csv(out / "cohort.csv", dtype={"slide": str}, index_col="slide")


def scores(data: Path, every: int, overrides: Sequence[str]) -> None:
    """Against the marked nuclei. Counts are summed over a set's fields."""

    def lines(name: str) -> Iterator[tuple[object, ...]]:
        folder, sums = data / "ihc" / name, defaultdict[str, np.ndarray](lambda: np.zeros(4))
        points, chosen, errors = pd.read_csv(folder / "points.csv"), rows(folder)[::every], []
        points, mpp = points[points["type"].isin(list(KINDS))], float(chosen[0]["mpp"])
        with TemporaryDirectory() as out:
            cohort = run((folder / row["image"] for row in chosen), mpp, Path(out), overrides)
            for slide, index in cohort["positive_percent"].items():
                marked = points[points["image"] == f"{slide}.jpg"]
                found = pd.read_csv(Path(out, "slides", str(slide), "nuclei.csv"))
                is_found = matched(marked, found, mpp)
                for kind, is_positive in KINDS.items():
                    own, called = marked["type"] == kind, found[found["dab_positive"] == is_positive]
                    sums[kind] += (
                        own.sum(),
                        is_found[own].sum(),
                        matched(marked[own], called, mpp).sum(),
                        len(called),
                    )
                errors.append(abs(index - 100 * (marked["type"] == "positive").mean()))
        for kind, (count, any_class, right, given) in sums.items():
            shares = any_class / count, right / count, 2 * right / (count + given)
            yield name, kind, f"{count:,.0f}", *(f"{share:.2f}" for share in shares), f"{np.mean(errors):.1f}"

    heading = "Set | Kind | Marked | Found | Found and rightly called | F1 | Error of the index"
    table(heading, (line for name in ("bcdata", "shidc") for line in lines(name)))


def matched(marked: pd.DataFrame, found: pd.DataFrame, mpp: float) -> np.ndarray:
    marked_um, found_um = (some[["x_px", "y_px"]].to_numpy(float) * mpp for some in (marked, found))
    return match_centres(marked_um, found_um, MATCHING_UM) >= 0


def stains(data: Path, every: int, _: Sequence[str]) -> None:
    """What real fields, and other stains painted on labelled ones, are taken for."""

    def verdict(rgb: np.ndarray, mpp: float) -> str:
        image = InspectedImage.of(np.ascontiguousarray(rgb), mpp, Settings(), to_segment=False)
        return "other" if image.stain_type.is_ruled_out(image.samples, image.glass) else image.stain_type.name

    counts = {name: Counter(verdict(*field) for field in fields) for name, fields in every_set(data, every)}
    for field in lossless_fields(data, 3 * every):
        for name, rgb in other_stains(*field):
            counts.setdefault(name, Counter())[verdict(rgb, 0.5)] += 1
    table(
        "Fields | H&E | H-DAB | Other", ((name, c["he"], c["hdab"], c["other"]) for name, c in counts.items())
    )


def painted_patterns(rgb: np.ndarray, labels: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Brown in each part of half of the cells of a 40x field."""
    away_px, nearest = ndimage.distance_transform_edt(labels == 0, return_indices=True)
    cells, inside, red = labels[tuple(nearest)], labels > 0, np.log10(245 / rgb[..., 0].clip(1)).clip(0)
    bodies = cells * (away_px < 24)
    is_stained = (np.random.default_rng(0).random(labels.max() + 1) < 0.5)[cells]
    texture = red / red[inside].mean()
    patterns = {
        "nuclei": 0.7 * inside * texture,
        "membranes": 1.0 * (ndimage.maximum_filter(bodies, 4) != ndimage.minimum_filter(bodies, 4)),
        "cytoplasm": 0.6 * (bodies > 0) * (1 - 0.85 * inside),
        "a collar of 1 um": 0.9 * (away_px <= 4) * (1 - 0.75 * inside),
    }
    blue = np.multiply.outer(0.45 * texture * (0.4 + 0.6 * inside), HAEMATOXYLIN)
    for name, brown in patterns.items():
        density = blue + np.multiply.outer(cv2.GaussianBlur(brown * is_stained, (0, 0), 1.2), DAB)
        yield name, (243 * 10**-density).astype(np.uint8)


def patterns(data: Path, every: int, overrides: Sequence[str]) -> None:
    """How much of the brown is found in nuclei, and which fields get no index."""
    fields = defaultdict(list, {"scikit-image's cytoplasmic stain": [immunohistochemistry()]})
    for name in ("bcdata", "shidc", "endonuke"):
        folder = data / "ihc" / name
        chosen = rows(folder)[:: every * (4 if name == "endonuke" else 1)]
        fields[name] = [at(rgb, mpp, 0.5) for rgb, mpp in read(folder, chosen)]
    for field in lossless_fields(data, 3 * every):
        for name, rgb in painted_patterns(*field):
            fields[f"painted on {name}"].append(at(rgb, 0.25, 0.5))

    def line(name: str) -> tuple[object, ...]:
        with TemporaryDirectory() as folder:
            paths = [Path(folder, f"{number}.png") for number in range(len(fields[name]))]
            for path, rgb in zip(paths, fields[name], strict=True):
                Image.fromarray(rgb).save(path)
            cohort = run(paths, 0.5, Path(folder, "out"), ["stain_type=hdab", *overrides])
        shares = cohort["dab_in_nuclei_percent"].quantile([0, 0.5, 1])
        return (
            name,
            len(cohort),
            " / ".join(f"{share:.0f}" for share in shares),
            cohort["h_score"].isna().sum(),
        )

    table("Brown | Fields | In nuclei, %: least / median / most | Given no index", map(line, fields))


def speed(data: Path, every: int, overrides: Sequence[str]) -> None:
    """A mosaic of H&E fields, beside the same nuclei painted as H-DAB. Each has the best of three runs."""
    fields = lossless_fields(data, every)
    stains = {"H&E": [rgb for rgb, _ in fields], "H-DAB": [next(painted_patterns(*one))[1] for one in fields]}
    seconds, cohorts = defaultdict(list), {}
    with TemporaryDirectory() as folder:
        for name, images in stains.items():
            mosaic = np.vstack(
                [np.hstack([images[(10 * y + x) % len(images)] for x in range(10)]) for y in range(10)]
            )
            save_slide(Path(folder, f"{name}.svs"), mosaic, 0.25)
        for turn, name in product(range(3), stains):
            before = sum(os.times()[2:4])
            cohorts[name] = run([Path(folder, f"{name}.svs")], 0.25, Path(folder, f"{name}{turn}"), overrides)
            seconds[name].append(sum(os.times()[2:4]) - before)
    facts = {name: cohort.iloc[0][["stain_type", "tissue_mm2", "nuclei"]] for name, cohort in cohorts.items()}
    table(
        "Taken for | mm2 | Nuclei | CPU s", ((*facts[name], f"{min(seconds[name]):.1f}") for name in stains)
    )


TABLES = {write.__name__: write for write in (scores, stains, patterns, speed)}


@click.command(help=__doc__)
@click.argument("name", type=click.Choice(list(TABLES)))
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--every", default=1, help="Use only every Nth field.")
@click.option("--set", "overrides", multiple=True, help="A setting of the runs.")
def main(name: str, data: Path, every: int, overrides: tuple[str, ...]) -> None:
    cv2.setNumThreads(1)
    TABLES[name](data, every, overrides)


if __name__ == "__main__":
    main()
