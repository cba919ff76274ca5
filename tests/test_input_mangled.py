"""However headers and cells are mangled, the answer is a result or an InputError."""

import contextlib
import os
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from input_cases import forecasts, nixtla, save, truths

import fmx
from fmx.readers.roles import ALIASES

pytestmark = pytest.mark.usefixtures("either_reading")

EXAMPLES = settings(max_examples=int(os.environ.get("FMX_MANGLED_EXAMPLES", 15)))
HUB = forecasts().select(
    location="series", reference_date="origin", horizon="horizon", target_end_date="time",
    output_type=pl.lit("quantile"), output_type_id=0.5, value="forecast", model_id="model",
)  # fmt: skip
ARCHIVES = {
    "long": forecasts().drop("truth"),
    "untimed": forecasts().drop("time"),
    "nixtla": nixtla(),
    "matrix": forecasts()
    .select("series", "model", "origin", "forecast", step="h" + pl.col("horizon").cast(str))
    .pivot("step", values="forecast"),
    "hub": HUB,
}
TRUTHS = [truths(), truths().pivot("series", values="truth")]
NAMES = st.sampled_from(
    [
        *" ".join(ALIASES.values()).split(),
        "",
        "*",
        "^.*$",
        "0.5",
        "h1",
        "h0",
        "a-lo-80",
        "a-hi-900",
        "-median",
        "target",
        "as_of",
        "__file",
        "__model",
        "__level",
        "value:0",
        "other:a",
        "level",
        "output_type",
        "index",
    ]
) | st.text(max_size=4)
CELLS = st.sampled_from(
    [
        "",
        "NA",
        "inf",
        "-1",
        "0",
        "1e400",
        "1e308",
        "9" * 20,
        "9" * 17,
        "-" + "9" * 18,
        "1,5",
        '"',
        "1.000",
        "0000-01-01",
        "9999-12-31",
        "2024-13-01",
        "2024-01-15 25:00",
        "1/2/24",
        "2024Q5",
        "2024-01-15T01:00+99:00",
        "2024-01-15 00:00:00.000001",
        "\x1f",
        "\x00",
        "a\nb",
        "202401",
    ]
) | st.text(max_size=4)
COLUMNS = st.sampled_from(
    [
        None,
        True,
        1,
        2**62,
        -1.5,
        float("nan"),
        "x",
        b"\xff",
        [1.0],
        ["a"],
        [[1]],
        {"a": 1},
        date(1, 1, 1),
        datetime(9999, 12, 31, 1),
        time(1),
        timedelta(1),
        Decimal("1.5"),
    ]
)


def attempt(archive, **options):
    with contextlib.suppress(fmx.InputError):
        loaded = fmx.load(archive, **options)
        assert fmx.inspect(loaded).table("models").height == len(loaded.models)
        assert fmx.inspect(loaded).table("series").height == len(loaded.series)
        assert fmx.rashomon(loaded, loss="mae").table("models").height


def mangled_text(draw, frame):
    lines = [line.split(",") for line in frame.write_csv().splitlines()]
    for _ in range(draw(st.integers(1, 2))):
        column, row = draw(st.integers(0, frame.width - 1)), draw(st.integers(1, frame.height))
        change = draw(st.sampled_from(["name", "name", "cell", "cell", "column"]))
        text = draw(NAMES if change == "name" else CELLS)
        for line in {"name": lines[:1], "cell": [lines[row]], "column": lines[1:]}[change]:
            line[column] = text
    return "".join(",".join(line) + "\n" for line in lines).encode(errors="surrogatepass")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("mangled")


@pytest.mark.parametrize("layout", ARCHIVES)
@EXAMPLES
@given(data=st.data())
def test_archive_text(folder, layout, data):
    path = save(folder / "a.csv", mangled_text(data.draw, ARCHIVES[layout]))
    attempt(path, truth=data.draw(st.sampled_from([None, *TRUTHS])))


@EXAMPLES
@given(data=st.data())
def test_truth_text(folder, data):
    text = mangled_text(data.draw, data.draw(st.sampled_from(TRUTHS)))
    attempt(data.draw(st.sampled_from(list(ARCHIVES.values()))), truth=save(folder / "t.csv", text))


@EXAMPLES
@given(data=st.data())
def test_columns_of_any_type(data):
    frames = [data.draw(st.sampled_from(list(kind))) for kind in (ARCHIVES.values(), TRUTHS)]
    which = data.draw(st.integers(0, 1))
    name = data.draw(st.sampled_from(frames[which].columns) | NAMES)
    cells = pl.Series(name, [data.draw(COLUMNS)] * frames[which].height)
    frames[which] = frames[which].with_columns(cells)
    attempt(frames[0], truth=frames[1])


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".arrow"])
@EXAMPLES
@given(share=st.floats(0, 1))
def test_cut_off_files(folder, suffix, share):
    whole = save(folder / f"a{suffix}", forecasts()).read_bytes()
    attempt(save(folder / f"cut{suffix}", whole[: int(share * len(whole))]))
