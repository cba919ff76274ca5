"""Rows that describe cells, and how repeats of one cell are reconciled."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fmx.archive.keys import Integers, distinct, is_ascending
from fmx.arrays import Floats, Ints, run_starts
from fmx.readers.clock import instants

_KEYS = ("series", "origin", "horizon", "time")
_SAME_TRUTH = 1e-6


class Clash(Exception):
    """Two rows disagree. The archive words it, since it knows the names and the files."""

    def __init__(self, kind: str, keys: dict[str, int], first: Any, second: Any) -> None:
        super().__init__(kind, keys, first, second)
        self.kind, self.keys, self.first, self.second = kind, keys, first, second


@dataclass
class CellRows:
    """Columns of equal length. A column that the archive lacks is None."""

    series: Integers
    origin: Ints | None = None
    horizon: Integers | None = None
    time: Ints | None = None
    truth: Floats | None = None
    split: Integers | None = None
    rounded: bool = False
    """Whether two truths differed only as a float32 differs from a float64."""

    def __len__(self) -> int:
        return len(self.series)

    def columns(self) -> dict[str, Any]:
        return {name: own for name, own in vars(self).items() if isinstance(own, np.ndarray)}

    def take(self, rows: Any) -> "CellRows":
        taken = {name: _at(values, rows) for name, values in self.columns().items()}
        return CellRows(**taken, rounded=self.rounded)

    def keys_at(self, row: int) -> dict[str, int]:
        one = self.take([row]).with_instants().columns()
        return {name: int(one[name][0]) for name in _KEYS if name in one}

    def with_instants(self) -> "CellRows":
        origin, time = (None if own is None else instants(own) for own in (self.origin, self.time))
        return replace(self, origin=origin, time=time)

    @staticmethod
    def join(parts: list["CellRows"]) -> "CellRows":
        if len(parts) == 1:
            return parts[0]
        columns = [part.columns() for part in parts]
        joined: dict[str, Any] = {k: np.concatenate([c[k] for c in columns]) for k in columns[0]}
        return CellRows(**joined, rounded=any(part.rounded for part in parts))

    def find(self, run: "CellRows") -> slice | None:
        """Where these sorted cells hold exactly that run of rows, if they do.

        One model's rows usually repeat another's, and comparing is far cheaper than merging.
        """
        rows = self.overlap(run)
        return rows if rows and rows.stop - rows.start == len(run) else None

    def overlap(self, run: "CellRows") -> slice | None:
        """Where these sorted cells go as that run does from its start, until either ends."""
        start, stop = 0, len(self)
        for name in [key for key in _KEYS if getattr(run, key) is not None][:3]:
            within, first = getattr(self, name)[start:stop], getattr(run, name)[0]
            start, stop = (
                start + int(within.searchsorted(first, end)) for end in ("left", "right")
            )
            if start == stop:
                return None
        rows = slice(start, min(start + len(run), len(self)))
        head = run.take(slice(rows.stop - start))
        return rows if not run.rounded and self._holds(head, rows) else None

    def detach(self) -> None:
        """Copy the columns, so that they keep no larger buffer alive."""
        for name, values in self.columns().items():
            setattr(self, name, values.copy())

    def locate(self, targets: "CellRows") -> Ints | None:
        """Where these truths hold each of the sorted targets, if they hold all, and agree.

        A history is usually sorted and evenly spaced, so places can be computed and then checked.
        """
        assert self.time is not None and self.truth is not None and targets.time is not None
        if len(self) < 2 or self.time.dtype != targets.time.dtype:
            return None
        step = int(self.time[1]) - int(self.time[0])
        if not (0 < step < np.iinfo(self.time.dtype).max and is_ascending(self.series, self.time)):
            return None
        runs = run_starts(targets.series)
        first = self.series.searchsorted(targets.series[runs]).clip(max=len(self) - 1)
        rows = np.repeat(first - self.time[first] // step, np.diff(runs, append=len(targets)))
        rows += targets.time // step
        held = rows.min() >= 0 and rows.max() < len(self)
        return rows if held and self._holds(targets, rows) else None

    def _holds(self, other: "CellRows", rows: Ints | slice) -> bool:
        for name, values in other.columns().items():
            bits = f"i{values.itemsize}"  # So that NaN equals NaN.
            if not np.array_equal(_at(getattr(self, name), rows).view(bits), values.view(bits)):
                return False
        return True

    def merged(self) -> tuple["CellRows", Ints]:
        """The distinct cells in sorted order, and each row's index among them."""
        step = self.time if self.horizon is None else self.horizon
        assert step is not None
        keys = [self.series, step] if self.origin is None else [self.series, self.origin, step]
        if is_ascending(*keys):
            return self, np.arange(len(self))
        if self.origin is not None and self.horizon is None:
            keys[-1] = step - self.origin  # Far fewer distinct values than the times have.
        index, first = distinct(*keys)
        cells = self.take(first)
        if len(first) == len(index):
            return cells, index
        for name in ("split", "time")[: 1 if self.horizon is None else 2]:
            given, kept = getattr(self, name), getattr(cells, name)
            if given is not None and (differs := kept.take(index) != given).any():
                row = int(differs.argmax())
                both = instants(np.array([given[row], kept[index[row]]]))
                raise Clash(name, self.keys_at(row), *both.tolist())
        if self.truth is not None and cells.truth is not None:
            cells.rounded |= self._reconcile(self.truth, cells.truth, index)
        return cells, index

    def _reconcile(self, given: Floats, kept: Floats, index: Ints) -> bool:
        """Fill `kept` with each cell's most precise truth. Return whether any two differed."""
        if np.array_equal(kept.take(index).view(np.int64), given.view(np.int64)):
            return False
        known = np.flatnonzero(~np.isnan(given))
        values, owners = given[known], index[known]
        kept[owners] = values
        rivals = kept[owners]
        differs = np.flatnonzero(rivals != values)
        gap = np.abs(rivals[differs] - values[differs])
        for row in differs[gap > _SAME_TRUTH * np.abs(values[differs])][:1]:
            raise Clash("truth", self.keys_at(known[row]), float(values[row]), float(rivals[row]))
        candidates = np.concatenate([values[differs], rivals[differs]])
        order = np.lexsort((candidates, _precision(candidates)))
        kept[np.tile(owners[differs], 2)[order]] = candidates[order]
        return bool((gap > 1e-12 * np.abs(values[differs])).any())


def _at(values: Any, rows: Any) -> Any:
    """`take` is quicker than an index in brackets."""
    return values[rows] if isinstance(rows, slice) else values.take(rows)


def _precision(values: Floats) -> Ints:
    """0 for a float32, 1 for a number as short as a printed float32, 2 for a longer one."""
    with np.errstate(all="ignore"):
        digits = values * 10.0 ** (8 - np.floor(np.log10(np.abs(values))))
        short = np.abs(digits - np.round(digits)) < 1e-5
        return np.where(values.astype(np.float32) == values, 0, np.where(short, 1, 2))
