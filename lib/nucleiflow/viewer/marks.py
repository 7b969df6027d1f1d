"""What users draw, as QuPath's GeoJSON: a file for each slide and kind, which no run replaces."""

import json
import os
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, get_args
from uuid import UUID

import numpy as np
import shapely
from filelock import FileLock
from platformdirs import user_data_path
from pydantic import AfterValidator, BaseModel, Field

from nucleiflow.core.checksums import digest
from nucleiflow.core.files import written_whole
from nucleiflow.core.grid import Grid
from nucleiflow.core.tables import writable
from nucleiflow.errors import InputError
from nucleiflow.tissue.regions import polygons_of

Kind = Literal["regions", "nuclei", "tissue"]
KINDS: tuple[Kind, ...] = get_args(Kind)
FORMAT_VERSION = 1

_Name = Annotated[str, Field(max_length=200), AfterValidator(writable)]
_Byte = Annotated[int, Field(ge=0, le=255)]
_LOCK_WAIT_S = 10
_OPENING = '{"nucleiflow": '


class Mark(BaseModel):
    """A point or an area, as the page has it. `geometry` is GeoJSON in micrometres."""

    id: UUID
    geometry: dict[str, Any]
    class_name: _Name = ""
    colour: tuple[_Byte, _Byte, _Byte] = (255, 255, 0)
    name: _Name = ""


class Edit(BaseModel):
    """Making it twice is the same as making it once, so the page may send it until it has an answer."""

    kind: Kind
    add: list[Mark] = []
    remove: list[UUID] = []


class UnfitMarkError(InputError):
    """No command would take the mark, so it is not worth sending again."""


def marks_folder(results: Path) -> Path:
    """`marks` in the resolved folder of `results`, or the user's own folder if that cannot be written."""
    shared = results / "marks"
    own = user_data_path("nucleiflow") / "marks" / f"{results.name}-{digest(str(results))}"
    folders = [path for path in (shared, *(shared / kind for kind in KINDS)) if os.path.lexists(path)]
    can_share = all(
        path.is_dir() and not path.is_symlink() and os.access(path, os.W_OK) for path in folders or [results]
    )
    return shared if can_share and not own.exists() else own.resolve()  # Marks stay where they were begun.


class _File(NamedTuple):
    path: Path
    features: list[dict[str, Any]]


class SlideMarks:
    """The marks on one slide. Several tabs and servers may change them at once.

    Args:
        folder: As `marks_folder` gives it.
        slide: The slide's name.
        grid: Its size and pixel size.
        origin_px: Where QuPath's frame starts.
    """

    def __init__(self, folder: Path, slide: str, grid: Grid, origin_px: tuple[int, int]) -> None:
        self._folder, self._slide, self._grid, self._origin_px = folder, slide, grid, origin_px
        self._mpp = np.array([grid.mpp_x, grid.mpp_y])

    def described(self) -> dict[Kind, dict[str, Any]]:
        """For each kind, its file and its marks."""
        files = {kind: find_file(self._folder, kind, self._slide) for kind in KINDS}
        return {
            kind: {"file": str(path), "marks": list(map(self._as_mark, features))}
            for kind, (path, features) in files.items()
        }

    def regions(self) -> dict[str, shapely.Geometry]:
        """The shape of each region, by its id."""
        features = find_file(self._folder, "regions", self._slide).features
        return {feature["id"]: self._placed(feature) for feature in features}

    def apply(self, edit: Edit) -> None:
        """Saves `edit`, and returns once it is on the disk.

        Raises:
            UnfitMarkError: If a shape is not one that the other commands would take.
            OSError: If it cannot be written.
        """
        added = {str(mark.id): self._as_feature(mark, edit.kind) for mark in edit.add}
        removed, folder = set(map(str, edit.remove)), self._folder / edit.kind
        if folder.resolve() != folder:
            raise PermissionError(f"{folder} is a link, which the viewer does not follow. Remove it.")
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / ".lock", timeout=_LOCK_WAIT_S, mode=0o664):
            path, features = find_file(self._folder, edit.kind, self._slide)
            kept = {feature["id"]: feature for feature in features if feature["id"] not in removed} | added
            if not kept:  # The other commands refuse a file that holds nothing.
                path.unlink(missing_ok=True)
                return
            with written_whole(path) as partial:
                partial.unlink(missing_ok=True)
                with partial.open("x", encoding="utf-8") as file:
                    file.write(_text([*kept.values()]))
                    file.flush()
                    os.fsync(file.fileno())

    def _as_feature(self, mark: Mark, kind: Kind) -> dict[str, Any]:
        drawn = shapely.from_geojson(json.dumps(mark.geometry), on_invalid="ignore")
        shape = shapely.transform(drawn or shapely.Point(), lambda points: (points / self._mpp).round(2))
        frame = shapely.box(0, 0, self._grid.width_px, self._grid.height_px)
        if shape.geom_type == "Point":
            is_fit = kind != "regions" and frame.covers(shape)
        else:
            shape = polygons_of(shapely.make_valid(shape, method="structure", keep_collapsed=False) & frame)
            is_fit = kind != "nuclei" and shape.area > shape.length  # about two pixels wide
        if not is_fit or not (mark.class_name.strip() or kind == "regions"):
            raise UnfitMarkError(
                "That mark has no class, has no area or lies off the slide, so it was not kept."
            )
        properties: dict[str, Any] = {"objectType": "annotation"} | ({"name": mark.name} if mark.name else {})
        if mark.class_name:
            properties["classification"] = {"name": mark.class_name, "color": mark.colour}
        placed = shapely.transform(shape, lambda points: (points - self._origin_px).round(4))
        return {
            "type": "Feature",
            "id": str(mark.id),
            "geometry": placed.__geo_interface__,
            "properties": properties,
        }

    def _placed(self, feature: dict[str, Any]) -> shapely.Geometry:
        shape = shapely.geometry.shape(feature["geometry"])
        return shapely.transform(shape, lambda points: (points + self._origin_px) * self._mpp)

    def _as_mark(self, feature: dict[str, Any]) -> dict[str, Any]:
        placed, properties = self._placed(feature), feature["properties"]
        classification = properties.get("classification", {})
        return {
            "id": feature["id"],
            "geometry": placed.__geo_interface__,
            "class_name": classification.get("name", ""),
            "colour": classification.get("color", Mark.model_fields["colour"].default),
            "name": properties.get("name", ""),
            "area_mm2": placed.area / 1e6,
        }


def find_file(folder: Path, kind: Kind, slide: str) -> _File:
    """The file in `folder` for this `kind` of marks on `slide`, with its features. It may not exist yet.

    A name that any other file has taken is passed over, be it a link, an export or an edited one of ours.
    """
    names = (f"{slide}{f'.viewer-{number}' if number else ''}.geojson" for number in count())
    free = None
    for path in (folder / kind / name for name in names):
        if not os.path.lexists(path):
            if free:
                break
            free = path  # The next may be ours, from when this name was taken.
        elif (features := _own_features(path)) is not None:
            return _File(path, features)
    assert free
    return _File(free, [])


def _text(features: list[dict[str, Any]]) -> str:
    """The file of these `features`. Its seal tells whether anyone else has changed it."""
    owner = {"format_version": FORMAT_VERSION, "seal": digest(features)}
    return json.dumps({"nucleiflow": owner, "type": "FeatureCollection", "features": features})


def _own_features(path: Path) -> list[dict[str, Any]] | None:
    if path.resolve() != path or not path.is_file():
        return None
    with path.open(encoding="utf-8") as file, suppress(ValueError, KeyError):
        if file.read(len(_OPENING)) == _OPENING:
            text = _OPENING + file.read()
            features = json.loads(text)["features"]
            return features if text == _text(features) else None
    return None
