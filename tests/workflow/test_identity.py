"""Which slide a file is, and what a forgotten input costs."""

import json
import shutil

ALL = ["inspect", "tile", "segment", "merge", "report"]


def write_region(path, width_px):
    ring = [[0, 0], [width_px, 0], [width_px, 256], [0, 256], [0, 0]]
    path.write_text(json.dumps({"type": "Polygon", "coordinates": [ring]}))


def test_a_moved_file_keeps_its_results_though_another_takes_its_place(finished, put_slide):
    finished.run()
    dates = finished.dates("slides/a")
    (finished.slides / "done").mkdir()
    (finished.slides / "a.svs").rename(finished.slides / "done/renamed.svs")
    put_slide(finished.slides / "a.svs", seed=1)
    assert finished.run() == {"a.svs": ALL}
    assert finished.cells("identity", "flags", "pooled") == {
        "a": "done/renamed.svs  True",
        "a.svs": "a.svs  True",
    }
    assert finished.dates("slides/a") == dates


def test_files_that_swap_names_swap_results(finished, put_slide):
    a, b = finished.slides / "a.svs", put_slide(finished.slides / "b.svs", seed=1)
    finished.run()
    before = finished.cells("sha256")
    a.rename(finished.root / "x"), b.rename(a), (finished.root / "x").rename(b)
    finished.run()
    assert finished.cells("sha256") == {"a": before["b"], "b": before["a"]}


def test_a_copy_is_pooled_once_even_after_the_first_has_gone(finished):
    finished.run()
    shutil.copy(finished.slides / "a.svs", finished.slides / "0 copy.svs")
    finished.run()
    assert finished.cells("pooled", "duplicate_of") == {"a": "True 0 copy", "0 copy": "False a"}
    (finished.slides / "a.svs").unlink()
    finished.run()
    assert finished.cells("pooled") == {"a": "False", "0 copy": "True"}


def test_another_folders_file_of_the_same_name_displaces_nothing(finished, put_slide):
    finished.run()
    finished.inputs = [put_slide(finished.root / "tuesday/a.svs", seed=1).parent]
    assert finished.run() == {"tuesday_a.svs": ALL}
    finished.inputs.append(finished.slides)
    assert finished.run() == {}
    assert finished.cells("flags", "pooled") == {"a": "True", "tuesday_a.svs": "True"}


def test_results_of_other_content_do_not_count(finished, put_slide, data_files):
    put_slide(finished.slides / "b.svs", seed=1)
    finished.run()
    before = data_files(finished.out)
    shutil.copytree(finished.out / "slides/a", finished.out / "slides/b", dirs_exist_ok=True)
    assert list(finished.run()) == ["b"] and data_files(finished.out) == before


def test_a_sheet_renames_a_slide_without_segmenting_it_again(finished):
    finished.sheet("path,slide", "in/a.svs,P7")
    assert finished.run() == {"P7": ["merge", "report"]}
    assert finished.cells("pooled") == {"P7": "True"}
    assert [path.name for path in (finished.out / "slides").iterdir()] == ["P7"]
    away = (finished.slides / "a.svs").rename(finished.root / "away")
    finished.sheet("path,slide", "in/a.svs,P8")
    finished.run(status=1)
    assert finished.cells("identity", "flags", "pooled") == {"P7": "P8 archived True"}
    away.rename(finished.slides / "a.svs")
    assert finished.run() == {"P8": ["merge", "report"]} and list(finished.rows) == ["P8"]


def test_a_forgotten_sheet_or_a_file_that_is_away_costs_nothing(finished):
    write_region(regions := finished.root / "a.geojson", 160)
    lines = "path,mpp,annotations,group", "in/a.svs,0.4,a.geojson,treated"
    finished.sheet(*lines)
    assert finished.run() == {"a": ALL}
    row, dates = finished.rows["a"], finished.dates("slides")

    finished.inputs = [finished.slides]
    assert finished.run(status=1) == {} and "sheet.csv was not given" in finished.said
    assert finished.cells("status", "pooled") == {"a": "failed False"}
    finished.sheet(*lines)
    regions.unlink()
    assert finished.run(status=1) == {} and "a.geojson" in finished.rows["a"]["reason"]
    write_region(regions, 160)
    assert finished.run() == {} and finished.rows["a"] == row and finished.dates("slides") == dates

    write_region(regions, 320)
    assert finished.run() == {"a": ALL} and int(finished.rows["a"]["nuclei"]) > int(row["nuclei"])


def test_a_row_that_no_longer_matches_the_sheet_is_not_pooled(study, put_slide):
    (
        put_slide(study.root / "a.svs"),
        put_slide(study.root / "b.svs", seed=1),
        put_slide(study.root / "c.svs", seed=2),
    )
    study.sheet("path,slide,mpp", "a.svs,P1,", "b.svs,P2,0.5", "c.svs,P3,")
    study.run()
    (study.root / "b.svs").unlink()
    study.sheet("path,slide,mpp", "rescan.svs,P1,", "b.svs,P2,0.25", "c.svs,P3,")
    for _ in range(2):
        study.run(status=1)
        assert study.cells("pooled") == {"P1": "False", "P2": "False", "P3": "True"}
    study.sheet("path,slide,mpp", "a.svs,P1,", "b.svs,P2,0.5", "c.svs,P3,")
    assert study.run() == {} and study.cells("flags", "pooled") == {
        "P1": "True",
        "P2": "archived True",
        "P3": "True",
    }


def test_an_empty_mount_keeps_every_row_and_is_an_error(finished):
    (finished.slides / "bad.svs").write_text("not a slide")
    finished.run(status=1)
    rows = finished.rows
    away = finished.slides.rename(finished.root / "away")
    finished.slides.mkdir()
    finished.run(status=1)
    assert "No slide of" in finished.said and finished.rows["bad"] == rows["bad"]
    away.rename(finished.slides)
    assert finished.run(status=1) == {} and finished.rows == rows


def test_values_that_leave_the_sheet_leave_every_file(finished, put_slide):
    put_slide(finished.slides / "b.svs", seed=1)
    finished.sheet("path,group,patient", "in/a.svs,treated,DOE-JANE", "in/b.svs,control,ROE-JOHN")
    finished.run()
    finished.sheet("path,group", "in/b.svs,placebo")
    finished.run()
    assert not [path for path in finished.dates("*") if b"OE-J" in path.read_bytes()]
    shutil.rmtree(finished.out / ".nucleiflow")
    assert finished.run() == {} and finished.cells("group") == {"a": "treated", "b": "placebo"}


def test_a_sheets_values_and_bad_rows(study, put_slide):
    put_slide(study.root / "a.svs")
    good = "a.svs,H12/26,0.4,,007,=SUM(A1)"
    bad = "a.svs,bad mpp,40x,,,", "a.svs,no regions,,gone.xml,,", "gone.svs,,,,,", ",no path,,,,"
    study.sheet("path,slide,mpp,annotations,case,status", good, *bad)
    assert list(study.run(status=1)) == ["H12_26"]
    cells = study.cells("identity", "mpp", "mpp_source", "case", "sheet_status")
    assert cells["H12_26"] == "H12/26 0.4 sheet 007 '=SUM(A1)"
    causes = {"bad mpp": "line 3", "no regions": "gone.xml", "gone": "gone.svs", "no path": "line 6"}
    assert all(cause in study.rows[name]["reason"] for name, cause in causes.items())
