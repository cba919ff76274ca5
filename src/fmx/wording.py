"""Phrases that notes, errors and summaries share."""

from collections.abc import Iterable
from difflib import get_close_matches

from fmx.errors import InputError


def count(number: int, noun: str, plural: str | None = None) -> str:
    """`1 model`, `1,200 models`."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def listing(names: Iterable[object], most: int = 6) -> str:
    """`a, b, c and 12 more`."""
    shown = [str(name) for name in names]
    rest = len(shown) - most
    return ", ".join(shown[:most]) + (f" and {rest:,} more" if rest > 0 else "")


def unknown(kind: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a name that is not among the known ones, with the nearest as a suggestion."""
    known = list(known)
    spelled = {choice.lower(): choice for choice in known}
    hint = f"Choose from: {listing(known, 15)}."
    for nearest in get_close_matches(str(name).lower(), spelled, 1):
        # An option has few values, and the nearest in spelling may be far in meaning.
        hint = f"Did you mean '{spelled[nearest]}'?" + f" {hint}" * kind.startswith("--")
    return InputError(f"Unknown {kind} '{name}'. {hint}")


def one_of(kind: str, name: str, known: Iterable[str]) -> str:
    """Return the name if it is known; refuse it otherwise."""
    known = list(known)
    if name not in known:
        raise unknown(kind, name, known)
    return name
