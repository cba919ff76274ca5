"""Run the policy file, the GitHub job and the shell scripts of docs/ci.md as they are written."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from helpers import ROOT, SAMPLE

pytestmark = pytest.mark.skipif(not shutil.which("bash"), reason="the recipes are for bash")


def blocks(language):
    page = (ROOT / "docs" / "ci.md").read_text()
    return re.findall(rf"^```{language}\n(.*?)^```", page, re.DOTALL | re.MULTILINE)


@pytest.fixture
def shell(tmp_path):
    shutil.copy(SAMPLE, tmp_path / "forecasts.parquet")
    (tmp_path / "fmx.toml").write_text(blocks("toml")[0])
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    variables = os.environ | {"PATH": path, "GITHUB_STEP_SUMMARY": "step.md"}
    return lambda script: subprocess.run(
        ["bash", "-ec", script], cwd=tmp_path, env=variables, capture_output=True, text=True
    )


def test_the_github_job(shell, tmp_path):
    (command,) = re.findall(r"run: (fmx .*)", blocks("yaml")[0])
    run = shell(command)
    assert run.returncode == 0, run.stdout + run.stderr
    assert "passed 5 of 5 checks" in (tmp_path / "step.md").read_text()
    assert shell(command + " --model naive").returncode == 1
    assert ElementTree.parse(tmp_path / "fmx.xml").getroot().get("failures") == "2"
    assert shell(command + " --model nave").returncode == 2


@pytest.mark.parametrize(("index", "made"), [(0, "baseline.json"), (1, "deploy.txt")])
def test_the_scripts(shell, tmp_path, index, made):
    run = shell(blocks("sh")[index])
    assert run.returncode == 0, run.stdout + run.stderr
    assert (tmp_path / made).read_text().strip()
