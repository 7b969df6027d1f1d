"""What a run says at its start of the finished slides that it will redo."""

import shutil

from nucleiflow import __version__
from nucleiflow.cohort.records import stages
from nucleiflow.workflow.reruns import rerun_notice


def notice(study, *settings):
    return list(rerun_notice(study.plan(*settings).tickets.values()))[:-1]


def test_it_names_only_the_settings_that_count(finished, put_slide):
    put_slide(finished.slides / "new.svs", seed=1)
    idle = "run.threads=2", "dab.hotspot_min_nuclei=9", "segmentation.hybrid.min_area_um2=9", "mpp=0.3"
    assert notice(finished, *idle) == []
    assert notice(finished, *idle, "roi.keep=none", "outputs.qupath_measurements=[]")[::2] == [
        "1 finished slide (a) will run again, from the merge stage:",
        "  roi.keep was sample, and is now none.",
    ]


def test_it_names_an_upgrade(finished, monkeypatch):
    monkeypatch.setitem(stages.STAGES, "report", stages.STAGES["report"]._replace(version=999))
    assert notice(finished) == [
        "1 finished slide (a) will run again, from the merge stage:",
        f"  The upgrade of nucleiflow from {__version__} to {__version__} changes the stage report.",
    ]


def test_it_names_the_sheets_values_and_lost_files(finished):
    finished.sheet("path,slide,mpp", "in/a.svs,b,0.4")
    assert notice(finished)[1:] == [
        "  The slide has a new name.",
        "  The slide's mpp in the sheet was unset, and is now 0.4.",
    ]
    finished.inputs = [finished.slides]
    shutil.rmtree(finished.out / ".nucleiflow")
    assert notice(finished, "roi.seed=1")[-1] == "  The slide's working files in .nucleiflow are gone."
    (finished.out / "slides/a/nuclei.csv").unlink()
    assert notice(finished)[1:] == ["  One of the slide's outputs is missing or cut short."]
