import os
from typing import TYPE_CHECKING, Any

from fmx.cli import flags
from fmx.cli.command import Command, Flag
from fmx.errors import InputError

if TYPE_CHECKING:
    from fmx.result import Result


def finish(result: "Result", output: dict[str, Any]) -> int:
    from fmx.cli.run import show
    from fmx.output import files

    if path := output["save_factors"]:
        files.format_of(path, files.ARCHIVE_FORMATS)  # Those that --factors reads.
        if os.path.realpath(path) == os.path.realpath(output["output"] or "-"):
            raise InputError(f"-o and --save-factors both name {path}. Give two files.")
        files.save_table(result, "factors", path)
    return show(result, output)


COMMAND = Command(
    help="Move each model's forecasts toward the truths' distribution, for a little MSE.",
    tables=("effect", "factors", "fronts"),
    options={
        "eps": Flag(str, "The MSE that a model may give up, as 0.05 or 5%.", "SHARE", "0.05"),
        "factors": Flag(str, "Apply saved factors, and fit nothing.", "FILE"),
    }
    | flags.STUDY,
    output_options={
        "save_factors": Flag(str, "Save the factors: .parquet or .csv.", "FILE", is_output=True)
    },
    finish=finish,
    makes_archive=True,
)
