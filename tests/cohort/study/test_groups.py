import re
import xml.etree.ElementTree as ET

import numpy as np
import pytest
from scipy import stats

from nucleiflow.cohort.study.statistics import contrast
from nucleiflow.workflow.closing import write_cohort

SVG = "{http://www.w3.org/2000/svg}"


def two_arms(cohort, facts=lambda number, arm: {}, arms="ABABABAB"):
    """Patients have one or two slides. Nuclei are larger in arm B."""
    for number, arm in enumerate(arms):
        for slide in range(1 + number % 3 // 2):
            name, scale = f"s{number}-{slide}", 1.5 if arm == "B" else 1
            cohort.add(name, 30, scale, facts=facts(number, arm), patient=f"P{number}", arm=arm, block=name)


def test_the_comparisons_are_scipys_on_the_patients(cohort):
    two_arms(cohort)
    cohort.add("mixed-a", patient="P9", arm="A")
    cohort.add("mixed-b", patient="P9", arm="B")
    assert cohort.study().notes == ["Patients whose slides differ in 'arm' are not compared by it: P9."]
    found, patients = cohort.read("comparisons.csv"), cohort.read("patients.csv")
    shared = found[["column", "group_a", "group_b", "n_a", "n_b", "patients_left_out"]].drop_duplicates()
    assert shared.to_numpy().tolist() == [["arm", "A", "B", 4, 4, 1]]
    assert {"nuclei_per_mm2", "area_um2_cv", "type_lymphocyte_percent"} <= set(found["measure"])
    assert not {"nuclei", "tissue_mm2", "mpp", "agreement_mean", "class_fat_area_mm2"} & set(found["measure"])
    for row in found.itertuples():
        a, b = (patients.loc[patients["arm"] == arm, row.measure].to_numpy() for arm in "AB")
        wanted = np.median(a), np.median(b), np.median(b[:, None] - a), np.sign(b[:, None] - a).mean()
        assert (row.median_a, row.median_b, row.effect, row.cliffs_delta) == pytest.approx(wanted, 1e-5, 1e-9)
        assert row.p_value == pytest.approx(stats.mannwhitneyu(a, b).pvalue, 1e-5)
    assert found["q_value"].tolist() == pytest.approx(stats.false_discovery_control(found["p_value"]), 1e-4)
    assert found["confounded_with"].isna().all()


def test_groups_that_do_not_differ_seldom_seem_to(cohort):
    """Patients differ in every feature, and have up to six slides. Each column deals them out at random."""
    rng = np.random.default_rng(0)
    for patient in range(24):
        groups = {f"deal {number}": rng.choice(["A", "B"]).item() for number in range(25)}
        scales = rng.lognormal(0, 0.3, 20)
        for slide in range(rng.integers(1, 7)):
            cohort.add(f"s{patient}-{slide}", 30, scales, patient=f"P{patient}", **groups)
    cohort.study()
    found = cohort.read("comparisons.csv")
    assert len(found) > 2000 and 0.025 < (found["p_value"] < 0.05).mean() < 0.06


def test_the_interval_is_that_of_the_textbooks():
    # Hollander and Wolfe's placental membranes, which R's wilcox.test gives as -0.305 (-0.76 to 0.15).
    a = np.array([0.80, 0.83, 1.89, 1.04, 1.45, 1.38, 1.91, 1.64, 0.73, 1.46])
    found = contrast(a, np.array([1.15, 0.88, 0.90, 0.74, 1.21]))
    assert found == pytest.approx((-0.305, -0.76, 0.15, 0.95, -0.4, 0.2544), abs=1e-4)
    assert contrast(np.arange(3.0), np.arange(3.0) + 5)[1:4] == pytest.approx((3, 7, 0.9))
    assert contrast(np.zeros(20), np.zeros(30))[-2:] == (0, 1)


@pytest.mark.parametrize(
    ("facts", "arms", "cause"),
    [
        (lambda _, arm: {"mpp": 0.25 if arm == "A" else 0.5}, "ABABAB", "pixel size"),
        (lambda _, arm: {"mpp": 0.499 if arm == "A" else 0.5}, "ABABAB", ""),
        (
            lambda n, arm: {"eosin_reference_od": (0.2 if arm == "A" else 0.3) + n / 1e3},
            "ABAB",
            "stain strength",
        ),
        (lambda n, _: {"focus": (0.3 if n < 10 else 0.6) + n % 3 / 100}, "C" * 10 + "D" * 6, "drift period"),
        (lambda n, _: {"focus": (0.3 if n < 10 else 0.6) + n % 3 / 100}, "CD" * 8, ""),
    ],
)
def test_confounding(cohort, facts, arms, cause):
    two_arms(cohort, facts, arms)
    notes = cohort.study().notes
    assert set(cohort.read("comparisons.csv")["confounded_with"].astype(object).fillna("")) == {cause}
    assert notes == [f"The groups of 'arm' are confounded with {cause}."] * bool(cause)


def test_a_figure_has_a_point_for_each_patient_and_reaches_the_page(drawn_cohort):
    cohort, label = drawn_cohort, "<b>$x^$ 腫瘍"
    two_arms(cohort, arms=[label, "B"] * 3)
    for record in cohort.records:
        record.columns["../surname"] = record.columns["arm"] + "son"
    study = cohort.study(figures="area_um2_median")
    assert cohort.study(figures="area_um2_median") == study
    figure = ET.parse(cohort.folder.figures / "arm/area_um2_median.svg")
    points = [len(figure.findall(f".//*[@id='patients-{group}']//{SVG}use")) for group in (0, 1)]
    texts = [text.text for text in figure.iter(f"{SVG}text")]
    median = cohort.read("patients.csv").query("arm == 'B'")["area_um2_median"].median()
    assert points == [3, 3] and {label, "n = 3", f"{median:#.3g}", "Median nuclear area (µm²)"} <= set(texts)
    pdf = (cohort.folder.figures / "arm/area_um2_median.pdf").read_bytes()
    assert pdf.startswith(b"%PDF") and len(set(re.findall(rb"/BaseFont /\w+\+DejaVu\S+", pdf))) == 1
    assert len(list(cohort.folder.figures.glob("*/*.pdf"))) == 2

    cohort.folder.config.touch()
    write_cohort(cohort.folder, ())
    page = cohort.folder.report.read_text()
    assert re.findall(r'href="(figures/[^"]*\.pdf)', page) == ["figures/arm/area_um2_median.pdf"]
    assert "Each slide counts once" not in page and "surname" not in page
