import sys
from typing import TYPE_CHECKING, Any

from fmx.cli.command import Command, Flag
from fmx.cli.commands import ensemble, multiplicity, select
from fmx.errors import InputError

if TYPE_CHECKING:
    from fmx.result import Result


def _prepare(path: str | None) -> None:
    from fmx.output import page, vega

    if not path:
        raise InputError("report writes a page. Name it, as in -o report.html.")
    page.check_page(None if path == "-" else path)
    vega.start_bundling()


def _finish(result: "Result", output: dict[str, Any]) -> int:
    from fmx.output.page import render_page, save_page
    from fmx.output.terminal import render_summary
    from fmx.output.text import printable

    path = output["output"]
    if path == "-":
        sys.stdout.buffer.write(render_page(result).encode())
    else:
        save_page(result, path)
    file = sys.stderr if path == "-" else sys.stdout
    text = render_summary(result, file)
    output["before_printing"]()
    file.write(text if path == "-" else f"{text}\nWrote {printable(path)}\n")
    return 0


COMMAND = Command(
    help="Write one page that shows what the numbers mean. It opens offline.",
    tables=(),
    options={
        **select.COMMAND.options,
        **{key: multiplicity.COMMAND.options[key] for key in ("tau", "tau_shape")},
        **{key: ensemble.COMMAND.options[key] for key in ("method", "alpha", "window")},
    },
    output_options={
        "output": Flag(str, "The page to write: .html.", "FILE", short="-o", prepare=_prepare)
    },
    finish=_finish,
)
