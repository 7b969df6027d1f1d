"""The negative pen of ImageScope and HALO."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import shapely

from nucleiflow.slides.annotations.shapes import is_area, sorted_out
from nucleiflow.slides.annotations.unused import Drawn
from nucleiflow.tissue.regions import Annotation


def with_holes_cut(layer: list[Annotation]) -> Iterator[Drawn]:
    """The positive areas of a `layer` less its negative ones, then those that touch none, then the rest.

    An island, which is a shape drawn inside a hole, is not cut by that hole.
    """
    drawn = list(sorted_out(layer))
    areas = [a for a in drawn if isinstance(a, Annotation) and is_area(a.geometry)]
    positive, negative = [a for a in areas if not a.negative], [a for a in areas if a.negative]
    shapes, holes = (np.array([a.geometry for a in some], object) for some in (positive, negative))
    touching, around = defaultdict(set), defaultdict(set)
    for shape, hole in shapely.STRtree(holes).query(shapes, "intersects").T:
        touching[shape].add(hole)
    for hole, shape in shapely.STRtree(shapes).query(holes, "contains").T:
        around[shape].add(hole)
    for i, annotation in enumerate(positive):
        cutting = holes[sorted(touching[i] - around[i])]
        cut = annotation.geometry - shapely.union_all(cutting) if len(cutting) else annotation.geometry
        yield replace(annotation, geometry=cut)
    used = set().union(*touching.values())
    yield from (replace(a, name="") for i, a in enumerate(negative) if i not in used)
    yield from (a for a in drawn if not (isinstance(a, Annotation) and is_area(a.geometry)))
