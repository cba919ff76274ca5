"""Output formats, exit statuses and bad input, through the command line."""

import json
import os
import pty
import shutil
import subprocess
import sys
from inspect import signature
from pathlib import Path

import polars as pl
import pytest
from helpers import SAMPLE, assert_refused, cli, random_archive

import fmx
from fmx.analyses.common import ALL_OPTIONS
from fmx.cli import progress
from fmx.cli.main import declarations

FMX = [sys.executable, "-m", "fmx"]
NAMES = ["[bold]a[/bold]", "\x1b[31mred", "=1+1", "a|b<script>", "模型"]


@pytest.fixture
def path(tmp_path):
    random_archive().write_parquet(tmp_path / "a.parquet")
    return tmp_path / "a.parquet"


@pytest.fixture
def hostile(tmp_path):
    names = pl.col("model").replace({f"m{index}": name for index, name in enumerate(NAMES)})
    random_archive(models=5, origins=40).with_columns(names).write_parquet(
        tmp_path / "names.parquet"
    )
    return tmp_path / "names.parquet"


def test_json_is_one_object_with_the_same_bytes_every_time(path):
    first, second = (
        cli("multiplicity", path, "--format", "json", *more)
        for more in ([], ["--threads", 1, "--memory", "1MB"])
    )
    assert first.stdout == second.stdout
    found = json.loads(first.stdout, parse_constant=pytest.fail)
    assert {"fmx", "format", "command", "table", "settings", "input", "notes", "rows"} == set(found)
    assert found["rows"] == fmx.multiplicity(path).table().to_dicts()
    assert found["input"]["counts"]["models"] == 4
    random_archive(seed=1).write_parquet(path)
    assert fmx.rashomon(path).input["fingerprint"] != found["input"]["fingerprint"]


def test_a_table_goes_to_standard_output_and_notes_to_standard_error(path):
    random_archive(history=1).write_parquet(path)
    run = cli("rashomon", path, "--table", "sweep", "--format", "csv")
    assert pl.read_csv(run.stdout.encode()).equals(fmx.rashomon(path).table("sweep"))
    assert run.stderr.startswith("Note: With no history")


@pytest.mark.parametrize("suffix", ["csv", "csv.gz", "parquet", "arrow"])
def test_output_follows_the_extension(path, tmp_path, suffix):
    assert cli("rashomon", path, "-o", out := tmp_path / f"out.{suffix}").exit_code == 0
    read = {"parquet": pl.read_parquet, "arrow": pl.read_ipc}.get(suffix, pl.read_csv)
    assert read(out).drop("test_loss").equals(fmx.rashomon(path).table().drop("test_loss"))
    assert {file.name for file in tmp_path.iterdir()} == {path.name, out.name}


@pytest.mark.parametrize(
    "command",
    ["inspect", "rashomon", "multiplicity", "frontier", "volatility", "ensemble", "select"],
)
def test_names_stay_text_in_summaries(hostile, command):
    run = cli(command, hostile, *["--eps", "1"] * (command in ("multiplicity", "select")))
    assert run.exit_code == 0 and "\x1b" not in run.stdout
    assert command in ("multiplicity", "frontier") or "[bold]a[/bold]" in run.stdout


def test_names_stay_text_in_tables(hostile, tmp_path):
    assert "\n'=1+1," in cli("rashomon", hostile, "--format", "csv").stdout
    assert r"| a\|b\<script\> |" in cli("rashomon", hostile, "--format", "markdown").stdout
    rows = json.loads(cli("rashomon", hostile, "--format", "json").stdout)["rows"]
    assert {row["model"] for row in rows} == set(NAMES)
    assert_refused(cli("inspect", hostile, "-o", tmp_path / "a.csv"), "=1+1", "Parquet")


BAD_ARCHIVES = {
    "no forecast column": lambda frame: frame.drop("forecast"),
    "has no rows": lambda frame: frame.head(0),
    "needs truths": lambda frame: frame.drop("truth").drop_nulls(),
    "two different forecasts": lambda frame: pl.concat(
        [frame, frame.head(1).with_columns(forecast=0.5)]
    ),
    "needs a scale": lambda frame: frame.with_columns(pl.col("truth") * 0 + 5),
    "test side": lambda frame: frame.with_columns(split=pl.lit("val")),
}


@pytest.mark.parametrize("phrase", BAD_ARCHIVES)
def test_a_bad_archive_gets_one_message_and_writes_nothing(path, tmp_path, phrase):
    BAD_ARCHIVES[phrase](random_archive()).write_parquet(path)
    assert_refused(cli("rashomon", path, "-o", tmp_path / "out.csv"), phrase)
    assert list(tmp_path.iterdir()) == [path]


def test_missing_and_cut_off_files(path):
    assert_refused(
        cli("multiplicity", path.with_name("none.parquet")), "none.parquet", "no such file"
    )
    path.write_bytes(path.read_bytes()[:-100])
    assert_refused(cli("multiplicity", path), "a.parquet", "cut off")


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        ("--eps -0.1", "--eps"),
        ("--eps nan", "--eps"),
        ("--season 0", "--season"),
        ("--loss mape", "Did you mean"),
        ("--table statistic", "'statistics'"),
        ("--distance timng", "'timing'"),
        ("--memory lots", "--memory"),
        ("--threads 0", "--threads"),
        ("--holdout 0.99", "validation side"),
        ("--format xml", "--format"),
        ("-o out.xlsx", ".csv"),
        ("-o nowhere/out.csv", "does not exist"),
    ],
)
def test_bad_options(path, arguments, phrase):
    assert_refused(cli("multiplicity", path, *arguments.split()), phrase)


def test_an_input_is_never_overwritten(path):
    before = path.read_bytes()
    assert_refused(cli("rashomon", path, "-o", path), "also an input")
    assert_refused(cli("inspect", path.parent, "-o", path), "also an input")
    assert path.read_bytes() == before


def test_a_closed_pipe_ends_quietly():
    command = [*FMX, "rashomon", SAMPLE, "--table", "horizons", "--format", "csv"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 141


def test_help_imports_nothing_heavy():
    run = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "fmx", "--help"], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "multiplicity" in run.stdout and "click" in imported
    assert not imported & {"polars", "numpy", "numba", "scipy"}


def test_shell_completion_offers_tables():
    settings = {
        "_FMX_COMPLETE": "bash_complete",
        "COMP_WORDS": "fmx multiplicity --table p",
        "COMP_CWORD": "3",
    }
    run = subprocess.run(FMX, env=os.environ | settings, capture_output=True, text=True)
    assert run.stdout.split() == ["plain,pairs", "plain,proxy"]


@pytest.mark.parametrize("no_color", [False, True])
def test_colour_on_a_terminal_unless_no_color(path, no_color):
    terminal, inside = pty.openpty()
    settings = {"TERM": "xterm", "NO_COLOR": "1" * no_color}
    subprocess.run([*FMX, "rashomon", path], stdout=inside, env=os.environ | settings, check=True)
    assert (b"\x1b[36m" in os.read(terminal, 1 << 16)) != no_color
    os.close(terminal), os.close(inside)


def test_progress_shows_only_on_a_terminal(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    monkeypatch.setenv("TERM", "xterm")
    for is_terminal in (False, True):
        monkeypatch.setattr(sys.stderr, "isatty", lambda answer=is_terminal: answer)
        with progress.progress_bars() as bar:
            fmx.load(random_archive(), progress=bar)
        assert ("Indexing" in capsys.readouterr().err) == is_terminal


def test_it_works_where_no_folder_is_writable(tmp_path):
    """Even root cannot make a cache folder where a file already has its name."""
    package = shutil.copytree(
        Path(fmx.__file__).parent, tmp_path / "fmx", ignore=shutil.ignore_patterns("__pycache__")
    )
    (package / "measures" / "kernels" / "__pycache__").touch()
    settings = {
        name: str(package / "py.typed") for name in ("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR")
    }
    run = subprocess.run(
        [*FMX, "multiplicity", SAMPLE], cwd=tmp_path, env=os.environ | settings, capture_output=True
    )
    assert b"Look first" in run.stdout, run.stderr
    assert not list(tmp_path.rglob("*.kernel"))


@pytest.mark.parametrize("name", fmx.COMMANDS)
def test_each_command_is_a_function_with_the_same_options(name):
    accepted = {*signature(getattr(fmx, name)).parameters, *ALL_OPTIONS}
    assert set(declarations()[name].options) <= accepted


def test_the_library_neither_prints_nor_accepts_unknown_options(path, capfd):
    assert fmx.multiplicity(fmx.load(path), eps="5%").table("statistics").height
    assert capfd.readouterr() == ("", "")
    with pytest.raises(fmx.InputError, match="'eps'"):
        fmx.rashomon(path, epss=0.1)
