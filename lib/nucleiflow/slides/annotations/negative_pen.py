"""The negative pen of ImageScope and HALO."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import shapely

from nucleiflow.tissue.patchwork import Patchwork
from nucleiflow.tissue.regions import Annotation


def with_holes_cut(layer: list[Annotation], *, keep_vertex_order: bool = False) -> Iterator[Annotation]:
    """The positive shapes of a `layer` less its negative ones, then the negative ones that touch none.

    An island, which is a shape drawn inside a hole, is not cut by that hole.

    Args:
        layer: The shapes, as they were drawn.
        keep_vertex_order: Cuts an island that has holes by the union of all the layer's other holes. That is
            slow, and changes only the vertex at which each hole starts.
    """
    positive, negative = [a for a in layer if not a.negative], [a for a in layer if a.negative]
    shapes, holes = (np.array([a.geometry for a in some], object) for some in (positive, negative))
    touching, around = defaultdict(set), defaultdict(set)
    for shape, hole in shapely.STRtree(holes).query(shapes, "intersects").T:
        touching[shape].add(hole)
    for hole, shape in shapely.STRtree(shapes).query(holes, "contains").T:
        around[shape].add(hole)
    all_holes = Patchwork(shapely.union_all(holes))
    for i, annotation in enumerate(positive):
        cutting = sorted(touching[i] - around[i])
        if not around[i]:
            cut = all_holes.cut_from(annotation.geometry)
        elif cutting and keep_vertex_order:
            cut = annotation.geometry - shapely.union_all(np.delete(holes, list(around[i])))
        else:
            cut = annotation.geometry - shapely.union_all(holes[cutting])
        yield replace(annotation, geometry=cut)
    used = set().union(*touching.values())
    yield from (replace(a, name="") for i, a in enumerate(negative) if i not in used)
