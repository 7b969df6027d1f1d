"""Draws haematoxylin and eosin as two maps of concentration, and shines light through them."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from nucleiflow.demo.layout import Tissue, draw_layout, noise

GLASS = (243, 241, 244)
# As scanners see them: eosin absorbs more red and blue than in Ruifrok and Johnston's pure dye.
_HAEMATOXYLIN, _EOSIN = np.array([[0.60, 0.73, 0.33], [0.17, 0.88, 0.44]], np.float32)


class Population(NamedTuple):
    """How the nuclei of one kind of tissue look. `elongation` is the long axis over the short."""

    spacing_um: float
    radius_um: float
    elongation: float
    haematoxylin_od: float


_POPULATIONS = {
    Tissue.STROMA: Population(27, 2.8, 2.6, 0.72),
    Tissue.EPITHELIUM: Population(12.5, 4.0, 1.35, 0.55),
    Tissue.LYMPHOCYTES: Population(7.8, 2.7, 1.1, 0.95),
}


def draw_field(
    shape: tuple[int, int] = (256, 256),
    mpp: float = 0.5,
    seed: int = 0,
    *,
    tissue: Tissue | np.ndarray | None = None,
    nuclei: bool = True,
    haematoxylin: float = 1.0,
    eosin: float = 1.0,
    nucleus_scale: float = 1.0,
    blur_um: float = 0.25,
) -> tuple[np.ndarray, np.ndarray]:
    """Draws a field of H&E.

    Args:
        shape: Height and width, in pixels.
        mpp: Micrometres per pixel.
        seed: The same seed gives the same drawing.
        tissue: One kind, a kind for each pixel, or None for a mixture without glass.
        nuclei: Whether to draw any.
        haematoxylin: A factor on that stain's strength.
        eosin: Likewise.
        nucleus_scale: A factor on each nucleus's radius.
        blur_um: The deviation of the Gaussian blur.

    Returns:
        The uint8 RGB pixels, and the int32 id of the nucleus at each, or 0.
    """
    layout = draw_layout(shape, mpp, seed) if tissue is None else np.broadcast_to(tissue, shape)
    rng = np.random.default_rng([seed, 1])
    # Collagen, and the cells between its fibres, follow the contours of this relief.
    relief_um = 45 * noise(rng, shape, 170 / mpp) + mpp * np.arange(shape[0], dtype=np.float32)[:, None]
    blue, pink = _matrix(rng, layout, relief_um, mpp)

    labels, ink = np.zeros(shape, np.int32), np.zeros(shape, np.float32)
    for kind, population in _POPULATIONS.items() if nuclei else ():
        population = population._replace(radius_um=population.radius_um * nucleus_scale)
        _add_nuclei(rng, labels, ink, layout == kind, relief_um, population, mpp)
    inside = labels > 0
    chromatin = 1 + 0.17 * noise(rng, shape, 0.9 / mpp) + 0.08 * noise(rng, shape, 2.5 / mpp)
    blue = np.where(inside, ink * chromatin, blue) * np.float32(haematoxylin)
    pink = np.where(inside, np.float32(0.16), pink) * np.float32(eosin)

    blue, pink = (
        ndimage.gaussian_filter(stain.clip(0), blur_um / mpp, truncate=2.5) for stain in (blue, pink)
    )
    grain = rng.standard_normal(shape, np.float32)
    channels = [
        glass * np.exp(-2.303 * (blue * h + pink * e)) + grain
        for glass, h, e in zip(GLASS, _HAEMATOXYLIN, _EOSIN, strict=True)
    ]
    return np.dstack([channel.clip(0, 255).astype(np.uint8) for channel in channels]), labels


def _matrix(
    rng: np.random.Generator, layout: np.ndarray, relief_um: np.ndarray, mpp: float
) -> tuple[np.ndarray, np.ndarray]:
    """The haematoxylin and eosin of everything but nuclei."""
    shape = layout.shape
    speckle, mottle = noise(rng, shape, 1.3 / mpp), noise(rng, shape, 7 / mpp)
    wavy_um = relief_um + 1.6 * noise(rng, shape, 14 / mpp)
    fibres = np.sin(1.1 * wavy_um) * (0.7 + 0.3 * mottle) + 0.6 * np.sin(2.7 * wavy_um + mottle)
    cytoplasm = 1 + 0.14 * speckle + 0.14 * mottle
    texture = np.where(layout == Tissue.STROMA, 1 + 0.3 * fibres + 0.1 * speckle + 0.1 * mottle, cytoplasm)
    if (fat := layout == Tissue.FAT).any():
        texture[fat] *= _fat_walls(rng, fat, mpp)[fat]
    blue = np.array([0, 0.05, 0.15, 0.12, 0.06], np.float32)[layout]
    pink = np.array([0, 0.30, 0.22, 0.15, 0.30], np.float32)[layout]
    return blue * texture, pink * texture


def _fat_walls(rng: np.random.Generator, fat: np.ndarray, mpp: float) -> np.ndarray:
    """1 on the thin walls between fat cells, and nearly 0 inside them."""
    elsewhere = np.ones(fat.shape, bool)
    elsewhere[tuple(_scatter(rng, fat.shape, 42 / mpp, 0.25).astype(int).T)] = False
    rows, columns = ndimage.distance_transform_edt(elsewhere, return_distances=False, return_indices=True)
    cell = np.where(fat, rows * fat.shape[1] + columns, -1)
    walls = (cell != np.roll(cell, 1, 0)) | (cell != np.roll(cell, 1, 1))
    nearness = ndimage.uniform_filter(walls.astype(np.float32), round(2.5 / mpp) | 1) * (2.5 / mpp)
    return (ndimage.uniform_filter(nearness, round(2 / mpp) | 1) * 3 - 1.7).clip(0.02, 1)


def _scatter(
    rng: np.random.Generator, shape: tuple[int, ...], spacing_px: float, jitter: float
) -> np.ndarray:
    """(y, x) of a shaken hexagonal lattice, in random order."""
    rows, columns = np.mgrid[: int(shape[0] / spacing_px / 0.87) + 1, : int(shape[1] / spacing_px) + 1]
    points = np.stack([(rows + 0.5) * 0.87, columns + 0.25 + rows % 2 / 2], -1).reshape(-1, 2)
    points = rng.permutation((points + rng.normal(0, jitter, points.shape)) * spacing_px)
    return points[((points >= 0) & (points < shape)).all(1)]


def _add_nuclei(
    rng: np.random.Generator,
    labels: np.ndarray,
    ink: np.ndarray,
    where: np.ndarray,
    relief_um: np.ndarray,
    population: Population,
    mpp: float,
) -> None:
    """Paints ids and haematoxylin. Nuclei may touch; one that would be much hidden is left out."""
    centres = _scatter(rng, labels.shape, population.spacing_um / mpp, 0.16)
    count = int(labels.max())
    for y, x in centres[where[tuple(centres.astype(int).T)]]:
        size, stretch, darkness, twist, bulge = rng.normal(0, 1, 5).clip(-2, 2)
        radius_px = population.radius_um / mpp * (1 + 0.11 * size)
        ratio = (1 + (population.elongation - 1) * (1 + 0.3 * stretch)) ** 0.5
        reach = int(1.2 * radius_px * ratio) + 2
        window = np.s_[max(int(y) - reach, 0) : int(y) + reach, max(int(x) - reach, 0) : int(x) + reach]
        slope = relief_um[window]
        angle = (
            np.arctan2(slope[0, 0] - slope[0, -1], slope[-1, 0] - slope[0, 0])
            + twist / population.elongation**2
        )
        rows = np.arange(slope.shape[0])[:, None] + (window[0].start + 0.5 - y)
        columns = np.arange(slope.shape[1]) + (window[1].start + 0.5 - x)
        turned = (columns + 1j * rows) * (np.exp(-1j * angle) / radius_px)
        along, across = turned.real / ratio, turned.imag * ratio
        outward = along**2 + (across * (1 + 0.08 * bulge * along) + 0.1 * twist * along**2) ** 2
        whole = outward < 1
        free = whole & (labels[window] == 0)
        if np.count_nonzero(free) > max(0.92 * np.count_nonzero(whole), 3):
            count += 1
            labels[window][free] = count
            # Chromatin gathers under the nuclear membrane.
            ink[window][free] = (
                population.haematoxylin_od * (1 + 0.1 * darkness) * (0.9 + 0.3 * outward[free] ** 3)
            )
