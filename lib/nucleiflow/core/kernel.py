"""The one place that sets numba's options."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

from nucleiflow.core.kernel_cache import use_cache_folder

use_cache_folder()

Function = TypeVar("Function", bound=Callable[..., Any])

# No fastmath and no parallel loops: results must not depend on the CPU or on the number of threads.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compiles `function` on first use, caches the code on disk, and releases the GIL."""
    return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))


def subkernel(function: Function) -> Function:
    """For a function that only kernels call: it compiles faster, and is cached inside its callers."""
    return cast(Function, numba.extending.register_jitable(**_OPTIONS)(function))


def leaf(function: Function) -> Function:
    """A subkernel that makes no array, nor calls one that does. It is spared the counting of references."""
    return cast(Function, numba.extending.register_jitable(_nrt=False, **_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """A subkernel that is copied into each caller, where constant arguments cost nothing."""
    return cast(Function, numba.extending.register_jitable(forceinline=True, **_OPTIONS)(function))
