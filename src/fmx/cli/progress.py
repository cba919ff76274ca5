"""A progress bar on standard error: only on a terminal, and only for work that takes a while."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_QUIET_SECONDS = 1.0


class Bar:
    def __init__(self) -> None:
        self._start = time.monotonic()
        self._display: Any = None
        self._enabled = sys.stderr.isatty()

    def __call__(self, label: str, done: int, total: int) -> None:
        if not self._enabled or time.monotonic() - self._start < _QUIET_SECONDS:
            return
        if self._display is None:
            from rich import progress
            from rich.console import Console

            self._display = progress.Progress(
                progress.TextColumn("{task.description}", markup=False),
                progress.BarColumn(),
                progress.MofNCompleteColumn(),
                console=Console(stderr=True),
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._task = self._display.add_task(label)
            self._display.start()
        self._display.update(self._task, description=label, completed=done, total=total)

    def clear(self) -> None:
        """Remove the bar for good, before the answer is printed."""
        self._enabled = False
        if self._display is not None:
            self._display.stop()


@contextmanager
def progress_bars() -> Iterator[Bar]:
    bar = Bar()
    try:
        yield bar
    finally:
        bar.clear()
