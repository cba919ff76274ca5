"""The loop of `archive.dealt.joined`: records become columns again."""

from fmx.arrays import Ints
from fmx.measures.kernels.fields import field, set_field
from fmx.measures.kernels.layout import RECORDS_AT_ONCE


def kernel(
    shares: int,
    ends: Ints,
    records: Ints,
    record_size: int,
    lows: Ints,
    units: Ints,
    columns: int,
    packed_widths: Ints,
    widths: Ints,
    addresses: Ints,
) -> None:
    """`records` has each share's address. `lows` and `units` are (share, column)."""
    for share in range(shares):
        for first in range(ends[share], ends[share + 1], RECORDS_AT_ONCE):
            rows = min(RECORDS_AT_ONCE, ends[share + 1] - first)
            source = records[share] + (first - ends[share]) * record_size
            for column in range(columns):
                width, packed_width = widths[column], packed_widths[column]
                low, unit = lows[share * columns + column], units[share * columns + column]
                target = addresses[column] + first * width
                for row in range(rows):
                    value = low + unit * field(source + row * record_size, packed_width)
                    set_field(target + row * width, width, value)
                source += packed_width
