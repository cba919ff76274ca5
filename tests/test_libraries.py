"""What fmx relies on in the libraries under it."""

import os
import pickle
import subprocess
import sys
from concurrent.futures import Future
from contextlib import nullcontext
from datetime import UTC, datetime
from functools import partial
from types import SimpleNamespace

import polars as pl
import pytest
from helpers import assert_same, random_archive

import fmx
from fmx.archive import catalog
from fmx.archive.runner import Runner

ANALYSES = [name for name in fmx.COMMANDS if name not in ("check", "report", "simulate")]


def tables(archive):
    results = [getattr(fmx, name)(archive) for name in ANALYSES]
    return {(r.command, name): r.table(name) for r in results for name in r.tables}


def test_a_task_that_is_run_twice_changes_nothing(monkeypatch):
    """Dask runs a task again when its worker dies, or when its result is lost."""
    monkeypatch.setattr(catalog, "BLOCK_VALUES", 2000)
    archive = random_archive(series=4, origins=40)
    once = tables(fmx.load(archive, memory="1MB"))
    cloudpickle = pytest.importorskip("cloudpickle")

    def twice(work, item):
        work, item = pickle.loads(cloudpickle.dumps((work, item)))
        work(item)
        future = Future()
        future.set_result(work(item))
        return future

    monkeypatch.setattr(Runner, "_submitter", lambda _, work: nullcontext(partial(twice, work)))
    monkeypatch.setattr(Runner, "remote", True)
    for key, table in tables(fmx.load(archive, memory="1MB")).items():
        assert table.equals(once[key]), key


def test_a_lost_scheduler_and_a_deadly_task_are_explained():
    distributed = pytest.importorskip("distributed")

    def deadly(item):
        raise distributed.KilledWorker("task", SimpleNamespace(address="a worker"), 3)

    own = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=1, processes=False, **own) as cluster:
        runner = Runner(None, cluster.scheduler_address, None)
        with pytest.raises(fmx.InputError, match="killed every worker"):
            list(runner.map(deadly, [1], "Working"))
    with pytest.raises(fmx.InputError, match="scheduler was lost"):
        list(runner.map(abs, [1], "Working"))


def test_hours_in_a_zone_give_the_figures_of_plain_numbers():
    """The origins run through the night when Berlin's clocks go back."""
    start = int(datetime(2024, 10, 26, tzinfo=UTC).timestamp())

    def zoned(frame, names):
        instants = (pl.col(names) * 3600 + start) * 1_000_000
        return frame.with_columns(instants.cast(pl.Datetime("us", "Europe/Berlin")))

    archive = random_archive(origins=40)
    numbered = tables(fmx.load(archive))
    for key, table in tables(fmx.load(zoned(archive, ["origin", "time"]))).items():
        times = [name for name in table.columns if name == "time" or name.endswith("origin")]
        differing = pl.exclude("step", "as_of", "last_target")
        assert_same(table.select(differing), zoned(numbered[key], times).select(differing))


def test_a_cache_that_cannot_be_saved_does_not_end_the_run(tmp_path):
    pytest.importorskip("resource")
    script = (
        "import resource, numpy as np; from fmx.measures.warping import dtw;"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0));"
        "print(dtw(np.zeros((1, 4)), np.ones((1, 4)))[0])"
    )
    settings = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    run = subprocess.run([sys.executable, "-c", script], env=settings, capture_output=True)
    assert run.stdout.strip() == b"2.0", run.stderr
