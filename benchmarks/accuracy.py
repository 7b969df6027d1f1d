"""Scores and costs of the methods, their stages and their members, as Markdown tables.

python benchmarks/accuracy.py methods|stages|members|robustness LABELLED_DIR [--every N] [--only PREFIX]...
"""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import cv2
import imagecodecs
import numpy as np
import yaml
from baseline import haematoxylin, otsu_and_watershed

from nucleiflow import segment
from nucleiflow.evaluation.fields import LabelledField, read_fields
from nucleiflow.evaluation.scores import mean_scores, score
from nucleiflow.settings import Settings

Method = Callable[[np.ndarray, float], np.ndarray]

STAGES: dict[str, dict[str, Any]] = {
    "everything": {},
    "Otsu as the only member": {"members": [{"kind": "otsu"}]},
    "no morphological pooling": {"cleaning_radii_um": [0], "hole_reach_um": 0},
    "one watershed": {"relief_smoothing_um": [0.5], "marker_spacings_um": [3]},
    "no SNEF/MDL": {"snef": False},
    "MDL without SNEF's ellipses": {"doubtful_misfit": 1},
}
MEMBERS = [
    "{kind: otsu}",
    "{kind: dual}",
    "{kind: kmeans, clusters: 3, nuclear: 1}",
    "{kind: kmeans, clusters: 4, nuclear: 2}",
    "{kind: kmeans, clusters: 6, nuclear: 3}",
    "{kind: gmm, clusters: 3, nuclear: 1}",
    "{kind: gmm, clusters: 6, nuclear: 3, update_means: false}",
    "{kind: gmm, clusters: 6, nuclear: 3, update_means: false, tied: true}",
    "{kind: fcm, clusters: 3, nuclear: 1}",
    "{kind: spatial_fcm, clusters: 3, nuclear: 1}",
    "{kind: sdwfcm, clusters: 3, nuclear: 1, neighbours: 8}",
    "{kind: sdwfcm, clusters: 3, nuclear: 1, neighbours: 24}",
    "{kind: sdwfcm, clusters: 3, nuclear: 2, neighbours: 24}",
    "{kind: dictionary}",
    "{kind: level_set}",
    "{kind: mean_shift, merging: fisher}",
    "{kind: mean_shift, merging: mdl}",
]


def ours(method: str, **recipe: Any) -> Method:
    """`segment` with `method`, and with `recipe` as changes to its recipe."""
    settings = Settings.model_validate({"method": method, "segmentation": {method: recipe}})
    return lambda rgb, mpp: segment(rgb, mpp, settings=settings)


def after(change: Callable[[np.ndarray], np.ndarray]) -> Method:
    """The default method, on the image that `change` makes of each field."""
    return lambda rgb, mpp: segment(change(rgb), mpp)


def restained(strength: float) -> Method:
    """The default method, with optical density multiplied by `strength` first."""
    return after(lambda rgb: np.rint(255 * (rgb / 255) ** strength).astype(np.uint8))


def hue_shifted(degrees: float) -> Method:
    """The default method, with hue turned by `degrees` first."""

    def shift(rgb: np.ndarray) -> np.ndarray:
        hsv = cv2.cvtColor(rgb.astype(np.float32), cv2.COLOR_RGB2HSV)
        hsv[..., 0] = (hsv[..., 0] + degrees) % 360
        return np.rint(cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB)).astype(np.uint8)

    return after(shift)


def at_20x(rgb: np.ndarray, mpp: float) -> np.ndarray:
    """Segments `rgb` at half its size if `mpp` is that of 40x, and enlarges the labels again."""
    if mpp > 0.3:
        return segment(rgb, mpp)
    labels = segment(cv2.resize(rgb, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA), 2 * mpp)
    return labels.repeat(2, 0).repeat(2, 1)


def rows_of(table: str) -> dict[str, Method]:
    """The methods that `table` compares, by the title of their row."""
    if table == "methods":
        return {
            "hybrid": ours("hybrid"),
            "the network alone": ours("hybrid", members=[{"kind": "network"}], darkness_weight=0, snef=False),
            "hybrid without classical votes": ours(
                "hybrid", members=[{"kind": "network"}], darkness_weight=0
            ),
            "classical": ours("classical"),
            "Otsu and watershed": lambda rgb, mpp: otsu_and_watershed(haematoxylin(rgb)),
        }
    if table == "stages":
        return {name: ours("classical", **recipe) for name, recipe in STAGES.items()}
    if table == "members":
        return {f"`{member}`": ours("classical", members=[yaml.safe_load(member)]) for member in MEMBERS}
    return {
        "unchanged": ours("hybrid"),
        "optical density x0.6": restained(0.6),
        "optical density x1.4": restained(1.4),
        "hue -15 degrees": hue_shifted(-15),
        "hue +15 degrees": hue_shifted(15),
        "JPEG quality 50": after(
            lambda rgb: imagecodecs.jpeg8_decode(imagecodecs.jpeg8_encode(rgb, level=50))
        ),
        "20x in place of 40x": at_20x,
    }


def measured(method: Method, fields: list[LabelledField]) -> str:
    """The scores and the cost of `method` on `fields`, as part of a Markdown row."""
    method(fields[0].read()[0], fields[0].mpp)  # loads the kernels
    scores, seconds, area_mm2, nuclei = [], 0.0, 0.0, 0
    for field in fields:
        rgb, truth = field.read()
        start = time.process_time()
        labels = method(rgb, field.mpp)
        seconds += time.process_time() - start
        area_mm2 += truth.size * (field.mpp / 1000) ** 2
        nuclei += int(labels.max())
        scores.append(score(truth, labels))
    mean = mean_scores(scores)
    cells = [f"{value:.3f}" for value in (mean.dice, mean.aji, mean.pq, mean.f1)]
    return " | ".join([*cells, f"{mean.area_bias:+.1%}", f"{nuclei:,}", f"{seconds / area_mm2:.2f}"])


@click.command(help=__doc__)
@click.argument("table", type=click.Choice(["methods", "stages", "members", "robustness"]))
@click.argument("folder", type=Path)
@click.option("--every", default=1, help="Take every Nth field.")
@click.option("--only", multiple=True, help="Take the fields whose names begin so.")
def main(table: str, folder: Path, every: int, only: tuple[str, ...]) -> None:
    fields = [field for field in read_fields(folder) if field.image.name.startswith(only or "")][::every]
    print("| | Dice | AJI | PQ | F1 | Area bias | Nuclei | CPU s/mm² |\n" + "| --- " * 8 + "|")
    for name, method in rows_of(table).items():
        print(f"| {name} | {measured(method, fields)} |", flush=True)


if __name__ == "__main__":
    main()
