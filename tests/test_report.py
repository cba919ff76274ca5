"""What `report` gathers, the page as text, and --plot. The browser's view is in test_page.py."""

import html
import json
import re
import runpy
import shlex
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from helpers import (
    ROOT,
    assert_refused,
    assert_same,
    cli,
    golden,
    long_frame,
    random_archive,
    random_arrays,
)

import fmx
from fmx.analyses.multiplicity import excerpts
from fmx.analyses.report import invocation as report_command
from fmx.output import vega
from fmx.output.page import render_page
from fmx.output.summaries.report import answers

pytest.importorskip("altair")
pytest.importorskip("vl_convert")

PLOTTED = ("rashomon", "multiplicity", "frontier", "volatility", "ensemble")


def drawings(page):
    return json.loads(re.search(r'id="drawings">(.*?)</script>', page)[1])


def drawn(page, figure, dataset, view=0):
    """The rows that the page hands to a chart."""
    data = drawings(page)
    table = data["tables"][data["figures"][figure][view]["data"][dataset]]
    return pl.DataFrame(
        {
            name: [data["texts"][code] for code in values["text"]] if "text" in values else values
            for name, values in table.items()
        },
        strict=False,
    )


def words(page):
    return html.unescape(re.sub("<[^>]*>", "", page[page.index("<body>") : page.index("<script")]))


@pytest.fixture(scope="module")
def ragged():
    path, options = golden("ragged")
    report = fmx.report(path, **options)
    return report, render_page(report)


def test_each_part_equals_its_own_command(ragged):
    path, options = golden("ragged")
    archive = fmx.load(path, truth=options.pop("truth"))
    for name in (*PLOTTED, "select"):
        own = {"season": 7} if name in ("volatility", "ensemble") else options
        expected = getattr(fmx, name)(archive, **own).table()
        assert_same(ragged[0].facts["results"][name].table(), expected)


def test_the_page_draws_the_tables_numbers(ragged):
    report, page = ragged
    results = report.facts["results"]
    losses = results["rashomon"].table().select("model", "loss", "test_loss")
    assert_same(drawn(page, "models", "models").select(losses.columns), losses)
    assert drawn(page, "models", "band").row(0) == pytest.approx(
        np.array([1, 1.16]) * losses["loss"][0]
    )
    for figure, name, columns in (
        ("front", "frontier", ["model", "mse", "realism"]),
        ("volatility", "volatility", ["model", "sev", "scrps"]),
    ):
        expected = results[name].table().select(columns).sort("model")
        assert_same(drawn(page, figure, "models").select(columns).sort("model"), expected)
    by_horizon = results["multiplicity"].table().filter(level="horizon")
    shown = drawn(page, "horizons", "rows").filter(statistic="Diameter")
    assert shown["value"].to_list() == pytest.approx(by_horizon["diameter"].to_list())
    for answer in answers(report):
        assert all(text.plain in words(page) for text in answer.sentences + answer.points)
    assert report.notes and all(note in words(page) for note in report.notes)


def test_charts_are_valid_vega_lite(ragged):
    import altair as alt

    for spec in drawings(ragged[1])["charts"]:
        (alt.LayerChart if "layer" in spec else alt.Chart).validate(spec)


def test_each_front_is_that_of_the_points_table(ragged):
    report, frontier = ragged[0], ragged[0].facts["results"]["frontier"]
    keys, parts = ["series", "horizon"], report.table("fronts").filter(~pl.col("overall"))
    columns = [*keys, "model", "mse", "realism", "pareto"]
    assert_same(
        parts.select(columns).sort(columns), frontier.table("points").select(columns).sort(columns)
    )
    picks = frontier.table("picks").select(*keys, model="pick")
    assert_same(parts.filter("pick").select(picks.columns), picks.sort(keys))


@pytest.mark.parametrize("options", [{}, {"transform": "log"}, {"per_series": True}])
def test_trajectories_are_the_raw_forecasts(options):
    forecasts, observed, _ = random_arrays(models=5)
    result = fmx.multiplicity(long_frame(forecasts, observed), eps=10, **options)
    table = result.table("trajectories")
    top = result.table("origins").sort("magnitude", descending=True)
    assert table.row(0)[:2] == top.select("series", "origin").row(0)
    assert table.select("series", "origin").n_unique() == excerpts.MOST_ORIGINS
    for row in table.iter_rows(named=True):
        series = int(row["series"][1:])
        assert row["start"] == observed[series, row["origin"]]
        if row["model"] is None:
            assert row["truth"] == observed[series, row["time"]]
            assert row["origin"] - 8 < row["time"] <= row["origin"] + 5
            continue
        path = forecasts[int(row["model"][1:]), series, row["origin"] - 9]
        assert row["time"] == row["origin"] + row["horizon"]
        assert row["forecast"] == path[row["horizon"] - 1]
        assert row["peak"] == 1 + path.argmax()
        assert row["direction"] == ("rises" if path[-1] > row["start"] else "falls")


def test_directions_agree_with_the_decisions_table():
    forecasts, observed, _ = random_arrays(series=1, origins=12)
    forecasts += np.random.default_rng(1).normal(0, 3, forecasts.shape)
    forecasts[0, 0] = observed[0, 9:21, None]
    result = fmx.multiplicity(long_frame(forecasts, observed), eps=100)
    table = result.table("trajectories")
    assert set(table.filter(model="m0")["direction"]) == {"flat"}
    ways = pl.col("direction")
    split = table.group_by("origin").agg(both=ways.eq("rises").any() & ways.eq("falls").any())
    decided = result.table("decisions").filter(measure="net_direction")["mean"][0]
    assert 0 < split["both"].mean() == pytest.approx(decided)


@pytest.mark.parametrize("options", [{"alpha": 0.5}, {"method": "median", "transform": "log1p"}])
def test_smoothed_forecasts_are_those_that_ensemble_writes(options):
    archive = random_archive()
    table = fmx.report(archive, eps=1, **options).table("smoothing").drop_nulls("origin")
    keys = ["series", "model", "origin", "time"]
    written = fmx.ensemble(archive, **options).forecasts().collect()
    assert (table["before"] != table["after"]).any()
    for stage, rows in (("before", archive), ("after", written)):
        both = table.join(rows, on=keys, how="left")
        assert both[stage].to_list() == pytest.approx(both["forecast"].to_list(), rel=1e-12)


def test_many_members_are_sampled_and_the_page_says_so():
    report = fmx.report(random_archive(models=300, series=2, origins=21, horizons=6), eps=10)
    page = render_page(report)
    assert len(page.encode()) < 5e6
    first = report.table("trajectories").partition_by("series", "origin")[0]
    farthest = report.facts["results"]["multiplicity"].table("origins").row(0, named=True)
    names = set(first["model"].drop_nulls())
    assert {farthest["model_a"], farthest["model_b"]} <= names
    assert len(names) <= excerpts.MOST_MEMBERS
    assert (
        f"{len(names)} of 300 tied models are drawn" in drawings(page)["figures"]["fan"][0]["title"]
    )
    assert "Of 300 models, the 20 in the farthest pairs are drawn" in words(page)


def test_many_series_and_horizons_are_sampled_and_the_page_says_so():
    page = render_page(
        fmx.report(random_archive(models=2, series=30, origins=20, horizons=500), eps=1)
    )
    assert len(page.encode()) < 5e6
    assert "most disputed of 30" in words(page)
    assert "8 of 30 series" in words(page) and "24 of 500 horizons" in words(page)
    assert "400 of 500 steps are drawn" in drawings(page)["figures"]["fan"][0]["title"]


@pytest.mark.parametrize(
    ("archive", "options", "absent", "reason"),
    [
        (random_archive(stride=5), {"eps": 1}, {"successive", "volatility"}, "do not overlap"),
        (random_archive(), {"eps": 0}, {"fan", "sizes", "forms", "horizons", "pairs"}, "one model"),
        (long_frame(random_arrays()[0]), {}, {"models", "sweep", "front"}, "pass --truth"),
    ],
)
def test_an_unsupported_section_says_why(ragged, archive, options, absent, reason):
    page = render_page(fmx.report(archive, **options))
    assert set(drawings(ragged[1])["figures"]) - set(drawings(page)["figures"]) == absent
    assert reason in words(page)


def test_the_command_on_the_page_makes_it_again(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random_archive().rename({"model": "who"}).write_parquet("my forecasts.parquet")
    (tmp_path / "fmx.toml").write_text('eps = "80%"\n')
    options = ["--column", "model=who", "--where", "who != 'm1'", "--holdout", "0.3", "--absolute"]
    run = cli(
        "report", "my forecasts.parquet", *options, "--alpha", 0.5, "--threads", 1, "-o", "a.html"
    )
    assert run.exit_code == 0, run.output
    assert "Which to ship" in run.stdout and run.stdout.endswith("Wrote a.html\n")
    first = (tmp_path / "a.html").read_text("utf-8")
    (tmp_path / "a.html").unlink()
    (tmp_path / "fmx.toml").write_text("eps = 0\nseason = 2\n")
    assert cli(*shlex.split(re.search("fmx (report .*)", words(first))[1])).exit_code == 0
    assert (tmp_path / "a.html").read_text("utf-8") == re.sub(" *<li>Defaults from.*\n", "", first)


def test_the_command_leaves_out_an_address_s_secrets():
    given = ["s3://key:secret@bucket/a.parquet", "https://host/a.csv?signature=1", "a?b=.csv"]
    kept = ["s3://bucket/a.parquet", "https://host/a.csv", "a?b=.csv"]
    assert report_command._paths(given, "ARCHIVE") == kept


def test_the_page_can_go_to_standard_output_and_from_python(tmp_path):
    random_archive().write_parquet(path := tmp_path / "a.parquet")
    run = cli("report", path, "-o", "-")
    fmx.save_page(fmx.report(path), tmp_path / "report.html")
    assert run.stdout == (tmp_path / "report.html").read_text("utf-8")
    assert "Who is tied" in run.stderr
    with pytest.raises(fmx.InputError, match=r"fmx\.report"):
        fmx.save_page(fmx.rashomon(path), tmp_path / "other.html")
    with pytest.raises(fmx.InputError, match="no chart"):
        fmx.save_plot(fmx.select(path), tmp_path / "other.svg")


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        (["report"], "-o report.html"),
        (["report", "-o", "a.pdf"], ".html"),
        (["report", "-o", "nowhere/a.html"], "does not exist"),
        (["report", "-o", "a.html", "--prefer", "realsm"], "realism"),
        (["report", "-o", "a.html", "--alpha", "2"], "--alpha"),
        (["report", "-o", "a.html", "--tau-shape", "2"], "--tau-shape"),
        *(([command, "--plot", "a.jpg"], ".png, .svg") for command in PLOTTED),
    ],
)
def test_mistakes_are_refused_before_the_archive_is_read(arguments, phrase):
    assert_refused(cli(*arguments, "no-such-archive.parquet"), phrase)


@pytest.mark.parametrize("arguments", [["report", "-o", "a.html"], ["frontier", "--plot", "a.png"]])
def test_a_missing_extra_is_refused_before_the_archive_is_read(monkeypatch, arguments):
    monkeypatch.setattr(vega, "find_spec", lambda name: None)
    assert_refused(cli(*arguments, "no-such-archive.parquet"), 'pip install ".[report]"')


def test_the_script_is_bundled_here_if_no_process_can(monkeypatch):
    expected = vega.bundle()
    monkeypatch.setattr(vega, "start_bundling", lambda: None)
    assert "window.vegaEmbed" in expected and vega.bundle.__wrapped__() == expected


@pytest.mark.parametrize("options", [[], ["--per-series"]])
@pytest.mark.parametrize("command", PLOTTED)
def test_plot_saves_the_main_chart(tmp_path, command, options):
    name = '<b>&"\x1b'
    random_archive().with_columns(model=name + pl.col("model")).write_parquet(
        tmp_path / "a.parquet"
    )
    eps = ["--eps", "1"] * (command in PLOTTED[:3])
    run = cli(command, tmp_path / "a.parquet", *eps, *options, "--plot", tmp_path / "a.svg")
    assert run.exit_code == 0, run.output
    picture = ElementTree.parse(tmp_path / "a.svg")
    marks = [node.get("aria-label", "") for node in picture.iterfind(".//{*}path")]
    assert sum('<b>&"\\x1bm' in label for label in marks) >= 4


def test_the_docs_pictures_are_made_by_their_script(tmp_path):
    runpy.run_path(ROOT / "docs" / "make_pictures.py")["main"](tmp_path)
    assert {p.name for p in tmp_path.iterdir()} == {"multiplicity.svg", "trajectories.png"}
    svg = (tmp_path / "multiplicity.svg").read_text("utf-8")
    assert re.findall(r"https?://[^\"]*", svg) == ["http://www.w3.org/2000/svg"]
    assert "of 35 models are within" in "".join(ElementTree.XML(svg).itertext()).replace(
        "\xa0", " "
    )


def test_plot_saves_a_png(tmp_path):
    path, options = golden("complete")
    run = cli("multiplicity", path, "--truth", options["truth"], "--plot", tmp_path / "a.png")
    assert run.exit_code == 0, run.output
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
