"""Run a function over many items, on threads or on a Dask cluster, and yield results in order."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import numpy as np

from fmx.errors import InputError, missing_extra

Item = TypeVar("Item")
Output = TypeVar("Output")
Progress = Callable[[str, int, int], None]
"""Called with a step's name, the items done and the items in all."""

_CONNECT_SECONDS, _POLL_SECONDS = 5, 1
DESERTED_SECONDS = 60


class Runner:
    def __init__(
        self, threads: int | None, scheduler: str | None, progress: Progress | None
    ) -> None:
        if threads is not None and threads < 1:
            raise InputError(f"--threads is {threads}. Give 1 or more.")
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        self.workers = self._threads = threads or cores or 1
        # glibc gives freed memory back to the system until it has freed one block this large.
        # Faulting numpy's temporaries in afresh for every chunk would double a pass's time.
        np.empty(1 << 24, np.uint8)
        self._progress = progress
        # One pool for all steps, even those that overlap: each thread keeps the memory it has used.
        self._pool = ThreadPoolExecutor(self.workers)
        self._unfinished: set[Future] = set()
        self._client = None
        if scheduler:
            self._client = _connect(scheduler)
            self.workers = sum(self._client.nthreads().values())

    @property
    def remote(self) -> bool:
        return self._client is not None

    def map(
        self,
        work: Callable[[Item], Output],
        items: Iterable[Item],
        label: str,
        total: int | None = None,
        here: bool = False,
    ) -> Iterator[Output]:
        """Only a few items are in flight at once, so memory does not grow with their number.

        A `total` of 0 reports no progress. Work that refers to a study must stay `here`, and no
        work may itself call this.
        """
        if total is None:
            items = list(items)
            total = len(items)
        pending: deque[Any] = deque()
        done = 0

        def finish() -> Output:
            nonlocal done
            output = self._result(pending.popleft())
            done += 1
            if self._progress and total:
                self._progress(label, done, total)
            return output

        with (self._on_threads if here else self._submitter)(work) as submit:
            try:
                for item in items:
                    pending.append(submit(item))
                    if self.remote:  # Its spill files last only as long as it does here.
                        pending[-1].item = item
                    del item
                    if len(pending) > (self._threads if here else self.workers):
                        yield finish()
                while pending:
                    yield finish()
            finally:
                for future in pending:
                    future.cancel()

    def _result(self, future: Any) -> Any:
        """Dask waits for ever for a worker. Here a cluster has a while to replace its last one."""
        deserted = 0
        while self._client is not None and not future.done():
            with suppress(TimeoutError):
                return future.result(timeout=_POLL_SECONDS)
            deserted = 0 if self._client.nthreads() else deserted + _POLL_SECONDS
            if deserted >= DESERTED_SECONDS:
                raise InputError(
                    f"The cluster has had no worker for {DESERTED_SECONDS} seconds. Start some with"
                    " `dask worker`, and run again."
                )
        return future.result()

    @contextmanager
    def _on_threads(self, work: Callable[[Any], Any]) -> Iterator[Callable[[Any], Any]]:
        def submit(item: Any) -> Future:
            future = self._pool.submit(work, item)
            self._unfinished.add(future)
            future.add_done_callback(self._unfinished.discard)
            return future

        try:
            yield submit
        except (Exception, KeyboardInterrupt):
            wait(list(self._unfinished))  # So that none writes to a folder that is removed.
            raise

    @contextmanager
    def _submitter(self, work: Callable[[Any], Any]) -> Iterator[Callable[[Any], Any]]:
        if self._client is None:
            with self._on_threads(work) as submit:
                yield submit
            return
        from distributed.comm import CommClosedError
        from distributed.scheduler import KilledWorker

        client = self._client
        try:
            # In a closure, Dask pickles a thing whole and does not search it for tasks. The work,
            # which may hold every series' name, is sent once, as a task that can be run again.
            shared = client.submit(lambda: work, pure=False)
            yield lambda item: client.submit(lambda own: own(item), shared, pure=False)
        except KilledWorker as error:  # Dask has already tried the task on other workers.
            raise InputError(
                "A task killed every worker that ran it. Give the workers more memory, or lower"
                " --memory."
            ) from error
        except Exception as error:  # What a closed client raises differs between releases.
            lost = isinstance(error, CancelledError | CommClosedError)
            if client.status == "running" and not lost:
                raise
            raise InputError(
                "The Dask scheduler was lost or cancelled the work. Check it, and run again."
            ) from error


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError as error:
        raise missing_extra("cluster", "--scheduler") from error
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address}. Check the address, or leave out --scheduler."
        ) from error
    if not client.nthreads():
        client.close()
        raise InputError(
            f"The scheduler at {address} has no workers. Start some with `dask worker`."
        )
    return client
