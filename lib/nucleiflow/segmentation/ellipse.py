"""Ellipses, as the five numbers (y, x, p, q, r): a point is inside where `squared_radius` is below 1.

(y, x) is the centre, in pixels, and [[p, q], [q, r]] is the matrix of the quadratic form.
"""

import math

import numpy as np

from nucleiflow.core.kernel import subkernel

Ellipse = tuple[float, float, float, float, float]
Vector = tuple[float, float, float]
NO_ELLIPSE = (0.0, 0.0, 0.0, 0.0, 0.0)


@subkernel
def squared_radius(ellipse: Ellipse, y: float, x: float) -> float:
    """For the point at `y` and `x`: 0 at the centre of `ellipse`, and 1 on its outline."""
    dy, dx = y - ellipse[0], x - ellipse[1]
    return ellipse[2] * dy * dy + 2 * ellipse[3] * dy * dx + ellipse[4] * dx * dx


@subkernel
def squared_radii(ellipse: Ellipse, points: np.ndarray, out: np.ndarray) -> None:
    """Fills `out`, float32 (n,), with the squared radius in `ellipse` of `points`, int32 (2, n)."""
    y, x, p = np.float32(ellipse[0]), np.float32(ellipse[1]), np.float32(ellipse[2])
    q, r, rows, columns = np.float32(2 * ellipse[3]), np.float32(ellipse[4]), points[0], points[1]
    for i in range(len(out)):
        dy, dx = np.float32(rows[i]) - y, np.float32(columns[i]) - x
        out[i] = (p * dy + q * dx) * dy + r * dx * dx


@subkernel
def store_ellipse(table: np.ndarray, row: int, ellipse: Ellipse) -> None:
    """Writes `ellipse` in a `row` of `table`, float64 (n, 5)."""
    table[row, 0], table[row, 1], table[row, 2], table[row, 3], table[row, 4] = ellipse


@subkernel
def row_ellipse(table: np.ndarray, row: int) -> Ellipse:
    """The ellipse in a `row` of `table`, float64 (n, 5 or more)."""
    return table[row, 0], table[row, 1], table[row, 2], table[row, 3], table[row, 4]


@subkernel
def semi_axes(ellipse: Ellipse) -> tuple[float, float]:
    """Of `ellipse`, in pixels: major, then minor."""
    mean = (ellipse[2] + ellipse[4]) / 2
    half_gap = math.sqrt(((ellipse[2] - ellipse[4]) / 2) ** 2 + ellipse[3] ** 2)
    return 1 / math.sqrt(max(mean - half_gap, 1e-12)), 1 / math.sqrt(max(mean + half_gap, 1e-12))


@subkernel
def from_moments(n: float, sy: float, sx: float, syy: float, syx: float, sxx: float) -> Ellipse:
    """The ellipse with the same centre and second moments as some pixels, each taken as a unit square.

    Args:
        n: How many they are.
        sy: The sum of their y.
        sx: That of x.
        syy: That of y * y.
        syx: That of y * x.
        sxx: That of x * x.
    """
    y, x = sy / n, sx / n
    yy, yx, xx = syy / n - y * y + 1 / 12, syx / n - y * x, sxx / n - x * x + 1 / 12
    scale = 0.25 / (yy * xx - yx * yx)
    return y, x, xx * scale, -yx * scale, yy * scale


@subkernel
def _cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@subkernel
def _dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@subkernel
def add_point(scatter: np.ndarray, y: float, x: float) -> None:
    """Adds the point at `y` and `x` to `scatter`: float64 (6, 6), of (xx, xy, yy, x, y, 1), upper half."""
    terms = (x * x, x * y, y * y, x, y, 1.0)
    for i in range(6):
        for j in range(i, 6):
            scatter[i, j] += terms[i] * terms[j]


@subkernel
def _eliminated(s: np.ndarray, row: int) -> tuple[Vector, Vector]:
    """Column `row` of Halir and Flusser's T, and that row of their M, from the float64 (6, 6) scatter `s`."""
    a, b, c = (s[3, 3], s[3, 4], s[3, 5]), (s[3, 4], s[4, 4], s[4, 5]), (s[3, 5], s[4, 5], s[5, 5])
    right, scale = (s[row, 3], s[row, 4], s[row, 5]), -1 / _dot(a, _cross(b, c))
    t = (
        scale * _dot(right, _cross(b, c)),
        scale * _dot(right, _cross(c, a)),
        scale * _dot(right, _cross(a, b)),
    )
    return t, (
        s[0, row] + _dot((s[0, 3], s[0, 4], s[0, 5]), t),
        s[min(1, row), max(1, row)] + _dot((s[1, 3], s[1, 4], s[1, 5]), t),
        s[row, 2] + _dot((s[2, 3], s[2, 4], s[2, 5]), t),
    )


@subkernel
def _top_eigenvector(a: Vector, b: Vector, c: Vector) -> Vector:
    """Of the matrix with these rows, whose eigenvalues are real."""
    mean = (a[0] + b[1] + c[2]) / 3
    a, b, c = (a[0] - mean, a[1], a[2]), (b[0], b[1] - mean, b[2]), (c[0], c[1], c[2] - mean)
    size = math.sqrt(max(-(_cross(b, c)[0] + _cross(c, a)[1] + _cross(a, b)[2]) / 3, 1e-30))
    cosine = min(max(_dot(a, _cross(b, c)) / (2 * size**3), -1.0), 1.0)
    value = 2 * size * math.cos(math.acos(cosine) / 3)
    # The first two rows are crossed because, for a circle, the first and last are parallel.
    return _cross((a[0] - value, a[1], a[2]), (b[0], b[1] - value, b[2]))


@subkernel
def direct_fit(scatter: np.ndarray) -> Ellipse:
    """The ellipse through the points that `add_point` put in `scatter`, float64 (6, 6); or NO_ELLIPSE.

    By direct least squares (Fitzgibbon et al. 1999; Halir and Flusser 1998).
    """
    (t0, m0), (t1, m1), (t2, m2) = _eliminated(scatter, 0), _eliminated(scatter, 1), _eliminated(scatter, 2)
    a, b, c = _top_eigenvector(
        (m2[0] / 2, m2[1] / 2, m2[2] / 2), (-m1[0], -m1[1], -m1[2]), (m0[0] / 2, m0[1] / 2, m0[2] / 2)
    )
    d = a * t0[0] + b * t1[0] + c * t2[0]
    e = a * t0[1] + b * t1[1] + c * t2[1]
    f = a * t0[2] + b * t1[2] + c * t2[2]
    discriminant = b * b - 4 * a * c
    x, y = (2 * c * d - b * e) / discriminant, (2 * a * e - b * d) / discriminant
    level = -(f + (d * x + e * y) / 2)
    if discriminant < 0 and a / level > 0:
        return y, x, c / level, b / 2 / level, a / level
    return NO_ELLIPSE
