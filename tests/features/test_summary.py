import numpy as np
import pandas as pd
import pytest

from nucleiflow.features.catalogue import ANY_COLUMN, FLAGS, SUMMARISED, SUMMARISED_BY_TYPE
from nucleiflow.features.legend import legend_for
from nucleiflow.features.summary import Summary


def random_columns(count):
    random = np.random.default_rng(count)
    columns = {name: ANY_COLUMN[name].rounded(random.gamma(2, 0.3, count)) for name in SUMMARISED}
    columns["nearest_neighbour_um"][::7] = np.nan
    columns |= {flag: random.random(count) < 0.1 for flag in FLAGS}
    return columns | {"tissue_class": random.choice(np.array(["fat", ""], object), count)}


@pytest.mark.parametrize("count", [10, 11, 5000])
def test_batches_add_up_to_the_statistics_of_the_unflagged(count):
    columns, summary = random_columns(count), Summary(columns=ANY_COLUMN)
    for rows in np.array_split(np.arange(count), 3):
        summary.add(columns, rows)
    row, table = summary.row(2.0, {"fat": 0.5, "bone": 1.5}), pd.DataFrame(columns)
    trusted = table[~table[list(FLAGS)].any(axis=1)]
    usable = table[~(table["out_of_focus"] | table["in_fold"])]
    assert row["usable_nuclei"] == len(usable)
    assert (row["nuclei"], row["nuclei_per_mm2"], row["nuclei_flagged"]) == (
        count,
        len(usable) / 2,
        count - len(trusted),
    )
    for name in SUMMARISED:
        expected = trusted[name].astype(float).agg(["median", "mean", "std"]).tolist()
        assert [row[f"{name}_{kind}"] for kind in ("median", "mean", "sd")] == pytest.approx(
            expected, abs=6e-5
        )
    area = trusted["area_um2"].astype(float)
    spread = [area.std() / area.mean(), area.quantile(0.75) - area.quantile(0.25), area.quantile(0.9)]
    assert [row[f"area_um2_{kind}"] for kind in ("cv", "iqr", "p90")] == pytest.approx(spread, abs=6e-5)
    assert (row["class_fat_area_mm2"], row["class_fat_percent"]) == (0.5, 25)
    assert row["class_fat_nuclei_per_mm2"] == 2 * (usable["tissue_class"] == "fat").sum()
    assert row["class_bone_nuclei_per_mm2"] == 0


def test_each_type_has_the_statistics_of_its_own_nuclei():
    columns, summary = random_columns(900), Summary(legend_for(["T", "B", "none"], [(0, 0, 0)] * 3))
    random = np.random.default_rng(0)
    columns["cell_type"] = random.choice(np.array(["T", "B"], object), 900, p=[0.8, 0.2])
    columns["cell_type_confidence"] = random.uniform(0.4, 1, 900).round(3)
    for rows in np.array_split(np.arange(900), 4):
        summary.add(columns, rows)
    row, table = summary.row(2.0, {"fat": 0.5}), pd.DataFrame(columns)
    usable = table.query("not (out_of_focus or in_fold)")
    for name in ("T", "B"):
        own = usable[usable["cell_type"] == name]
        trusted = own[~own["on_edge"]]
        expected = {
            "nuclei": (table["cell_type"] == name).sum(),
            "nuclei_per_mm2": len(own) / 2,
            "nuclei_per_mm2_in_fat": 2 * (own["tissue_class"] == "fat").sum(),
            "percent": round(100 * len(own) / len(usable), 2),
            "confidence_mean": trusted["cell_type_confidence"].mean(),
        }
        for feature in SUMMARISED_BY_TYPE:
            values = trusted[feature].astype(float).agg(["median", "mean", "std"])
            expected |= {f"{feature}_{kind.replace('std', 'sd')}": value for kind, value in values.items()}
        assert {key: row[f"type_{name.lower()}_{key}"] for key in expected} == pytest.approx(
            expected, abs=6e-5
        )
    known = {key: row[f"type_none_{key}"] for key in expected if row[f"type_none_{key}"] is not None}
    assert known == {"nuclei": 0, "nuclei_per_mm2": 0, "nuclei_per_mm2_in_fat": 0, "percent": 0}


def test_nothing_analysed_leaves_everything_but_counts_undefined():
    assert {
        name: value for name, value in Summary(columns=ANY_COLUMN).row(0.0, {}).items() if value is not None
    } == {
        "nuclei": 0,
        "usable_nuclei": 0,
        "nuclei_flagged": 0,
    }
