"""What inspecting and tiling find out about a slide, and the columns of cohort.csv that say so."""

from typing import Any, Literal

import numpy as np
from pydantic import BaseModel

from nucleiflow.core.grid import Grid
from nucleiflow.segmentation import Fitted
from nucleiflow.slides.compression import is_overcompressed
from nucleiflow.stain.density import H_AND_E, Glass
from nucleiflow.stain.reference import StainReference
from nucleiflow.tissue import squares as bits
from nucleiflow.tissue.area import AnalysedArea
from nucleiflow.tissue.squares import has
from nucleiflow.tissue.staining import Staining

FLAGGED_INK_MM2, FLAGGED_BLUR_SHARE, FLAGGED_FOLD_SHARE = 0.02, 0.05, 0.02
LEAST_USABLE_SHARE = 1 / 3


class Findings(BaseModel):
    """Nothing here is copied from the slide's header but its geometry."""

    format: Literal[3] = 3
    grid: Grid
    mpp_source: str
    origin_px: tuple[int, int]
    other_scenes: int
    glass: Glass
    inked_tissue_mm2: float
    stain_type: str
    is_other_stain: bool
    staining: Staining
    has_doubtful_colours: bool
    compression_quality: int | None
    stained_share: float
    fitted: Fitted
    annotations: list[tuple[str, str, str, bool]]  # the geometry is WKB, in hexadecimal
    unused_shapes: str
    overview_step: int  # squares for each pixel of overview.png
    focus: float | None = None  # this, and the map's blurred and damaged squares, come from `tile`
    brown_od_um2: float | None = None  # likewise, where there is DAB

    def columns(self, area: AnalysedArea) -> dict[str, Any]:
        """The slide's columns in cohort.csv that need no nuclei, given its analysed `area`."""
        areas, dyes = _areas_mm2(area), self.staining.reference.dyes
        section_mm2 = areas["tissue"] + (0 if area.region_map.restricted else self.inked_tissue_mm2)
        flags = {
            f"not_{self.stain_type}": self.is_other_stain,
            "doubtful_colours": self.has_doubtful_colours,
            "compressed": is_overcompressed(self.compression_quality),
            "no_tissue": not areas["tissue"],
            "ink": areas["ink"] > FLAGGED_INK_MM2,
            "out_of_focus": areas["out_of_focus"] > FLAGGED_BLUR_SHARE * areas["tissue"],
            "folds": areas["fold"] > FLAGGED_FOLD_SHARE * areas["tissue"],
            "little_usable": areas["usable"] < LEAST_USABLE_SHARE * section_mm2,
            "damaged": areas["damaged"] > 0,
            "other_scenes": self.other_scenes > 0,
            "shapes_unused": bool(self.unused_shapes),
        }
        return {
            **{f"{name}_mm2": round(area_mm2, 6) for name, area_mm2 in areas.items()},
            "stain_type": "other" if self.is_other_stain else self.stain_type,
            "analysed_extent": "regions" if area.region_map.restricted else "whole",
            "unused_shapes": self.unused_shapes,
            "mpp": round(self.grid.mpp_x, 6),
            "mpp_y": round(self.grid.mpp_y, 6),
            "mpp_source": self.mpp_source,
            "width_px": self.grid.width_px,
            "height_px": self.grid.height_px,
            "compression_quality": self.compression_quality,
            "focus": self.focus,
            "haematoxylin_od": self.staining.haematoxylin_od,
            f"{dyes.second_name}_od": self.staining.second_od,
            "haematoxylin_reference_od": self.staining.reference.haematoxylin_od,
            **_dye_columns(self.staining.reference),
            **dict(zip(("glass_red", "glass_green", "glass_blue"), self.glass, strict=True)),
            "flags": [flag for flag, raised in flags.items() if raised],
        }


def _dye_columns(reference: StainReference) -> dict[str, Any]:
    """H&E's dyes are fixed, and its eosin is normalised. Another stain's dyes are the slide's own."""
    dyes = reference.dyes
    if dyes == H_AND_E:
        return {"eosin_reference_od": reference.second_od}
    names = "haematoxylin_vector", f"{dyes.second_name}_vector"
    return {
        name: " ".join(map(str, dye))
        for name, dye in zip(names, (dyes.haematoxylin, dyes.second), strict=True)
    }


def layers_of(squares: np.ndarray) -> dict[str, np.ndarray]:
    """Which of `squares` belong to each kind of area that the outputs name."""
    measured = bits.is_measured(squares)
    return {
        "tissue": measured,
        "usable": bits.is_usable(squares),
        "ink": has(bits.INK, squares),
        "padding": has(bits.PADDING, squares),
        "excluded": has(bits.EXCLUDED, squares) & ~has(bits.DAMAGED | bits.FRINGE, squares),
        "damaged": has(bits.DAMAGED, squares),
        "out_of_focus": measured & has(bits.BLURRED, squares),
        "fold": measured & has(bits.FOLD, squares),
    }


def _areas_mm2(area: AnalysedArea) -> dict[str, float]:
    on_map, layers = bits.area_by_value(area.squares, area.grid), layers_of(bits.VALUES)
    by_value = np.where(bits.is_analysed(), area.by_value, on_map)
    areas = {name: float(by_value[values].sum()) for name, values in layers.items()}
    # The annotations cut squares in two, and what they leave out of those is found by subtraction.
    areas["excluded"] += max(0.0, float(on_map[layers["tissue"]].sum()) - areas["tissue"])
    return areas
