"""An H-DAB slide's page: a map of its index, its hotspot at high power, and a histogram of its DAB."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
import pyarrow.parquet as pq
import shapely
from markupsafe import Markup

from nucleiflow.core.grid import Box
from nucleiflow.features.legend import POSITIVITY
from nucleiflow.report import charts, pictures
from nucleiflow.report.scan import Tally, nuclei_in, read_group
from nucleiflow.settings.dab import DabSettings
from nucleiflow.slides.slide import Slide
from nucleiflow.stores.immunostain import is_scored
from nucleiflow.stores.inspection import Inspection, Overview
from nucleiflow.tissue.squares import block_counts

_MAP_PX, _SMOOTHING_UM, _FEWEST_NEAR = 500, 50, 10
_COLOURS = cv2.applyColorMap(np.arange(255, dtype=np.uint8)[:, None], cv2.COLORMAP_PLASMA)[:, 0, ::-1]
_HOTSPOT_PX, _MAX_DOTS = 1000, 20_000
_BIN_OD, _BINS = 0.025, (-8, 80)  # The first and the last take in all that lies beyond them.


class HotspotView(NamedTuple):
    """A square round the hotspot's window. Paths are SVG, in level-0 pixels."""

    box: Box
    picture: str
    dots: list[tuple[str, str]]  # a colour, and the scored nuclei that have it
    scale: pictures.ScaleBar


class ImmunostainPanel(NamedTuple):
    """Pictures are data URIs. The ramp runs from 0 to `top_percent`."""

    index_map: str
    ramp: str
    top_percent: int
    histogram: Markup
    hotspot: HotspotView | None


def immunostain_panel(
    slide: Slide,
    table: pq.ParquetFile,
    summary: Mapping[str, Any],
    settings: DabSettings,
    overview: Overview,
    inspection: Inspection,
) -> ImmunostainPanel | None:
    """Reads the nuclei once, in memory that does not grow with them. None if the slide has no index.

    Args:
        slide: Gives the pixels.
        table: Its nuclei.parquet.
        summary: Its columns in cohort.csv.
        settings: Which nuclei were scored, and by what thresholds.
        overview, inspection: The slide's.
    """
    if summary.get("positive_percent") is None:
        return None
    analysed = overview.masks["tissue"]
    step = -(-max(analysed.shape) // _MAP_PX)
    nuclei, positive = (Tally(slide.grid, step * overview.um_per_px) for _ in range(2))
    wanted = ["x_px", "y_px", "dab_mean_od", "dab_positive", "out_of_focus", "in_fold", "region_class"]
    wanted += ["cell_type"] if settings.cell_types else []
    counts = np.zeros(_BINS[1] - _BINS[0], int)
    for group in range(table.num_row_groups):
        scored = _scored(read_group(table, group, wanted), settings)
        nuclei.add(scored["x_px"], scored["y_px"])
        positive.add(scored["x_px"], scored["y_px"], scored["dab_positive"])
        bins = np.floor(scored["dab_mean_od"] / _BIN_OD).astype(int) - _BINS[0]
        counts += np.bincount(bins.clip(0, len(counts) - 1), minlength=len(counts))
    codes, top_percent = _index_codes(nuclei, positive, block_counts(analysed, step) > 0)
    return ImmunostainPanel(
        pictures.overlay(codes, _COLOURS, 1),
        pictures.overlay(np.arange(1, 256)[None], _COLOURS, 1),
        top_percent,
        _histogram(counts, settings.thresholds_od),
        _hotspot(slide, table, summary, settings, wanted, inspection) if summary["hotspot_nuclei"] else None,
    )


def _scored(columns: Mapping[str, np.ndarray], settings: DabSettings) -> dict[str, np.ndarray]:
    chosen = is_scored(columns, settings.cell_types, settings.region_classes)
    return {name: values[chosen] for name, values in columns.items()}


def _index_codes(nuclei: Tally, positive: Tally, analysed: np.ndarray) -> tuple[np.ndarray, int]:
    """The share of positive nuclei nearby, from 1 to 255, or 0 where there are few; and the top percent."""
    sigma, (height, width) = max(_SMOOTHING_UM / nuclei.side_um, 1), analysed.shape
    near, near_positive = (
        cv2.GaussianBlur(tally.sums[:height, :width], (0, 0), sigma) for tally in (nuclei, positive)
    )
    shown = analysed & (near * 2 * np.pi * sigma**2 >= _FEWEST_NEAR)
    percent = 100 * near_positive[shown] / near[shown]
    top_percent = 10 * int(np.clip(np.ceil(percent.max(initial=0) / 10), 1, 10))
    codes = np.zeros(analysed.shape, np.uint8)
    codes[shown] = 1 + 254 * np.minimum(percent / top_percent, 1)
    return codes, top_percent


def _histogram(counts: np.ndarray, thresholds_od: Sequence[float]) -> Markup:
    """Bars are square roots, or the negative nuclei would dwarf the rest."""
    edges = _BIN_OD * np.arange(_BINS[0], _BINS[1] + 1)
    shown = np.flatnonzero(counts | ((edges[1:] > 0) & (edges[:-1] <= thresholds_od[-1] + 0.1)))
    first, stop = shown[0], shown[-1] + 1
    return charts.bars(edges[first : stop + 1], np.sqrt(counts[first:stop]), thresholds_od)


def _hotspot(
    slide: Slide,
    table: pq.ParquetFile,
    summary: Mapping[str, Any],
    settings: DabSettings,
    names: list[str],
    inspection: Inspection,
) -> HotspotView:
    grid, reach_um = slide.grid, 0.55 * summary["hotspot_diameter_um"]
    um_per_px = max(2 * reach_um / _HOTSPOT_PX, grid.mpp_x)
    centre_um, mpp = np.array([summary["hotspot_y_um"], summary["hotspot_x_um"]]), (grid.mpp_y, grid.mpp_x)
    extent_um = np.multiply((grid.height_px, grid.width_px), mpp)
    corners_um = np.clip([centre_um - reach_um, centre_um + reach_um], 0, extent_um)
    box, reduced = (Box(*(corners_um / size).astype(int).ravel().tolist()) for size in (mpp, um_per_px))
    scored = _scored(nuclei_in(table, box, names), settings)
    some = np.s_[:: len(scored["outline"]) // _MAX_DOTS + 1]
    centres = shapely.get_coordinates(shapely.centroid(scored["outline"][some]))
    dots = [
        (sign.css, "".join(f"M{x:.0f} {y:.0f}h0" for x, y in centres[scored["dab_positive"][some] == value]))
        for value, sign in enumerate(POSITIVITY)
    ]
    rgb = slide.read_reduced(reduced, um_per_px)
    picture = pictures.photograph(inspection.surroundings.blanked(rgb, corners_um, inspection.glass), 80)
    return HotspotView(box, picture, dots, pictures.ScaleBar.across(box.shape[1] * grid.mpp_x))
