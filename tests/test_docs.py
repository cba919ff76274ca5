"""The docs' commands and code run, their links lead somewhere, and the reference is current."""

import re
import runpy
import shlex
import shutil
import subprocess
import sys

import pytest
from helpers import ROOT, cli

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("[es]*/README.md"))]


def blocks(page):
    return re.findall(r"^```(console|python)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def run_command(line):
    """In this process where no shell is needed, since starting one takes longer than most do."""
    command, _, status = line.partition("# status ")
    if command.startswith("fmx ") and not re.search(r"[|$;*]| [<>&]", re.sub('".*?"', "", command)):
        run = cli(*shlex.split(command)[1:])
        found, output = run.exit_code, run.output
    else:
        script = (
            f'set -o pipefail; fmx() {{ {shlex.quote(sys.executable)} -m fmx "$@"; }}; {command}'
        )
        done = subprocess.run(["bash", "-c", script], capture_output=True, text=True)
        found, output = done.returncode, done.stderr
    assert found == int(status or 0), f"{line}\n{output}"


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page)], ids=lambda page: page.stem
)
def test_commands_and_code_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "sample_data", tmp_path / "sample_data")
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, text in blocks(page):
        if language == "console":
            for line in re.findall(r"^\$ (.*)", text.replace("\\\n", " "), re.M):
                run_command(line)
        elif not text.startswith("# Needs "):
            exec(text, names)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_command_reference_is_current():
    script = runpy.run_path(str(ROOT / "docs" / "make_commands.py"))
    assert script["PAGE"].read_text("utf-8") == script["reference"](), "Run docs/make_commands.py."
