from itertools import cycle

import numpy as np
import pandas as pd
import pytest

from nucleiflow.cohort.records.folder import OutputFolder
from nucleiflow.cohort.records.provenance import PROVENANCE, Output, Published
from nucleiflow.cohort.records.registry import Record, Registry, Setback
from nucleiflow.cohort.records.stages import Fingerprint
from nucleiflow.cohort.study import figures
from nucleiflow.core.checksums import file_sha256
from nucleiflow.features.catalogue import ANY_COLUMN, FLAGS, SUMMARISED
from nucleiflow.features.legend import legend_as_json, legend_for
from nucleiflow.features.summary import Summary
from nucleiflow.settings import Settings
from nucleiflow.workflow.closing import write_study

LEGEND = legend_for(["epithelial", "lymphocyte"], [(0, 0, 0)] * 2)
REGION_MM2 = 0.25


class Cohort:
    """An output folder whose slides are published tables of random nuclei."""

    def __init__(self, root):
        self.folder, self.records, self.nuclei = OutputFolder(root), [], {}
        self.fingerprint, self.rng = Fingerprint.of(Settings(method="classical")), np.random.default_rng(0)

    def add(self, name, count=40, scale=1.0, regions=(), facts=(), failed=False, **cells):
        """`scale` may be one for each feature, `regions` are (name, class), and `facts` join its summary."""
        day = np.datetime64("2025-01-01") + len(self.records)
        record = Record(
            name=name, identity=f"{name}.svs", path=f"/in/{name}.svs", work_id=name, arrived=f"{day}T08:00:00"
        )
        record.columns, record.annotations = cells, record.path.with_suffix(".json") if regions else None
        record.held = Setback(reason="It is cut off.") if failed else None
        self.records.append(record)
        self.nuclei[name] = table = self._draw(count, scale, len(regions))
        (results := self.folder.slides / name).mkdir(parents=True)
        table.to_parquet(results / "nuclei.parquet")
        rows = [
            {"region_id": number, "region": region, "region_class": kind, "area_mm2": REGION_MM2}
            | _summary(table[table["region_id"] == number], REGION_MM2)
            for number, (region, kind) in enumerate(regions, 1)
        ]
        if rows:
            pd.DataFrame(rows).to_csv(results / "regions.csv", index=False)
        summary = {"flags": [], "mpp": 0.5, "mpp_source": "slide", "analysed_extent": "whole"}
        summary |= {"tissue_mm2": count / 80} | _summary(table, count / 100) | legend_as_json(LEGEND)
        outputs = {
            one.name: Output(size=one.stat().st_size, sha256=file_sha256(one)) for one in results.iterdir()
        }
        Published(
            slide=record, sha256=name, recipe=self.fingerprint, summary=summary | dict(facts), outputs=outputs
        ).write(results / PROVENANCE)

    def study(self, **settings):
        dumped = Settings(method="classical", study=settings).model_dump(mode="json")
        Registry(records=self.records, settings=dumped, fingerprint=self.fingerprint).write(
            self.folder.registry
        )
        return write_study(self.folder)

    def read(self, name):
        return pd.read_csv(self.folder.root / name, dtype={"patient": str})

    def _draw(self, count, scale, regions):
        names, scales = (*SUMMARISED, "cell_type_confidence"), cycle(np.atleast_1d(scale))
        values = {name: next(scales) * self.rng.gamma(4, 0.2, count) for name in names}
        table = pd.DataFrame({name: ANY_COLUMN[name].rounded(own) for name, own in values.items()})
        return table.assign(
            **{flag: self.rng.random(count) < 0.1 for flag in FLAGS},
            region_id=np.arange(count) % (regions + 1),
            tissue_class=self.rng.choice(["fat", "stroma"], count),
            cell_type=self.rng.choice([one.name for one in LEGEND], count),
        )


def _summary(table, usable_mm2):
    summary = Summary(LEGEND)
    summary.add({name: table[name].to_numpy() for name in table}, np.arange(len(table)))
    return {"usable_mm2": usable_mm2} | summary.row(usable_mm2, {"fat": 0.05, "stroma": usable_mm2 - 0.05})


@pytest.fixture
def drawn_cohort(tmp_path):
    return Cohort(tmp_path / "out")


@pytest.fixture
def cohort(drawn_cohort, monkeypatch):
    """Its figures are empty, which saves most of the time."""
    monkeypatch.setattr(figures, "draw", lambda *_: {"svg": b"", "pdf": b""})
    return drawn_cohort
