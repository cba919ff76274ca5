import sys
from typing import TYPE_CHECKING, Any

from fmx.cli import flags
from fmx.cli.command import Command, Flag
from fmx.cli.commands import frontier
from fmx.errors import InputError
from fmx.output.text import printable

if TYPE_CHECKING:
    from fmx.result import Result


def _finish(result: "Result", output: dict[str, Any]) -> int:
    from fmx.cli.run import show
    from fmx.output.terminal import print_notes

    if not output["name_only"]:
        return show(result, output)
    if output["format"] or output["output"]:
        raise InputError("--name-only prints no table. Leave out --format and -o.")
    picks = result.facts["picks"]
    output["before_printing"]()
    sys.stdout.writelines("\t".join(map(printable, row)) + "\n" for row in picks.iter_rows())
    print_notes(result, sys.stderr)
    return 0


COMMAND = Command(
    help="Recommend one of the tied models, and say why.",
    tables=("models",),
    options={
        "prefer": Flag(
            str,
            "What decides among the tied models.",
            default="realism",
            choices=("realism", "stability", "consensus", "accuracy"),
        ),
        **flags.SELECTION,
        **{key: frontier.COMMAND.options[key] for key in ("realism", "pool")},
        **flags.STUDY,
    },
    output_options={"name_only": Flag(bool, "Print just the recommended model, for scripts.")},
    finish=_finish,
)
