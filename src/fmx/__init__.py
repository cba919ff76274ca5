"""Audit forecast archives: which models are tied, how they disagree, and which to ship.

Each command is a function of the same name and options:

    archive = fmx.load("forecasts.parquet")
    fmx.multiplicity(archive, eps=0.05).table("statistics")
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fmx.errors import InputError as InputError
from fmx.version import __version__ as __version__

if TYPE_CHECKING:
    from fmx.analyses.check.command import check as check
    from fmx.analyses.ensemble.command import ensemble as ensemble
    from fmx.analyses.frontier.command import frontier as frontier
    from fmx.analyses.inspect.command import inspect as inspect
    from fmx.analyses.multiplicity.command import multiplicity as multiplicity
    from fmx.analyses.rashomon.command import rashomon as rashomon
    from fmx.analyses.report.command import report as report
    from fmx.analyses.select.command import select as select
    from fmx.analyses.simulate.command import simulate as simulate
    from fmx.analyses.stretch.command import stretch as stretch
    from fmx.analyses.volatility.command import volatility as volatility
    from fmx.archive.archive import Archive as Archive
    from fmx.archive.archive import load as load
    from fmx.output.page import save_page as save_page
    from fmx.output.plots import save_plot as save_plot
    from fmx.result import Result as Result

COMMANDS = (
    "inspect",
    "rashomon",
    "multiplicity",
    "frontier",
    "stretch",
    "volatility",
    "ensemble",
    "select",
    "check",
    "report",
    "simulate",
)
_HOMES = {"load": "archive.archive", "Archive": "archive.archive", "Result": "result"}
_HOMES |= {"save_page": "output.page", "save_plot": "output.plots"}
_HOMES |= {name: f"analyses.{name}.command" for name in COMMANDS}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `fmx --help` does not wait for Polars.
    if name not in _HOMES:
        raise AttributeError(f"module 'fmx' has no attribute '{name}'")
    return getattr(import_module(f"fmx.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted([*_HOMES, "InputError", "__version__"])
