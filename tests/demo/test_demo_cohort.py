from nucleiflow.cohort.inputs.sheet import read_sheet
from nucleiflow.demo import cohort
from nucleiflow.settings.loading import load_settings
from nucleiflow.tissue.classes.model import load_model


def test_the_sheet_config_and_model_fit_together(tmp_path):
    sheet, config = cohort.write_cohort(tmp_path)
    entries = read_sheet(sheet)
    arrivals = [entry.path.stat().st_mtime for entry in entries]
    assert len(entries) == cohort.SLIDES
    assert arrivals == sorted(arrivals)
    assert {entry.columns["diagnosis"] for entry in entries} == {"benign", "carcinoma"}
    assert sum(bool(entry.annotations and entry.annotations.exists()) for entry in entries) == len(entries)
    model = load_model(load_settings(config).tissue_classes)
    assert model.classes == ["epithelium", "fat", "lymphocytes", "stroma"]
    assert model.leave_one_out_accuracy > 0.9
