"""How loops are compiled. Importing this imports numba, which costs more than a small job."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import Any

import numba

# Before its first call numba imports all of scipy.linalg, only to see whether np.correlate may use
# BLAS. That is a tenth of a whole run, so it is told no.
_BLAS = "scipy.linalg.cython_blas"
if "scipy.linalg" not in sys.modules:
    sys.modules[_BLAS] = None  # type: ignore[assignment]
    try:
        import_module("numba.np.arraymath")
    finally:
        del sys.modules[_BLAS]


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first call, release the GIL, and cache the machine code where that is possible."""
    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    try:
        compiled = numba.njit(function, cache=True, **options)
    except RuntimeError:  # No folder is writable.
        return numba.njit(function, **options)
    # Or a cache that cannot be read, or saved to a full disk, would end the run.
    compiled._cache._guard_against_spurious_io_errors = partial(suppress, OSError)
    return compiled
