"""Hubverse folders: a small made-up one, and real ones where a copy lies beside the checkout."""

import io
from datetime import date, timedelta

import polars as pl
import pytest
from helpers import ROOT
from input_cases import losses, read, refused, save

import fmx
from fmx.output.terminal import render_summary

HUBS = ROOT.parent / "shared" / "cases" / "hubs"
needs_hubs = pytest.mark.skipif(not HUBS.is_dir(), reason="the real hubs' files are absent")
WEEKS = [date(2024, 11, 2) + timedelta(weeks=week) for week in range(10)]
COLUMNS = ["location", "target", "horizon", "target_end_date", "output_type", "output_type_id"]
ERRORS = {"team-csv": 1.0, "team-parquet": 2.0, "team-samples": 3.0, "team-mean": 4.0}


def observed(location, week):
    return 100.0 * len(location.strip("0")) + week**2


def submission(model, week):
    error = ERRORS[model]
    outputs = {
        "team-samples": [("sample", f"w{week}a", error - 1), ("sample", f"w{week}b", error + 1)],
        "team-mean": [("mean", None, error)],
    }.get(model, [("quantile", q, error + d) for q, d in (("0.1", -9), ("0.5", 0), ("0.9", 9))])
    rows = [
        (place, "cases", step, WEEKS[week + step], kind, label, observed(place, week + step) + gap)
        for place in ("06", "US")
        for step in (-1, 0, 1)
        for kind, label, gap in outputs
    ]
    rows += [("US", "trend", 0, WEEKS[week], "pmf", "increase", 0.3)]
    rows += [("US", "peak", None, None, "quantile", "0.5", 900.0)]
    frame = pl.DataFrame(rows, [*COLUMNS, "value"], orient="row")
    return frame.with_columns(reference_date=WEEKS[week])


def truth(shift=0.0):
    rows = [
        (place, WEEKS[w], observed(place, w) + shift) for place in ("06", "US") for w in range(10)
    ]
    frame = pl.DataFrame(rows, ["location", "target_end_date", "observation"], orient="row")
    return frame.with_columns(target=pl.lit("cases"))


@pytest.fixture
def hub(tmp_path):
    for model in ERRORS:
        for week in (5, 6, 7):
            frame, folder = submission(model, week), tmp_path / "model-output" / model
            if model == "team-parquet":
                save(folder / f"{WEEKS[week]}-{model}.parquet", frame)
                continue
            frame = frame.select(sorted(frame.columns, reverse=week == 6))
            text = frame.write_csv(null_value="NA", line_terminator="\r\n" if week == 7 else "\n")
            save(folder / f"{WEEKS[week]}-{model}.csv", text)
    save(tmp_path / "model-output" / "team-csv" / f"{WEEKS[8]}-team-csv.csv", "")
    save(tmp_path / "model-output" / "README.md", "Submissions go here.")
    vintages = [truth(-7).with_columns(as_of=WEEKS[8]), truth().with_columns(as_of=WEEKS[9])]
    save(tmp_path / "target-data" / "time-series.csv", pl.concat(vintages))
    return tmp_path


def test_every_output_type_is_scored_against_the_latest_truth(hub):
    archive = fmx.load(hub)
    assert losses(archive, loss="mae") == pytest.approx(ERRORS)
    assert archive.series.to_list() == ["06/cases", "US/cases"]
    assert archive.horizons.tolist() == [-1, 0, 1]
    notes = " ".join(archive.notes)
    assert "12 rows of type pmf; 12 rows without a horizon" in notes
    assert "empty: " in notes and "2024-12-28-team-csv.csv" in notes


def test_where_compares_names_numbers_and_dates(hub):
    rows = read(hub, where="location = '06' AND horizon >= 0 AND reference_date > '2024-12-07'")
    cells = rows.select("series", "origin", "horizon").unique().sort(pl.all()).rows()
    assert cells == [("06/cases", WEEKS[week], step) for week in (6, 7) for step in (0, 1)]


def test_oracle_output(hub):
    (hub / "target-data" / "time-series.csv").unlink()
    oracle = truth().rename({"observation": "oracle_value"})
    kinds = [
        oracle.with_columns(output_type=pl.lit("quantile")),
        oracle.with_columns(output_type=pl.lit("pmf"), oracle_value=1.0),
    ]
    save(hub / "target-data" / "oracle-output.parquet", pl.concat(kinds))
    assert losses(hub, loss="mae") == pytest.approx(ERRORS)


def test_several_possible_truths_are_listed(hub):
    (hub / "target-data" / "time-series.csv").rename(hub / "target-data" / "cases.csv")
    save(hub / "target-data" / "deaths.csv", truth(50))
    refused(hub, "cases.csv", "deaths.csv", "--truth")
    assert losses(hub, loss="mae", truth=hub / "target-data" / "cases.csv") == pytest.approx(ERRORS)


def test_a_bad_level_is_named(hub):
    path = next((hub / "model-output" / "team-csv").glob("2024-12-07*"))
    save(path, path.read_text().replace(",0.9,", ",high,"))
    refused(hub, path.name, "'output_type_id' has 'high'")


FLUSIGHT = {
    "truth": HUBS / "flusight_published" / "oracle-output.csv",
    "where": "target = 'wk inc flu hosp' AND location = 'US' AND horizon BETWEEN 0 AND 3"
    " AND reference_date >= '2024-11-30' AND reference_date != '2025-01-25'",
}
SCORINGUTILS = HUBS / "scoringutils" / "example_quantile.csv"


@needs_hubs
def test_flusight_gives_the_dashboards_scores():
    archive = fmx.load(HUBS / "flusight", **FLUSIGHT)
    published = pl.read_csv(HUBS / "flusight_published" / "us_overall.csv").filter(n=104)
    for loss, name in (("mae", "ae_median"), ("wis", "wis")):
        ours = losses(archive, loss=loss, min_coverage=1)
        theirs = dict(published.select("model_id", name).rows())
        assert {"FluSight-ensemble", "FluSight-baseline"} < set(ours)
        assert ours == pytest.approx({model: theirs[model] for model in ours}, rel=1e-9)
    assert fmx.rashomon(archive, min_coverage=1).counts["cells_used"] == 104
    assert fmx.rashomon(archive).counts["cells_used"] == 100


@needs_hubs
def test_flusight_needs_to_be_told_its_truth():
    refused(HUBS / "flusight", "target-ed-visits-prop.csv", "target-hospital-admissions.csv")


@needs_hubs
def test_scoringutils_gives_its_published_table():
    lines = (HUBS / "scoringutils" / "published-scores.txt").read_text().splitlines()
    rows = [(left.split(), right.split()) for left, right in zip(lines[2:9], lines[11:18])]
    for kind in ("Cases", "Deaths"):
        archive = fmx.load(SCORINGUTILS, where=f"target_type = '{kind}'")
        published = {left[1]: (left[3], right[-1]) for left, right in rows if left[2] == kind}
        if kind == "Deaths":
            del published["epiforecasts-EpiNow2"]  # It skips some cells, and is scored on the rest.
        for column, loss in enumerate(("wis", "mae")):
            ours = losses(archive, loss=loss, min_coverage=1)
            three_digits = {model: float(f"{value:.3g}") for model, value in ours.items()}
            assert three_digits == {model: float(row[column]) for model, row in published.items()}


# Half of scoringutils' 11 origins would be too few to fit a stretch on.
NEEDED = {"check": {"max": "members=20"}, "stretch": {"holdout": 0.2}}


@pytest.fixture(scope="module")
def real_hubs():
    flusight = fmx.load(HUBS / "flusight", truth=FLUSIGHT["truth"])
    return {"flusight": flusight, "scoringutils": fmx.load(SCORINGUTILS)}


@needs_hubs
@pytest.mark.parametrize("command", [name for name in fmx.COMMANDS if name != "simulate"])
@pytest.mark.parametrize("name", ["flusight", "scoringutils"])
def test_every_command_runs_on_the_real_hubs(real_hubs, name, command):
    options = NEEDED.get(command, {})
    result = getattr(fmx, command)(real_hubs[name], **options)
    assert render_summary(result, io.StringIO()).count("\n") > 3
