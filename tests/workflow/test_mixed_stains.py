import numpy as np
import pandas as pd

from nucleiflow.demo.immunostain import draw_immunostain
from nucleiflow.demo.layout import Tissue
from nucleiflow.demo.slide import save_slide


def test_a_mixed_folder_runs_with_one_command_and_its_stains_are_kept_apart(study, put_slide, nucleiflow):
    put_slide(study.slides / "plain.svs")
    save_slide(study.slides / "ki67.svs", draw_immunostain((400, 400))[0], 0.5)
    study.sheet("path,stain", "in/plain.svs,H&E", "in/ki67.svs,MIB-1")
    study.run()
    columns = "stain", "stain_type", "pool", "pooled"
    assert study.cells(*columns) == {"ki67": "MIB-1 hdab hdab False", "plain": "H&E he he True"}
    index = float(study.rows["ki67"]["positive_percent"])
    assert 20 < index < 40 and not study.rows["plain"]["positive_percent"]

    assert study.run("dab.thresholds_od=[0.6,0.8,1]") == {"ki67": ["merge", "report"]}
    assert "dab.thresholds_od was [0.2, 0.4, 0.6], and is now [0.6, 0.8, 1.0]." in study.said
    assert study.cells("status", "pool") == {"ki67": "done hdab", "plain": "done he"}
    again = nucleiflow("reproduce", study.out, "--out", study.root / "again", "--cores", 1).stdout
    assert "Slides to analyse: 2 of 2." in again
    assert 0 < float(study.rows["ki67"]["positive_percent"]) < index
    study.run("stain_type=hdab")
    assert study.cells("flags", "stain_type", "pooled") == {
        "ki67": "hdab True",
        "plain": "not_hdab other False",
    }


def test_types_are_learnt_on_h_dab_and_restrict_its_scores(study, nucleiflow):
    layout = np.where(np.arange(600) < 300, Tissue.EPITHELIUM, Tissue.LYMPHOCYTES)
    rgb = draw_immunostain((400, 600), tissue=layout, positive_share=0.6 * (layout == Tissue.EPITHELIUM))[0]
    study.slides.mkdir()
    save_slide(study.slides / "ki67.svs", rgb, 0.5)
    study.run()
    nuclei = pd.read_csv(study.out / "slides/ki67/nuclei.csv", usecols=["x_px", "y_px"])
    nuclei["type"] = np.where(nuclei["x_px"] < 300, "Tumor", "Other")
    nuclei[::4].to_csv(study.root / "ki67.csv", index=False)
    nucleiflow("train", "types", study.out, study.root / "ki67.csv", "--out", study.root / "types.json")
    assert float(study.rows["ki67"]["positive_percent"]) < 25
    ran = study.run(f"types.model={study.root / 'types.json'}", "dab.cell_types=Tumor")
    assert ran == {"ki67": ["merge", "report"]} and 50 < float(study.rows["ki67"]["positive_percent"]) < 70
