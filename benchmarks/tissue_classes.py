"""The accuracy of tissue classes on slides that the model has not seen, and the cost of classifying.

    python benchmarks/tissue_classes.py TILES [--texture glcm] [--slide SLIDE]

TILES is Kather et al.'s 2016 collection at 0.5 um/px, with an index.csv (image, tissue, case). Each slide is
left out in turn. A tile is taught by a click at its centre, and all its squares are scored.
"""

import tempfile
import time
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import get_args

import click
import numpy as np
import pandas as pd
from PIL import Image

from nucleiflow.core.grid import Box
from nucleiflow.core.threads import limit_opencv
from nucleiflow.settings import Settings
from nucleiflow.steps import stage_folders
from nucleiflow.steps.classify import classify
from nucleiflow.steps.inspect import inspect
from nucleiflow.steps.tile import tile
from nucleiflow.stores.job import SlideJob
from nucleiflow.stores.tissue_classes import load_classes
from nucleiflow.tissue.classes.model import TissueModel
from nucleiflow.tissue.classes.picture import Picture
from nucleiflow.tissue.classes.training import ClassExample, train
from nucleiflow.tissue.classes.windows import Texture
from nucleiflow.training.tissue_model import DEFAULT_WINDOW_SQUARES

SIDE_PX, CENTRE, GLASS = 144, Box(4, 4, 5, 5), (243.0, 243.0, 243.0)  # nine whole squares
CLICKS, DRAWS = 5, 2
TWO_CLASSES = ["stroma", "tumor"]


class Tile(Picture):
    """Many models classify each tile, so its features are kept."""

    features = cache(Picture.features)


def read_tiles(folder: Path) -> pd.DataFrame:
    def picture(name: str) -> Picture:
        rgb = np.asarray(Image.open(folder / name))
        return Tile(lambda box: rgb[box.slices], (SIDE_PX, SIDE_PX), GLASS)

    tiles = pd.read_csv(folder / "index.csv")
    return tiles.assign(picture=tiles.image.map(picture))


def lessons(others: pd.DataFrame, rng: np.random.Generator) -> Iterator[tuple[str, pd.DataFrame]]:
    """Each way of teaching from the tiles of the `others` slides, with the tiles that it clicks."""

    def clicked(tiles: pd.DataFrame) -> pd.DataFrame:
        plentiful = tiles.groupby("tissue").filter(lambda own: len(own) >= 2 * CLICKS)
        return plentiful.groupby("tissue").sample(CLICKS, random_state=rng)

    yield "all tiles of nine slides", others.sort_values("case", kind="stable")
    for case in rng.choice(others.case.unique(), DRAWS, replace=False):
        yield "five clicks among nine slides", clicked(others)
        yield "five clicks on one slide", clicked(others[others.case == case])
    one = others[others.case == case]
    yield "the same, stroma and tumour only", clicked(one[one.tissue.isin(TWO_CLASSES)])
    yield "stroma and tumour among nine slides", clicked(others[others.tissue.isin(TWO_CLASSES)])


def trained_on(tiles: pd.DataFrame, texture: Texture) -> TissueModel:
    examples = [ClassExample(*pair, CENTRE, None) for pair in zip(tiles.tissue, tiles.picture, strict=True)]
    return train(examples, texture, DEFAULT_WINDOW_SQUARES).model


def verdicts(tiles: pd.DataFrame, model: TissueModel) -> pd.DataFrame:
    """The shares of each tile's squares that are right and unknown, and whether its commonest is right."""
    names, whole = np.array(["", *model.mapped_classes]), Box(0, 0, *tiles.picture.iloc[0].shape)
    codes = np.array([picture.classify(whole, model).ravel() for picture in tiles.picture])
    return tiles.assign(
        right=(names[codes] == tiles.tissue.to_numpy(str)[:, None]).mean(1),
        unknown=(names[codes] == "unknown").mean(1),
        tile_right=names[[np.bincount(own).argmax() for own in codes]] == tiles.tissue,
        taught=tiles.tissue.isin(model.classes),
    )


def summary(results: pd.DataFrame) -> dict[str, float]:
    """Percentages of area, but for `tiles`. Unknown counts as wrong where the class was taught."""
    taught = results[results.taught]
    recalls = taught.groupby("tissue").right.mean()
    shares = {
        "accuracy": taught.right.mean(),
        "balanced": recalls.mean(),
        "tiles": taught.tile_right.mean(),
        "slides 06 to 10": taught[taught.case.str[-2:] > "05"].right.mean(),
        "taught, unknown": taught.unknown.mean(),
        "untaught, unknown": results[~results.taught].unknown.mean(),
    }
    return {name: 100 * share for name, share in (shares | recalls.to_dict()).items()}


def seconds_per_mm2(slide: Path, model: TissueModel) -> float:
    with tempfile.TemporaryDirectory() as temporary:
        path = Path(temporary, "model.json")
        path.write_text(model.model_dump_json())
        settings = Settings.model_validate({"method": "classical", "tissue_classes": {"model": path}})
        job = SlideJob(slide.stem, slide, settings, stage_folders(path.parent), path.parent / "scratch")
        inspect(job)
        tile(job)
        start = time.process_time()
        classify(job)
        seconds, classes = time.process_time() - start, load_classes(job)
    assert classes
    return seconds / sum(classes.area_mm2.values())


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
@click.option("--texture", type=click.Choice(get_args(Texture)), default="fourier", show_default=True)
@click.option(
    "--slide", type=click.Path(exists=True, path_type=Path), help="Only time classifying this slide."
)
def main(folder: Path, texture: Texture, slide: Path | None) -> None:
    limit_opencv()
    tiles, rng = read_tiles(folder), np.random.default_rng(0)
    if slide:
        start = time.process_time()
        model = trained_on(tiles.groupby("tissue").head(CLICKS), texture)
        click.echo(f"Training on {CLICKS} clicks a class: {time.process_time() - start:.1f} CPU s")
        click.echo(f"Classifying: {seconds_per_mm2(slide, model):.3f} CPU s/mm2")
        return
    results = pd.concat(
        verdicts(held_out, trained_on(taught, texture)).assign(lesson=lesson)
        for case, held_out in tiles.groupby("case")
        for lesson, taught in lessons(tiles[tiles.case != case], rng)
    )
    table = pd.DataFrame({lesson: summary(own) for lesson, own in results.groupby("lesson", sort=False)})
    click.echo(table.T.round(1).to_string(na_rep=""))


if __name__ == "__main__":
    main()
