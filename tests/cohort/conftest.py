import pytest

from nucleiflow.cohort.folder import OutputFolder
from nucleiflow.cohort.planner import check_request, plan_run
from nucleiflow.cohort.worker import SlideWorker
from nucleiflow.settings.loading import load_settings
from nucleiflow.workflow.closing import close_run


class Cohort:
    """The planner and the real steps in this process, which spares each test Snakemake's start-up."""

    def __init__(self, root, read_rows):
        self.slides, self.out = root / "in", root / "out"
        self.folder = OutputFolder(self.out)
        self.inputs = [self.slides]
        self.stages = []
        self._read_rows = read_rows

    def plan(self, *overrides, **options):
        settings = load_settings(None, ["method=classical", *overrides])
        entries = check_request(self.inputs, self.folder, settings)
        return plan_run(entries, self.folder, settings, cores=1, **options)

    def work(self, plan, last_stage="report"):
        for name, batch in plan.batches.items():
            for record in batch.records:
                SlideWorker(self.folder, plan, name, record, threads=1).advance(last_stage)

    def run(self, *overrides, **options):
        """Returns the stages that ran, by slide."""
        self.stages.clear()
        plan = self.plan(*overrides, **options)
        self.work(plan)
        self.summary = close_run(self.folder, plan.run)
        return {slide: [stage for name, stage in self.stages if name == slide] for slide in plan.slides}

    @property
    def rows(self):
        return self._read_rows(self.out)

    @property
    def statuses(self):
        return {slide: row["status"] for slide, row in self.rows.items()}


@pytest.fixture
def cohort(tmp_path, cohort_rows, monkeypatch):
    cohort = Cohort(tmp_path, cohort_rows)
    run_stage = SlideWorker._run

    def noting(worker, stage):
        cohort.stages.append((worker._record.name, stage))
        run_stage(worker, stage)

    monkeypatch.setattr(SlideWorker, "_run", noting)
    return cohort
