"""From classified points and regions to a model."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from nucleiflow.core.grid import Box, Grid
from nucleiflow.errors import InputError
from nucleiflow.tissue.classes import grnn
from nucleiflow.tissue.classes.familiarity import Familiarity
from nucleiflow.tissue.classes.model import MAX_CLASSES, TissueModel
from nucleiflow.tissue.classes.patches import Patch
from nucleiflow.tissue.classes.picture import Picture
from nucleiflow.tissue.classes.windows import STRUCTURE_COUNT, Description, Texture
from nucleiflow.tissue.regions import Annotation
from nucleiflow.tissue.squares import SQUARE_UM

Item = TypeVar("Item")

MIN_POINTS, MAX_POINTS = 2, 50  # of one class
POINTS_PER_REGION = 12
_KNOWN_RADIUS = 0.58  # a compromise, which benchmarks/tissue_*.py measure from both sides
_MAX_COPIES, _COPIES_IN_ALL = 8, 400  # of a point under other stains; many points need fewer each


class ClassExample(NamedTuple):
    """A point of known tissue class. `square` is the box of the one square that holds it."""

    class_name: str
    picture: Picture
    square: Box
    region: BaseGeometry | None  # in squares; the windows around the point stay inside it


class Trained(NamedTuple):
    """A model, with the examples that were used."""

    model: TissueModel
    examples: list[ClassExample]
    left_out_classes: list[str]
    """What each example is taken for by a network that has not seen it."""


def examples_of(
    picture: Picture, grid: Grid, annotation: Annotation, window_squares: int
) -> Iterator[ClassExample]:
    """A point is one example. A region gives a few, at least a window apart.

    Args:
        picture: The slide that was annotated.
        grid: Its grid.
        annotation: Its class, or else its name, is the examples' class.
        window_squares: The side of a window.
    """
    shape = shapely.transform(annotation.geometry, lambda xy: xy * (grid.mpp_x, grid.mpp_y) / SQUARE_UM)
    region = shape.intersection(shapely.box(0, 0, *picture.shape[::-1])) if shape.area else None
    for x, y in _spread_over(region, window_squares) if region else shapely.get_coordinates(shape):
        if 0 <= y < picture.shape[0] and 0 <= x < picture.shape[1]:
            square = Box(int(y), int(x), int(y) + 1, int(x) + 1)
            yield ClassExample(annotation.class_name or annotation.name, picture, square, region)


def train(examples: Sequence[ClassExample], texture: Texture, window_squares: int) -> Trained:
    """Fits a model. Too few classes or points, or too many classes, raise InputError.

    Args:
        examples: Up to MAX_POINTS of each class are used, evenly spread through the list.
        texture: The kind of features.
        window_squares: The side of a window; odd.
    """
    counts = Counter(example.class_name for example in examples)
    _check(counts)
    classes = sorted(counts)
    used = [e for name in classes for e in _evenly([e for e in examples if e.class_name == name], MAX_POINTS)]
    description, rng = Description(texture, window_squares), np.random.default_rng(0)
    copies = min(max(_COPIES_IN_ALL // len(used), 1), _MAX_COPIES)
    targets = np.array([classes.index(example.class_name) for example in used])
    patches = [Patch.around(e.picture, e.square, e.region, description) for e in used]
    inner = [patch.under_stains(copies, rng) for patch in patches]
    others = [np.flatnonzero(targets != target) for target in targets]
    beside = [
        np.concatenate([patch.beside(patches[i], rng) for i in rng.choice(own_others, -(-copies // 2))])
        for patch, own_others in zip(patches, others, strict=True)
    ]
    network, left_out = grnn.fit(*_table(list(map(np.vstack, zip(inner, beside, strict=True))), targets))
    # The other features follow the stain more than the tissue.
    familiarity = Familiarity.of(
        *_table([own[:, -STRUCTURE_COUNT:] for own in inner], targets), _KNOWN_RADIUS
    )
    model = TissueModel.of(network, familiarity, classes, description, float(np.mean(left_out == targets)))
    return Trained(model, used, [classes[index] for index in left_out])


def _check(counts: Counter[str]) -> None:
    if not 2 <= len(counts) <= MAX_CLASSES:
        raise InputError(
            f"A model takes 2 to {MAX_CLASSES} classes, and the annotations have {len(counts)}: "
            f"{', '.join(list(counts)[:20])}. Set each one's class in QuPath, and export them again."
        )
    name, count = counts.most_common()[-1]
    if count < MIN_POINTS:
        raise InputError(
            f"The class {name!r} has only one point or small region. Add more; five is a good start."
        )


def _spread_over(region: BaseGeometry, window_squares: int) -> list[np.ndarray]:
    inner = region.buffer(-window_squares / 2) or region
    left, top, right, bottom = inner.bounds
    step = max(window_squares, (inner.area / POINTS_PER_REGION) ** 0.5)
    x, y = np.mgrid[left + 0.5 : right : step, top + 0.5 : bottom : step].reshape(2, -1)
    inside = list(np.stack([x, y], 1)[shapely.contains_xy(inner, x, y)])
    return _evenly(inside, POINTS_PER_REGION) or list(shapely.get_coordinates(inner.point_on_surface()))


def _evenly(items: list[Item], limit: int) -> list[Item]:
    return [items[i] for i in np.linspace(0, len(items) - 1, min(limit, len(items)), dtype=int)]


def _table(windows: list[np.ndarray], targets: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The features of all points' `windows`, with the class and the point of each."""
    points = np.arange(len(windows)).repeat(list(map(len, windows)))
    return np.concatenate(windows).astype(float), targets[points], points
