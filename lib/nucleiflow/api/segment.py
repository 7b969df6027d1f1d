"""`nucleiflow.segment`."""

import numpy as np

from nucleiflow.api.image import InspectedImage
from nucleiflow.core.masks import Masks
from nucleiflow.core.threads import one_blas_thread
from nucleiflow.errors import InputError
from nucleiflow.segmentation import type_head
from nucleiflow.settings import Settings


def segment(
    rgb: np.ndarray,
    mpp: float | tuple[float, float],
    method: str | None = None,
    settings: Settings | None = None,
) -> np.ndarray:
    """Finds the nuclei of an H&E or H-DAB image: those that the workflow finds in it, if saved as PNG.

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
    return find_nuclei(rgb, mpp, settings.model_copy(update={"method": method or settings.method}))[0]


@one_blas_thread()
def find_nuclei(
    rgb: np.ndarray, mpp: float | tuple[float, float], settings: Settings
) -> tuple[np.ndarray, np.ndarray, str]:
    """The labels that `segment` gives for `rgb`, `mpp` and `settings`; appearances, by id; and the stain."""
    image = InspectedImage.of(rgb, mpp, settings)
    grid, stain_type, parts, appearances = image.grid, image.stain_type.name, [], []
    segmenter = image.segmenter(image.fitted(settings), settings)
    for core in image.area.tiles(settings.tile_px):
        window = segmenter.window_around(core)
        found = segmenter.find(image.rgb[window.slices], image.area.mask(window), window, core)
        parts.append(found.masks.take(found.owned))
        appearances.append(found.appearance[found.owned])
    shape = grid.height_px, grid.width_px
    if not parts:
        head = type_head(image.stain_type.adapted(settings))
        return (
            np.zeros(shape, np.int32),
            np.empty((0, len(head.weights) if head else 0), np.uint8),
            stain_type,
        )
    masks = Masks(np.concatenate([p.boxes for p in parts]), np.concatenate([p.pixels for p in parts]))
    order = np.lexsort(masks.boxes.T[::-1])
    return masks.take(order).to_labels(shape), np.concatenate(appearances)[order], stain_type
