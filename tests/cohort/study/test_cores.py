import numpy as np
import pytest
import shapely

from nucleiflow.export.areas import write_areas

CORES = [("A-1", ""), ("A-2", ""), ("B-1", ""), ("", "Tumor"), ("C-9", "")]
SHAPES = [
    *(shapely.box(x, 0, x + 10, 10) for x in (0, 20, 40)),
    shapely.box(21, 1, 25, 5),
    shapely.box(60, 0, 70, 9),
]


@pytest.fixture
def with_table(cohort, tmp_path):
    for name in "tma1", "tma2":
        cohort.add(name, 120, regions=CORES, site="north")
        ignored = ("", "Ignore", shapely.box(0, 20, 5, 25).wkb_hex, False)
        drawn = [(*region, shape.wkb_hex, False) for region, shape in zip(CORES, SHAPES, strict=True)]
        write_areas(cohort.folder.slides / name, np.zeros((1, 1), np.uint8), [ignored, *drawn])

    def study(text, **settings):
        (tmp_path / "cores.csv").write_text(text)
        return cohort.study(cores=tmp_path / "cores.csv", **settings)

    return study


def test_cores_are_pooled_by_patient_with_the_regions_inside_them(cohort, with_table):
    table = (
        "My TMAs\n\nSlide;Core;Patient ID;arm\ntma1;a1;007;x\nTMA2.svs;A 02;007;x\ntma1;A-2;8;y\ntma1;B-1;;\n"
    )
    notes = " ".join(with_table(table + "tma1;Z-1;9;y\ntma3;A-1;9;y\n").notes)
    rows = cohort.read("patients.csv")[["patient", "cores", "nuclei", "tissue_mm2", "arm", "site"]]
    assert rows.fillna(0).to_numpy().tolist() == [
        ["007", 2, 60, 0.75, "x", "north"],
        ["8", 1, 40, 0.5, "y", "north"],
        ["9", 0, 0, 0, "y", "north"],
    ]
    assert all(words in notes for words in ("lacks: tma3.", "core: C-9.", "these cores: Z-1."))

    with_table(table, region_classes="Tumor")
    tumour = cohort.nuclei["tma1"].query("region_id == 4 and not (on_edge or out_of_focus or in_fold)")
    medians = cohort.read("patients.csv")["area_um2_median"]
    assert medians[1] == pytest.approx(tumour["area_um2"].median())


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ("slide,patient\ntma1,1", "no column named 'core'"),
        ("slide,core\ntma1,A-1", "no column named 'patient'"),
        ("core,patient\nA-1,1", "no column named 'slide'"),
        ("slide,core,patient\n,A-1,1", "line 2 lacks its core or its slide"),
        ("slide,core,patient\nother,A-1,1", "names no slide of the cohort"),
        ("slide,core,patient\ntma1,A-1,1\ntma1,A1,2", "line 3 gives core A1 a second patient"),
    ],
)
def test_a_wrong_table_is_named(cohort, with_table, table, words):
    (error,) = with_table(table).errors
    assert "cores.csv" in error and words in error and not cohort.folder.patients.exists()
