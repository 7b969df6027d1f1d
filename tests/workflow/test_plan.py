from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nucleiflow.cohort.records.registry import Record
from nucleiflow.settings import Settings
from nucleiflow.settings.run import RunSettings
from nucleiflow.workflow.plan import MAX_BATCH_SLIDES, Ticket, gpus, memory_mb, minutes, share_jobs


def shared(sizes_mb, cores, tissue_mm2=None):
    records = [
        Record(name=f"s{i}", identity="", path=Path(), size=mb * 10**6) for i, mb in enumerate(sizes_mb)
    ]
    tickets = [Ticket(record=record, stages=[], tissue_mm2=tissue_mm2) for record in records]
    share_jobs(tickets, RunSettings(), cores, may_batch=True)
    return tickets


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.sampled_from([0, 2, 70, 499, 3000]), max_size=120), st.sampled_from([None, 1, 2, 6, 64]))
def test_small_slides_share_batches_that_fit_the_cores(sizes_mb, cores):
    tickets = shared(sizes_mb, cores)
    assert [ticket.batch is None for ticket in tickets] == [size == 3000 and not cores for size in sizes_mb]
    alone = [ticket.batch for ticket in tickets if ticket.size_mb == 3000 and cores]
    assert sum(ticket.batch in alone for ticket in tickets) == len(set(alone)) == len(alone)
    assert (
        max(Counter(ticket.batch for ticket in tickets if ticket.batch).values(), default=0)
        <= MAX_BATCH_SLIDES
    )
    assert all(1 <= ticket.threads <= (cores or 4) for ticket in tickets)


def test_small_fields_fill_the_cores_with_few_jobs():
    assert Counter((one.batch, one.threads) for one in shared([2] * 20, 2)) == {
        ("0001", 1): 10,
        ("0002", 1): 10,
    }
    assert len({ticket.batch for ticket in shared([2] * 500, 2)}) == 10
    assert [ticket.threads for ticket in shared([2], 8)] == [8]


def test_a_known_area_of_tissue_counts_in_place_of_the_files_size():
    assert shared([900], None, tissue_mm2=2)[0].batch and not shared([90], None, tissue_mm2=300)[0].batch


def test_requests_follow_from_the_slide():
    assert memory_mb(shared([2], None), Settings(), 1) < 2500 < memory_mb(shared([2000], None), Settings(), 4)
    assert minutes(shared([2000], None, 10), 4, 1) < minutes(shared([2000], None, 400), 4, 1)


@pytest.mark.parametrize(
    ("stages", "changes", "expected"),
    [
        (["segment", "merge"], {}, 1),
        (["merge", "report"], {}, 0),
        (["segment"], {"method": "classical"}, 0),
        (["segment"], {"segmentation": {}}, 0),
        (["segment"], {"run": {"dask_address": "tcp://127.0.0.1:8786"}}, 0),
    ],
)
def test_a_batch_asks_for_a_gpu_only_if_it_runs_the_network_there(stages, changes, expected):
    tickets = shared([1, 1], cores=None)
    tickets[1].stages = stages
    assert gpus(tickets, Settings(**{"segmentation": {"network_device": "cuda"}} | changes)) == expected
