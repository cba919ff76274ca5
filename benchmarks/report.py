"""How much longer `fmx report` takes than its analyses: report.py [ARCHIVE] [--truth FILE].

Each run is a new process. One makes the report's analyses and stops; the other is the whole
command, which also writes the page. They alternate, after a run that warms the caches.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

SAMPLE = Path(__file__).parent.parent / "sample_data" / "forecasts.parquet"
ANALYSES = (
    "import os, sys; os.environ.setdefault('OPENBLAS_NUM_THREADS', '1'); import fmx;"
    " fmx.report(sys.argv[1], truth=sys.argv[2:] or None)"
)


def seconds(command):
    start = time.perf_counter()
    subprocess.run([sys.executable, *map(str, command)], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def main(archive, truth, repeats):
    with tempfile.TemporaryDirectory() as folder:
        page = Path(folder) / "report.html"
        alone = ["-c", ANALYSES, archive, *([truth] if truth else [])]
        whole = ["-m", "fmx", "report", archive, "--config", "none", "-o", page]
        whole += ["--truth", truth] if truth else []
        seconds(whole)
        runs = [(seconds(alone), seconds(whole)) for _ in range(repeats)]
        analyses, command = map(median, zip(*runs))
        print(f"analyses {analyses:.2f} s, with the page {command:.2f} s (medians of {repeats})")
        print(f"the page adds {command - analyses:.2f} s and is {page.stat().st_size / 1e6:.2f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive", nargs="?", default=SAMPLE)
    parser.add_argument("--truth")
    parser.add_argument("--repeats", type=int, default=5)
    main(**vars(parser.parse_args()))
