"""Whole numbers of 1, 2, 4 or 8 bytes at any address, so that one kernel serves all column types.

A float moves as its bits.
"""

from typing import Any

from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic

from fmx.measures.kernels.compiling import helper


def _accessors(width: int) -> tuple[Any, Any]:
    kind = ir.IntType(8 * width)

    @intrinsic
    def load(_: Any, address: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            value = builder.load(builder.inttoptr(args[0], kind.as_pointer()), align=1)
            return builder.zext(value, ir.IntType(64))

        return types.int64(types.int64), generate

    @intrinsic
    def store(_: Any, address: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            place = builder.inttoptr(args[0], kind.as_pointer())
            builder.store(builder.trunc(args[1], kind), place, align=1)
            return context.get_dummy_value()

        return types.void(types.int64, types.int64), generate

    return load, store


(_load1, _store1), (_load2, _store2) = _accessors(1), _accessors(2)
(_load4, _store4), (_load8, _store8) = _accessors(4), _accessors(8)


@helper
def field(address: int, width: int) -> int:
    """Without a sign, unless it has 8 bytes."""
    if width > 2:
        return _load8(address) if width == 8 else _load4(address)
    return _load2(address) if width == 2 else _load1(address)


@helper
def set_field(address: int, width: int, value: int) -> None:
    """To the value's lowest bytes."""
    if width == 8:
        _store8(address, value)
    elif width == 4:
        _store4(address, value)
    elif width == 2:
        _store2(address, value)
    else:
        _store1(address, value)
