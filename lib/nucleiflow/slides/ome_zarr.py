"""OME-Zarr images, versions 0.1 to 0.5, alone or in the layout of bioformats2raw."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from nucleiflow.slides.blame import unchecked_fields
from nucleiflow.slides.depth import narrowed
from nucleiflow.slides.source import (
    Level,
    Source,
    UnsuitableError,
    require_rgb,
    require_size,
    to_um,
)

MIN_TILE_PX = 512  # smaller chunks are read several at a time


def open_zarr(path: Path) -> Source:
    """The largest image in the folder `path`, preferring those that state a pixel size."""
    root = zarr.open_group(zarr.storage.LocalStore(path, read_only=True), mode="r")
    with unchecked_fields():
        source = _largest_image(root)
    return replace(source, levels=narrowed(source.levels, only_if_dark=True))


def _largest_image(root: zarr.Group) -> Source:
    groups = (
        [root] if _multiscale(root) else [group for _, group in sorted(root.groups(), key=lambda g: g[0])]
    )
    images = [(group, scales) for group in groups if (scales := _multiscale(group))]
    if not images:
        raise UnsuitableError("the folder holds no OME-Zarr image (no `multiscales`). Export it again.")
    # Labels and macro images are smaller than the scan, and have another pixel size or none.
    group, scales = max(
        images, key=lambda image: (_pixel_size(image[1])[1] is not None, _arrays(*image)[0].size)
    )
    mpp = _pixel_size(scales)
    others = sum(_pixel_size(other) == mpp for _, other in images) - 1 if mpp[1] else 0
    names = [axis["name"].lower() for axis in _axes(scales)]
    return Source([_level(array, names) for array in _arrays(group, scales)], mpp, other_scenes=others)


def _multiscale(group: zarr.Group) -> dict[str, Any]:
    attributes: dict[str, Any] = dict(group.attrs)
    return attributes.get("ome", attributes).get("multiscales", [{}])[0]


def _arrays(group: zarr.Group, scales: dict[str, Any]) -> list[Any]:
    return [group[dataset["path"]] for dataset in scales["datasets"]]


def _axes(scales: dict[str, Any]) -> list[dict[str, str]]:
    return [{"name": axis} if isinstance(axis, str) else axis for axis in scales.get("axes", "tczyx")]


def _pixel_size(scales: dict[str, Any]) -> tuple[float | None, float | None]:
    axes = _axes(scales)
    steps = np.ones(len(axes))
    for owner in (scales["datasets"][0], scales):
        for transformation in owner.get("coordinateTransformations", []):
            steps *= transformation.get("scale", 1)
    sizes = {
        axis["name"].lower(): to_um(step, axis.get("unit")) for axis, step in zip(axes, steps, strict=True)
    }
    return sizes["y"], sizes["x"]


def _level(array: Any, names: list[str]) -> Level:
    sizes, chunks = dict(zip(names, array.shape, strict=True)), dict(zip(names, array.chunks, strict=True))
    shape = sizes["y"], sizes["x"]
    height, width = (chunks[axis] * -(-MIN_TILE_PX // chunks[axis]) for axis in "yx")
    require_size(shape, (height, width))
    require_rgb(sizes.get("c", 1), array.dtype)
    order = [[name for name in names if name in "yxc"].index(axis) for axis in "yxc"]

    def decode(row: int, column: int) -> np.ndarray | None:
        place = {
            "y": slice(row * height, (row + 1) * height),
            "x": slice(column * width, (column + 1) * width),
            "c": slice(3),
        }
        pixels = array[tuple(place.get(name, sizes[name] // 2) for name in names)].transpose(order)
        # Chunks that were never written come back as zeros.
        return pixels if pixels.any() else None

    return Level(shape, (height, width), decode, array.dtype.itemsize == 2)
