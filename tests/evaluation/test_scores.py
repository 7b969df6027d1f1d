import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from nucleiflow.evaluation.scores import mean_scores, score


def test_a_case_worked_by_hand():
    truth = np.array([[7] * 10 + [0] * 2 + [9] * 4 + [0] * 4 + [3] * 2])
    found = np.array([[1] * 8 + [0] * 4 + [2] + [0] * 4 + [5] * 3 + [0] * 2])
    assert score(truth, found)._asdict() == pytest.approx(
        {
            "dice": 18 / 28,
            "aji": 9 / 19,
            "pq": 0.8 / 3,
            "f1": 1 / 3,
            "count_error": 0,
            "area_bias": -0.2,
            "accuracy": -3,
        }
    )


@settings(max_examples=80, deadline=None, derandomize=True)
@given(*[arrays(np.int32, (5, 6), elements=st.integers(0, 3)).filter(np.any)] * 2)
def test_aji_and_pq_follow_their_definitions(truth, found):
    trues, founds = ([labels == i for i in np.unique(labels) if i] for labels in (truth, found))
    iou = np.array([[(a & b).sum() / (a | b).sum() for b in founds] for a in trues])
    partners = [founds[row.argmax()] & row.any() for row in iou]
    unused = [b for j, b in enumerate(founds) if j not in iou.argmax(1)[iou.any(1)]]
    aji = np.sum(np.logical_and(trues, partners)) / (np.sum(np.logical_or(trues, partners)) + np.sum(unused))
    scores = score(truth, found)
    assert scores.aji == pytest.approx(aji)
    assert scores.pq == pytest.approx(2 * iou[iou > 0.5].sum() / sum(iou.shape))


def test_an_empty_field_counts_only_if_something_is_found_in_it():
    empty, one = np.zeros((2, 2), int), np.eye(2, dtype=int)
    assert mean_scores([score(empty, empty), score(one, one)]).pq == 1
    assert mean_scores([score(empty, one), score(one, one)]).pq == 0.5
