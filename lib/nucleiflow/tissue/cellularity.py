"""Whether stained tissue holds too few nuclei for its count to be believed."""

import math

import numpy as np

from nucleiflow.stain.density import Glass, density_table

# Nuclei for each mm2 of stain: next to none, and what the sparsest real tissue has.
FEWEST_PER_MM2, SPARSE_PER_MM2 = 100, 300
LEAST_STAIN_OD = 0.1  # of green
LEAST_STAINED_SHARE = 0.1  # so that a broad blank area, wrongly taken for tissue, is judged too
SMALLEST_DRAWN_MM2 = 1.0  # a smaller region may have been drawn round cartilage, colloid or a scar


def stained_share(samples: list[tuple[np.ndarray, np.ndarray]], glass: Glass) -> float:
    """How much of the tissue holds stain, from 0 to 1. Fat is mostly empty, and has few nuclei by nature.

    Args:
        samples: Patches of tissue, each as uint8 RGB and a mask of its analysed pixels.
        glass: The colour of the slide's glass.
    """
    is_stained = density_table(glass)[1] > LEAST_STAIN_OD
    greens = [rgb[::4, ::4, 1][mask[::4, ::4]] for rgb, mask in samples]
    stained = sum(np.count_nonzero(is_stained[green]) for green in greens)
    return round(stained / max(1, sum(map(len, greens))), 4)


def has_few_nuclei(nuclei: int, tissue_mm2: float, stained: float, *, in_regions: bool) -> bool:
    """Whether a count is next to nothing for its tissue, beyond what chance gives in a small area.

    Args:
        nuclei: How many were found.
        tissue_mm2: The area that they were counted in.
        stained: From `stained_share`.
        in_regions: Whether that area is only what the user drew.
    """
    if in_regions and tissue_mm2 < SMALLEST_DRAWN_MM2:
        return False
    stained_mm2 = tissue_mm2 * max(stained, LEAST_STAINED_SHARE)
    if_sparse = SPARSE_PER_MM2 * stained_mm2
    return nuclei < min(FEWEST_PER_MM2 * stained_mm2, if_sparse - 3 * math.sqrt(if_sparse))
