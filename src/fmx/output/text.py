"""Values as words. Names from the data stay text wherever they are shown."""

import re
from datetime import date
from typing import Any

# Control codes, line separators, and the marks that reverse the direction of text.
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def printable(text: object) -> str:
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], str(text))


def markdown_text(text: object) -> str:
    return re.sub(r"([\\`*\[\]<>|&~$!]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", printable(text))


def number(value: float | None, digits: int = 3) -> str:
    """So many significant digits, with all of a large number's."""
    if value is None:
        return "-"
    if 10 ** (digits - 1) <= abs(value) < 1e12:
        return f"{value:,.0f}"
    return f"{value:#.{digits}g}".rstrip(".") if value else "0"


def unitless(value: float | None) -> str:
    """A figure that is free of the data's units, where one this small is rounding error."""
    return number(0 if value is not None and abs(value) < 1e-12 else value)


def percent(value: float | None, decimals: int = 0, signed: bool = False) -> str:
    """Never rounds a share that is neither none nor all to 0% or 100%."""
    if value is None:
        return "-"
    half = 0.5 * 10.0 ** -(decimals + 2)
    if not signed and 0 < value < half:
        return f"<{2 * half:.{decimals}%}"
    if not signed and 1 - half <= value < 1 - 1e-12:
        return f">{1 - 2 * half:.{decimals}%}"
    return f"{value:{'+' * signed},.{decimals}%}"


def cell(value: Any, digits: int = 3) -> str:
    if value is None or isinstance(value, float):
        return number(value, digits)
    if isinstance(value, bool):
        return "yes" if value else "no"
    return value.isoformat().replace("T", " ") if isinstance(value, date) else printable(value)
