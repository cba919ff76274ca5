"""Every layout, format and frame type gives the same archive."""

import gzip
import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import ROOT, cli, random_archive
from input_cases import (
    DAYS,
    KEYS,
    MODELS,
    assert_reads,
    forecasts,
    nixtla,
    read,
    refused,
    save,
    truths,
)

import fmx
from fmx.readers.roles import ALIASES


@pytest.mark.parametrize("name", ["a.parquet", "a.arrow", "a.csv", "a[1].csv"])
def test_formats_with_rows_and_columns_in_any_order(tmp_path, name):
    frame = forecasts().sample(fraction=1, shuffle=True, seed=0)
    assert_reads(save(tmp_path / name, frame.select(reversed(frame.columns))))


def test_gzip_globs_and_lists_of_files(tmp_path):
    first, second = forecasts().head(20), forecasts().tail(-20)
    one = save(tmp_path / "a.tsv.gz", gzip.compress(first.write_csv(separator="\t").encode()))
    two = save(tmp_path / "b.parquet", second)
    for archive in ([one, two], tmp_path, str(tmp_path / "*")):
        assert_reads(archive)


@pytest.mark.parametrize("writer", ["write_csv", "write_parquet", "write_ipc", "write_ipc_stream"])
def test_standard_input(tmp_path, writer):
    piped = io.BytesIO()
    getattr(forecasts(), writer)(piped)
    run = cli("rashomon", "-", "--format", "csv", stdin=piped.getvalue())
    saved = cli("rashomon", save(tmp_path / "a.csv", forecasts()), "--format", "csv")
    assert (run.exit_code, run.stdout) == (0, saved.stdout)


@pytest.mark.parametrize(
    "names",
    [
        "unique_id model cutoff h ds yhat y",
        "item_id model_id forecast_date horizon target_end_date predicted observed",
        "Series MODEL Reference-Date Horizon timestamp y_pred y_test",
        "id method origin step target pred actual",
    ],
)
def test_aliases(names):
    assert_reads(forecasts().rename(dict(zip(forecasts().columns, names.split()))))


def test_columns_can_be_pinned_and_keys_can_be_several():
    frame = forecasts().rename({"series": "store", "model": "net", "forecast": "guess"})
    frame = frame.with_columns(item=pl.lit("tea"), seed=1, value=0.0)
    expected = forecasts().with_columns(pl.col("series") + "/tea", pl.col("model") + "/1")
    assert_reads(frame, expected, column=["series=store,item", "model=net, SEED", "forecast=guess"])


def test_tags_and_history_rows(tmp_path):
    frame = forecasts().with_columns(size=pl.col("model").str.len_chars(), row=pl.int_range(48))
    frame = pl.concat([frame, truths()], how="diagonal")
    for archive in (frame, save(tmp_path / "a.csv", frame.write_csv(null_value="N/A"))):
        loaded = fmx.load(archive)
        assert loaded.tags.cast({"size": int}).rows() == [("ETS-damped", 10), ("naive", 5)]
        assert loaded.counts["truths"] == truths().height


def test_a_model_may_be_called_none():
    frame = forecasts().with_columns(pl.col("model").replace("naive", "None"))
    assert_reads(frame, frame)


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_stray_spaces_and_split_accents_in_names(tmp_path, name):
    odd = pl.int_range(pl.len()) % 2 == 1
    padded = [
        pl.when(odd).then(" " + pl.col(key).str.normalize("NFD") + "\xa0").otherwise(key).alias(key)
        for key in ("series", "model")
    ]
    path = save(tmp_path / name, forecasts().with_columns(padded).drop("truth"))
    truth = truths().with_columns(padded[0])
    assert_reads(path, truth=truth)
    naive = forecasts().filter(model="naive")
    assert_reads(path, naive, truth=truth, models="naive")
    assert_reads(path, naive, truth=truth, where="model = 'naive'")


def test_names_that_look_alike_are_noted():
    frame = forecasts().with_columns(pl.col("series").replace("Zürich", "6"))
    assert "spelled alike: 06, 6" in fmx.load(frame).notes[0]


def test_different_decimals_do_not_look_alike():
    sigma = pl.when(model="naive").then(pl.lit("sigma=0.01")).otherwise(pl.lit("sigma=0.1"))
    frame = forecasts().with_columns(model=sigma)
    assert not fmx.load(frame).notes


def test_a_row_number_called_id_is_not_the_series():
    frame = forecasts().filter(series="06").drop("series")
    assert_reads(frame.with_row_index("id"), frame)
    assert len(fmx.load(frame.with_row_index("id")).series) == 1


def test_an_integer_target_that_is_the_time_is_not_the_truth():
    rows = {"origin": [1, 1, 2], "horizon": [1, 2, 1], "forecast": 1.0, "target": [2, 3, 3]}
    assert fmx.load(pl.DataFrame(rows)).counts["truths"] == 0
    assert fmx.load(pl.DataFrame(rows | {"target": [5, 6, 6]})).counts["truths"] == 2


def test_matrix_of_lists_and_of_columns(tmp_path):
    keys = ["series", "model", "origin"]
    lists = forecasts().group_by(keys).agg("forecast", "truth")
    assert_reads(lists)
    assert_reads(lists.cast({"forecast": pl.Array(pl.Float64, 3)}).drop("truth"), truth=truths())
    some = forecasts().filter(pl.col("horizon") != 2)
    assert_reads(some.group_by(keys).agg("forecast", "horizon"), some, truth=truths())
    for prefix in ("h", "H_", "step_", "t+"):
        wide = forecasts().select(*keys, "forecast", step=prefix + pl.col("horizon").cast(str))
        assert_reads(
            save(tmp_path / "m.csv", wide.pivot("step", values="forecast")), truth=truths()
        )


@pytest.mark.parametrize("place", ["{}.csv", "model={}/part-0.parquet", "{}/forecasts.parquet"])
def test_a_file_per_model(tmp_path, place):
    for model in MODELS:
        save(tmp_path / place.format(model), forecasts().filter(model=model).drop("model", "truth"))
    save(tmp_path / "truth.csv", truths())
    assert_reads(tmp_path)
    assert_reads(list(tmp_path.rglob("*.*")))  # As a shell expands a glob.
    assert_reads(tmp_path, forecasts().filter(model="naive"), where="model = 'naive'")


def test_history_in_a_partitioned_archive(tmp_path):
    rows = pl.concat([forecasts(), truths()], how="diagonal")
    rows.write_parquet(tmp_path / "out", partition_by="model")
    pd.DataFrame(rows.to_dict(as_series=False)).to_parquet(tmp_path / "pd", partition_cols="model")
    for folder in ("out", "pd"):
        assert_reads(tmp_path / folder)
        assert fmx.load(tmp_path / folder).counts["truths"] == truths().height


@pytest.mark.parametrize(
    ("suffix", "level"),
    [
        ("-lo-80", 0.1),
        ("-hi-80.0", 0.9),
        ("-lo-99.5", 0.0025),
        ("_hi_50", 0.75),
        ("-median", 0.5),
        ("_ql0.1", 0.1),
        ("-ql0.1", 0.1),
        ("-q-10", 0.1),
    ],
)
def test_nixtla_quantile_spellings(suffix, level):
    rows = read(nixtla().with_columns((pl.col("ETS-damped") + 1).alias("ETS-damped" + suffix)))
    point, quantile = rows.filter(model="ETS-damped").partition_by("quantile")
    assert rows["model"].unique().sort().to_list() == MODELS
    assert quantile["quantile"].unique().to_list() == [level]
    assert quantile["forecast"].equals(point["forecast"] + 1)


def test_nixtla_columns_that_are_not_models(tmp_path):
    extras = {f"naive{end}": 1.0 for end in ("-loc", "-scale", "-df", "_lower")}
    frame = nixtla().with_columns(**extras, actual="y", note=pl.lit("ok"))
    assert_reads(save(tmp_path / "year=2024" / "cv.csv", frame.to_pandas().to_csv()))
    frame.to_pandas().sample(frac=1, random_state=0).to_parquet(tmp_path / "cv.parquet")
    assert_reads(tmp_path / "cv.parquet")
    assert fmx.load(nixtla().rename({"naive": "Mean"})).models == ["ETS-damped", "Mean"]
    assert "not ETS-damped" in fmx.load(nixtla().rename({"naive": "pred"})).notes[0]


@pytest.mark.parametrize(
    ("point", "low", "high"),
    [("mean", "0.1", "0.9"), ("predictions", "q_0.1", "q_0.9"), ("y_pred", "p10", "p90")],
)
def test_quantile_columns(point, low, high):
    bounds = {low: pl.col("forecast") - 1, high: pl.col("forecast") + 1}
    frame = forecasts().with_columns(**bounds).rename({"forecast": point, "truth": "target"})
    expected = [
        forecasts().with_columns(pl.col("forecast") + shift, quantile=pl.lit(level, pl.Float64))
        for level, shift in ((None, 0), (0.1, -1), (0.9, 1))
    ]
    assert_reads(frame, pl.concat(expected))


def test_one_window_a_series_starts_a_step_before_its_first_target():
    window = forecasts().filter(origin=DAYS[6])
    chronos = window.select("model", id="series", timestamp="time", predictions="forecast")
    assert_reads(chronos.to_pandas().set_index(["id", "timestamp"]), window, truth=truths())


def test_folds_give_origins_even_when_one_loses_its_first_row():
    rows = forecasts().filter(~((pl.col("origin") == DAYS[6]) & (pl.col("horizon") == 1)))
    fold = pl.col("origin").rank("dense")
    frame = rows.select("model", "time", level="series", fold=fold, pred="forecast")
    assert_reads(frame.to_pandas().set_index("time").rename_axis(None), rows, truth=truths())


def test_prophet(tmp_path):
    rows = forecasts().filter(series="06", model="naive")
    frame = rows.select(ds="time", yhat="forecast", yhat_lower=0.0, y="truth", cutoff="origin")
    frame = frame.to_pandas().assign(horizon=lambda cv: cv.ds - cv.cutoff)
    expected = rows.drop("series", "model")
    assert_reads(frame, expected)
    assert_reads(save(tmp_path / "cv.csv", frame.to_csv()), expected)
    # Its cutoffs need not be on the series' steps.
    late = frame.assign(cutoff=frame.cutoff + pd.Timedelta("12h")).iloc[1:]
    assert_reads(late, expected.drop("origin")[1:])


def test_arrays(tmp_path):
    rng = np.random.default_rng(0)
    true = rng.normal(size=(9, 2))[np.arange(6)[:, None] + np.arange(4)].astype("f4")
    errors = {"DLinear": 0.5, "PatchTST": 0.25}
    for model, error in errors.items():
        (tmp_path / model).mkdir()
        np.save(tmp_path / model / "true.npy", true)
        np.save(tmp_path / model / "pred.npy", true + np.float32(error))
    table = fmx.rashomon(tmp_path, loss="mae").table("models")
    assert dict(table.select("model", "loss").rows()) == pytest.approx(errors)
    rows = read(tmp_path).filter(model="DLinear").sort("origin", "horizon", "series")
    assert np.array_equal(rows["truth"], true.ravel())
    np.save(tmp_path / "DLinear" / "pred.npy", np.array([{}]), allow_pickle=True)
    refused(tmp_path, "pred.npy", "not as objects")
    np.save(tmp_path / "DLinear" / "pred.npy", true[1:])
    refused(tmp_path, "(5, 4, 2)", "(6, 4, 2)")


def test_frames():
    assert_reads(forecasts().lazy())
    assert_reads(forecasts().to_pandas().astype({"model": "category"}))
    assert_reads(nixtla().to_pandas().set_index("unique_id"))


def test_models_by_name_or_glob():
    for archive in (forecasts(), nixtla()):
        assert_reads(archive, forecasts().filter(model="ETS-damped"), models="ETS*")
        refused(archive, "Did you mean 'naive'", models="nave")


@pytest.mark.parametrize(
    ("where", "keeps"),
    [
        ("horizon >= 2", pl.col("horizon") >= 2),
        ("HORIZON = 1 -- the first", pl.col("horizon") == 1),
        ("origin > '2024-01-14'", pl.col("origin") > DAYS[6]),
        ("time BETWEEN '2024-01-15' AND '2024-01-16'", pl.col("time").is_in(DAYS[7:9])),
        ("series = '06'", pl.col("series") == "06"),
        ("series = 6", pl.col("series") == "06"),
        ("model LIKE 'ETS%'", pl.col("model") == "ETS-damped"),
        ("size > 9", pl.col("size") == 10),
        ("9 < size", pl.col("size") == 10),
        ("size > least", pl.col("size") == 10),
        ('"least" - size < 0', pl.col("size") == 10),
        ("big = true", pl.col("size") == 10),
        ("size = '10'", pl.col("size") == 10),
        ("run >= '2024-01-15'", pl.col("origin") >= DAYS[7]),
        ("forecast < 1000", pl.col("forecast") < 1000),
    ],
)
def test_where_means_the_same_in_text_and_parquet(tmp_path, where, keeps):
    size = pl.col("model").str.len_chars().cast(int)
    frame = forecasts().with_columns(size=size, least=7, big=size > 7)
    frame = frame.with_columns(run=pl.col("origin").dt.to_string("%d/%m/%Y"))
    for name in ("a.csv", "a.parquet"):
        assert_reads(save(tmp_path / name, frame), frame.filter(keeps).select(KEYS), where=where)


def test_where_leaves_history_and_truth_files_alone():
    with_history = pl.concat([forecasts(), truths()], how="diagonal")
    for loaded in (
        fmx.load(with_history, where="time > '2024-01-16'"),
        fmx.load(forecasts(), truth=truths(), where="time > '2024-01-16'"),
    ):
        assert loaded.counts["truths"] == truths().height


def test_inspect_shows_its_guesses_and_converts(tmp_path):
    path = save(tmp_path / "cv.csv", nixtla())
    run = cli("inspect", path, "-o", tmp_path / "long.parquet")
    text = " ".join(run.stdout.split())
    assert "Nixtla layout: origin=cutoff series=unique_id time=ds truth=y (--column" in text
    assert "step 1d" in text and max(map(len, run.stdout.splitlines())) <= 80
    assert_reads(tmp_path / "long.parquet")
    cli("inspect", tmp_path / "long.parquet", "-o", tmp_path / "wide.csv", "--layout", "nixtla")
    assert_reads(tmp_path / "wide.csv")


def test_inspect_tables():
    result = fmx.inspect(forecasts()[1:], truth=truths())
    models = result.table("models").select("model", "coverage", "cells", "quantiles")
    assert models.rows() == [("ETS-damped", 1.0, 23, 0), ("naive", 1.0, 24, 0)]
    row = result.table("series").row(1, named=True)
    history = truths().filter(series="Zürich")["truth"][:6]
    assert row["scale"] == pytest.approx(history.diff().abs().mean())
    assert [row[key] for key in ("origins", "horizons", "step", "stride")] == [4, 3, "1d", 1]


def test_a_horizon_in_the_target_is_not_part_of_the_series():
    target = pl.format("{} day ahead inc death", "horizon")
    frame = forecasts().with_columns(target=target).rename({"series": "location"}).drop("horizon")
    assert_reads(frame, forecasts().with_columns(pl.col("series") + "/inc death"))


def test_where_cannot_choose_among_columns_of_models():
    refused(nixtla(), "--models", where="model != 'naive'")


def test_a_bound_can_be_given_its_level():
    frame = forecasts().with_columns(lower_bound=0.0)
    assert fmx.load(frame).counts["quantiles"] == 0
    rows = read(frame, column="0.1=lower_bound")
    assert rows.filter(quantile=0.1)["forecast"].to_list() == [0.0] * 48


def test_the_manual_lists_every_alias():
    manual = (ROOT / "docs" / "input.md").read_text()
    for role, names in ALIASES.items():
        assert f"| {role} | `{'`, `'.join(names.split())}` |" in manual


@pytest.mark.parametrize("dtype", [pl.Int128, pl.String, pl.Categorical, pl.Date, pl.Boolean])
def test_a_tag_keeps_its_values_in_a_written_archive(tmp_path, dtype):
    number = pl.col("model").str.slice(1).cast(pl.Int32)
    tag = (number.cast(pl.String) if dtype == pl.Categorical else number).cast(dtype)
    rows = random_archive().with_columns(kind=tag)
    rows.write_parquet(tmp_path / "a.parquet")
    assert cli("inspect", tmp_path / "a.parquet", "-o", tmp_path / "b.parquet").exit_code == 0
    written = pl.read_parquet(tmp_path / "b.parquet")
    assert set(written["model", "kind"].rows()) == set(rows["model", "kind"].rows())
