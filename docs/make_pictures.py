"""Make the pictures in docs/images from the sample archive: python docs/make_pictures.py."""

import io
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

from rich.console import Console
from rich.terminal_theme import MONOKAI
from rich.text import Text

import fmx

ROOT = Path(__file__).parent.parent
SAMPLE = "sample_data/forecasts.parquet"
COMMAND = ["fmx", "multiplicity", SAMPLE, "--eps", "0.05"]


def terminal_picture():
    """What the command prints, as an SVG that asks for no font from the network."""
    environment = {key: value for key, value in os.environ.items() if key != "NO_COLOR"}
    environment |= {"FORCE_COLOR": "1", "TERM": "xterm", "COLUMNS": "80", "PYTHONUTF8": "1"}
    printed = subprocess.check_output(
        [sys.executable, "-m", *COMMAND], cwd=ROOT, env=environment, encoding="utf-8"
    )
    console = Console(record=True, width=80, file=io.StringIO())
    console.print(Text(f"$ {shlex.join(COMMAND)}", "bold"))
    console.print(Text.from_ansi(printed.rstrip("\n")))
    svg = console.export_svg(title="", theme=MONOKAI, unique_id="fmx")
    svg = re.sub(r"\s*(@font-face \{.*?\}|<!--.*?-->)", "", svg, flags=re.S)
    return svg.replace("Fira Code,", "Menlo, Consolas, 'DejaVu Sans Mono',")


def main(folder):
    folder.mkdir(exist_ok=True)
    (folder / "multiplicity.svg").write_text(terminal_picture(), "utf-8")
    result = fmx.multiplicity(ROOT / SAMPLE, eps=0.05)
    fmx.save_plot(result, folder / "trajectories.png", scale=1.25)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else ROOT / "docs" / "images")
