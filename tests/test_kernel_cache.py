"""Kernels are compiled once, and later runs use the saved machine code."""

import os
import subprocess
import sys

from helpers import SAMPLE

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
