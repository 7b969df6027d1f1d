import pandas as pd
import pytest

from nucleiflow.cohort.study.record import clear_study
from nucleiflow.features.catalogue import FLAGS

REGIONS = [("1", "Tumor"), ("2", "Stroma"), ("3", "tumor")]


def expected(nuclei, usable_mm2):
    """From the pooled nuclei, by pandas."""
    trusted, usable = nuclei[~nuclei[list(FLAGS)].any(axis=1)], nuclei.query("not (out_of_focus or in_fold)")
    row = {
        "nuclei": len(nuclei),
        "usable_mm2": usable_mm2,
        "nuclei_per_mm2": round(len(usable) / usable_mm2, 1),
    }
    row["type_lymphocyte_percent"] = round(100 * (usable["cell_type"] == "lymphocyte").mean(), 2)
    for prefix, some in ("", trusted), ("type_epithelial_", trusted.query("cell_type == 'epithelial'")):
        area = some["area_um2"].astype(float)
        statistics = {
            "median": area.median(),
            "mean": area.mean(),
            "sd": area.std(),
            "p90": area.quantile(0.9),
        }
        statistics |= {"cv": area.std() / area.mean(), "iqr": area.quantile(0.75) - area.quantile(0.25)}
        row |= {f"{prefix}area_um2_{name}": value for name, value in statistics.items()}
    return row


def assert_pooled(row, nuclei, usable_mm2):
    wanted = expected(pd.concat(nuclei), usable_mm2)
    assert {column: row[column] for column in wanted} == pytest.approx(wanted, abs=6e-5)


def test_a_patient_is_its_nuclei_pooled_however_the_sheet_changes(cohort):
    for name, count, scale in ("a", 300, 1), ("b", 20, 5), ("c", 50, 2):
        cohort.add(name, count, scale, facts={"mpp": scale / 4}, Patient="007" if name < "c" else "7")
    assert "without leading zeros: 007." in cohort.study().notes[0]
    first, second = cohort.read("patients.csv").to_dict("records")
    assert (first["patient"], first["slides"], first["slide_names"], second["patient"]) == (
        "007",
        2,
        "a;b",
        "7",
    )
    assert_pooled(first, [cohort.nuclei["a"], cohort.nuclei["b"]], 3.2)
    assert (first["tissue_mm2"], first["mpp"], first["class_fat_percent"]) == (4, 0.3125, 3.12)

    # The nuclei are not read again, unless what was kept of them is damaged.
    table = cohort.folder.slides / "c/nuclei.parquet"
    table.write_bytes(bytes(table.stat().st_size))
    (kept,) = cohort.folder.work.glob("b/tallies/*")
    kept.write_bytes(kept.read_bytes()[:100] + b"damage" + kept.read_bytes()[106:])
    cohort.records[1].columns["Patient"] = "7"
    assert not cohort.study().errors
    assert_pooled(cohort.read("patients.csv").iloc[1], [cohort.nuclei["b"], cohort.nuclei["c"]], 0.7)


def test_slides_that_are_not_pooled_or_have_no_patient_add_nothing(cohort):
    cohort.add("a", patient="P 1", arm="Treated")
    cohort.add("b", patient="p1", arm="")
    cohort.add("flagged", facts={"flags": ["not_he"], "stain_type": "hdab"}, patient="P1", arm="treated")
    cohort.add("failed", failed=True, patient="=P2", arm="control")
    cohort.add("nobody", patient="")
    cohort.add("unknown", patient="N/A")
    notes = " ".join(cohort.study().notes)
    rows = cohort.read("patients.csv")[["patient", "slides", "slides_left_out", "nuclei", "arm"]]
    assert rows.fillna(-1).to_numpy().tolist() == [
        ["'=P2", 0, 1, -1, "control"],
        ["P 1", 2, 1, 80, "Treated"],
    ]
    assert all(words in notes for words in ("p1 as P 1", "patients.csv: nobody, unknown.", "no numbers: =P2"))


def test_stains_and_chosen_columns_are_kept_apart(cohort):
    hdab = {"stain_type": "hdab"}
    for name, marker in zip("abcdef", ("H&E", "", "Ki-67", "ki67", "ER", ""), strict=True):
        facts = hdab if name > "b" else {}
        cohort.add(name, facts=facts, case="P1", Marker=marker, visit="second" if name == "b" else "first")
    assert not cohort.study().has_patients
    cohort.study(patient_column="CASE")
    rows = cohort.read("patients.csv").fillna("")
    assert rows[["stain_type", "Marker", "slide_names", "visit"]].to_numpy().tolist() == [
        ["hdab", "", "f", "first"],
        ["hdab", "ER", "e", "first"],
        ["hdab", "Ki-67", "c;d", "first"],
        ["he", "H&E", "a;b", "first;second"],
    ]
    cohort.study(patient_column="case", separate_by="visit")
    assert cohort.read("patients.csv")["slide_names"].tolist() == ["f", "e", "c;d", "a", "b"]


def test_dab_scores_are_of_the_summed_counts(cohort):
    for name, counts, hottest in (
        ("a", (90, 10, 0, 0), 30.0),
        ("b", (0, 0, 5, 5), 80.0),
        ("c", [None] * 4, None),
    ):
        facts = {f"dab_grade_{grade}_count": count for grade, count in enumerate(counts)}
        facts |= {"stain_type": "hdab", "positive_percent": 55.0, "hotspot_positive_percent": hottest}
        cohort.add(name, facts=facts, patient="P1")
    cohort.study()
    row = cohort.read("patients.csv").iloc[0]
    columns = [
        "dab_grade_0_count",
        "positive_percent",
        "h_score",
        "hotspot_positive_percent",
        "hotspot_slide",
    ]
    assert row[columns].tolist() == [90, 18.18, 31.82, 80, "b"]
    assert (cohort.folder.figures / "patients/hdab/h_score.pdf").exists()


def test_classes_of_region(cohort):
    cohort.add("a", 200, regions=REGIONS, patient="P1")
    cohort.add("b", 100, 3, regions=REGIONS[:1], patient="P1")
    cohort.add("c", patient="P2")
    a, b = cohort.nuclei["a"].query("region_id in (1, 3)"), cohort.nuclei["b"].query("region_id == 1")
    cohort.study()
    regions = cohort.read("regions.csv")
    assert regions[["slide", "region_class", "regions", "area_mm2", "patient"]].to_numpy().tolist() == [
        ["a", "Stroma", 1, 0.25, "P1"],
        ["a", "Tumor", 2, 0.5, "P1"],
        ["b", "Tumor", 1, 0.25, "P1"],
    ]
    assert_pooled(regions.iloc[1], [a], 0.5)
    assert cohort.read("patients.csv")["nuclei"].tolist() == [300, 40]

    cohort.study(region_classes="TUMOR")
    patients = cohort.read("patients.csv")
    assert_pooled(patients.iloc[0], [a, b], 0.75)
    assert patients["slides"].tolist() == [2, 0] and len(cohort.read("regions.csv")) == 2

    cohort.study(by_region_class=True)
    by_class = cohort.read("patients.csv").set_index(["patient", "region_class"])
    assert_pooled(by_class.loc["P1", "Tumor"], [a, b], 0.75)
    assert by_class.loc["P1", "Stroma"]["nuclei"] == 50


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"region_classes": "Tumour"}, "no slide has a region of class Tumour. Choose from: Stroma, Tumor."),
        ({"patient_column": "case"}, "Fill in the sample sheet's column 'case'"),
        ({"separate_by": "arms"}, "study.separate_by cannot use 'arms'. Did you mean 'arm'?"),
        ({"compare": "arms"}, "study.compare cannot use 'arms'"),
        ({"figures": "area_median"}, "Did you mean 'area_um2_median'"),
    ],
)
def test_a_wrong_setting_is_named_and_leaves_no_earlier_result(cohort, settings, words):
    cohort.add("a", regions=REGIONS, patient="P1", arm="A")
    cohort.study()
    (error,) = cohort.study(**settings).errors
    assert words in error and not cohort.folder.figures.exists()


def test_a_users_own_files_are_never_lost(cohort):
    cohort.add("a", patient="P1")
    cohort.folder.figures.mkdir()
    for name in "patients.csv", "figures/mine.pdf":
        (cohort.folder.root / name).write_text("mine")
    assert "The patients.csv that was there is now" in cohort.study().notes[0]
    cohort.folder.comparisons.write_text("mine")
    clear_study(cohort.folder)
    left = [
        path for place in ("*.csv", "figures/*", "superseded/*") for path in cohort.folder.root.glob(place)
    ]
    assert [path.read_text() for path in left] == ["mine"] * 3
