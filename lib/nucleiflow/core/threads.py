"""The one place that limits libraries' own threads. Dask's threads fill a job's allocation."""

import os

_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMBA_NUM_THREADS",
    "OPENCV_FOR_THREADS_NUM",
)


def limit_libraries() -> None:
    """Gives one thread to each library that is imported afterwards. For a process of our own."""
    os.environ.update(dict.fromkeys(_VARIABLES, "1"))


def limit_opencv() -> None:
    """Turns off OpenCV's threads, also in a user's process or a Dask worker."""
    import cv2

    cv2.setNumThreads(0)
