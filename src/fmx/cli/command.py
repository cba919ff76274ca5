"""How a command and its options are declared."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fmx.result import Result


@dataclass(frozen=True)
class Flag:
    """An option. One that is not given is not passed on, so the library's default holds."""

    type: Any
    help: str
    metavar: str | None = None
    default: str | None = None
    """For the help text."""
    choices: tuple[str, ...] = ()
    """For the help text and shell completion. The library does the checking."""
    short: str | None = None
    is_output: bool = False
    """Whether it names a file to write, which is checked before any work is done."""
    prepare: Callable[[Any], None] | None = None
    """For an output option: called with its value, or None, before any work is done."""


@dataclass(frozen=True)
class Command:
    """Calls the function of the same name in `fmx` with the `options`."""

    help: str
    tables: tuple[str, ...]
    options: dict[str, Flag]
    output_options: dict[str, Flag] = field(default_factory=dict)
    """Passed to `finish` instead."""
    finish: Callable[["Result", dict[str, Any]], int] | None = None
    """Shows and writes the result, and returns the exit status. By default, `run.show`."""
    reads_archive: bool = True
    makes_archive: bool = False
