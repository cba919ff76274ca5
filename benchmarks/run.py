"""Time fmx beside the notebook: python benchmarks/run.py [SHAPE...] [--tables] [--repeats N].

Every figure is a whole process. The contenders run in turn, and the median counts. Archives are
written to --data on first use. Run it on an idle machine.
"""

import argparse
import compileall
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import shapes

import fmx
from fmx.cli.main import declarations

HERE = Path(__file__).parent
ANALYSES = ["multiplicity", "rashomon", "frontier", "volatility", "ensemble"]
# Further commands and options that --tables times, beside every table of every command.
VARIANTS = [
    "rashomon --loss rmsse --scale rolling",
    "rashomon --rule mcs",
    "rashomon --per-series",
    "multiplicity --per-series",
    "frontier --realism dtw",
    "ensemble --tune",
    "select",
    "check --min members=1",
    "report -o {scratch}/report.html",
]


def peak_megabytes(usage) -> int:
    return usage.ru_maxrss >> (20 if sys.platform == "darwin" else 10)


def timed(*command: object) -> tuple[float, int, str]:
    """Seconds, peak megabytes and standard output. A refusal raises RuntimeError."""
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        start = time.perf_counter()
        process = subprocess.Popen([sys.executable, *map(str, command)], stdout=out, stderr=err)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        out.seek(0), err.seek(0)
        if status:
            raise RuntimeError(err.read().decode().strip().splitlines()[-1])
        return seconds, peak_megabytes(usage), out.read(1 << 20).decode(errors="replace")


def race(contenders: dict[str, list], repeats: int) -> dict[str, tuple[float, int, str]]:
    rounds = [
        {name: timed(*command) for name, command in contenders.items()} for _ in range(repeats)
    ]
    return {
        name: (
            statistics.median(r[name][0] for r in rounds),
            max(r[name][1] for r in rounds),
            rounds[0][name][2],
        )
        for name in contenders
    }


def inputs(name: str, folder: Path) -> tuple[Path, dict, list]:
    """The archive that fmx reads, with its options for Python and for the command line."""
    shape = shapes.SHAPES[name]
    options = dict(shape.options) | (
        {} if name == "sample" else {"truth": str(folder / "history.parquet")}
    )
    flags = [
        part
        for k, v in options.items()
        for part in (f"--{k.replace('_', '-')}", v)
        if part is not True
    ]
    return folder / shape.stored, options, flags


def check_answers(archive: Path, options: dict, printed: str) -> None:
    """The notebook's statistics, to the last few digits."""
    command = (
        f"import fmx; print(fmx.multiplicity({str(archive)!r}, **{options!r}).table().write_csv())"
    )
    ours = {}
    for line in timed("-c", command)[2].split():
        level, trajectory, distance, horizon, *figures = line.split(",")
        ours[(trajectory, distance) if level == "temporal" else (level, horizon)] = figures[:4]
    for first, second, *figures in map(str.split, printed.splitlines()):
        found, expected = np.array([ours[first, second], figures], float)
        np.testing.assert_allclose(found, expected, rtol=1e-6, err_msg=f"{first} {second}")


def compare(name: str, folder: Path, jobs: list[str], repeats: int) -> None:
    archive, options, flags = inputs(name, folder)
    written = folder / "fmx_smoothed.parquet"
    timed("-m", "fmx", "inspect", archive, *flags)  # Compiles the kernels that read this shape.
    for job in jobs:
        layout = "nixtla" if name == "wide" else "long"
        output = ["-o", written, "--layout", layout] if job == "ensemble" else []
        call = f"import fmx; result = fmx.{job}({str(archive)!r}, **{options!r}); result.table()"
        call += f"; result.forecasts({layout!r}).sink_parquet({str(written)!r})" * (
            job == "ensemble"
        )
        contenders = {"cli": ["-m", "fmx", job, archive, *flags, *output], "api": ["-c", call]}
        if name != "sample":
            contenders["notebook"] = [HERE / "notebook.py", job, folder]
        reader = "read_parquet({!r})"
        if name == "csv":
            contenders["notebook on CSV"] = [HERE / "notebook_csv.py", job, folder]
            reader = "read_csv({!r}, try_parse_dates=True)"
        floor = f"import numpy, polars as pl; rows = pl.{reader.format(str(archive))}"
        floor += f"; pl.read_parquet({options['truth']!r})" if "truth" in options else ""
        floor += f"; rows.write_parquet({str(written)!r})" * (job == "ensemble")
        is_plain = name in ("deep", "wide") and job != "ensemble"
        contenders["floor"] = [HERE / "notebook.py", "read", folder] if is_plain else ["-c", floor]
        found = race(contenders, repeats)
        seconds, megabytes, _ = found["cli"]
        notebook = "| |"
        if "notebook" in found:
            notebook = f"| {found['notebook'][0]:.2f} | {found['notebook'][0] / seconds:.1f}x"
            if job == "multiplicity" and name not in ("ragged", "retail-each"):
                check_answers(archive, options, found["notebook"][2])
        print(
            f"| {name} | {job} | {seconds:.2f} | {found['api'][0]:.2f} | {megabytes:,} {notebook}"
            f" | {found['floor'][0]:.2f} | {seconds / found['floor'][0]:.1f}x |",
            flush=True,
        )
        if same := found.get("notebook on CSV"):
            figures = f"{same[0]:.2f} | {same[0] / seconds:.1f}x"
            print(f"| | if the notebook reads CSV too | | | | {figures} | | |")


def time_tables(name: str, folder: Path) -> None:
    archive, _, flags = inputs(name, folder)
    commands = declarations()
    calls = [
        f"{job} --table {t} --format csv"
        for job in ["inspect", *ANALYSES, "stretch"]
        for t in commands[job].tables
    ]
    for call in calls + VARIANTS:
        job, *rest = call.split()
        try:
            seconds, megabytes, _ = timed(
                "-m", "fmx", job, archive, *flags, *(w.format(scratch=folder) for w in rest)
            )
            print(
                f"| {name} | {call.split(' --format')[0]} | {seconds:.2f} | {megabytes:,} |",
                flush=True,
            )
        except RuntimeError as refusal:
            print(f"| {name} | {call} | {refusal} | |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", metavar="SHAPE", help=", ".join(shapes.SHAPES))
    parser.add_argument("--jobs", nargs="+", default=ANALYSES, choices=ANALYSES)
    parser.add_argument("--tables", action="store_true", help="time every table and option, once")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--data", type=Path, default=HERE / "data")
    arguments = parser.parse_args()

    # As after an ordinary install and a first run: bytecode and kernels are cached.
    compileall.compile_dir(Path(fmx.__file__).parent, quiet=1)
    for job in ("multiplicity", "volatility"):
        timed("-m", "fmx", job, shapes.SAMPLE)
    headings = [
        "fmx (s)",
        "API (s)",
        "peak (MB)",
        "notebook (s)",
        "speed-up",
        "floor (s)",
        "fmx / floor",
    ]
    headings = ["fmx (s)", "peak (MB)"] if arguments.tables else headings
    print(f"| shape | job | {' | '.join(headings)} |\n|---|---|{'--:|' * len(headings)}")
    for name in arguments.shapes or shapes.SHAPES:
        folder = arguments.data / name
        if not (folder / shapes.SHAPES[name].stored).exists():
            timed(HERE / "shapes.py", name, folder)  # Apart, or its memory would count as ours.
        if arguments.tables:
            time_tables(name, folder)
        else:
            compare(name, folder, arguments.jobs, arguments.repeats)


if __name__ == "__main__":
    main()
