import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import KDTree
from scipy.stats import binomtest

from nucleiflow.features.hotspot import HotspotSearch
from nucleiflow.features.immunoscores import grade_columns, scores


@pytest.mark.parametrize(
    ("counts", "percent", "h_score", "allred"),
    [
        ((100, 0, 0, 0), 0, 0, 0),
        ((995, 5, 0, 0), 0.5, 0.5, 1 + 1),
        ((99, 0, 0, 1), 1, 3, 2 + 3),
        ((80, 10, 10, 0), 20, 30, 3 + 2),
        ((50, 40, 10, 0), 50, 60, 4 + 1),
        ((10, 20, 30, 40), 90, 200, 5 + 2),
        ((0, 0, 0, 7), 100, 300, 5 + 3),
    ],
)
def test_scores_are_those_worked_out_by_hand(counts, percent, h_score, allred):
    row = scores(counts)
    assert (row["positive_percent"], row["h_score"], row["allred_score"]) == (percent, h_score, allred)
    interval = binomtest(sum(counts[1:]), sum(counts)).proportion_ci(method="wilson")
    found = row["positive_percent_low"], row["positive_percent_high"]
    assert found == pytest.approx(100 * np.array(interval), abs=0.006)


def test_no_nuclei_give_no_score_rather_than_zero():
    assert set(scores((0, 0, 0, 0)).values()) == {None}


@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_a_nucleus_at_a_threshold_reaches_it(kind):
    density = np.array([-0.1, 0.1999, 0.2, 0.35, 0.6999, 0.7, 3], kind)
    found = grade_columns({"dab_mean_od": density}, (0.2, 0.35, 0.7))
    assert found["dab_grade"].tolist() == [0, 0, 1, 2, 2, 3, 3]
    assert found["dab_positive"].tolist() == [False] * 2 + [True] * 5


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.integers(0, 10**6), st.integers(0, 1500), st.integers(1, 120), st.integers(1, 30))
def test_the_hotspot_is_that_of_a_search_of_every_window(seed, count, min_nuclei, batches):
    rng = np.random.default_rng(seed)
    points = (rng.uniform(0, 900, (4, 2))[rng.integers(4, size=count)] + rng.normal(0, 90, (count, 2))).clip(
        0
    )
    points = points[points[:, 1].argsort()]
    is_positive = rng.random(count) < points[:, 0] / 1500
    search = HotspotSearch(200, min_nuclei)
    for rows in np.array_split(np.arange(count), batches):
        search.add(*points[rows].T, is_positive[rows])

    centres = 20.0 * np.indices((80, 80)).reshape(2, -1).T
    nuclei, positive = (
        KDTree(some).query_ball_point(centres, 100, return_length=True)
        for some in (points, points[is_positive])
    )
    windows = {
        tuple(at): (p / n, n) for at, n, p in zip(centres, nuclei, positive, strict=True) if n >= min_nuclei
    }
    found = search.hottest()
    assert bool(found) == bool(windows)
    if found:
        assert found[:2] == max(windows.values()) == windows[found[2:]]
