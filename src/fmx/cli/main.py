"""The `fmx` program: builds the commands from their declarations, and sets the exit status."""

import gc
import os
import signal
import sys
from importlib import import_module
from inspect import Parameter, Signature
from typing import Annotated, Any

import typer

import fmx
from fmx.cli import flags
from fmx.cli.command import Command, Flag
from fmx.errors import InputError
from fmx.output.text import printable

BAD_INPUT, INTERRUPTED, CLOSED_PIPE = 2, 130, 141
_ARCHIVES = typer.Argument(
    metavar="ARCHIVE", help="Files, globs or folders, or - for standard input."
)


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


def build_app() -> typer.Typer:
    app = typer.Typer(
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )

    @app.callback()
    def program(
        version: Annotated[
            bool, typer.Option("--version", help="Show the version.", callback=_version)
        ] = False,
    ) -> None:
        """Audit forecast archives: which models are tied, how they disagree, and which to ship."""

    for name, command in declarations().items():
        app.command(name, help=command.help, short_help=command.help)(_callback(name, command))
    return app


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


def _version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"fmx {fmx.__version__}")
        raise typer.Exit


def _callback(name: str, command: Command) -> Any:
    def callback(**arguments: Any) -> None:
        raise typer.Exit(_status(name, command, arguments))

    parameters = [_parameter(key, flag) for key, flag in all_flags(command).items()]
    if command.reads_archive:
        archives = Annotated[list[str], _ARCHIVES]
        parameters.insert(0, Parameter("archives", Parameter.KEYWORD_ONLY, annotation=archives))
    callback.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    callback.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return callback


def _parameter(key: str, flag: Flag) -> Parameter:
    spelled = "--" + key.replace("_", "-")
    names = [f"{spelled}/--no-{spelled[2:]}" if flag.type is bool else spelled]
    choices = f" One of: {', '.join(flag.choices)}." if flag.choices else ""
    default = f" Default: {flag.default}." if flag.default else ""

    def complete(incomplete: str) -> list[str]:
        return [choice for choice in flag.choices if choice.startswith(incomplete)]

    option = typer.Option(
        *names,
        *filter(None, [flag.short]),
        help=flag.help + choices + default,
        metavar=flag.metavar or ("NAME" if flag.choices else None),
        show_default=False,
        autocompletion=complete if flag.choices else None,
    )
    return Parameter(
        key, Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[flag.type | None, option]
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
        typer.echo("Error: " + printable(str(error).partition("\n\nThis error")[0]), err=True)
        return BAD_INPUT
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return CLOSED_PIPE
    except KeyboardInterrupt:
        return INTERRUPTED
    except Exception:
        sys.excepthook(*sys.exc_info())
        return BAD_INPUT  # Status 1 would tell a build that a check had failed.
