"""Model-labelled outlines for fields whose nuclei were only marked with points."""

from dataclasses import replace

import cv2
import numpy as np
import torch
from scipy import ndimage
from skimage.segmentation import watershed

from nucleiflow.core.grid import ANALYSIS_MPP
from nucleiflow.segmentation.filters import disc
from nucleiflow.segmentation.members.network_input import NETWORK_INPUT
from nucleiflow.training.network.clutter import TYPICAL_NUCLEUS
from nucleiflow.training.network.model import STRIDE_PX, NucleusNet, fast_arithmetic
from nucleiflow.training.network.targets import (
    CONTACT_SAY,
    STORED_MPP,
    TrainingField,
    density_of,
    rgb_of,
    stored,
    training_field,
)

# Lengths are in stored pixels.
CORE_PX, DOUBT_PX, MAX_RADIUS_PX = 4, 26, 64
LEAST_AREA_PX, LEAST_SOLIDITY, MOST_OFFSET = 100, 0.86, 0.55
LEVEL, LEAST_LEVEL, UNMARKED_LEVEL = 0.56, 0.08, 0.3
CORE_DEPTH = 225
LONE_AREA_PX, STRESSED_DEPTH = 60, 215


def outlined(
    network: NucleusNet, rgb: np.ndarray, glass: np.ndarray, points: np.ndarray, types: np.ndarray
) -> TrainingField:
    """Floods the network's maps from the points. What is left in doubt has no say in training.

    Args:
        network: The teacher.
        rgb: uint8 (h, w, 3), at STORED_MPP.
        glass: (3,), the colour at which optical density is zero.
        points: int (n, 2), x and y: one in each marked nucleus, no two alike.
        types: bool (n, TYPES), those that each may be.
    """
    foreground, depth = (
        stored(plane, ANALYSIS_MPP, cv2.INTER_LINEAR)
        for plane in _maps(network, network_view(rgb, glass, points))
    )
    foreground, depth = (plane[: rgb.shape[0], : rgb.shape[1]] for plane in (foreground, depth))
    seeds = np.zeros(depth.shape, np.int32)
    seeds[points[:, 1], points[:, 0]] = np.arange(1, len(points) + 1)
    distance_px, nearest = ndimage.distance_transform_edt(seeds == 0, return_indices=True)
    nearest = seeds[tuple(nearest)]
    cores = nearest * (distance_px <= CORE_PX)
    # A nucleus that the teacher barely sees is outlined at about half of its own height.
    heights = np.r_[0, ndimage.mean(foreground, cores, np.arange(1, len(points) + 1))]
    levels = (LEVEL * heights).clip(LEAST_LEVEL)[nearest]
    mask = (foreground > np.where(distance_px < DOUBT_PX, levels, LEVEL)) & (distance_px < MAX_RADIUS_PX)
    labels = watershed(0.004 * distance_px - depth, cores, mask=mask | (cores > 0))
    is_sure = _tidy(labels, points)
    sure = np.r_[False, is_sure][labels]
    doubt = ((foreground > UNMARKED_LEVEL) | (labels > 0)) & ~_grown(sure, 2)
    doubt = _grown(doubt, 4) | (np.r_[False, ~is_sure][nearest] & (distance_px < DOUBT_PX))
    lone_cores = np.r_[False, ~is_sure][cores]
    labels = np.where(cores > 0, cores, labels * sure)
    field = training_field(rgb, labels, STORED_MPP, glass, sure | lone_cores | ~doubt)
    field.maps[lone_cores, 1] = CORE_DEPTH
    return replace(field, types=types)


def with_misses_stressed(field: TrainingField) -> TrainingField:
    """An `outlined` `field` in which the points that got no outline have a wider core and more say."""
    inside = field.maps[..., 0] > 127
    area_px = np.bincount(field.nearest[inside], minlength=len(field.centres) + 1)
    cores = inside & (area_px <= LONE_AREA_PX)[field.nearest]
    maps = field.maps.copy()
    maps[cores | _grown(cores, 2) & (maps[..., 2] == 0), :3] = 255, STRESSED_DEPTH, CONTACT_SAY
    return replace(field, maps=maps)


def _grown(mask: np.ndarray, radius_px: int) -> np.ndarray:
    return cv2.dilate(mask.view(np.uint8), disc(radius_px)).view(bool)


def _tidy(labels: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Fills each region's holes, and says whether it has a nucleus's shape and its point near its middle."""
    is_sure = np.zeros(len(points), bool)
    for index, box in enumerate(ndimage.find_objects(labels)):
        region = (labels[box] == index + 1).view(np.uint8)
        outline = max(cv2.findContours(region, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0], key=len)
        moments = cv2.moments(outline)
        if (area_px := moments["m00"]) >= LEAST_AREA_PX:
            centre = np.array([moments["m10"], moments["m01"]]) / area_px + [box[1].start, box[0].start]
            is_central = np.hypot(*(centre - points[index])) < 2 + MOST_OFFSET * np.sqrt(area_px / np.pi)
            is_sure[index] = is_central and area_px > LEAST_SOLIDITY * cv2.contourArea(
                cv2.convexHull(outline)
            )
            labels[box][(cv2.fillPoly(region, [outline], [1]) > 0) & (labels[box] == 0)] = index + 1
    return is_sure


def network_view(rgb: np.ndarray, glass: np.ndarray, points: np.ndarray) -> torch.Tensor:
    """The network's input, (1, 3, h, w), stained to the usual strength. Arguments are as for `outlined`."""
    density = density_of(rgb, glass)
    gain = TYPICAL_NUCLEUS.mean() / max(density[points[:, 1], points[:, 0]].mean(), 0.35)
    padded = np.pad(
        gain * density, [(0, -side % (2 * STRIDE_PX)) for side in rgb.shape[:2]] + [(0, 0)], "reflect"
    )
    coarse = cv2.resize(rgb_of(padded), None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return torch.from_numpy(NETWORK_INPUT[coarse.astype(int)])[None].permute(0, 3, 1, 2)


@torch.no_grad()
def _maps(network: NucleusNet, image: torch.Tensor) -> np.ndarray:
    """Foreground and depth on the analysis grid, each the mean over four turns of `image`."""
    with fast_arithmetic():
        views = [network.eval()(image.rot90(turns, (2, 3)))[0].rot90(-turns, (2, 3)) for turns in range(4)]
    return torch.cat(views).float().sigmoid().mean(0).numpy()
