"""OME-Zarr images, versions 0.1 to 0.5: alone, in the layout of bioformats2raw, or on a plate."""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
import zarr

from nucleiflow.slides.blame import unchecked_fields
from nucleiflow.slides.depth import narrowed
from nucleiflow.slides.scenes import (
    Outline,
    has_proportions,
    is_named_as_preview,
    may_be_scan,
    shows_the_same,
)
from nucleiflow.slides.source import (
    Level,
    Source,
    UnsuitableError,
    to_um,
)
from nucleiflow.slides.zarr_arrays import MIN_TILE_PX, as_level

MAX_DEPTH = 3  # of groups: a plate's row, well and field


class _Image(NamedTuple):
    group: zarr.Group
    scales: dict[str, Any]
    name: str

    @property
    def axes(self) -> list[str]:
        return [axis["name"].lower() for axis in _axes(self.scales)]

    @property
    def arrays(self) -> list[Any]:
        """Finest first. A reduced level that is listed but not there is None."""
        first, *reduced = (dataset["path"] for dataset in self.scales["datasets"])
        return [self.group[first], *map(self.group.get, reduced)]

    @property
    def sizes(self) -> dict[str, int]:
        return dict(zip(self.axes, self.group[self.scales["datasets"][0]["path"]].shape, strict=True))  # type: ignore[union-attr]

    @property
    def outline(self) -> Outline:
        sizes = self.sizes
        return Outline((sizes["y"], sizes["x"]), _pixel_size(self.scales)[1])


def open_zarr(path: Path) -> Source:
    """The largest image in the folder `path`, preferring those that state a pixel size."""
    root = zarr.open_group(zarr.storage.LocalStore(path, read_only=True), mode="r")
    with unchecked_fields():
        images = list(_images(root, _series_names(path)))
        if not images:
            raise UnsuitableError("the folder holds no OME-Zarr image (no `multiscales`). Export it again.")
        images = [image for image in images if not is_named_as_preview(image.name)] or images
        # Labels and macro images are smaller than the scan, and have another pixel size or none.
        outlines = [image.outline for image in images]
        number = max(range(len(images)), key=lambda i: (bool(outlines[i].mpp), math.prod(outlines[i].shape)))
        scan, outline = images.pop(number), outlines.pop(number)
        levels, mpp, times = _levels(path, scan), _pixel_size(scan.scales), scan.sizes.get("t", 1)
        others = [
            image
            for image, own in zip(images, outlines, strict=True)
            if may_be_scan(own, outline) and image.sizes.get("c", 1) >= 3
        ]
    levels = narrowed(levels)
    return Source(levels, mpp, other_scenes=times - 1 + sum(not _is_level(path, o, levels) for o in others))


def _images(group: zarr.Group, names: dict[str, str], depth: int = 0) -> Iterator[_Image]:
    attributes: dict[str, Any] = dict(group.attrs)
    attributes = attributes.get("ome", attributes)
    if "multiscales" in attributes:
        # Two pyramids may share their level 0.
        listed = [attributes["multiscales"][0], *attributes["multiscales"][1:]]
        for scales in {scales["datasets"][0]["path"]: scales for scales in listed[::-1]}.values():
            yield _Image(group, scales, names.get(group.path) or str(scales.get("name") or group.path))
    elif depth < MAX_DEPTH:
        for name, child in sorted(group.groups(), key=lambda named: named[0]):
            if name not in ("labels", "OME"):
                yield from _images(child, names, depth + 1)


def _series_names(path: Path) -> dict[str, str]:
    """What bioformats2raw calls the image in each numbered group."""
    if not (file := path / "OME/METADATA.ome.xml").is_file():
        return {}
    with suppress(ElementTree.ParseError):
        images = ElementTree.parse(file).iterfind("{*}Image")
        return {str(number): image.get("Name", "") for number, image in enumerate(images)}
    return {}


def _is_level(path: Path, image: _Image, levels: list[Level]) -> bool:
    """Whether `image` is only the scan reduced, whose `levels` are given."""
    with suppress(UnsuitableError), unchecked_fields():
        shape = image.outline.shape
        larger = [
            level for level in levels if level.shape[1] > shape[1] and has_proportions(shape, level.shape)
        ]
        return bool(larger) and shows_the_same(narrowed(_levels(path, image))[0], larger[-1])
    return False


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


def _levels(path: Path, image: _Image) -> list[Level]:
    arrays, levels = image.arrays, list[Level]()
    for array in arrays:
        if array is not None:
            levels.append(as_level(path, array, image.axes, is_alone=len(arrays) == 1))
        else:  # It has not been copied, so all its tiles are missing.
            height, width = (-(-side // 2) for side in levels[-1].shape)
            levels.append(Level((height, width), (MIN_TILE_PX, MIN_TILE_PX), lambda row, column: None))
    return levels
