import pytest

from nucleiflow.core.parallel import run_in_order


@pytest.mark.parametrize("threads", [1, 4])
def test_writers_get_every_item_in_order_and_few_items_wait(threads):
    first, second, waiting = [], [], []

    def prepare(index):
        waiting.append(index - min(len(first), len(second)))
        return index

    run_in_order(prepare, 50, [first.append, second.append], threads)
    assert first == second == list(range(50))
    assert max(waiting) <= threads
