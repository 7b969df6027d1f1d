"""The learner, on made-up examples whose true chances are known."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest

from nucleiflow.errors import InputError
from nucleiflow.segmentation import TypeHead
from nucleiflow.settings.study import StudySettings
from nucleiflow.training.cell_types.examples import Examples, patient_in
from nucleiflow.training.cell_types.folds import assign_folds
from nucleiflow.training.cell_types.linking import Ledger
from nucleiflow.training.cell_types.model import train


def examples(count, types=2, slides=6, seed=0, signal=30):
    """Each type raises one byte of the appearance by `signal`, against noise of 20."""
    rng = np.random.default_rng(seed)
    targets, (x_px, y_px) = np.arange(count) % types, rng.uniform(0, 1000, (2, count))
    table = pd.DataFrame(
        {"type": [f"t{t:02}" for t in targets], "x_px": x_px, "y_px": y_px / 2, "patient": ""}
    )
    table["slide"] = rng.integers(slides, size=count).astype(str)
    table["area_um2"], table["nearest_neighbour_um"] = rng.uniform(10, 90, count), np.nan
    appearance = (
        (rng.normal(100, 20, (count, 32)) + signal * np.eye(32)[targets]).clip(0, 255).astype(np.uint8)
    )
    return Examples(table, appearance, "a" * 64, None, {}, Ledger(Counter(table["type"])))


@pytest.mark.parametrize(("count", "types", "signal"), [(400, 2, 30), (600, 12, 50), (300, 3, 0)])
def test_confidence_and_the_left_out_score_hold_on_new_nuclei(count, types, signal):
    marked, new = examples(count, types, signal=signal), examples(6000, types, seed=1, signal=signal)
    trained = train(marked)
    called, confidence = trained.model.predict(new.table, new.appearance)
    right = np.mean(called == np.arange(6000) % types)
    best = np.mean(new.appearance[:, :types].argmax(1) == np.arange(6000) % types)
    assert right > best - 0.1
    assert confidence.mean() == pytest.approx(right, abs=0.06)
    left_out = np.mean(trained.left_out_chances.argmax(1) == np.arange(count) % types)
    assert left_out == pytest.approx(right, abs=0.07)


def test_builtin_helps_a_few_marks_and_is_overruled_where_it_is_wrong():
    marked, new = examples(40), examples(4000, seed=1)

    def right(head):
        called, _ = train(marked._replace(head=head)).model.predict(new.table, new.appearance)
        return np.mean(called == np.arange(4000) % 2)

    best = TypeHead(("t00", "t01"), np.eye(32, 2) * 30 / 20**2, np.zeros(2), marked.network)
    alone = right(None)
    assert right(best) > alone + 0.03
    assert right(best._replace(names=("t01", "t00"))) > alone - 0.03


def test_what_only_tells_slides_apart_earns_no_score():
    marked = examples(480, slides=12, signal=0)
    slides = marked.table["slide"].astype(int).to_numpy()
    marked.table["type"] = np.where(slides % 2, "t01", "t00")
    marked.appearance[np.arange(480), slides] = 255
    assert np.mean(train(marked).left_out_chances.argmax(1) == slides % 2) < 0.65


@pytest.mark.parametrize("seed", range(8))
def test_folds_keep_patients_whole_and_every_type_in_training(seed):
    rng = np.random.default_rng(seed)
    table = examples(120, types=3, slides=rng.integers(3, 15), seed=seed).table
    table["patient"] = [f"p{int(slide) // 2}" if int(slide) < 6 else "" for slide in table["slide"]]
    table.loc[table["type"] == "t02", ["slide", "patient"]] = "0", "p0"
    folds = assign_folds(table)
    table["fold"] = folds.numbers
    assert (folds.by_patient, folds.split_types) == (True, ["t02"])
    assert table.groupby("type")["fold"].nunique().min() > 1
    for column in ("slide", "patient"):
        assert table.query(f"type != 't02' and {column} != ''").groupby(column)["fold"].nunique().max() == 1


def test_one_slide_is_cut_into_strips():
    table = examples(100, slides=1).table
    table["fold"] = assign_folds(table).numbers
    for _, own in table.groupby("type"):
        assert own.sort_values("x_px")["fold"].tolist() == np.repeat(range(5), 10).tolist()


@pytest.mark.parametrize(
    ("count", "types", "cause"),
    [(50, 1, "only one type, t00"), (130, 13, "13 types"), (9, 2, r"t01 has 4 \(of 4 marked\)")],
)
def test_too_few_or_too_many_are_refused(count, types, cause):
    with pytest.raises(InputError, match=cause):
        train(examples(count, types))


def test_patients_are_those_of_the_study():
    rows = [{"Patient ID": "P 1"}, {"patient": "p1"}, {"patient": "NA"}, {"case": "p1"}]
    assert [patient_in(row, StudySettings()) for row in rows] == ["p1", "p1", "", ""]
    assert patient_in({"patient": "a", "Case": "b"}, StudySettings(patient_column="case")) == "b"
