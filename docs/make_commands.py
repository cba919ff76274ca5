"""Write docs/commands.md from the commands' declarations."""

from pathlib import Path

from fmx.cli import flags
from fmx.cli.command import Flag
from fmx.cli.main import all_flags, declarations

PAGE = Path(__file__).with_name("commands.md")
READING = flags.READING | flags.RESOURCES | {"config": flags.CONFIG}


def option_table(options: dict[str, Flag]) -> list[str]:
    rows = ["| option | meaning | default |", "|---|---|---|"]
    for key, flag in options.items():
        value = "" if flag.type is bool else f" {flag.metavar or 'NAME'}"
        spelled = f"{flag.short}`, `" * bool(flag.short) + f"--{key.replace('_', '-')}{value}"
        choices = f" One of: {', '.join(f'`{c}`' for c in flag.choices)}." * bool(flag.choices)
        repeats = " May be repeated." * (flag.type == list[str])
        cells = (f"`{spelled}`", flag.help + choices + repeats, flag.default or "")
        rows.append(f"| {' | '.join(cell.replace('|', chr(92) + '|') for cell in cells)} |")
    return [*rows, ""]


def reference() -> str:
    lines = ["# Command reference", "", "<!-- Written by docs/make_commands.py. -->", ""]
    lines += ["Every command that reads an archive also takes the [reading options](#reading).", ""]
    for name, command in declarations().items():
        usage = f"fmx {name}{' ARCHIVE...' * command.reads_archive} [OPTIONS]"
        lines += [f"## {name}", "", f"`{usage}`", "", command.help, ""]
        own = {key: flag for key, flag in all_flags(command).items() if READING.get(key) != flag}
        lines += option_table(own)
    return "\n".join([*lines, "## Reading", "", *option_table(READING)])


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
