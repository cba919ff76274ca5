"""Bad input gets one message with the file, the cause and the way out."""

import polars as pl
import pytest
from helpers import assert_refused, cli
from input_cases import DAYS, assert_reads, forecasts, nixtla, refused, save

import fmx

pytestmark = pytest.mark.usefixtures("either_reading")


def with_cell(frame, name, value, row=5):
    cells = frame[name].cast(pl.String) if isinstance(value, str) else frame[name].clone()
    return frame.with_columns(cells.scatter(row, value))


CASES = {
    "no forecast column": (forecasts().drop("forecast"), "--column forecast=NAME"),
    "no lead": (forecasts().drop("horizon", "time"), "--column horizon=NAME"),
    "no origin": (forecasts().drop("origin", "time"), "--column origin=NAME"),
    "windows with no origin": (forecasts().drop("origin", "horizon"), "--column origin=NAME"),
    "horizons with no origin": (forecasts().drop("origin"), "--column origin=NAME"),
    "no rows": (forecasts().clear(), "has no rows"),
    "no forecasts": (forecasts().with_columns(forecast=None), "only empty forecasts"),
    "missed series": (forecasts().rename({"series": "shop"}), "'shop'", "--column series="),
    "missed model": (
        pl.concat(forecasts().with_columns(pl.col("forecast") + n, seed=n) for n in (1, 2)),
        "two different forecasts",
        "'seed'",
        "--column model=",
    ),
    "two forecasts": (
        pl.concat([forecasts(), forecasts()[:1].with_columns(forecast=7.0)]),
        "model 'ETS-damped'",
        "series '06', origin 2024-01-13, horizon 1: 7.0 and",
    ),
    "two truths": (with_cell(forecasts(), "truth", 7.0), "two different truths, 7.0 and"),
    "two targets": (with_cell(forecasts(), "time", DAYS[0]), "two different target times"),
    "text forecast": (with_cell(forecasts(), "forecast", "oops"), "'forecast' has 'oops'"),
    "text in a model": (with_cell(nixtla(), "naive", "#DIV/0!"), "'naive' has '#DIV/0!'"),
    "lists as text": (forecasts().with_columns(forecast=pl.lit("[1. 2.]")), "lists written as"),
    "text truth": (with_cell(forecasts(), "truth", "-"), "'truth' has '-'"),
    "half a horizon": (with_cell(forecasts(), "horizon", "1.5"), "'horizon' has '1.5'"),
    "no series": (with_cell(forecasts(), "series", " "), "empty series"),
    "no model": (with_cell(forecasts(), "model", None), "empty 'model'"),
    "no time": (with_cell(forecasts(), "time", None), "empty time"),
    "odd split": (forecasts().with_columns(split=pl.lit("dev")), "'dev'", "validation or test"),
    "percent levels": (forecasts().with_columns(quantile=50), "level 50", "from 0 to 1"),
    "no point": (forecasts().with_columns(quantile=0.1), "no point forecast"),
}


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_contents(tmp_path, name, case):
    frame, *phrases = case
    refused(save(tmp_path / name, frame), name, *phrases)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"column": "serie=a"}, "Did you mean 'series'"),
        ({"column": "series"}, "ROLE=NAME"),
        ({"column": "series=shop"}, "no such column"),
        ({"column": "time=a,b"}, "takes one name"),
        ({"where": "horizon > 9"}, "matches no forecast"),
        ({"where": "shop = 1"}, "cannot be applied"),
        ({"where": "horizon >"}, "cannot be applied"),
        ({"truth": "nowhere.csv"}, "no such file"),
    ],
)
def test_options(options, cause):
    refused(forecasts(), cause, **options)


def test_the_command_line_gives_status_2_and_writes_nothing(tmp_path):
    whole = save(tmp_path / "a.parquet", forecasts()).read_bytes()
    cut = save(tmp_path / "cut.parquet", whole[:-50])
    (tmp_path / "folder").mkdir()
    for path, cause in (
        (cut, "cut off"),
        (tmp_path / "absent.csv", "no such file"),
        (tmp_path / "folder", "holds no"),
        (save(tmp_path / "book.xlsx", b"PK\x03\x04\x14\0\0\0\x08\0\xa7\x91"), "not UTF-8"),
    ):
        assert_refused(cli("inspect", path, "-o", tmp_path / "out.csv"), path.name, cause)
    assert not (tmp_path / "out.csv").exists()


def test_the_file_at_fault_is_named_among_many(tmp_path):
    for number in range(3):
        frame = forecasts().filter(model="naive").drop("model")
        save(
            tmp_path / f"m{number}.csv", with_cell(frame, "forecast", "x") if number == 1 else frame
        )
    refused(tmp_path, "m1.csv: column 'forecast'")


def test_no_common_cells():
    own = (pl.col("model") == "naive") == (pl.col("series") == "06")
    with pytest.raises(fmx.InputError, match="--per-series"):
        fmx.rashomon(forecasts().filter(own))


def test_exact_repeats_are_dropped_with_a_note():
    doubled = pl.concat([forecasts(), forecasts()[:3]])
    assert_reads(doubled)
    assert fmx.load(doubled).notes == ["Dropped 3 exact repeats of a forecast."]


def test_two_splits_of_a_cell_and_a_file_without_any(tmp_path):
    one, other = (forecasts().filter(model=name) for name in ("naive", "ETS-damped"))
    save(tmp_path / "a.csv", one.with_columns(split=pl.lit("test")))
    save(tmp_path / "b.csv", other)
    refused(tmp_path, "two different splits", "every file a split column.")
    save(tmp_path / "b.csv", other.with_columns(split=pl.lit("val")))
    refused(tmp_path, "two different splits", "Give each cell one split.")
