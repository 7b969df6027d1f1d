"""How much foreign tissue a model calls unknown, and how much of what it was taught.

    python benchmarks/tissue_unknown.py SKIN FIELDS

SKIN is OpenSlide's CMU-1-Small-Region.svs. FIELDS is a folder of 40x H&E fields of other organs, with an
index.csv (image, mpp).
"""

import csv
from pathlib import Path

import click
import cv2
import numpy as np
import simplejpeg
from PIL import Image

from nucleiflow.core.grid import ANALYSIS_MPP, Box
from nucleiflow.core.threads import limit_opencv
from nucleiflow.slides.slide import open_slide
from nucleiflow.slides.survey import find_glass
from nucleiflow.stain.density import STAINS, UNMIX, Glass, density_table
from nucleiflow.tissue.classes.model import TissueModel
from nucleiflow.tissue.classes.picture import Picture
from nucleiflow.tissue.classes.training import ClassExample, train
from nucleiflow.tissue.glass import estimate_glass
from nucleiflow.tissue.squares import SQUARE_PX
from nucleiflow.training.tissue_model import DEFAULT_WINDOW_SQUARES

SKIN_CLICKS = {
    "epidermis": [(1200, 870), (1185, 1890), (1230, 2250), (690, 2700), (1650, 2550)],
    "dermis": [(990, 1260), (930, 1620), (960, 2610), (1500, 2280), (1020, 2100)],
    "glass": [(300, 600), (360, 2100), (1950, 450), (2040, 1800), (1290, 510)],
}
# In squares: the torn, inked tip and the keratin, which the clicks do not teach.
UNTAUGHT_SKIN = (Box(0, 0, 45, 139), Box(55, 73, 118, 139))
STAIN_GAINS = {"pale": (0.6, 0.6), "dark": (1.4, 1.4), "blue": (1.3, 0.75), "pink": (0.7, 1.25)}
MOSAICS, MOSAIC_SQUARES, MOSAIC_CLASSES, PATCHES, CLICKS, MARGIN_SQUARES = 20, 64, 3, 6, 5, 2
MOSAIC_GLASS = (240.0, 240.0, 240.0)


def picture_of(rgb: np.ndarray, glass: Glass) -> Picture:
    return Picture(lambda box: rgb[box.slices], (rgb.shape[0], rgb.shape[1]), glass)


def trained_on(picture: Picture, squares: dict[str, np.ndarray]) -> TissueModel:
    """`squares` has the (row, column) of each class's clicks."""
    examples = [
        ClassExample(name, picture, Box(row, column, row + 1, column + 1), None)
        for name, places in squares.items()
        for row, column in places.tolist()
    ]
    return train(examples, "fourier", DEFAULT_WINDOW_SQUARES).model


def names_in(picture: Picture, model: TissueModel) -> np.ndarray:
    return np.array(model.mapped_classes)[picture.classify(Box(0, 0, *picture.shape), model) - 1]


def with_stains(rgb: np.ndarray, glass: Glass, haematoxylin: float, eosin: float) -> np.ndarray:
    mixing = UNMIX * (haematoxylin, eosin, (haematoxylin + eosin) / 2) @ STAINS
    return (10 ** -(density_table(glass)[np.arange(3), rgb] @ mixing) * glass).clip(0, 255).astype(np.uint8)


def at_20x(rgb: np.ndarray) -> np.ndarray:
    """A reduced 40x scan is sharper than a 20x scan, whose compression is also coarser on the tissue."""
    return simplejpeg.decode_jpeg(
        simplejpeg.encode_jpeg(cv2.GaussianBlur(rgb, (0, 0), 0.6), 70, "RGB", "420")
    )


def read_fields(folder: Path) -> list[np.ndarray]:
    fields = []
    for row in csv.DictReader((folder / "index.csv").read_text().splitlines()):
        rgb, factor = (
            np.asarray(Image.open(folder / row["image"]).convert("RGB")),
            float(row["mpp"]) / ANALYSIS_MPP,
        )
        fields.append(cv2.resize(rgb, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA))
    return fields


def score_skin(path: Path, fields: list[np.ndarray]) -> None:
    with open_slide(path, None) as slide:
        rgb, glass = slide.read_analysis(Box(0, 0, *slide.grid.shape)), find_glass(slide)
    picture = picture_of(rgb, glass)
    model = trained_on(
        picture, {name: np.array(xy)[:, ::-1] // SQUARE_PX for name, xy in SKIN_CLICKS.items()}
    )
    plain = names_in(picture, model)
    taught = (
        cv2.resize((rgb.min(2) < 225).astype(np.float32), plain.shape[::-1], interpolation=cv2.INTER_AREA)
        > 0.5
    )
    for box in UNTAUGHT_SKIN:
        taught[box.slices] = False
    looks = {"as taught": rgb} | {
        name: with_stains(rgb, glass, *gains) for name, gains in STAIN_GAINS.items()
    }
    for name, look in looks.items():
        found = names_in(picture_of(look, glass), model)[taught]
        changed = (found != plain[taught]) & (found != "unknown") & (plain[taught] != "unknown")
        click.echo(
            f"Skin, {name}: {np.mean(found == 'unknown'):.1%} unknown, {changed.mean():.1%} changed class"
        )
    maps = [names_in(picture_of(field, estimate_glass(field)), model) for field in fields]
    unknown = np.array([np.mean(found == "unknown") for found in maps])
    epidermis = np.mean([np.mean(found == "epidermis") for found in maps])
    click.echo(
        f"Other organs: {unknown.mean():.1%} unknown, {epidermis:.1%} "
        f"epidermis; {np.sum(unknown > 0.5)} of {len(maps)} fields are mostly unknown"
    )


def score_mosaics(fields: list[np.ndarray]) -> None:
    """Each mosaic has patches of three fields, which stand for classes, and five clicks in each."""
    rng, side_px, shares = np.random.default_rng(0), MOSAIC_SQUARES * SQUARE_PX, []
    for _ in range(MOSAICS):
        rows, columns = np.ogrid[:side_px, :side_px]
        distances = [(rows - y) ** 2 + (columns - x) ** 2 for y, x in rng.integers(0, side_px, (PATCHES, 2))]
        owners = np.argmin(distances, 0) % MOSAIC_CLASSES
        chosen = [fields[index] for index in rng.choice(len(fields), MOSAIC_CLASSES, replace=False)]
        mirrored = [np.pad(f, [(0, side_px), (0, side_px), (0, 0)], "symmetric") for f in chosen]
        rgb = np.choose(owners[..., None], [field[:side_px, :side_px] for field in mirrored])
        truth = owners[SQUARE_PX // 2 :: SQUARE_PX, SQUARE_PX // 2 :: SQUARE_PX].astype(np.uint8)
        near = np.ones((2 * MARGIN_SQUARES + 1,) * 2, np.uint8)
        border = cv2.morphologyEx(truth, cv2.MORPH_GRADIENT, near) > 0
        clicks = {
            str(k): rng.choice(np.argwhere((truth == k) & ~border), CLICKS) for k in range(MOSAIC_CLASSES)
        }
        model = trained_on(picture_of(rgb, MOSAIC_GLASS), clicks)
        fine, coarse = (names_in(picture_of(look, MOSAIC_GLASS), model) for look in (rgb, at_20x(rgb)))
        cases = (fine, ~border), (fine, border), (coarse, ~border)
        shares.append(
            [[np.mean(f[at] == truth[at].astype(str)), np.mean(f[at] == "unknown")] for f, at in cases]
        )
    for name, (right, unknown) in zip(
        ("inside", "at borders", "inside, at 20x"), np.mean(shares, 0), strict=True
    ):
        click.echo(f"Mosaics, {name}: {right:.1%} right, {unknown:.1%} unknown")


@click.command(help=__doc__)
@click.argument("skin", type=click.Path(exists=True, path_type=Path))
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
def main(skin: Path, folder: Path) -> None:
    limit_opencv()
    fields = read_fields(folder)
    score_skin(skin, fields)
    score_mosaics(fields)


if __name__ == "__main__":
    main()
