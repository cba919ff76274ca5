"""A real Dask cluster and a mock object store, both started here on loopback."""

import os
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import pytest
from helpers import SAMPLE, assert_refused, cli, random_archive

import fmx
from fmx.archive import catalog, runner


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def dask(folder, *arguments):
    command = [sys.executable, "-m", "dask", *arguments, "--host", "127.0.0.1", "--no-dashboard"]
    command += ["--dashboard-address", "127.0.0.1:0"]
    # Dask would wait 30 s for the killed worker's results before computing them again.
    impatient = {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "1s"}
    settings = os.environ | (impatient if arguments[0] == "scheduler" else {})
    with subprocess.Popen(command, cwd=folder, env=settings, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """The scheduler's address, and the two workers' processes."""
    distributed = pytest.importorskip("distributed")
    folder, port = tmp_path_factory.mktemp("cluster"), free_port()
    address = f"tcp://127.0.0.1:{port}"
    with ExitStack() as stack:
        stack.enter_context(dask(folder, "scheduler", "--port", str(port)))
        worker = (
            "worker",
            address,
            "--nthreads",
            "1",
            "--no-nanny",
            "--local-directory",
            str(folder),
        )
        workers = [stack.enter_context(dask(folder, *worker)) for _ in range(2)]
        with distributed.Client(address, timeout=60, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=60)
        yield address, workers


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(catalog, "BLOCK_VALUES", 5000)
    random_archive(models=5, series=12, origins=50).write_parquet(tmp_path / "a.parquet")
    return tmp_path / "a.parquet"


def test_a_cluster_gives_the_local_results(cluster, path, tmp_path):
    local, remote = fmx.load(path), fmx.load(path, scheduler=cluster[0], spill=tmp_path)
    assert len(remote.blocks) > 2 and not any(block.point.in_memory for block in remote.blocks)
    for name in (
        "inspect",
        "rashomon",
        "multiplicity",
        "frontier",
        "volatility",
        "ensemble",
        "stretch",
        "select",
    ):
        here, there = (getattr(fmx, name)(archive) for archive in (local, remote))
        assert all(there.table(table).equals(here.table(table)) for table in here.tables), name
    assert (
        fmx.ensemble(remote).forecasts().collect().equals(fmx.ensemble(local).forecasts().collect())
    )


def test_a_refusal_on_a_worker_reaches_the_user(cluster, tmp_path):
    (tmp_path / "a.csv").write_text("model,origin,horizon,forecast\na,1,1,2\na,1,1,3\n")
    run = cli("rashomon", tmp_path / "a.csv", "--scheduler", cluster[0], "--spill", tmp_path)
    assert_refused(run, "two different forecasts")


def test_a_worker_killed_midway_changes_nothing(cluster, path, tmp_path):
    address, workers = cluster

    def kill_one(step, done, total):
        if step == "Arranging" and done == 1:
            workers[0].kill()

    result = fmx.multiplicity(path, scheduler=address, spill=tmp_path, progress=kill_one).table()
    assert workers[0].poll() is not None
    assert result.equals(fmx.multiplicity(path).table())


def test_a_cluster_that_loses_every_worker_is_refused(cluster, path, tmp_path, monkeypatch):
    address, workers = cluster
    monkeypatch.setattr(runner, "DESERTED_SECONDS", 1)

    def kill_all(*_):
        for worker in workers:
            worker.kill()

    with pytest.raises(fmx.InputError, match="no worker"):
        fmx.load(path, scheduler=address, spill=tmp_path, progress=kill_all)


def test_an_unreachable_scheduler_is_refused():
    pytest.importorskip("distributed")
    address = f"tcp://127.0.0.1:{free_port()}"
    assert_refused(cli("rashomon", SAMPLE, "--scheduler", address), "No Dask scheduler", address)


def test_object_storage(path, monkeypatch):
    server = pytest.importorskip("moto.server").ThreadedMotoServer(
        "127.0.0.1", port := free_port(), verbose=False
    )
    settings = {
        "ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "ACCESS_KEY_ID": "dummy",
        "SECRET_ACCESS_KEY": "dummy",
    }
    settings |= {
        "REGION": "us-east-1",
        "DEFAULT_REGION": "us-east-1",
        "ALLOW_HTTP": "true",
        "EC2_METADATA_DISABLED": "true",
    }
    for name, value in settings.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    server.start()
    try:
        store = pytest.importorskip("boto3").client("s3", endpoint_url=settings["ENDPOINT_URL"])
        store.create_bucket(Bucket="archives")
        store.upload_file(str(path), "archives", "run/a.parquet")
        expected = fmx.rashomon(path).table()
        for address in ("s3://archives/run/a.parquet", "s3://archives/run/*.parquet"):
            assert fmx.rashomon(address).table().equals(expected)
        assert_refused(cli("rashomon", "s3://archives/none.parquet"), "s3://archives/none.parquet")
    finally:
        server.stop()
