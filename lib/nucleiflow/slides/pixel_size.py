"""Which pixel size applies to a slide. It is never guessed."""

from nucleiflow.core.grid import Grid
from nucleiflow.slides.source import Source, UnsuitableError

# Outside this range, a header holds a screen's or printer's resolution, or the wrong unit.
PLAUSIBLE_MPP = (0.05, 20.0)
COARSEST_MPP = 1.5
MAX_SIDE_MM, MAX_AREA_MM2 = 160, 6000

_HOW_TO_SUPPLY = "Give the size in micrometres per pixel with --mpp, or in the sample sheet's mpp column."


def choose_grid(source: Source, mpp: float | None, sheet_mpp: float | None) -> tuple[Grid, str]:
    """Settles a slide's pixel size, or raises UnsuitableError.

    Args:
        source: The slide, with the size that it states.
        mpp: The setting, which stands in for a missing or implausible size.
        sheet_mpp: The sample sheet's, which overrides both.

    Returns:
        The slide's grid, and where the size came from: "sheet", "slide" or "setting".
    """
    # Formats keep a size as a fraction or in single precision. Rounded, all give the same grid.
    stated = [float(f"{size:.6g}") for size in source.mpp if size is not None]
    if sheet_mpp is not None:
        sizes, origin = [sheet_mpp], "sheet"
    elif stated and all(PLAUSIBLE_MPP[0] <= size <= PLAUSIBLE_MPP[1] for size in stated):
        sizes, origin = stated, "slide"
    elif mpp is not None:
        sizes, origin = [mpp], "setting"
    elif stated:
        raise UnsuitableError(f"its pixel size, {_in_words(stated)}, is implausible. {_HOW_TO_SUPPLY}")
    else:
        raise UnsuitableError(f"the file states no pixel size. {_HOW_TO_SUPPLY}")

    size = f"{_in_words(sizes)} (from the {origin})"
    correction = (
        "give the right one in the sample sheet's mpp column (--mpp does not replace a plausible size)"
        if origin == "slide"
        else "correct it"
    )
    if min(sizes) < PLAUSIBLE_MPP[0]:
        raise UnsuitableError(f"its pixel size, {size}, is implausible. {_HOW_TO_SUPPLY}")
    if max(sizes) > COARSEST_MPP:
        raise UnsuitableError(
            f"its pixel size, {size}, is too coarse for nuclei: the limit is {COARSEST_MPP}. "
            f"Scan at 20x or 40x, or if the size is wrong, {correction}."
        )
    grid = Grid(*source.levels[0].shape, sizes[0], sizes[-1])
    height_mm, width_mm = grid.height_px * grid.mpp_y / 1000, grid.width_px * grid.mpp_x / 1000
    if max(height_mm, width_mm) > MAX_SIDE_MM or height_mm * width_mm > MAX_AREA_MM2:
        raise UnsuitableError(
            f"at {size} it measures {width_mm:.0f} x {height_mm:.0f} mm, and the limits are {MAX_SIDE_MM} mm "
            f"a side and {MAX_AREA_MM2} mm2. Split the image, or if the pixel size is wrong, {correction}."
        )
    return grid, origin


def _in_words(sizes: list[float]) -> str:
    return " by ".join(dict.fromkeys(f"{size:.4g}" for size in reversed(sizes))) + " um/px"
