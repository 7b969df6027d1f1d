"""The one place that limits libraries' own threads. Dask's threads fill a job's allocation."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock
from typing import Any

_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMBA_NUM_THREADS",
    "OPENCV_FOR_THREADS_NUM",
)
_limiting_blas = Lock()


def limit_libraries() -> None:
    """Gives one thread to each library that is imported afterwards. For a process of our own."""
    os.environ.update(dict.fromkeys(_VARIABLES, "1"))


def limit_opencv() -> None:
    """Turns off OpenCV's threads, also in a user's process or a Dask worker."""
    import cv2

    cv2.setNumThreads(0)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """For a user's process, where BLAS's threads would spin after each of our small products.

    The limit is the whole process's, so one thread at a time sets and lifts it.
    """
    with ExitStack() as held:
        if _limiting_blas.acquire(blocking=False):
            held.callback(_limiting_blas.release)
            held.enter_context(_loaded_pools().limit(limits=1, user_api="blas"))
        yield


@cache
def _loaded_pools() -> Any:
    """Finding them takes milliseconds. NumPy's is loaded by now."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
