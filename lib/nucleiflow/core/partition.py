"""A partition of an image into regions, and the crack edges between them."""

import cv2
import numpy as np

LEFT, TOP = 1, 2  # the sides of a pixel at which a region may begin


def crack_edges(values: np.ndarray, tolerance: float = 0) -> np.ndarray:
    """LEFT and TOP flags for each pixel: set at the border, and where that neighbour differs.

    Args:
        values: (height, width).
        tolerance: The least difference that counts. With 0, any does.
    """

    def alike(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.abs(a - b) < tolerance if tolerance else a == b

    edges = np.full(values.shape, LEFT | TOP, np.uint8)
    edges[:, 1:] -= np.uint8(LEFT) * alike(values[:, 1:], values[:, :-1])
    edges[1:] -= np.uint8(TOP) * alike(values[1:], values[:-1])
    return edges


def regions_between(edges: np.ndarray) -> np.ndarray:
    """The connected regions that the crack `edges` enclose: int32, from 1 in raster order."""
    # Pixels lie at the odd places of a grid twice as fine, and the places between them are links.
    links = np.zeros((2 * edges.shape[0], 2 * edges.shape[1]), np.uint8)
    links[1::2, 1::2], links[1::2, ::2], links[::2, 1::2] = 1, ~edges & LEFT, ~edges & TOP
    return np.ascontiguousarray(cv2.connectedComponents(links, connectivity=4)[1][1::2, 1::2])
