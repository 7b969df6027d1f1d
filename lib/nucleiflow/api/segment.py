"""`nucleiflow.segment`."""

import numpy as np

from nucleiflow.api.image import InspectedImage
from nucleiflow.core.masks import Masks
from nucleiflow.errors import InputError
from nucleiflow.segmentation import Segmenter, fit, window_around
from nucleiflow.settings import Settings


def segment(
    rgb: np.ndarray,
    mpp: float | tuple[float, float],
    method: str | None = None,
    settings: Settings | None = None,
) -> np.ndarray:
    """Finds the nuclei of an H&E image: those that the workflow finds in the same image saved as PNG.

    Args:
        rgb: 8-bit, of shape (height, width, 3). An alpha channel is ignored.
        mpp: Micrometres per pixel: one number, or a (y, x) pair.
        method: `"hybrid"` or `"classical"`. By default that of `settings`, or else `"hybrid"`.
        settings: Any other settings, as the workflow takes them.

    Returns:
        An int32 image of the same height and width: 0 for background, and ids from 1, top to bottom.

    Raises:
        InputError: An argument, or a file that the settings name, cannot be used.
    """
    settings = settings or Settings()
    if method not in (None, "hybrid", "classical"):
        raise InputError(f"method is {method!r}. Pass 'hybrid' or 'classical'.")
    settings = settings.model_copy(update={"method": method or settings.method})
    image = InspectedImage.of(rgb, mpp, settings.slide)
    grid, parts = image.grid, []
    segmenter = Segmenter(fit(image.samples, image.glass, grid, settings), settings, grid)
    for core in image.area.tiles(settings.tile_px):
        window = window_around(core, grid)
        found = segmenter.find(image.rgb[window.slices], image.area.mask(window), window, core)
        parts.append(found.masks.take(found.owned))
    shape = grid.height_px, grid.width_px
    if not parts:
        return np.zeros(shape, np.int32)
    masks = Masks(np.concatenate([p.boxes for p in parts]), np.concatenate([p.pixels for p in parts]))
    return masks.take(np.lexsort(masks.boxes.T[::-1])).to_labels(shape)
