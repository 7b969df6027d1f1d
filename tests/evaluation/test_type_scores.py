import numpy as np
import pytest
from sklearn.metrics import f1_score

from nucleiflow.cell_types.names import agree
from nucleiflow.evaluation.type_scores import NONE, Verdict, score_types, verdicts

BUILTIN = ["epithelial", "lymphocyte", "stromal"]


@pytest.mark.parametrize(
    ("labelled", "renames", "called", "unscored"),
    [
        (["other", "tumour"], {}, ["tumour", "other", "other"], []),
        ([*BUILTIN, "other"], {}, BUILTIN, ["other"]),
        (["Tumor", "Stroma", "Immune cells"], {}, ["Tumor", "Immune cells", "Stroma"], []),
        (["Epithelial", "tumour"], {}, ["Epithelial", "lymphocyte", "stromal"], ["tumour"]),
        (["gland", "rest"], {"epithelial": "gland", "stromal": "Rest"}, ["gland", "lymphocyte", "rest"], []),
        (["other", "positive"], {}, BUILTIN, ["other", "positive"]),
    ],
)
def test_names_agree(labelled, renames, called, unscored):
    agreement = agree(labelled, BUILTIN, renames)
    assert (list(agreement.called.values()), agreement.unscored) == (called, unscored)


def test_merged_types_add_their_chances_and_unscored_labels_take_their_matches_along():
    chances = np.array([[0.4, 0.3, 0.3], [0.1, 0.6, 0.3], [0.9, 0.1, 0], [0, 0, 1]])
    agreement = agree(["tumour", "other", "necrotic"], BUILTIN, {})
    found = verdicts(["other", "other", "necrotic", "tumour"], np.array([0, 1, 2, -1]), chances, agreement)
    assert [one[:2] for one in found] == [
        ("other", "tumour"),
        ("other", "other"),
        ("tumour", NONE),
        (NONE, "other"),
    ]
    assert [one.confidence for one in found] == pytest.approx([0.4, 0.9, np.nan, 1], nan_ok=True)


def test_f1_is_scikit_learns_with_a_class_for_no_nucleus():
    pairs = [pair for pair in np.random.default_rng(0).choice([*"abc", NONE], (300, 2)).tolist() if any(pair)]
    scores = score_types([Verdict(*pair, 0.5) for pair in pairs], [*"abcd"])
    expected = f1_score(*zip(*pairs, strict=True), labels=[*"abc"], average=None)
    assert [scores.by_type[name].f1 for name in "abc"] == pytest.approx(expected)
    assert scores.mean_f1 == pytest.approx(expected.mean())
    assert scores.accuracy == pytest.approx(np.mean([a == b for a, b in pairs if a and b]))


def test_calibration_error_weighs_each_bin_by_its_nuclei():
    sure, unsure = [Verdict("a", name, 1) for name in "aaab"], [Verdict("a", "a", 0.55)]
    scores = score_types([*sure, *unsure, Verdict(NONE, "a", 0.9)], ["a"])
    assert scores.calibration_error == pytest.approx((4 * 0.25 + 0.45) / 5)
