"""What pages and pictures need of the `report` extra, and the script that draws in a browser."""

import atexit
import subprocess
import sys
import tempfile
from functools import cache
from importlib.util import find_spec
from typing import IO

from fmx.errors import missing_extra

_BUNDLE = "import sys, vl_convert; sys.stdout.buffer.write(vl_convert.javascript_bundle().encode())"


def require_extra(what: str) -> None:
    if not all(map(find_spec, ("altair", "jinja2", "vl_convert"))):
        raise missing_extra("report", what)


@cache
def start_bundling() -> tuple[subprocess.Popen[bytes], IO[bytes]] | None:
    """Bundling takes longer than drawing and holds Python's lock, so another process does it."""
    if not sys.executable or getattr(sys, "frozen", False):
        return None
    try:
        file = tempfile.TemporaryFile()  # noqa: SIM115
        # -P: modules in the current folder must not be run.
        process = subprocess.Popen(
            [sys.executable, "-P", "-c", _BUNDLE],
            stdin=subprocess.DEVNULL, stdout=file, stderr=subprocess.DEVNULL,
        )  # fmt: skip
    except OSError:
        return None
    for step in (file.close, process.wait, process.kill):  # They run last to first.
        atexit.register(step)
    return process, file


@cache
def bundle() -> str:
    """Vega, Vega-Lite and Vega-Embed as one script."""
    if (started := start_bundling()) and started[0].wait() == 0:
        started[1].seek(0)
        return started[1].read().decode()
    import vl_convert

    return vl_convert.javascript_bundle()  # type: ignore[call-arg]
