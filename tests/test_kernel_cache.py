"""Kernels are compiled once, and later runs use the saved machine code."""

import os
import subprocess
import sys

import polars as pl
from helpers import SAMPLE, assert_same

import fmx
from fmx.measures.kernels.layout import WIDTH

SCRIPT = """
import sys, fmx
result = fmx.multiplicity(sys.argv[1])
print(result.table().write_csv(), result.table("decisions").write_csv())
print(fmx.frontier(result.paths, realism="dtw").table().write_csv())
print("numba" in sys.modules)
"""


def run(folder):
    settings = os.environ | {"NUMBA_CACHE_DIR": str(folder)}
    command = [sys.executable, "-c", SCRIPT, SAMPLE]
    done = subprocess.run(command, env=settings, capture_output=True, text=True, check=True)
    tables, _, compiled = done.stdout.strip().rpartition("\n")
    return tables, compiled == "True"


def test_saved_kernels_give_the_same_bits_without_numba_and_a_damaged_one_is_replaced(tmp_path):
    tables, compiled = run(tmp_path)
    assert compiled and len(list(tmp_path.glob("*.kernel"))) == 4
    assert run(tmp_path) == (tables, False)

    (damaged,) = tmp_path.glob("gaps-*.kernel")
    damaged.write_bytes(damaged.read_bytes()[:-100])
    assert run(tmp_path) == (tables, True)
    assert run(tmp_path) == (tables, False)


OTHER_WIDTH = """
import sys, fmx
from fmx.measures.kernels import layout
layout.WIDTH = int(sys.argv[2])
for number, (command, table, options) in enumerate({cases!r}):
    rows = getattr(fmx, command)(sys.argv[1], **options).table(table)
    rows.write_parquet(f"{{sys.argv[3]}}/{{number}}.parquet")
"""
CASES = [
    ("multiplicity", "statistics", {}),
    ("multiplicity", "decisions", {}),
    ("multiplicity", "statistics", {"per_series": True}),
    ("volatility", "models", {}),
    ("volatility", "horizons", {}),
    ("frontier", "models", {"realism": "dtw"}),
]


def test_lanes_of_another_processor_give_the_same_tables(tmp_path):
    script, width = OTHER_WIDTH.format(cases=CASES), {4: "8", 8: "4"}[WIDTH]
    subprocess.run([sys.executable, "-c", script, SAMPLE, width, tmp_path], check=True)
    for number, (command, table, options) in enumerate(CASES):
        own = getattr(fmx, command)(SAMPLE, **options).table(table)
        assert_same(pl.read_parquet(tmp_path / f"{number}.parquet"), own)
