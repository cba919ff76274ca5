import json
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from helpers import SAMPLE, assert_refused, cli, golden, long_frame, random_archive, random_arrays

import fmx
from fmx.analyses.check.figures import FIGURES


def ranked(worse=1.0):
    """m0 and m1 are tied, m2 is far worse, and m3 joins late. `worse` multiplies m0's errors."""
    forecasts, observed, truth = random_arrays(origins=40, horizons=3)
    errors = (forecasts[0] - truth) * np.array([worse, -1.02, 3, 1])[:, None, None, None]
    errors[3, :, :20] = np.nan
    return long_frame(truth + errors, observed)


@pytest.fixture
def archive(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ranked().write_parquet("a.parquet")
    return "a.parquet"


def text(run):
    return " ".join(run.stdout.split())


@pytest.mark.parametrize(
    "rules",
    [
        "--model m1",
        "--model m0 --rule mcs",
        "--model m2 --eps 9 --absolute",
        "--max members=2 --min members=2 --max excess=0",
        "--model m1 --max excess=2% --max rank=2 --min coverage=1",
    ],
)
def test_status_0(archive, rules):
    run = cli("check", archive, *rules.split())
    assert run.exit_code == 0 and "Passed" in run.stdout, run.output


@pytest.mark.parametrize(
    ("rules", "phrase"),
    [
        ("--model m2", "m2 is not in the set: its excess loss is 2, above the limit of 0.05"),
        ("--model m2 --rule mcs", "below the limit of 0.1"),
        ("--model m3", "m3 was left out for covering under 90%"),
        ("--model m3 --max sev=9", "sev: m3 was left out"),
        ("--max members=1", "members is 2, above the limit of 1"),
        ("--min members=3", "members is 2, below the limit of 3"),
        ("--model m1 --max excess=0.0199999", "is 0.02, above the limit of 0.0199999"),
        ("--model m2 --per-series", "Failed 2 of 2 checks"),
    ],
)
def test_status_1(archive, rules, phrase):
    run = cli("check", archive, *rules.split())
    assert run.exit_code == 1 and phrase in text(run), run.output
    assert "Most to blame: series s" in text(run)
    assert cli("check", archive, *rules.split(), "--format", "csv").exit_code == 1


@pytest.mark.parametrize(
    ("rules", "phrase"),
    [
        ("", "nothing to check"),
        ("--tolerance 5%", "nothing to check"),
        ("--model m22", "Did you mean 'm2'?"),
        ("--max forecast.direction.rnage=1", "Did you mean 'forecast.direction.range'?"),
        ("--max sev", "has no number"),
        ("--max sev=nan", "has no number"),
        ("--max sev=inf", "has no number"),
        ("--max test_loss=9", "test_loss is null"),
        ("--min p_value=0", "--rule mcs"),
        ("--max forecast.shape.range=1 --where horizon=1", "is null"),
        ("--max revision.magnitude.range=9 --where horizon=1", "overlap"),
        ("--max sev=9 --where horizon=1", "overlap"),
        ("--model m0 --models m0", "only one is scored"),
        ("--max peak_time=1 --models m0", "only one is scored"),
        ("--model m0 --where origin>999", "--where"),
        ("--max realism_gain=1 --absolute", "--absolute"),
        ("--baseline missing.json", "Cannot read the baseline"),
        ("--model m0 --junit a.parquet", "also an input"),
        ("--model m0 --markdown a.parquet", "also an input"),
    ],
)
def test_status_2(archive, rules, phrase):
    assert_refused(cli("check", archive, *rules.split()), phrase)


def test_every_figure_is_that_of_its_own_command():
    path, options = golden("ragged")
    loaded = fmx.load(path, truth=options.pop("truth"))
    model = fmx.rashomon(loaded, **options).table().row(1, named=True)
    name = model["model"]
    multiplicity, frontier = fmx.multiplicity(loaded, **options), fmx.frontier(loaded, **options)
    expected = model | fmx.volatility(loaded, season=7).table().filter(model=name).row(
        0, named=True
    )
    expected |= dict(multiplicity.table("decisions")["measure", "mean"].rows())
    for row in multiplicity.table().filter(pl.col("level") != "horizon").iter_rows(named=True):
        prefix = f"{row['trajectory']}.{row['distance']}" if row["trajectory"] else "pointwise"
        expected |= {f"{prefix}.{key}": value for key, value in row.items()}
    pick = frontier.table().filter("pick").row(0, named=True)
    expected["realism"] = frontier.table().filter(model=name)["realism"].item()
    expected["realism_gain"] = 1 - pick["realism"] / expected["realism"]
    expected["members"] = multiplicity.facts["members"]

    names = [figure for figure in FIGURES if figure != "p_value"]
    table = fmx.check(loaded, model=name, max=dict.fromkeys(names, 1e9), **options).table()
    assert dict(table["name", "value"].rows()[1:]) == pytest.approx({n: expected[n] for n in names})
    overall = fmx.check(loaded, max={"realism_gain": 1}, **options).table()
    assert overall["value"].item() == pytest.approx(pick["realism_gain"])


@pytest.mark.parametrize("per_series", [False, True])
@pytest.mark.parametrize(
    "figure",
    [
        *("excess", "loss", "sev", "sfpc", "scrps", "masc", "peak_value", "pointwise.range"),
        *("forecast.magnitude.range", "error.increment.diameter"),
    ],
)
def test_the_blame_falls_on_a_planted_fault(figure, per_series):
    forecasts, observed, _ = random_arrays(series=3, origins=20)
    forecasts[2, 1, 19] += [-500, 400, -300, 200, -100]
    rules = {"model": "m2", "max": {figure: -1}, "eps": 1e3, "per_series": per_series}
    rows = fmx.check(long_frame(forecasts, observed), **rules).table().filter(name=figure)
    assert rows["blame_series", "blame_origin"].row(int(per_series)) == ("s1", 9 + 19)


def test_realism_and_coverage_have_their_own_culprits():
    forecasts, observed, _ = random_arrays(series=3, origins=30)
    forecasts[2, 1, :, 3] += 50
    forecasts[2, 2, 7] = np.nan
    rules = {"max": {"realism": 0, "realism_gain": 0}, "min": {"coverage": 1}}
    table = fmx.check(long_frame(forecasts, observed), model="m2", **rules).table()
    blamed = table["blame_series", "blame_origin", "blame_horizon"].rows()
    assert blamed[1:] == [("s1", None, 4), ("s1", None, 4), ("s2", 9 + 7, None)]


def test_only_what_the_rules_need_is_computed():
    def steps(**rules):
        seen = set()
        fmx.check(random_archive(), eps=1, progress=lambda step, *_: seen.add(step), **rules)
        return seen

    least = steps(model="m0")
    assert steps(max={"members": 9, "loss": 9}) == least
    assert not any("revision" in step or "trajector" in step for step in least)
    assert all("revision" in step for step in steps(max={"sev": 9}) - least)
    compared = {step for step in steps(max={"error.shape.range": 1}) if "trajector" in step}
    assert compared == {"Comparing error trajectories"}


def test_a_baseline_catches_a_regression_beyond_the_tolerance(archive):
    rules = ["--model", "m0", "--max", "sev=9", "--min", "coverage=0"]
    assert cli("check", archive, *rules, "-o", "old.json").exit_code == 0
    assert cli("check", archive, "--baseline", "old.json").exit_code == 0
    for name, worse in (("worse", 1.04), ("better", 0.9)):
        ranked(worse).write_parquet(f"{name}.parquet")
    assert cli("check", "better.parquet", "--baseline", "old.json").exit_code == 0
    compare = ["check", "worse.parquet", "--baseline", "old.json", "--tolerance"]
    assert cli(*compare, "5%").exit_code == 0
    run = cli(*compare, "3%")  # The best model, now m1, is within 3%: m0 must be the one judged.
    assert run.exit_code == 1 and "loss of m0 is" in text(run) and "sev of m0 is" in text(run)
    assert_refused(cli(*compare, "0", "-o", "old.json"), "also an input")


def test_a_baseline_for_each_series(archive):
    cli("check", archive, "--per-series", "--model", "m0", "-o", "old.json")
    mixed = pl.concat([ranked().filter(series="s0"), ranked(1.04).filter(series="s1")])
    rows = fmx.check(mixed, per_series=True, baseline="old.json").table().filter(name="loss")
    assert rows["series", "passed"].rows() == [("s0", True), ("s1", False)]
    assert any(
        "s1" in n
        for n in fmx.check(mixed.filter(series="s0"), per_series=True, baseline="old.json").notes
    )
    with pytest.raises(fmx.InputError, match="none of this archive's series"):
        fmx.check(mixed.with_columns(pl.col("series") + "x"), per_series=True, baseline="old.json")


@pytest.mark.parametrize(
    ("change", "phrase"),
    [
        (lambda saved: saved["settings"].update(eps=0.1), "eps was 0.1 and is 0.05"),
        (lambda saved: saved["settings"].update(split=True), "split was true"),
        (lambda saved: saved.update(format=2), "format 2"),
        (lambda saved: saved.update(command="rashomon"), "not the JSON of fmx check"),
        (lambda saved: saved.update(rows=[]), "no figure"),
        (lambda saved: saved.update(rows=3), "damaged"),
        (lambda saved: saved["rows"][0].update(value="high"), "damaged"),
        (lambda saved: saved["rows"][0].update(value=None), "no value for sev"),
        (lambda saved: saved["rows"][0].update(name="sevv"), "'sev'"),
    ],
)
def test_an_unfit_baseline_is_refused(archive, tmp_path, change, phrase):
    saved = json.loads(cli("check", archive, "--max", "sev=9", "--format", "json").stdout)
    change(saved)
    (tmp_path / "old.json").write_text(json.dumps(saved))
    assert_refused(cli("check", archive, "--baseline", "old.json"), phrase)


def test_junit_and_markdown_keep_names_as_text(archive, tmp_path):
    name = "<b>|[x](y)&\x1b"
    ranked().with_columns(pl.col("model").replace("m2", name)).write_parquet(archive)
    (tmp_path / "step.md").write_text("earlier\n")
    rules = ["--model", name, "--max", "members=2", "--junit", "j.xml", "--markdown", "step.md"]
    run = cli("check", archive, *rules)
    assert run.exit_code == 1 and "\x1b" not in run.stdout
    suite = ElementTree.parse("j.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("2", "1")
    (failure,) = suite.iter("failure")
    assert failure.get("message").startswith("<b>|[x](y)&\\x1b is not in the set")
    page = (tmp_path / "step.md").read_text()
    assert page.startswith("earlier\n### fmx check: failed 1 of 2 checks")
    assert r"| FAILED | member | \<b\>\|\[x\](y)\&" in page


def test_a_live_feed_is_judged_by_its_worst_model(archive):
    ranked().drop("truth").drop_nulls().write_parquet(archive)
    steady, _, jumpy = fmx.volatility(archive).table().rows(named=True)
    limit = f"sfpc={jumpy['sfpc'] * 0.9}"
    rows = fmx.check(archive, max=limit, min="sfpc=0").table()
    assert rows.select("model", "passed").rows() == [("m2", False), (steady["model"], True)]
    assert rows["value"].to_list() == pytest.approx([jumpy["sfpc"], steady["sfpc"]])
    assert cli("check", archive, "--max", limit, "--models", "m0", "-o", "b.json").exit_code == 0
    again = cli("check", archive, "--baseline", "b.json", "--models", "m0")
    assert again.exit_code == 0 and "There is one model" in text(again)
    assert_refused(cli("check", archive, "--max", "sev=1"), "sev needs truths")
    assert_refused(cli("check", archive, "--max", limit, "--model", "m0"), "--models")


def test_a_confidence_set_of_few_batches_does_not_vouch_for_a_poor_model():
    def run(command, *more):
        return cli(command, SAMPLE, "--rule", "mcs", *more)

    assert_refused(run("check", "--model", "naive"), "too few origins")
    assert run("check", "--model", "naive", "--max", "excess=10%").exit_code == 1
    passing = run("check", "--model", "ridge7-rec")
    assert passing.exit_code == 0 and "Too few origins to rule much out" in text(passing)


def test_each_series_is_judged_by_its_own_figure_however_its_name_sorts():
    """Series are in order of their parts, so US/x comes before US-CA/x, unlike the whole names."""
    places = {"s0": "US", "s1": "US-CA", "s2": "US-NY"}
    archive = random_archive(series=3).with_columns(
        pl.col("series").replace(places), item=pl.lit("x")
    )
    options = {"column": {"series": ["series", "item"]}, "per_series": True, "eps": 1000}
    ranges = fmx.multiplicity(archive, **options).table().filter(level="pointwise")
    checks = fmx.check(archive, max={"pointwise.range": 100}, **options).table()
    assert dict(checks.select("series", "value").rows()) == dict(
        ranges.select("series", "range").rows()
    )


@pytest.mark.parametrize("figure", ["masc", "rmssc"])
def test_a_figure_that_weighs_series_alike_does_not_blame_the_longest(figure):
    rows = [
        ("m", series, origin, horizon, origin + horizon + (horizon - 1) * jump, origin + horizon)
        for series, origins, jump in (("long", 12, 1.0), ("short", 3, 4.0))
        for origin in range(origins)
        for horizon in (1, 2)
    ]
    columns = ["model", "series", "origin", "horizon", "forecast", "truth"]
    table = fmx.check(pl.DataFrame(rows, columns, orient="row"), max={figure: 2}).table()
    assert table["value", "blame_series"].row(-1) == (2.5, "short")
