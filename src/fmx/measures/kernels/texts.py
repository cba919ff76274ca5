"""The loop of `readers.text_codes`: number equal texts, in Arrow's layout of views.

A view is two words. The first has the text's length in its lower half. A text of up to 12 bytes
fills the rest, padded with zeros; for a longer one, the second word has a buffer and an offset.
"""

from typing import Any

from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic

from fmx.arrays import Ints
from fmx.measures.kernels.compiling import helper

_INLINE, _LOWER_HALF = 12, (1 << 32) - 1
_MIXER = 0x2545F4914F6CDD1D


@intrinsic
def _word(_: Any, data: Any, at: Any) -> Any:
    """Eight bytes, from any place."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        place = builder.bitcast(builder.gep(args[0], [args[1]]), ir.IntType(64).as_pointer())
        return builder.load(place, align=1)

    return types.int64(data, at), generate


@helper
def _mixed(state: int, word: int) -> int:
    state = (state ^ word) * _MIXER
    return state ^ (state >> 32) & _LOWER_HALF


def kernel(
    views: Ints,
    view_bytes: Any,
    rows: int,
    data: Any,
    buffer_starts: Ints,
    slots: Any,
    last_slot: int,
    words: Ints,
    spelled: Any,
    ends: Ints,
    count: Ints,
    numbers: Any,
) -> None:
    """A slot holds a number plus 1, or 0 if it is free.

    Each known text has two `words` that tell it from most others, and is `spelled` up to its end.
    """
    number = 0
    for row in range(rows):
        head, rest = views[2 * row], views[2 * row + 1]
        if row and head == views[2 * row - 2] and rest == views[2 * row - 1]:
            numbers[row] = number
            continue
        length, source, start = head & _LOWER_HALF, view_bytes, 16 * row + 4
        if length > _INLINE:
            source, start = data, buffer_starts[rest & _LOWER_HALF] + (rest >> 32)
            rest, at = _word(data, start + length - 8), 4
            while at < length - 8:
                rest, at = _mixed(rest * _MIXER, _word(data, start + at)), at + 8
        slot = (_mixed(head * _MIXER, rest) * _MIXER >> 32) & last_slot
        while True:
            number = slots[slot] - 1
            if number < 0:
                number = count[0]
                slots[slot] = count[0] = number + 1
                words[2 * number], words[2 * number + 1] = head, rest
                ends[number + 1] = ends[number] + length
                for at in range(length):
                    spelled[ends[number] + at] = source[start + at]
            if words[2 * number] == head and words[2 * number + 1] == rest:
                if length <= _INLINE:
                    break
                own, at, last = ends[number], 4, length - 8
                while at < last and _word(data, start + at) == _word(spelled, own + at):
                    at += 8
                if at >= last and _word(data, start + last) == _word(spelled, own + last):
                    break
            slot = (slot + 1) & last_slot
        numbers[row] = number
