"""Runs a stage's work under Dask, within the job's threads or on the user's cluster."""

import pickle
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from threading import Lock
from typing import Any, TypeVar

import dask.threaded
from dask.task_spec import Task, TaskRef

import nucleiflow

Item = TypeVar("Item")
Result = TypeVar("Result")

CONNECT_TIMEOUT_S = 30


def run_tiles(
    work: Callable[[Item], Result],
    tiles: Sequence[Item],
    keep: Callable[[Item, Result], None],
    threads: int,
    progress: Callable[[int, int], None],
    dask_address: str | None,
) -> None:
    """Does the same work on every tile.

    Args:
        work: Makes a tile's result. It must pickle.
        tiles: What `work` is called with. They are begun in this order.
        keep: Gets each tile and its result in this process, one at a time and in any order.
        threads: How many tiles are worked on at once.
        progress: Is told how many tiles are done, and of how many.
        dask_address: A scheduler whose workers take the place of the threads.
    """
    lock, finished, waiting = Lock(), count(1), iter(tiles)

    def keep_and_count(tile: Item, result: Result) -> None:
        with lock:
            keep(tile, result)
            progress(next(finished), len(tiles))

    def run_next() -> None:  # Dask would choose an order of its own.
        tile = next(waiting)
        keep_and_count(tile, work(tile))

    if dask_address and tiles:
        _run_on_cluster(work, tiles, keep_and_count, dask_address)
    else:
        _run_graph([Task(("tile", index), run_next) for index in range(len(tiles))], threads)


def run_in_order(
    prepare: Callable[[int], Result], total: int, writers: Sequence[Callable[[Result], object]], threads: int
) -> None:
    """Prepares items side by side, and writes them in order. Few are held at once.

    Args:
        prepare: Makes the item of an index.
        total: How many items there are.
        writers: Each gets every item, in order.
        threads: How many threads share the work.
    """
    tasks = []
    for index in range(total):
        earlier = index - threads - 1
        written = [TaskRef(("write", w, earlier)) for w in range(len(writers)) if earlier >= 0]
        tasks.append(Task(("prepare", index), _call_after, prepare, index, *written))
        for w, writer in enumerate(writers):
            previous = [TaskRef(("write", w, index - 1))] if index else []
            tasks.append(
                Task(("write", w, index), _call_after, writer, TaskRef(("prepare", index)), *previous)
            )
    _run_graph(tasks, threads)


def _call_after(function: Callable[[Any], Any], argument: Any, *_dependencies: Any) -> Any:
    return function(argument)


def _run_graph(tasks: list[Task], threads: int) -> None:
    needed = {key for task in tasks for key in task.dependencies}
    last = [task.key for task in tasks if task.key not in needed]
    # With a pool of our own, an error waits for the other threads before their files are closed.
    with ThreadPoolExecutor(threads) as pool:
        dask.threaded.get({task.key: task for task in tasks}, last, pool=pool, chunksize=1)


def _run_on_cluster(
    work: Callable[[Item], Result], tiles: Sequence[Item], keep: Callable[[Item, Result], None], address: str
) -> None:
    from distributed import Client, as_completed

    try:
        client = Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except OSError as error:
        remedy = "Start the cluster, or unset run.dask_address."
        raise ConnectionError(f"No Dask scheduler answers at {address}. {remedy}") from error
    with client:
        # Unlike scattered data, the result of a task is made again when its worker is lost.
        shared = client.submit(_unpack, pickle.dumps(work), nucleiflow.__version__, pure=False)
        pending = {client.submit(_call_after, shared, tile, pure=False): tile for tile in tiles}
        for future in as_completed(pending, loop=client.loop):
            keep(pending.pop(future), future.result())


def _unpack(pickled: bytes, version: str) -> Any:
    if version != nucleiflow.__version__:
        raise RuntimeError(f"A Dask worker has nucleiflow {nucleiflow.__version__}. Install {version} there.")
    return pickle.loads(pickled)
