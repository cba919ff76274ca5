"""Run a kernel from its saved machine code.

Numba compiles each kernel once. Importing it and starting it up take half a second even with its
own cache, so later runs load the machine code with llvmlite alone.
"""

import ctypes
import hashlib
import os
import threading
import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from fmx.measures.kernels.layout import WIDTH

_HERE = Path(__file__).parent
_DIGEST_SIZE = hashlib.sha256().digest_size
_SUCCESS = (0, -2)
_LOCK = threading.Lock()


def run(name: str, *arguments: Any) -> None:
    """Call `kernels.NAME.kernel`, without the GIL. Arrays arrive there as bare pointers."""
    kinds, values = [], []
    for argument in arguments:
        is_array = isinstance(argument, np.ndarray)
        assert not is_array or argument.flags.c_contiguous
        kinds.append(argument.dtype if is_array else None)
        values.append(argument.ctypes.data if is_array else int(argument))
    with _LOCK:
        function, _ = _load(name, tuple(kinds))
    # Numba's convention: places for a result and an exception come first, and a status is returned.
    places = (ctypes.byref(ctypes.c_void_p()) for _ in range(2))
    if function(*places, *values) not in _SUCCESS:
        raise RuntimeError(f"The {name} kernel raised an exception.")


@cache
def _load(name: str, kinds: tuple[Any, ...]) -> tuple[Any, Any]:
    """The function, and the engine that holds its code."""
    import llvmlite
    from llvmlite import binding

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    processor = binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()
    target = binding.Target.from_triple(binding.get_process_triple())
    machine = target.create_target_machine(*processor, opt=3, jit=True)
    sources = [path.read_bytes() for path in sorted(_HERE.glob("*.py"))]
    sources.append((_HERE.parent / "distance_names.py").read_bytes())
    made_for = repr((sources, kinds, WIDTH, processor, machine.triple, llvmlite.__version__))
    file = f"{name}-{hashlib.sha256(made_for.encode()).hexdigest()[:20]}.kernel"

    code = _read(file)
    if code is None:
        from fmx.measures.kernels.compiling import machine_code

        code, stands_alone = machine_code(name, kinds, machine)
        if stands_alone:
            _save(file, code)
    engine = binding.create_mcjit_compiler(binding.parse_assembly(""), machine)
    engine.add_object_file(binding.ObjectFileRef.from_data(code))
    engine.finalize_object()
    arguments = (ctypes.c_int64 if kind is None else ctypes.c_void_p for kind in kinds)
    prototype = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, ctypes.c_void_p, *arguments)
    return prototype(engine.get_function_address(f"fmx_{name}")), engine


def _folders() -> list[Path]:
    """Where numba would keep its own cache."""
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(chosen)]
    own = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return [_HERE / "__pycache__", *[Path(own, "fmx")] * os.path.isabs(own)]


def _read(file: str) -> bytes | None:
    for folder in _folders():
        with suppress(OSError):
            saved = (folder / file).read_bytes()
            digest, code = saved[:_DIGEST_SIZE], saved[_DIGEST_SIZE:]
            if hashlib.sha256(code).digest() == digest:  # Damaged code would crash the process.
                return code
    return None


def _save(file: str, code: bytes) -> None:
    """In the first folder that takes it. Without one, every run compiles."""
    for folder in _folders():
        partial = folder / f"{file}.{uuid.uuid4().hex}"
        try:
            folder.mkdir(parents=True, exist_ok=True)
            partial.write_bytes(hashlib.sha256(code).digest() + code)
            partial.replace(folder / file)
            return
        except OSError:
            with suppress(OSError):
                partial.unlink()
