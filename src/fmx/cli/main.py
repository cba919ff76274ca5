"""The `fmx` program: builds the commands from their declarations, and sets the exit status."""

import gc
import os
import signal
import sys
from importlib import import_module
from typing import Any

import click

import fmx
from fmx.cli import flags
from fmx.cli.command import Command, Flag
from fmx.errors import InputError
from fmx.output.text import printable

BAD_INPUT, INTERRUPTED, CLOSED_PIPE = 2, 130, 141
_ABOUT = "Audit forecast archives: which models are tied, how they disagree, and which to ship."
_ARCHIVES = "ARCHIVE is files, globs or folders, or - for standard input."
_ANY_PATH = click.Path(readable=False)  # Any text. The shell completes it as a file's name.


def declarations() -> dict[str, Command]:
    return {name: import_module(f"fmx.cli.commands.{name}").COMMAND for name in fmx.COMMANDS}


def all_flags(command: Command) -> dict[str, Flag]:
    output = {}
    if command.tables:
        output["table"] = Flag(
            str, "The table to show or write.", default=command.tables[0], choices=command.tables
        )
        output["format"] = flags.FORMAT
    output["output"] = flags.ARCHIVE_OUTPUT if command.makes_archive else flags.TABLE_OUTPUT
    if command.makes_archive:
        output["layout"] = flags.LAYOUT
    reading = (
        flags.READING | flags.RESOURCES | {"config": flags.CONFIG} if command.reads_archive else {}
    )
    return command.options | output | command.output_options | reading


class _Program(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # In the order of use, not of the alphabet.


def build_app() -> click.Group:
    program = _Program(
        "fmx",
        [_command(name, command) for name, command in declarations().items()],
        help=_ABOUT,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    return click.version_option(fmx.__version__, message="fmx %(version)s")(program)


def main() -> None:
    # Ending by an exception lets temporary files be removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # Collecting cycles among the libraries' many objects, at import and at exit, takes longer than
    # a small job. Temporary files are removed by exit handlers, which still run.
    gc.set_threshold(100_000)
    try:
        build_app()(prog_name="fmx")
    finally:
        gc.freeze()


def _command(name: str, command: Command) -> click.Command:
    def callback(**arguments: Any) -> None:
        given = {key: list(v) if isinstance(v, tuple) else v for key, v in arguments.items()}
        sys.exit(_status(name, command, given))

    parameters: list[click.Parameter] = [_option(*pair) for pair in all_flags(command).items()]
    about = command.help
    if command.reads_archive:
        archives = click.Argument(
            ["archives"], True, nargs=-1, metavar="ARCHIVE...", type=_ANY_PATH
        )
        parameters.insert(0, archives)
        about += "\n\n" + _ARCHIVES
    return click.Command(name, None, callback, parameters, about, short_help=command.help)


def _option(key: str, flag: Flag) -> click.Option:
    spelled = "--" + key.replace("_", "-")
    names = [key, f"{spelled}/--no-{spelled[2:]}" if flag.type is bool else spelled]
    choices = f" One of: {', '.join(flag.choices)}." if flag.choices else ""
    default = f" Default: {flag.default}." if flag.default else ""

    def complete(_context: Any, _option: Any, incomplete: str) -> list[str]:
        return [choice for choice in flag.choices if choice.startswith(incomplete)]

    return click.Option(
        [*names, *filter(None, [flag.short])],
        type=flag.type if flag.type in (bool, int, float) else _ANY_PATH,
        multiple=flag.type == list[str],
        default=None,
        help=flag.help + choices + default,
        metavar=flag.metavar or ("NAME" if flag.choices else None),
        shell_complete=complete if flag.choices else None,
    )


def _status(name: str, command: Command, arguments: dict[str, Any]) -> int:
    try:
        if (arguments.get("threads") or 0) > 0:  # Polars sizes its pool when it is imported.
            os.environ.setdefault("POLARS_MAX_THREADS", str(arguments["threads"]))
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # fmx runs its own threads.
        from fmx.cli.run import run

        status = run(name, command, arguments)
        sys.stdout.flush()
        return status
    except InputError as error:
        # Polars appends its query to an error that passes through it.
        click.echo("Error: " + printable(str(error).partition("\n\nThis error")[0]), err=True)
        return BAD_INPUT
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return CLOSED_PIPE
    except KeyboardInterrupt:
        return INTERRUPTED
    except Exception:
        sys.excepthook(*sys.exc_info())
        return BAD_INPUT  # Status 1 would tell a build that a check had failed.
