"""A few floats that compiled code treats as one number.

The pair kernels put one trajectory on each lane, so the same loop is fast for 3 members and for
500. Numba vectorises only innermost loops, through memory; with this type, running sums stay in
registers. LLVM turns it into whatever vector instructions the processor has.

Arrays of lanes are flat float64 arrays, indexed in rows of WIDTH. `+ - * /` work lane by lane.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.types.containers import StarArgTuple
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from fmx.measures.kernels.layout import WIDTH

_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_INT32 = ir.IntType(32)


class LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


LANES = LanesType()


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: LanesType) -> None:
        super().__init__(manager, lanes, _VECTOR)


def _define_operator(symbol: Any, instruction: str) -> None:
    type_callable(symbol)(lambda context: lambda a, b: LANES if a == b == LANES else None)
    lower_builtin(symbol, LanesType, LanesType)(
        lambda context, builder, signature, args: getattr(builder, instruction)(*args)
    )


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define_operator(getattr(operator, _name), _instruction)


def _operation(returns: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make `emit(builder, *values)` callable from compiled code."""

    def define(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
            emitted = emit(builder, *cgutils.unpack_tuple(builder, packed[0]))
            return context.get_dummy_value() if returns == types.void else emitted

        def typer(context: Any, *kinds: Any) -> Any:
            return returns(StarArgTuple(kinds)), generate

        typer.__name__ = emit.__name__
        return intrinsic(typer)

    return define


def _llvm(builder: Any, name: str, *values: Any) -> Any:
    kind = ir.FunctionType(values[0].type, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def _row(builder: Any, data: Any, row: Any) -> Any:
    return builder.bitcast(
        builder.gep(data, [builder.mul(row, row.type(WIDTH))]), _VECTOR.as_pointer()
    )


def _pack(builder: Any, values: list[Any]) -> Any:
    vector = _VECTOR(ir.Undefined)
    for lane, value in enumerate(values):
        vector = builder.insert_element(vector, value, _INT32(lane))
    return vector


@_operation(LANES)
def load(builder: Any, data: Any, row: Any) -> Any:
    return builder.load(_row(builder, data, row), align=8, typ=_VECTOR)


@_operation(types.void)
def store(builder: Any, data: Any, row: Any, lanes: Any) -> None:
    builder.store(lanes, _row(builder, data, row), align=8)


@_operation(types.void)
def put(builder: Any, data: Any, first: Any, lanes: Any) -> None:
    """Like `store`, from any element."""
    builder.store(lanes, builder.bitcast(builder.gep(data, [first]), _VECTOR.as_pointer()), align=8)


@_operation(LANES)
def read(builder: Any, data: Any, first: Any) -> Any:
    """Like `load`, from any element, of floats or of bytes."""
    kind = ir.VectorType(data.type.pointee, WIDTH)
    place = builder.bitcast(builder.gep(data, [first]), kind.as_pointer())
    lanes = builder.load(place, align=1, typ=kind)
    return lanes if kind == _VECTOR else builder.uitofp(lanes, _VECTOR)


@_operation(LANES)
def gather(builder: Any, data: Any, offset: Any, index: Any, first: Any) -> Any:
    """Lane i is data[offset + index[first + i]]."""
    start, places = builder.gep(data, [offset]), builder.gep(index, [first])
    cells = [builder.load(builder.gep(places, [first.type(lane)])) for lane in range(WIDTH)]
    return _pack(builder, [builder.load(builder.gep(start, [cell])) for cell in cells])


@_operation(types.void)
def prefetch(builder: Any, data: Any, at: Any) -> None:
    """Have data[at] brought into the cache. It may lie outside the array."""
    place = builder.gep(data, [at])
    kind = ir.FunctionType(ir.VoidType(), [place.type, _INT32, _INT32, _INT32])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [place, _INT32(0), _INT32(3), _INT32(1)])  # To read, and to keep near.


@_operation(LANES)
def take(builder: Any, data: Any, first: Any, end: Any) -> Any:
    """Lane i is data[first + i], or the last before `end`."""
    last = builder.sub(end, end.type(1))
    places = [builder.add(first, first.type(lane)) for lane in range(WIDTH)]
    places = [builder.select(builder.icmp_signed("<", at, end), at, last) for at in places]
    return _pack(builder, [builder.load(builder.gep(data, [at])) for at in places])


@_operation(LANES)
def ones(builder: Any, count: Any) -> Any:
    """1 on the first `count` lanes, and 0 on the rest."""
    numbers = ir.VectorType(count.type, WIDTH)
    counts = builder.insert_element(numbers(ir.Undefined), count, _INT32(0))
    counts = builder.shuffle_vector(counts, counts, ir.VectorType(_INT32, WIDTH)([0] * WIDTH))
    return builder.uitofp(builder.icmp_signed("<", numbers(list(range(WIDTH))), counts), _VECTOR)


@_operation(LANES)
def splat(builder: Any, value: Any) -> Any:
    if isinstance(value.type, ir.IntType):
        value = builder.sitofp(value, ir.DoubleType())
    return _pack(builder, [value] * WIDTH)


@_operation(LANES)
def multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return _llvm(builder, f"llvm.fmuladd.v{WIDTH}f64", a, b, c)


@_operation(LANES)
def root(builder: Any, lanes: Any) -> Any:
    return _llvm(builder, f"llvm.sqrt.v{WIDTH}f64", lanes)


@_operation(LANES)
def size(builder: Any, lanes: Any) -> Any:
    """The absolute value."""
    return _llvm(builder, f"llvm.fabs.v{WIDTH}f64", lanes)


@_operation(LANES)
def larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@_operation(LANES)
def smaller(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


@_operation(LANES)
def if_above(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), then, otherwise)


@_operation(types.int64)
def count_above(builder: Any, a: Any, b: Any) -> Any:
    bits = builder.bitcast(builder.fcmp_ordered(">", a, b), ir.IntType(WIDTH))
    return builder.ctpop(builder.zext(bits, ir.IntType(64)))


@_operation(LANES)
def differing_digits(builder: Any, a: Any, b: Any) -> Any:
    """In how many base-4 digits two whole numbers from 2^52 to 2^53 differ."""
    words = ir.VectorType(ir.IntType(64), WIDTH)
    bits = builder.xor(builder.bitcast(a, words), builder.bitcast(b, words))
    either = builder.or_(bits, builder.lshr(bits, words([1] * WIDTH)))
    marks = builder.and_(either, words([0x5555555555555555] * WIDTH))
    return builder.sitofp(_llvm(builder, f"llvm.ctpop.v{WIDTH}i64", marks), _VECTOR)


def _fold(builder: Any, lanes: Any, combine: Callable[[Any, Any], Any]) -> Any:
    """Combine halves until one value is left: the order, and so the rounding, is fixed."""
    while (half := lanes.type.count // 2) > 0:
        picks = (ir.VectorType(_INT32, half)(list(range(at, at + half))) for at in (0, half))
        lanes = combine(*(builder.shuffle_vector(lanes, lanes, pick) for pick in picks))
    return builder.extract_element(lanes, _INT32(0))


@_operation(types.float64)
def total(builder: Any, lanes: Any) -> Any:
    return _fold(builder, lanes, builder.fadd)


@_operation(types.float64)
def highest(builder: Any, lanes: Any) -> Any:
    return _fold(builder, lanes, lambda a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
