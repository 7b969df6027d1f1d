"""A stage's result may change only with its version, or users' finished slides would not rerun.

After raising a version in cohort/records/stages.py, record the new results with RECORD_GOLDEN=1. The slides
are drawn. Numbers are compared closely, not by checksum, since kinds of CPU round differently.
"""

import gzip
import json
import os
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import shapely
from bs4 import BeautifulSoup

from nucleiflow.cohort.records.stages import STAGES
from nucleiflow.core.checksums import digest
from nucleiflow.core.grid import Box
from nucleiflow.settings import Settings
from nucleiflow.settings.loading import flattened
from nucleiflow.steps import stage_folders
from nucleiflow.steps.classify import classify
from nucleiflow.steps.inspect import inspect
from nucleiflow.steps.merge import merge
from nucleiflow.steps.report import report
from nucleiflow.steps.segment import segment
from nucleiflow.steps.tile import tile
from nucleiflow.stores.checkpoints import Checkpoints
from nucleiflow.stores.inspection import Inspection
from nucleiflow.stores.job import SlideJob
from nucleiflow.stores.tissue_classes import load_classes

GOLDEN = Path(__file__).with_name("golden")
TOLERANCE = {"classical": 1e-3, "hybrid": 1e-2}  # The network's 8-bit arithmetic differs most between CPUs.
RECORDS = {
    "classical": ("classical", "slide.svs"),
    "hybrid": ("hybrid", "slide.svs"),
    "hdab": ("hybrid", "ki67.svs"),
}
FIRST_STAGE = {"tile_px": "segment", "tissue_classes": "classify", "outputs": "merge", "roi": "merge"}


def leaves(value, key=""):
    if isinstance(value, dict | list | tuple):
        for name, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, f"{key}.{name}" if key else name)
    else:
        yield key, value


def mean_sizes(frame):
    return {
        name: float(np.nanmean(np.abs(column.astype(float))))
        for name, column in frame.select_dtypes(["number", "bool"]).items()
    }


def results(job):
    inspected, tiled, merged = Inspection.load(job, "inspect"), Inspection.load(job), job.folders["merge"]
    pixels = tiled.tile_store.read(Box(0, 0, *tiled.grid.shape)).astype(float)
    nuclei = pd.DataFrame(Checkpoints(job.folders["segment"], tiled.stain_type.columns).records(range(1000)))
    table = pd.read_parquet(merged / "nuclei.parquet")
    outlines = shapely.from_wkb(table["geometry"])
    detection = json.loads(gzip.decompress((merged / "nuclei.geojson.gz").read_bytes()))["features"][0]
    page = BeautifulSoup((job.folders["report"] / "report.html").read_text(), "html.parser")
    for changing in page.select("details, footer, svg"):  # The settings, the release and the charts' ticks.
        changing.decompose()
    return {
        "inspect": {"summary": inspected.summary, "fitted": inspected.fitted.model_dump(mode="json")},
        "tile": {
            "summary": tiled.summary,
            "mean": pixels.mean(),
            "detail": np.abs(np.diff(pixels, axis=0)).mean(),
        },
        "classify": {
            "area_mm2": load_classes(job).area_mm2,
            "files": " ".join(sorted(path.name for path in job.folders["classify"].iterdir())),
        },
        "segment": {"nuclei": len(nuclei), **mean_sizes(nuclei)},
        "merge": {
            "files": " ".join(sorted(path.name for path in merged.iterdir())),
            "columns": digest(
                [str(table.dtypes.index.tolist()), pd.read_csv(merged / "nuclei.csv").columns.tolist()]
            ),
            "added": mean_sizes(table.drop(columns=list(nuclei))),
            "summary": json.loads((merged / "summary.json").read_text()),
            "regions": mean_sizes(pd.read_csv(merged / "regions.csv").iloc[:, :8]),
            "outlines": [shapely.length(outlines).mean(), shapely.get_num_coordinates(outlines).mean()],
            "detection": " ".join(detection["properties"]["measurements"]),
            "archive_bytes": (merged / "rois.nfroi").stat().st_size
            if job.settings.method == "classical"
            else 0,
        },
        "report": {"words": digest(sorted(set(re.findall(r"[A-Za-z]+", page.get_text(" ")))))},
    }


def defaults(stage):
    """A default that changes alters results too, though it leaves the hashes of the settings as they were."""
    values = flattened(Settings().model_dump(mode="json", exclude={"run", "report"}))
    return {
        key: json.dumps(value)
        for key, value in values
        if FIRST_STAGE.get(key.partition(".")[0], "inspect") == stage
    }


def versions(stage):
    return {stage: STAGES[stage].version} | {
        name: version for need in STAGES[stage].needs for name, version in versions(need).items()
    }


@pytest.mark.parametrize("record", RECORDS)
def test_no_stage_changes_without_its_version(tmp_path, record):
    method, slide = RECORDS[record]
    settings = Settings(method=method, tissue_classes={"model": GOLDEN / "tissue-model.json"})
    job = SlideJob(
        "a",
        GOLDEN / slide,
        settings,
        stage_folders(tmp_path),
        tmp_path,
        annotations=GOLDEN / "regions.geojson",
    )
    for step in (inspect, tile, classify, segment, merge, report):
        step(job)
    path = GOLDEN / f"{record}.json"
    recorded = json.loads(path.read_text()) if path.exists() else {}
    for stage, result in results(job).items():
        found = {
            "versions": versions(stage),
            "result": dict(leaves(result)),
            "defaults": defaults(stage) if record == "hybrid" else {},
        }
        if recorded.get(stage, {}).get("versions") != found["versions"]:
            assert os.environ.get("RECORD_GOLDEN"), (
                f"{stage} has new versions. Run this with RECORD_GOLDEN=1."
            )
            recorded[stage] = found
            path.write_text(json.dumps(recorded, indent=1) + "\n")
        remedy = f"The result of {stage} has changed. Raise its version."
        close = {
            key: value
            if isinstance(value, str | bool | None)
            else pytest.approx(value, TOLERANCE[method], 1e-4)
            for key, value in recorded[stage]["result"].items()
        }
        assert found["result"] == close, remedy
        assert recorded[stage]["defaults"].items() <= found["defaults"].items(), remedy
