"""The scores of a nuclear immunostain, from how many nuclei have each grade."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

GRADE_COUNTS = tuple(f"dab_grade_{grade}_count" for grade in range(4))
_Z = 1.959964  # 95% of a normal distribution lies within this many standard deviations
# Allred et al. (1998): a point for any positive nucleus, and one for reaching each of these shares.
_ALLRED_SHARES = (1 / 100, 1 / 10, 1 / 3, 2 / 3)


def grade_columns(
    measured: Mapping[str, np.ndarray], thresholds_od: Sequence[float]
) -> dict[str, np.ndarray]:
    """The positivity and grade of nuclei by the rising `thresholds_od`, if their DAB was `measured`."""
    if (density := measured.get("dab_mean_od")) is None:
        return {}
    # In the column's own precision, so that a nucleus at a threshold reaches it.
    grade = np.array(thresholds_od, density.dtype).searchsorted(density, "right")
    return {"dab_positive": grade > 0, "dab_grade": grade}


def scores(grade_counts: Sequence[int]) -> dict[str, float | None]:
    """The scores of nuclei, given their `grade_counts` from 0 to 3. Without nuclei, each is None."""
    nuclei, positive = sum(grade_counts), sum(grade_counts[1:])
    points = sum(grade * count for grade, count in enumerate(grade_counts))
    share = positive / max(nuclei, 1)
    low, high = _wilson_interval(share, max(nuclei, 1))
    proportion = 1 + sum(share >= step for step in _ALLRED_SHARES)
    row = {
        "positive_percent": round(100 * share, 2),
        "positive_percent_low": round(100 * low, 2),
        "positive_percent_high": round(100 * high, 2),
        "h_score": round(100 * points / max(nuclei, 1), 2),
        "allred_score": proportion + math.floor(points / positive + 0.5) if positive else 0,
    }
    return {name: value if nuclei else None for name, value in row.items()}


def _wilson_interval(share: float, count: int) -> tuple[float, float]:
    """SciPy has it too, but importing its statistics takes longer than scoring a field."""
    added = _Z**2 / count
    half_width = math.sqrt(added * share * (1 - share) + added**2 / 4)
    return max((share + added / 2 - half_width) / (1 + added), 0), (share + added / 2 + half_width) / (
        1 + added
    )
