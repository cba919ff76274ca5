import json
from pathlib import Path

import polars as pl
import pytest
from helpers import assert_refused, cli, random_archive

POLICY = """
eps = "50%"
min-coverage = 1

[column]
model = "who"

[check]
model = "m1"
min = { members = 2 }

[check.max]
members = 3
forecast.direction.range = 1
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random_archive().rename({"model": "who"}).write_parquet("a.parquet")


def saved(*arguments):
    return json.loads(cli(*arguments, "a.parquet", "--format", "json").stdout)


def test_rules_in_a_file_are_those_of_the_flags():
    flags = "--eps 0.5 --min-coverage 1 --column model=who --model m1 --min members=2"
    flags += " --max members=3 --max forecast.direction.range=1"
    expected = saved("check", *flags.split())
    Path("fmx.toml").write_text(POLICY)
    assert saved("check") == expected
    run = cli("check", "a.parquet")
    assert run.exit_code == 1 and "Defaults from fmx.toml" in run.stdout


def test_a_flag_replaces_only_its_own_rule():
    Path("fmx.toml").write_text(POLICY)
    result = saved("check", "--max", "members=4", "--eps", "0.6")
    assert result["settings"]["eps"] == 0.6
    assert [(row["name"], row["limit"], row["passed"]) for row in result["rows"][1:]] == [
        ("forecast.direction.range", 1, True),
        ("members", 4, True),
        ("members", 2, True),
    ]


def test_other_commands_take_what_applies_to_them():
    Path("fmx.toml").write_text(POLICY + '[select]\nprefer = "accuracy"\neps = 0.3\n')
    assert saved("rashomon")["settings"]["eps"] == 0.5
    assert saved("volatility")["settings"]["min_coverage"] == 1
    assert saved("select")["settings"].items() >= {"prefer": "accuracy", "eps": 0.3}.items()


def test_which_file_is_used():
    def eps(*arguments):
        return saved("rashomon", "--column", "model=who", *arguments)["settings"]["eps"]

    Path("pyproject.toml").write_text('[project]\nname = "x"\n')
    assert eps() == 0.05
    assert_refused(cli("rashomon", "a.parquet", "--config", "pyproject.toml"), "[tool.fmx]")
    Path("pyproject.toml").write_text("[tool.fmx]\neps = 0.1\n")
    assert eps() == 0.1
    Path("fmx.toml").write_text("eps = 0.2\n")
    assert (eps(), eps("--config", "pyproject.toml"), eps("--config", "none")) == (0.2, 0.1, 0.05)
    assert_refused(cli("rashomon", "a.parquet", "--config", "other.toml"), "other.toml")


def test_paths_are_relative_to_the_file():
    Path("ci").mkdir()
    archive = random_archive()
    archive.drop_nulls("model").drop("truth").write_parquet("a.parquet")
    archive.filter(pl.col("model").is_null())["series", "time", "truth"].write_csv("ci/truth.csv")
    Path("ci/rules.toml").write_text('truth = "truth.csv"\nmodels = ["m0", "m2"]\n')
    rows = saved("rashomon", "--config", "ci/rules.toml")["rows"]
    assert {row["model"] for row in rows} == {"m0", "m2"}


@pytest.mark.parametrize(
    ("policy", "phrase"),
    [
        ("epss = 0.1", "In fmx.toml: Unknown key 'epss'. Did you mean 'eps'?"),
        ('[chek]\nmodel = "m0"', "Did you mean 'check'?"),
        ('[check]\nmodle = "m0"', "Did you mean 'model'?"),
        ('[select]\nprefr = "x"', "Did you mean 'prefer'?"),
        ('model = "m0"', "Move it under [check]"),
        ("check = true", "Write [check]"),
        ('scheduler = "anywhere"', "Unknown key 'scheduler'"),
        ('per_series = "false"', "true or false"),
        ("season = true", "whole number"),
        ("[check]\nmax = 3", "a table"),
        ("[check.max]\nsev = true", "has no number"),
        ("[check.max]\nsve = 1", "Unknown figure 'sve'"),
        ("eps = ", "Cannot read fmx.toml"),
    ],
)
def test_a_slip_in_the_file_is_refused(policy, phrase):
    Path("fmx.toml").write_text(policy)
    assert_refused(cli("check", "a.parquet", "--max", "members=9"), phrase)
