"""The loop of `archive.dealt.Packed`: columns become records, sorted by block."""

from fmx.arrays import Ints
from fmx.measures.kernels.fields import field, set_field
from fmx.measures.kernels.layout import RECORDS_AT_ONCE


def kernel(
    chunks: int,
    ends: Ints,
    addresses: Ints,
    columns: int,
    widths: Ints,
    packed_widths: Ints,
    lows: Ints,
    block_address: int,
    block_width: int,
    blocks: int,
    firsts: Ints,
    records: int,
    record_size: int,
    bounds: Ints,
    places: Ints,
    bases: Ints,
) -> None:
    """`addresses` is (column, chunk). Column 0 is counted from its block's number in `firsts`.

    `bounds` comes zeroed, with a spare place.
    """
    for row in range(ends[chunks]):
        bounds[field(block_address + row * block_width, block_width) + 2] += record_size
    for block in range(blocks):
        bounds[block + 2] += bounds[block + 1]
    # Each block's place for its next row is one along, and so ends as the next block's start.
    for chunk in range(chunks):
        for first in range(ends[chunk], ends[chunk + 1], RECORDS_AT_ONCE):
            rows = min(RECORDS_AT_ONCE, ends[chunk + 1] - first)
            for row in range(rows):
                block = field(block_address + (first + row) * block_width, block_width)
                places[row], bases[row] = bounds[block + 1], firsts[block]
                bounds[block + 1] += record_size
            target = records
            for column in range(columns):
                width, packed_width, low = widths[column], packed_widths[column], lows[column]
                source = addresses[column * chunks + chunk] + (first - ends[chunk]) * width
                for row in range(rows):
                    value = field(source + row * width, width) - (low if column else bases[row])
                    set_field(target + places[row], packed_width, value)
                target += packed_width
