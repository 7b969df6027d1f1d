"""How the area of tissue and the count bear colour casts, ink and blur, on a small real slide.

python benchmarks/tissue.py SLIDE [--mpp MPP]
"""

import itertools
from pathlib import Path

import click
import cv2
import numpy as np
from scipy import ndimage

import nucleiflow
from nucleiflow.api.image import InspectedImage
from nucleiflow.core.grid import ANALYSIS_MPP, Box
from nucleiflow.settings import Settings
from nucleiflow.settings.slide import SlideSettings
from nucleiflow.slides.slide import open_slide
from nucleiflow.tissue import focus
from nucleiflow.tissue.area import PIXEL_MM2

INKS = {
    "green": (45, 170, 140),
    "purple": (125, 60, 160),
    "lilac": (185, 150, 215),
    "faint red": (240, 170, 175),
    "very faint red": (242, 205, 207),
    "grey": (150, 146, 142),
}
STROKE_PX = 440


def inspected(rgb: np.ndarray) -> InspectedImage:
    return InspectedImage.of(rgb, ANALYSIS_MPP, Settings())


def traced_mm2(image: InspectedImage) -> float:
    """By another way: the pixels that glass from outside cannot reach, less specks."""
    stained = (image.rgb < 0.89 * np.array(image.glass)).any(2)
    return float(ndimage.binary_opening(ndimage.binary_fill_holes(stained), iterations=2).sum() * PIXEL_MM2)


def casts(image: InspectedImage) -> None:
    changes = {
        gains: inspected(cv2.transform(image.rgb, np.diag(gains))).area.total.tissue_mm2
        / image.area.total.tissue_mm2
        - 1
        for gains in itertools.product((0.9, 0.95, 1, 1.05, 1.1), repeat=3)
    }
    for title, kept in (("one channel", 2), ("any channels", 0)):
        worst = max((gains for gains in changes if gains.count(1) >= kept), key=lambda g: abs(changes[g]))
        click.echo(
            f"Casts of up to 10% in {title} move the area by at most {changes[worst]:+.1%}, at {worst}"
        )


def inks(image: InspectedImage) -> None:
    height, width = image.rgb.shape[:2]
    band = cv2.line(
        np.zeros((height, width), np.float32), (0, height * 7 // 8), (width, height // 2), 1, STROKE_PX
    )
    under, amount = band > 0, cv2.blur(band, (41, 41))[..., None]
    far = ndimage.distance_transform_edt(~under) > 200
    click.echo("\nInk: analysed glass under it, analysed tissue under it, tissue lost over 100 um from it")
    for name, colour in INKS.items():
        kept = inspected((image.rgb * (np.array(colour) / 243) ** amount).astype(np.uint8)).analysed
        shares = kept[under & ~image.analysed], kept[under & image.analysed], ~kept[far & image.analysed]
        click.echo(f"{name:<15}" + "".join(f"{share.mean():6.0%}" for share in shares))


def blurs(image: InspectedImage) -> None:
    click.echo("\nGaussian blur: change of the count, median sharpness, share out of focus")
    count = nucleiflow.segment(image.rgb, ANALYSIS_MPP).max()
    on_tissue = image.analysed[:: focus.ZONE_PX, :: focus.ZONE_PX]
    for sigma_um in (0.5, 0.75, 1, 1.5, 2.5, 7):
        rgb = cv2.GaussianBlur(image.rgb, (0, 0), sigma_um / ANALYSIS_MPP)
        sums = focus.contrast_sums(rgb, image.grid).astype(np.float32)
        sharpness, blurred = (
            layer[on_tissue] for layer in focus.judge(sums, SlideSettings().focus_threshold)
        )
        change = nucleiflow.segment(rgb, ANALYSIS_MPP).max() / count - 1
        click.echo(f"{sigma_um:4} um {change:+6.0%} {np.nanmedian(sharpness):6.2f} {blurred.mean():6.0%}")


@click.command(help=__doc__)
@click.argument("path", type=click.Path(exists=True, path_type=Path))
@click.option("--mpp", type=float)
def main(path: Path, mpp: float | None) -> None:
    with open_slide(path, mpp) as slide:
        image = inspected(slide.read_analysis(Box(0, 0, *slide.grid.shape)))
    click.echo(f"Tissue: {image.area.total.tissue_mm2:.3f} mm2; traced in pixels, {traced_mm2(image):.3f}")
    casts(image)
    inks(image)
    blurs(image)


if __name__ == "__main__":
    main()
