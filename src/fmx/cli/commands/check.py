from typing import TYPE_CHECKING, Any

from fmx.cli import flags
from fmx.cli.command import Command, Flag
from fmx.cli.commands import frontier, multiplicity
from fmx.errors import InputError

if TYPE_CHECKING:
    from fmx.result import Result

CHECK_FAILED = 1


def _finish(result: "Result", output: dict[str, Any]) -> int:
    from fmx.cli.run import show
    from fmx.output import files, verdict

    if output["junit"]:
        with files.replacing(output["junit"], result.paths) as temporary:
            temporary.write_bytes(verdict.junit(result))
    if path := output["markdown"]:
        files.check_output(path, result.paths)
        try:  # Appended, since other commands of a build step write to its summary too.
            with open(path, "a", encoding="utf-8") as file:
                file.write(verdict.markdown(result))
        except OSError as error:
            raise InputError(
                f"Cannot write {path}: {error.strerror}. Choose another place."
            ) from error
    show(result, output)
    return 0 if result.table("checks")["passed"].all() else CHECK_FAILED


COMMAND = Command(
    help="Fail a build when model selection is unsound: 0 passed, 1 failed, 2 could not judge.",
    tables=("checks",),
    options={
        "model": Flag(str, "The deployed model, which must be tied with the best.", "NAME"),
        "max": Flag(list[str], "An upper limit, such as members=5 or sev=0.02.", "NAME=VALUE"),
        "min": Flag(list[str], "A lower limit, such as coverage=1.", "NAME=VALUE"),
        "baseline": Flag(str, "Fail on a regression from this earlier run's JSON.", "FILE"),
        "tolerance": Flag(str, "How much worse than the baseline a figure may be.", "SHARE", "0"),
        **flags.SELECTION,
        **{key: multiplicity.COMMAND.options[key] for key in ("tau", "tau_shape")},
        **{key: frontier.COMMAND.options[key] for key in ("realism", "pool")},
        **flags.STUDY,
    },
    output_options={
        "junit": Flag(str, "Write the checks as JUnit XML.", "FILE", is_output=True),
        "markdown": Flag(
            str, "Append a report, as to $GITHUB_STEP_SUMMARY.", "FILE", is_output=True
        ),
    },
    finish=_finish,
)
