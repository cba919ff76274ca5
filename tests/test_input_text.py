"""Text as people save it reads like clean text, or is refused with the cause."""

import gzip
import re

import polars as pl
import pytest
from input_cases import assert_reads, forecasts, nixtla, refused, save

import fmx

pytestmark = pytest.mark.usefixtures("either_reading")

CLEAN = forecasts().write_csv()
HEADER, BODY = CLEAN.split("\n", 1)


def thousands(text, mark):
    return re.sub(r"\b(\d)(\d{3})(?=[.,]\d)", rf"\1{mark}\2", text)


SEMICOLONS = forecasts().write_csv(separator=";", decimal_comma=True)
SPELLINGS = {
    "decimal commas": SEMICOLONS,
    "decimal commas and thousands": thousands(SEMICOLONS, "."),
    "spaces for thousands": thousands(SEMICOLONS, "\u202f"),
    "quoted decimal commas": forecasts().write_csv(decimal_comma=True),
    "quoted thousands": thousands(forecasts().write_csv(quote_style="always"), ","),
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces around separators": CLEAN.replace(",", " , "),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "quoted": forecasts().write_csv(quote_style="always"),
    "saved index": forecasts().to_pandas().to_csv(),
    "index saved twice": forecasts().to_pandas().reset_index(names="Unnamed: 0").to_csv(),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n", 5) + ",,,,,,\n \n",
    "title": "Backtest, spring 2024\nExported by hand,,,,,,\n\n" + CLEAN,
    "separator line": "sep=;\n" + SEMICOLONS,
    "footnote": CLEAN + "\nSource: the weekly backtest\n",
    "header case and spaces": HEADER.upper().replace(",", " , ") + "\n" + BODY,
    "separator after each line": CLEAN.replace("\n", ",\n"),
    "separator after each row": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "separator after the header": HEADER + ",\n" + BODY,
    "no last line break": CLEAN.rstrip(),
    "horizons as floats": forecasts().cast({"horizon": float}).write_csv(),
    "scientific": forecasts().write_csv(float_scientific=True),
    "line breaks in cells": forecasts().with_columns(a=pl.lit('x,\n"y"'), b=None).write_csv(),
}


@pytest.mark.parametrize("text", SPELLINGS.values(), ids=SPELLINGS)
def test_spellings(tmp_path, text):
    assert_reads(save(tmp_path / "a.csv", text))


@pytest.mark.parametrize("missing", ["", "NA", "NaN", "nan", "#N/A", "NULL", "None", " "])
def test_missing_cells(tmp_path, missing):
    frame = nixtla().with_columns(pl.when(pl.int_range(pl.len()) > 0).then("naive"))
    path = save(tmp_path / "a.csv", frame.write_csv(null_value=missing))
    assert_reads(path, forecasts().with_row_index().filter(pl.col("index") != 12).drop("index"))


def test_namibia_is_a_series(tmp_path):
    frame = forecasts().with_columns(pl.col("series").replace("06", "NA"))
    assert_reads(save(tmp_path / "a.csv", frame), frame)


def test_a_file_that_may_be_cut_in_its_last_cell_is_noted(tmp_path):
    assert "cut off" in fmx.load(save(tmp_path / "a.csv", nixtla().write_csv()[:-3])).notes[0]
    assert not fmx.load(save(tmp_path / "a.csv", nixtla().write_csv())).notes


WHOLE = forecasts().with_columns(pl.col("forecast", "truth").round().cast(int))
GROUPED = WHOLE.with_columns(pl.col("forecast", "truth").map_elements("{:,}".format, pl.String))
REFUSED = {
    "Latin-1": (CLEAN.encode("latin-1"), "not UTF-8"),
    "Latin-1 far down": ((CLEAN.replace("ü", "u") + BODY * 9)[:-1].encode() + b"\xfc\n", "UTF-8"),
    "UTF-16": (CLEAN.encode("utf-16"), "not UTF-8"),
    "UTF-16 with no mark": (CLEAN.replace("ü", "u").encode("utf-16-le"), "not UTF-8"),
    "cut-off line": (CLEAN[:-12], "line 49 has 6 cells"),
    "cut-off quotes": (forecasts().write_csv(quote_style="always")[:-4], "line 49"),
    "cut-off gzip": (gzip.compress(CLEAN.encode())[:-40], "cut off"),
    "lost cell": (CLEAN.replace(",2,", ",", 1), "line 3 has 6 cells"),
    "bare decimal commas": (CLEAN.replace(".", ","), "line 2 has 9 cells"),
    "total row": (CLEAN + "Total,,,,,57000,57500\n", "empty 'model'"),
    "total row of models": (nixtla().write_csv() + "Total,,,1,2,3\n", "empty 'cutoff'"),
    "header again": (CLEAN + CLEAN, "column 'origin' has 'origin'"),
    "thousands or decimals": (GROUPED.write_csv(), "decimals or thousands"),
    "points among semicolons": (
        GROUPED.write_csv(separator=";").replace(",", "."),
        "decimals or thousands",
    ),
    "two decimal marks": (SEMICOLONS.replace(",", ".", 1), "among numbers with a decimal comma"),
    "units on a model": (
        nixtla().with_columns(naive="$" + pl.col("naive").cast(str)).write_csv(),
        "column 'naive' has '$",
    ),
    "repeated column": (CLEAN.replace("truth", "forecast"), "two columns named 'forecast'"),
    "repeated but for case": (CLEAN.replace("truth", "Forecast"), "have the same name"),
    "spaces for separators": (CLEAN.replace(",", " "), "no header"),
    "nothing": ("", "is empty"),
    "only a header": (HEADER + "\n", "has no rows"),
}


@pytest.mark.parametrize(("content", "cause"), REFUSED.values(), ids=REFUSED)
def test_refusals(tmp_path, content, cause):
    refused(save(tmp_path / "a.csv", content), "a.csv", cause)
