"""Keep intermediate data in memory while the budget lasts, and on disk after that."""

import os
import pickle
import re
import shutil
import tempfile
import threading
import uuid
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
import polars as pl

from fmx.arrays import Floats, Ints
from fmx.errors import InputError
from fmx.frames import Batches, batch_rows
from fmx.page_cache import CacheBypass, release_passed

T = TypeVar("T")
_SMALLEST_BUDGET = 1 << 20
_SMALL_CUBE = 1 << 25
_WRITTEN_RECORDS, _RELEASED_RECORDS = 1 << 19, 1 << 21
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def parse_memory(memory: str | int | None) -> int:
    """Bytes from `512MB` or `4GB`; by default half of what the machine or container has."""
    if memory is None:
        return machine_memory() // 2
    match = re.fullmatch(r"(\d+\.?\d*)\s*([kmgt]?)i?b?", str(memory).strip().lower())
    size = int(float(match[1]) * 1024 ** " kmgt".index(match[2] or " ")) if match else 0
    if size < _SMALLEST_BUDGET:
        raise InputError(
            f"--memory is '{memory}'. Give a size of 1MB or more, such as 512MB or 4GB."
        )
    return size


def machine_memory() -> int:
    sizes = [8 << 30]
    if hasattr(os, "sysconf"):
        sizes = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    limits = [Path(path).read_text().strip() for path in _CONTAINER_LIMITS if os.path.exists(path)]
    return min(sizes + [int(limit) for limit in limits if limit.isdigit()])


class Spilled:
    """A file in the spill folder. It is removed when the process that owns it lets go of it."""

    def __init__(self, path: Path, owned: bool = False) -> None:
        self.path = path
        if owned:
            weakref.finalize(self, path.unlink, missing_ok=True)

    def __reduce__(self) -> tuple[Any, ...]:
        return Spilled, (self.path,)


@dataclass(frozen=True)
class Held(Generic[T]):
    """A value in memory, or at an offset in a spill file."""

    value: T | None = None
    file: Spilled | None = None
    offset: int = 0

    def get(self) -> T:
        if self.file is None:
            return self.value  # type: ignore[return-value]
        with self.file.path.open("rb") as file:
            file.seek(self.offset)
            return pickle.load(file)


class Cube:
    """A float array (row, series, origin, horizon), filled by runs of rows and read by slices."""

    def __init__(self, store: "Store", shape: tuple[int, ...], brief: bool = False) -> None:
        """One that is small and `brief` is working data, outside what the store holds."""
        self.shape = shape
        size = 8 * int(np.prod(shape))
        self._small = size <= _SMALL_CUBE
        fits = not size or (brief and self._small) or store.reserve(self, size)
        self._data = np.empty(shape) if fits else store.new_file()

    @property
    def in_memory(self) -> bool:
        return isinstance(self._data, np.ndarray)

    def opened(self) -> "Cube":
        """For one task. A small file is mapped, which takes a tenth of the time of reading it."""
        if isinstance(self._data, np.ndarray) or not self._small:
            return self
        mapped = copy(self)
        mapped._data = np.asarray(np.memmap(self._data.path, np.float64, "r", shape=self.shape))
        return mapped

    @contextmanager
    def filling(self, first: int, last: int) -> Iterator[Floats]:
        """The next rows, for the caller to fill."""
        if isinstance(self._data, np.ndarray):
            yield self._data[first:last]
            return
        rows = np.empty((last - first, *self.shape[1:]))
        yield rows
        with spilling(self._data.path), self._data.path.open("ab") as file:
            file.write(rows.data)

    def read(self, rows: Any = slice(None), *within: Any) -> Floats:
        """Some rows, or part of their other axes. Never write to the result."""
        if isinstance(self._data, np.ndarray):
            return self._data[(slice(None), *within)][rows]
        chosen = np.arange(self.shape[0])[rows]
        out = np.empty((len(chosen), *np.broadcast_to(0.0, self.shape[1:])[within].shape))
        size = 8 * int(np.prod(self.shape[1:]))
        with self._data.path.open("rb") as file:
            row = np.empty(self.shape[1:])
            for target, index in zip(out, chosen):
                file.seek(size * int(index))
                file.readinto((row if within else target).data)
                if within:
                    target[...] = row[within]
        return out

    def span(self, rows: Ints, cells: slice) -> tuple[Floats, Ints]:
        """Values and offsets: values[offsets[r] + c] is flat cell c of the r-th of these rows."""
        size = int(np.prod(self.shape[1:]))
        if isinstance(self._data, np.ndarray):
            return self._data.ravel(), rows * size
        out = np.empty((len(rows), cells.stop - cells.start))
        with self._data.path.open("rb") as file:
            for target, row in zip(out, rows):
                file.seek(8 * (size * int(row) + cells.start))
                file.readinto(target.data)
        return out.ravel(), np.arange(len(rows)) * out.shape[1] - cells.start


class Records:
    """Bytes, in memory or in a file, that are read by ranges."""

    def __init__(self, store: "Store", parts: list[memoryview]) -> None:
        self._data: memoryview | Spilled
        if store.reserve(self, sum(map(len, parts))):
            self._data = np.concatenate(parts).data if parts[1:] else parts[0]
            return
        self._data = store.new_file()
        with spilling(self._data.path), self._data.path.open("wb", _WRITTEN_RECORDS) as file:
            file.writelines(parts)
        store.bypass.release(self._data.path)

    def read(self, start: int, stop: int) -> Any:
        """Ranges are mostly read once, and in order."""
        if isinstance(self._data, memoryview):
            return self._data[start:stop]
        with open(self._data.path, "rb", buffering=0) as file:
            release_passed(file.fileno(), start, stop, _RELEASED_RECORDS)
            file.seek(start)
            return file.read(stop - start)


class Store:
    """Accounts for what is held. Copies sent to other machines hold nothing, and always spill."""

    def __init__(self, budget: int, parent: str | os.PathLike[str] | None = None) -> None:
        self.budget = budget
        self.free = budget // 2  # The other half is for the panels being worked on.
        self.headroom = 0
        """What only brief holdings may use, so that they need not go to disk and back."""
        self.bypass = CacheBypass()
        self._parent = parent
        self._folder: Path | None = None
        self._owner = True
        self._lock = threading.RLock()

    def __getstate__(self) -> dict[str, Any]:
        return {"budget": self.budget, "free": -1, "_folder": self.folder(), "_owner": False}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, headroom=0, bypass=CacheBypass(), _lock=threading.RLock())

    def folder(self) -> Path:
        """The spill folder: made on first use, and removed with the store or at exit."""
        with self._lock:
            if self._folder is None:
                with spilling(Path(self._parent or tempfile.gettempdir()) / "fmx"):
                    self._folder = Path(tempfile.mkdtemp(prefix="fmx-", dir=self._parent)).resolve()
                weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
            return self._folder

    def new_file(self) -> Spilled:
        return Spilled(self.folder() / uuid.uuid4().hex, self._owner)

    def reserve(self, holder: object, size: int, brief: bool = False) -> bool:
        """Count `size` bytes against the budget for as long as `holder` lives, if they fit."""
        with self._lock:
            if size > self.free - (0 if brief else self.headroom):
                return False
            self.free -= size
        weakref.finalize(holder, _release, weakref.ref(self), size)
        return True

    def hold(self, value: T, size: int) -> Held[T]:
        return self.hold_all([value], size)[0]

    def hold_all(self, values: Sequence[T], size: int, brief: bool = False) -> list[Held[T]]:
        """Hold values of `size` bytes in all: in memory, or together in one file."""
        held = [Held(value) for value in values]
        if all(self.reserve(item, size // len(held), brief) for item in held):
            return held
        spilled, held = self.new_file(), []
        with spilling(spilled.path), spilled.path.open("wb") as file:
            for value in values:
                held.append(Held(None, spilled, file.tell()))
                pickle.dump(value, file, protocol=5)
        return held

    def keep(self, rows: pl.LazyFrame | Batches, size: int, holder: object = None) -> pl.LazyFrame:
        """Make rows of about `size` bytes once, and return a cheap scan of them."""
        if size <= self.free - self.headroom:
            rows = rows.collect().lazy()  # First, so that one that fails reserves nothing.
            if self.reserve(holder or self, size):
                return rows
        query = rows.lazy()
        path = self.folder() / f"{uuid.uuid4().hex}.parquet"
        query.sink_parquet(path, compression="lz4", row_group_size=batch_rows(query))
        return pl.scan_parquet(path, glob=False)


def _release(reference: "weakref.ref[Store]", size: int) -> None:
    if (store := reference()) is not None:
        with store._lock:
            store.free += size


@contextmanager
def spilling(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot write temporary files in {path.parent}: {error.strerror or error}."
            " Free some space, choose another folder with --spill, or raise --memory."
        ) from error
