"""Whether glibc keeps freed memory. A job's next tile asks for the same arrays again."""

import ctypes
import os
import platform

_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -2, -3, -8  # from malloc.h
_MB = 2**20


def keep_freed_memory() -> None:
    """Fresh pages for every array cost about a tenth of a job's time. Call it before pyarrow is imported."""
    os.environ["ARROW_DEFAULT_MEMORY_POOL"] = "system"  # The merge reuses what segmentation has freed.
    _set({_MMAP_THRESHOLD: 32 * _MB, _TRIM_THRESHOLD: 512 * _MB, _TOP_PAD: 64 * _MB})


def return_freed_memory() -> None:
    """For a server that shares its computer. Call it before pyarrow is imported."""
    os.environ["ARROW_DEFAULT_MEMORY_POOL"] = "system"
    _set({_MMAP_THRESHOLD: 2 * _MB, _TRIM_THRESHOLD: 8 * _MB, _ARENA_MAX: 1})


def _set(options: dict[int, int]) -> None:
    if platform.libc_ver()[0] == "glibc":
        for option, size in options.items():
            ctypes.CDLL(None).mallopt(option, size)
