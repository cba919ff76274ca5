"""What a summary or a table looks like at 80 columns."""

import io

import polars as pl
import pytest
from helpers import assert_refused, cli, random_archive

import fmx
from fmx.output.terminal import console, table
from fmx.output.text import cell

LONG = "LGBMRegressor_lags28_learning_rate=0.01_leaves=63_"


@pytest.fixture(autouse=True)
def narrow(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")


def saved(frame, folder):
    frame.write_parquet(folder / "a.parquet")
    return folder / "a.parquet"


def words(run):
    assert run.exit_code == 0, run.output
    return " ".join(run.stdout.split())


@pytest.mark.parametrize(
    ("command", "name"),
    [("multiplicity", "statistics"), ("select", "models"), ("frontier", "picks")],
)
def test_a_wide_table_keeps_every_heading_and_number_whole(tmp_path, command, name):
    path = saved(random_archive().with_columns(model=LONG + pl.col("model")), tmp_path)
    run = cli(command, path, "--table", name, "--eps", "50%")
    frame = getattr(fmx, command)(path, eps=0.5).table(name)
    shown = set(words(run).replace(", ", " ").split())
    assert max(map(len, run.stdout.splitlines())) <= 80
    assert all(column in shown or f"{column}." in shown for column in frame.columns)
    numbers = frame.select(pl.selectors.float()).unpivot()["value"].drop_nulls()
    assert len(numbers) and set(map(cell, numbers)) <= shown


def drawn(frame):
    file = io.StringIO()
    console(file).print(table(frame, {column: column for column in frame.columns}))
    return [line.split() for line in file.getvalue().splitlines()]


def test_a_long_name_wraps_at_its_separators():
    lines = drawn(pl.DataFrame({"model": ["alpha_beta_" * 9], "loss": [0.5]}))[2:]
    assert "".join(line[0] for line in lines) == "alpha_beta_" * 9
    assert len(lines) == 2 and lines[0][0].endswith("_") and lines[0][1] == "0.500"


@pytest.mark.parametrize(("names", "key"), [(["a", "b"], "model"), (["a", "a"], "row")])
def test_each_part_of_a_wide_table_identifies_its_rows(names, key):
    frame = pl.DataFrame({"model": names} | {f"figure_{i}": [1.0, 1.0] for i in range(12)})
    headings = [line for line in drawn(frame) if line and line[-1].startswith("figure")]
    assert [line[0] for line in headings] == [key, key]


def test_rashomon_per_series_has_a_row_for_each_series(tmp_path):
    path = saved(random_archive(series=9), tmp_path)
    lines = [line.split() for line in cli("rashomon", path, "--per-series").stdout.splitlines()]
    for (series,), rows in fmx.rashomon(path, per_series=True).table().group_by("series"):
        (line,) = (line for line in lines if line[:1] == [series])
        assert line[1:3] == [str(rows["member"].sum()), rows["model"][0]]
        assert line[4] == rows["model"][1]


def test_rounding_error_is_shown_as_zero(tmp_path):
    flat = pl.col("model").str.slice(1).cast(int) * 0.013 + 20.1
    path = saved(random_archive().with_columns(forecast=flat), tmp_path)
    assert "e-1" not in words(cli("multiplicity", path)) + words(cli("ensemble", path))


def test_advice_is_given_only_where_it_can_be_followed(tmp_path):
    path = saved(random_archive(), tmp_path)
    assert "--tune" in words(cli("ensemble", path))
    assert "--tune" not in words(cli("report", path, "-o", tmp_path / "a.html"))
    assert "--holdout" in words(cli("select", path))
    assert "--holdout" not in words(cli("select", saved(random_archive(origins=1), tmp_path)))


def test_a_share_without_its_percent_sign_is_questioned(tmp_path):
    path = saved(random_archive(), tmp_path)
    assert "--eps 5 is 500%" in cli("rashomon", path, "--eps", 5).stderr
    assert not cli("rashomon", path, "--eps", 5, "--absolute").stderr
    assert_refused(cli("check", path, "--model", "m0", "--tolerance", 5), "Write 5% or 500%")
    assert cli("check", path, "--model", "m0", "--eps", "500%").exit_code == 0


def test_suggestions_ignore_case_and_list_an_options_values(tmp_path):
    path = saved(random_archive(), tmp_path)
    assert_refused(cli("check", path, "--max", "sEV=1"), "Did you mean 'sev'?")
    assert_refused(cli("rashomon", path, "--loss", "mape"), "rmsse")
