"""The error of area percentages on mosaics of real textures, and the cost of classifying.

    python benchmarks/tissue_classes.py FIELDS [--slide SLIDE]

FIELDS is a folder of H&E fields with an index.csv (image, mpp). Each mosaic holds three of them.
"""

import csv
import json
import tempfile
import time
from pathlib import Path
from typing import get_args

import click
import cv2
import numpy as np

from nucleiflow.core.grid import ANALYSIS_MPP
from nucleiflow.demo import save_slide
from nucleiflow.settings import Settings
from nucleiflow.steps import stage_folders
from nucleiflow.steps.classify import classify
from nucleiflow.steps.inspect import inspect
from nucleiflow.steps.tile import tile
from nucleiflow.stores.job import SlideJob
from nucleiflow.stores.tissue_classes import load_classes
from nucleiflow.tissue.classes.model import Texture
from nucleiflow.training.tissue_model import train_model

SIDE_PX, CLASSES, PATCHES, POINTS = 1024, 3, 6, 5
POINT_MARGIN_UM = 16  # nobody clicks on a border


def read_textures(folder: Path) -> list[np.ndarray]:
    """Each field at the analysis resolution, mirrored to a mosaic's size."""
    textures = []
    for row in csv.DictReader((folder / "index.csv").read_text().splitlines()):
        rgb, factor = (
            cv2.imread(str(folder / row["image"]), cv2.IMREAD_COLOR_RGB),
            float(row["mpp"]) / ANALYSIS_MPP,
        )
        assert rgb is not None, row["image"]
        small = cv2.resize(rgb, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)
        textures.append(
            np.pad(small, [(0, SIDE_PX), (0, SIDE_PX), (0, 0)], "symmetric")[:SIDE_PX, :SIDE_PX].copy()
        )
    return textures


def write_mosaic(folder: Path, textures: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """Writes mosaic.svs and points.geojson, and returns each class's true percentage."""
    rows, columns = np.ogrid[:SIDE_PX, :SIDE_PX]
    distances = [(rows - y) ** 2 + (columns - x) ** 2 for y, x in rng.integers(0, SIDE_PX, (PATCHES, 2))]
    truth = np.argmin(distances, 0) % CLASSES
    chosen = [textures[index] for index in rng.choice(len(textures), CLASSES, replace=False)]
    save_slide(folder / "mosaic.svs", np.choose(truth[..., None], chosen), ANALYSIS_MPP)
    features = []
    for code in range(CLASSES):
        depth_um = cv2.distanceTransform((truth == code).view(np.uint8), cv2.DIST_L2, 3) * ANALYSIS_MPP
        points = rng.choice(np.argwhere(depth_um > POINT_MARGIN_UM), POINTS)[:, ::-1].tolist()
        geometry = {"type": "MultiPoint", "coordinates": points}
        features.append(
            {"type": "Feature", "geometry": geometry, "properties": {"classification": str(code)}}
        )
    (folder / "points.geojson").write_text(json.dumps(features))
    return 100 * np.bincount(truth.ravel()) / truth.size


def prepared_job(slide: Path, folder: Path, model: Path) -> SlideJob:
    settings = Settings.model_validate({"method": "classical", "tissue_classes": {"model": model}})
    job = SlideJob(slide.stem, slide, settings, stage_folders(folder), folder / "scratch")
    inspect(job)
    tile(job)
    return job


def timed_areas(job: SlideJob) -> tuple[np.ndarray, float]:
    start = time.process_time()
    classify(job)
    seconds, classes = time.process_time() - start, load_classes(job)
    assert classes
    return np.array(list(classes.area_mm2.values())), seconds


@click.command(help=__doc__)
@click.argument("fields", type=click.Path(exists=True, path_type=Path))
@click.option(
    "--slide", type=click.Path(exists=True, path_type=Path), help="Also time classifying this slide."
)
@click.option("--mosaics", default=30, show_default=True)
@click.option("--seed", default=1000, show_default=True)
def main(fields: Path, slide: Path | None, mosaics: int, seed: int) -> None:
    textures = read_textures(fields)
    errors: dict[Texture, list[float]] = {texture: [] for texture in get_args(Texture)}
    with tempfile.TemporaryDirectory() as temporary:
        model = Path(temporary, "model.json")
        for number in range(mosaics):
            folder = Path(tempfile.mkdtemp(dir=temporary))
            truth = write_mosaic(folder, textures, np.random.default_rng(seed + number))
            job = prepared_job(folder / "mosaic.svs", folder, model)
            for texture, found in errors.items():
                train_model([(job.path, folder / "points.geojson")], model, texture)
                areas, _ = timed_areas(job)
                # Meschino's measure: the distance between the percentages, over the greatest possible.
                found.append(float(np.linalg.norm(100 * areas / areas.sum() - truth) / CLASSES**0.5))

        large = prepared_job(slide, Path(temporary), model) if slide else job
        for texture, found in errors.items():
            train_model([(job.path, folder / "points.geojson")], model, texture)
            areas, seconds = timed_areas(large)
            click.echo(
                f"{texture}: mean error {np.mean(found):.1f}%, worst {max(found):.1f}%; "
                f"{seconds / areas.sum():.3f} CPU s/mm2 on {areas.sum():.1f} mm2"
            )


if __name__ == "__main__":
    main()
