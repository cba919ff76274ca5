from pathlib import Path
from typing import TYPE_CHECKING, Any

from fmx.cli import flags
from fmx.cli.command import Command, Flag
from fmx.errors import InputError

if TYPE_CHECKING:
    from fmx.result import Result


def _finish(result: "Result", output: dict[str, Any]) -> int:
    from fmx.cli.run import show
    from fmx.output.files import ARCHIVE_FORMATS, format_of, save_table

    if path := output["save_alphas"]:
        format_of(path, ARCHIVE_FORMATS)  # Those that --alphas reads.
        if output["output"] and Path(path).resolve() == Path(output["output"]).resolve():
            raise InputError(f"-o and --save-alphas both name {path}. Choose another name for one.")
        save_table(result, "alphas", path)
    return show(result, output)


COMMAND = Command(
    help="Steady the forecasts by blending each with earlier ones; -o writes them.",
    tables=("effect", "horizons", "methods", "alphas"),
    options={
        "method": Flag(
            str, "How to blend.", default="ewm",
            choices=("ewm", "partial", "mean", "median", "cumulative"),
        ),
        "alpha": Flag(float, "The newest forecast's weight, for ewm and partial.", "WEIGHT", "0.9"),
        "window": Flag(int, "The forecasts to blend, for mean and median.", "N", "3"),
        "tune": Flag(bool, "Fit an alpha for each model and horizon, on validation."),
        "budget": Flag(str, "The rise in sCRPS that --tune may cost.", "SHARE", "0.001"),
        "alphas": Flag(str, "Apply the alphas that --save-alphas wrote.", "FILE"),
        **flags.STUDY,
        **flags.SEED,
    },
    output_options={
        "save_alphas": Flag(str, "Save the alphas: .csv or .parquet.", "FILE", is_output=True),
        **flags.PLOT,
    },
    finish=_finish,
    makes_archive=True,
)  # fmt: skip
