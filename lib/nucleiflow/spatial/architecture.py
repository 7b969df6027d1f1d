"""The Delaunay triangles and the minimum spanning tree of the nuclei."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import minimum_spanning_tree

from nucleiflow.core.kernel import kernel, subkernel
from nucleiflow.spatial.domain import Domain, Terms
from nucleiflow.spatial.search import Index, index_of, near

MAX_RADIUS_UM = 100.0  # A triangle with a larger circumcircle spans a void, and says nothing of packing.
_JITTER_UM = 1e-5  # Settles ties, as on a lattice.
_BATCH = 200_000


def describe_architecture(points_um: np.ndarray, domain: Domain) -> Terms:
    """Sums for each scope of the `domain`, of the nuclei at (n, 2) `points_um` within it."""
    triangles = delaunay(points_um)
    batches = np.array_split(triangles, 1 + len(triangles) // _BATCH)
    sides, areas = np.sum([_triangle_moments(points_um[batch], domain) for batch in batches], axis=0)
    ends_um = points_um[spanning_tree(points_um, triangles)]
    lengths_um = np.hypot(*(ends_um[:, 0] - ends_um[:, 1]).T)
    # Near the domain's edge the tree lacks detours, and takes longer steps. That fades within two of them.
    (branches,) = domain.moments(ends_um.mean(axis=1), 2 * lengths_um, lengths_um[:, None])
    terms: Terms = {}
    for name, unit, moments in (
        ("delaunay_edge", "um", sides),
        ("delaunay_area", "um2", areas),
        ("spanning_tree_edge", "um", branches),
    ):
        terms |= {f"ratio:{name}_{unit}_mean": moments[::2], f"variation:{name}_{unit}_cv": moments}
    return terms


def delaunay(points_um: np.ndarray) -> np.ndarray:
    """int32 (triangles, 3): the corners of the triangles of (n, 2) `points_um`, up to MAX_RADIUS_UM.

    SciPy finds the same ones, but in several times the time and memory.
    """
    jitter = np.random.default_rng(0).random(points_um.shape) * _JITTER_UM
    index, order = index_of(points_um + jitter)
    return order.astype(np.int32)[_triangulate(index)]


def spanning_tree(points_um: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """(edges, 2): the ends of the shortest sides of the `triangles` that join the `points_um`."""
    turned, shape = np.roll(triangles, 1, axis=1), (len(points_um),) * 2
    ends = np.minimum(triangles, turned).ravel(), np.maximum(triangles, turned).ravel()
    first, second = sparse.csr_array((np.ones(triangles.size, bool), ends), shape).nonzero()
    lengths = np.hypot(*(along[first] - along[second] for along in points_um.T)) + 1  # 0 would be no edge.
    graph = sparse.csr_array((lengths, (first, second)), shape)
    return np.column_stack(minimum_spanning_tree(graph, overwrite=True).nonzero())


def _triangle_moments(corners_um: np.ndarray, domain: Domain) -> list[np.ndarray]:
    """Of the sides, and of the areas."""
    a, b, c = np.ascontiguousarray(corners_um).view(complex)[..., 0].T
    b, c = b - a, c - a
    cross = (b.conj() * c).imag
    sides = np.abs([b, c, b - c])
    centres = 1j * (b * sides[1] ** 2 - c * sides[0] ** 2) / (2 * np.where(cross, cross, np.inf))
    radii = np.where(cross, np.abs(centres), np.inf)
    return domain.moments((a + centres)[:, None].view(float), radii, sides.T, np.abs(cross)[:, None] / 2)


@kernel
def _triangulate(index: Index) -> np.ndarray:
    """int32 (triangles, 3). Each point looks farther until it has seen all of each circle through it."""
    xs, ys, limit = index.x_um, index.y_um, 2 * MAX_RADIUS_UM
    triangles, count, widest = np.empty((2 * len(xs), 3), np.int32), 0, limit
    found, squared = np.empty(len(xs) + 1, np.int64), np.empty(len(xs) + 1)
    across, down = np.empty(len(xs)), np.empty(len(xs))
    for i in range(len(xs)):
        reach, before = min(1.3 * widest, limit), count  # The point before needed about as much.
        while True:
            others, count = near(index, xs[i], ys[i], reach, 0, found, squared), before
            nearest, least = -1, np.inf
            for k in range(others):
                across[k], down[k] = xs[found[k]] - xs[i], ys[found[k]] - ys[i]
                if 0 < squared[k] < least:
                    nearest, least = k, squared[k]
            # Walk round from the nearest, which is always joined to it. At the hull, go back the other way.
            current, turn, widest = nearest, 1.0, 0.0 if nearest >= 0 else np.inf
            for _ in range(others + 1 if nearest >= 0 else 0):
                following, diameter = _next_corner(across, down, squared, others, current, turn)
                widest = max(widest, diameter)
                if diameter <= reach and i < min(found[current], found[following]) and count < len(triangles):
                    triangles[count, 0], triangles[count, 1] = i, found[current]
                    triangles[count, 2], count = found[following], count + 1
                if following == nearest or (following < 0 and turn < 0):
                    break
                current, turn = (following, turn) if following >= 0 else (nearest, -1.0)
            if widest <= reach or reach == limit:
                break
            reach = min(widest + 1, 2 * reach + 1, limit)
    return triangles[:count]


@subkernel
def _next_corner(
    xs: np.ndarray, ys: np.ndarray, squared: np.ndarray, count: int, current: int, turn: float
) -> tuple[int, float]:
    """The point that makes an empty circle with the origin and the `current` one, and the circle's diameter.

    Args:
        xs, ys, squared: The first `count` of each are points, and the squares of their distances.
        count, current: As above.
        turn: 1 or -1, the side to look on. Where that has no point, the result is -1 and infinity.
    """
    x, y, best, least = xs[current], ys[current], -1, np.inf
    for k in range(count):
        cross = turn * (x * ys[k] - y * xs[k])
        offset = (squared[k] - x * xs[k] - y * ys[k]) / cross if cross > 0 else np.inf
        if offset < least:
            best, least = k, offset
    return best, np.sqrt(squared[current] * (1 + least**2))
