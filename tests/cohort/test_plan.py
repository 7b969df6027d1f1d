from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from nucleiflow.cohort.records.registry import Record
from nucleiflow.cohort.survey import Finding
from nucleiflow.settings import Settings
from nucleiflow.settings.run import RunSettings
from nucleiflow.workflow.plan import MAX_BATCH_SLIDES, form_batches

STAGES = ["inspect", "tile", "segment", "merge", "report"]


def batches(sizes_mb, cores, stages=STAGES):
    records = [
        Record(name=f"s{i}", identity="", path=Path(), size=mb * 10**6) for i, mb in enumerate(sizes_mb)
    ]
    findings = [Finding(record, None, stages=stages) for record in records]
    return list(form_batches(findings, RunSettings(), cores).values())


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.sampled_from([0, 2, 70, 499, 3000]), max_size=120), st.sampled_from([None, 1, 2, 6, 64]))
def test_each_slide_is_in_one_batch_that_fits_the_cores(sizes_mb, cores):
    formed = batches(sizes_mb, cores)
    names = [record.name for batch in formed for record in batch.records]
    assert len(names) == len(set(names)) == len(sizes_mb)
    assert all(0 < len(batch.records) <= MAX_BATCH_SLIDES for batch in formed)
    assert all(1 <= batch.threads <= (cores or 4) for batch in formed)


def test_small_fields_fill_the_cores_with_few_jobs():
    assert [(len(one.records), one.threads, one.rules) for one in batches([2] * 20, 2)] == [
        (10, 1, ["publish"])
    ] * 2
    assert len(batches([2] * 500, 2)) == 10
    assert [one.threads for one in batches([2], 8)] == [8]


def test_a_large_slide_has_a_job_for_each_outstanding_stage():
    assert batches([900], None)[0].rules == ["inspect", "tile", "segment", "merge", "publish"]
    assert batches([900], None, ["merge", "report"])[0].rules == ["merge", "publish"]


def test_requests_follow_from_the_slide_and_grow_on_a_retry():
    (small,), (large,) = batches([2], None), batches([2000], None)
    memory = [
        batch.memory_mb(Settings(), batch.threads, attempt) for batch in (small, large) for attempt in (1, 2)
    ]
    assert memory[0] < 2500 < memory[2] and memory[1] == 2 * memory[0]
    assert large.minutes([10], 4, 1) < large.minutes([400], 4, 1) < large.minutes([400], 4, 2)
