from nucleiflow.demo.immunostain import draw_immunostain
from nucleiflow.demo.slide import save_slide


def test_a_mixed_folder_runs_with_one_command_and_its_stains_are_kept_apart(study, put_slide):
    put_slide(study.slides / "plain.svs")
    save_slide(study.slides / "ki67.svs", draw_immunostain((400, 400))[0], 0.5)
    study.sheet("path,stain", "in/plain.svs,H&E", "in/ki67.svs,MIB-1")
    study.run()
    columns = "stain", "stain_type", "pool", "pooled"
    assert study.cells(*columns) == {"ki67": "MIB-1 hdab hdab FALSE", "plain": "H&E he he TRUE"}
    index = float(study.rows["ki67"]["positive_percent"])
    assert 20 < index < 40 and not study.rows["plain"]["positive_percent"]

    assert study.run("dab.thresholds_od=[0.6,0.8,1]")["ki67"] == ["merge", "report"]
    assert 0 < float(study.rows["ki67"]["positive_percent"]) < index
    study.run("stain_type=hdab")
    assert study.cells("flags", "stain_type", "pooled") == {
        "ki67": "hdab TRUE",
        "plain": "not_hdab other FALSE",
    }
