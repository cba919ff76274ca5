"""Turn a kernel into machine code that needs nothing of numba to run."""

from importlib import import_module
from typing import Any

import numba
from llvmlite import binding

# A kernel allocates nothing and has no wrapper, so it never calls back into numba or Python.
helper = numba.njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)


def machine_code(name: str, kinds: tuple[Any, ...], machine: Any) -> tuple[bytes, bool]:
    """An object file that defines `fmx_NAME`, and whether it can run in a process without numba.

    `kinds` has each array's dtype, and None for each integer.
    """
    arguments = tuple(
        numba.types.CPointer(numba.from_dtype(k)) if k is not None else numba.int64 for k in kinds
    )
    kernel = helper(import_module(f"fmx.measures.kernels.{name}").kernel)
    kernel.compile(arguments)
    module = binding.parse_assembly(kernel.inspect_llvm(arguments))
    module.get_function(kernel.overloads[arguments].fndesc.mangled_name).name = f"fmx_{name}"
    imported = [v.name for v in (*module.functions, *module.global_variables) if v.is_declaration]
    return machine.emit_object(module), all(symbol.startswith("llvm.") for symbol in imported)
