"""How loops are compiled. Importing this imports numba, which costs more than a small job."""

from collections.abc import Callable
from typing import Any

import numba


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first call, release the GIL, and cache the machine code where that is possible."""
    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    try:
        return numba.njit(function, cache=True, **options)
    except RuntimeError:  # No folder is writable.
        return numba.njit(function, **options)
