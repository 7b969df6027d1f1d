import pytest

from nucleiflow.report.cohort import write_cohort_report
from nucleiflow.report.privacy import file_name, is_identifying, without_folders
from nucleiflow.settings import Settings

SLIDE = "/data/Prof. Ann  Lee: biopsies/a b.svs"


@pytest.fixture
def page(tmp_path):
    def page(**report):
        rows = [
            {
                "slide": f"s{number}",
                "status": "done",
                "pooled": True,
                "new": False,
                "nuclei": 5,
                "tissue_mm2": 1.0,
                "focus": 1.0,
                "area_um2_median": 30.0,
                "Patient": ("Ann Lee", "Bo Chan")[number % 2],
                "f1": ("1950-02-03", "1961-04-05")[number % 2],
                "sheet_status": "relapsed" if number else "withdrawn",
                "arm": ("treated", "placebo")[number % 2],
            }
            for number in range(8)
        ]
        reason = f"Cannot read {SLIDE}: gone."
        rows.append({"slide": "a b", "status": "failed", "reason": reason, "path": SLIDE, "sheet": None})
        rows[-1] |= {"pooled": False, "new": True}
        columns = ["Patient", "f1", "sheet_status", "arm"]
        write_cohort_report(tmp_path, rows, Settings(report=report), columns)
        return (tmp_path / "report.html").read_text("utf-8")

    return page


def test_unasked_the_page_holds_groups_but_no_identifier_or_path(page, tmp_path):
    text = page()
    for secret in ("Ann", "Bo Chan", "1950", "withdrawn", "relapsed", "/data", str(tmp_path)):
        assert secret not in text.replace("base64", "")
    assert "Cannot read a b.svs: gone." in text
    assert ">placebo<" in text and '"placebo"' not in text  # In the charts, and not in the table's data.


def test_columns_that_are_asked_for_are_in_the_table(page):
    text = page(group_by="patient", columns=["status", "ward"])
    assert '["Ann Lee", "withdrawn"]' in text and "<option>Patient</option>" in text
    assert "no sample sheet has: ward." in text and "1950" not in text


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        (f"Cannot read {SLIDE}: gone.", "Cannot read a b.svs: gone."),
        (f"{' '.join(SLIDE.split())} is a pipe.", "a b.svs is a pipe."),
        ("No '/data/Prof. Ann  Lee: biopsies/a b/Data 0.dat'", "No 'Data 0.dat'"),
        ("Copy /data/Dr. Bo Chan/x.xml to /mnt/Chan, Bo/y.xml.", "Copy x.xml to y.xml."),
        ("/srv/Bo Chan/model.json is bad. See docs/settings.md.", "model.json is bad. See docs/settings.md."),
        ("/srv/scan has 2 um/px", "scan has 2 um/px"),
        ("At 0.25 um/px, 1 / 2 of H12/26 and/or more.", "At 0.25 um/px, 1 / 2 of H12/26 and/or more."),
    ],
)
def test_full_paths_are_cut_to_names(message, shown):
    assert without_folders(message, [SLIDE, None]) == shown


def test_a_setting_shows_only_its_file_s_name():
    assert [file_name(value) for value in (SLIDE, "a/b", 3, None)] == ["a b.svs", "a/b", 3, None]


def test_identifiers_are_known_by_heading_or_by_value():
    personal = (
        "patient,PatientID,pt,Name,surname,DOB,birth date,born,case,Case No.,caseid,accession,MRN,Lab #"
    )
    shared = "diagnosis,site,grade,sample_type,case_control,batch_id,Scanner name,patient group,pathology"
    assert [name for name in personal.split(",") if not is_identifying(name, ["a"])] == []
    assert [name for name in shared.split(",") if is_identifying(name, ["a", "3+4", "2024", "n/a"])] == []
    assert all(is_identifying("x", [value]) for value in ("3.2.50", "S24-0123", "1234567", "/data/a"))
