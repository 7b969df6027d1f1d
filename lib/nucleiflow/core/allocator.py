"""Makes glibc keep freed memory, since the next tile asks for the same arrays again."""

import ctypes
import platform

_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD = -1, -2, -3  # from malloc.h
_MB = 2**20


def keep_freed_memory() -> None:
    """Fresh pages for every array cost about a tenth of a job's time."""
    if platform.libc_ver()[0] == "glibc":
        for option, size in ((_MMAP_THRESHOLD, 32 * _MB), (_TRIM_THRESHOLD, 512 * _MB), (_TOP_PAD, 64 * _MB)):
            ctypes.CDLL(None).mallopt(option, size)
