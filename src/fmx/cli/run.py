"""Run one command: call the library, then show and write what it returns."""

import re
import sys
from typing import Any

import fmx
from fmx.cli import flags
from fmx.cli.command import Command
from fmx.cli.policy import with_policy
from fmx.cli.progress import progress_bars
from fmx.errors import InputError
from fmx.output import files
from fmx.output.terminal import print_notes, render_summary
from fmx.result import Result
from fmx.wording import one_of


def run(name: str, command: Command, arguments: dict[str, Any]) -> int:
    given = {key: value for key, value in arguments.items() if value is not None and value != []}
    archives = [given.pop("archives")] if command.reads_archive else []
    output_keys = {"table", "format", "output", "layout", *command.output_options}
    output = {key: given.pop(key, None) for key in output_keys} | {"archive": command.makes_archive}
    _check_output(
        name, command, output, [*(archives[0] if archives else []), *given.get("truth", [])]
    )
    policy = None
    if archives:
        accepted = {*command.options, *flags.READING, *flags.RESOURCES}
        config = given.pop("config", None)
        given, policy = with_policy(name, accepted, given, config)
    doubts = _doubtful_shares(name, given)
    with progress_bars() as progress:
        if archives:
            given["progress"] = progress
        result: Result = getattr(fmx, name)(*archives, **given)
        if policy:
            result.assumed.append(f"Defaults from {policy}")
        output["before_printing"] = progress.clear
        status = (command.finish or show)(result, output)
    sys.stderr.writelines(f"Note: {doubt}\n" for doubt in doubts)
    return status


def _doubtful_shares(name: str, given: dict[str, Any]) -> list[str]:
    """A bare 5 is 500%. `check` refuses one, since nobody reads the notes of a passing build."""
    doubts = [
        f"--{key} {value} is {100 * float(value):g}%. Write {value}% or {100 * float(value):g}%,"
        " whichever you mean."
        for key in ("eps", "tolerance", "budget")
        if re.fullmatch(r"[1-9]\d*(\.\d*)?", value := str(given.get(key)))
        and not (key == "eps" and given.get("absolute"))
    ]
    if doubts and name == "check":
        raise InputError(doubts[0])
    return doubts


def show(result: Result, output: dict[str, Any]) -> int:
    """Write any files, then print the summary or a table."""
    table, kind, path = output["table"], output["format"], output["output"]
    piped = path == "-" and output["archive"]
    if piped:
        files.pipe_archive(result, output["layout"] or "long", sys.stdout.buffer)
    elif path == "-":
        kind = kind or "csv"
    elif path and output["archive"]:
        files.save_archive(result, output["layout"] or "long", path)
    elif path:
        files.save_table(result, table, path)
    if output.get("plot"):
        from fmx.output.plots import save_plot

        save_plot(result, output["plot"])

    if kind:
        result.scan(table)
        output["before_printing"]()
        files.write_table(result, table, kind, sys.stdout.buffer)
        print_notes(result, sys.stderr)
    else:
        text = render_summary(result, sys.stderr if piped else sys.stdout, table)
        output["before_printing"]()
        (sys.stderr if piped else sys.stdout).write(text)
    return 0


def _check_output(name: str, command: Command, output: dict[str, Any], inputs: list[str]) -> None:
    """Mistakes that can be seen now should not wait for the work to be done."""
    if output["table"]:
        one_of(f"{name} table", output["table"], command.tables)
    for key, flag in (("format", flags.FORMAT), ("layout", flags.LAYOUT)):
        if output[key]:
            one_of(f"--{key}", output[key], flag.choices)
    path = output["output"]
    if path == "-" and command.makes_archive:
        if output["format"]:
            raise InputError("-o - and --format would both use standard output. Leave one out.")
        if sys.stdout.isatty():
            raise InputError(
                "-o - writes Parquet, which is not for a terminal. Pipe it, or name a file."
            )
    elif path and path != "-":
        if "output" not in command.output_options:
            files.format_of(
                path, files.ARCHIVE_FORMATS if command.makes_archive else files.TABLE_FORMATS
            )
        files.check_output(path, inputs)
    for key, flag in command.output_options.items():
        if flag.is_output and output[key]:
            files.check_output(output[key], inputs)
        if flag.prepare:
            flag.prepare(output[key])
