"""The members' cells and trajectories, cut into batches for the pair kernels."""

from collections.abc import Callable, Iterable, Iterator
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from typing import Any, Protocol, Self, TypeVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fmx.archive import limits
from fmx.archive.catalog import BLOCK_VALUES
from fmx.archive.panel import Panel
from fmx.archive.store import Held, Store
from fmx.archive.study import Study
from fmx.arrays import Floats, Ints, Mask, pair_count, run_starts
from fmx.errors import InputError
from fmx.measures.distance_names import ZETA

_FLOAT32_STEP = 2.4e-7
# Batches depend on the data alone, so that sums are the same whatever the threads or the memory.
_PAIR_WORK = 1 << 26
_FEWEST_ROWS, _WIDEST_LANES = 64, 8
PAIR_TABLE = 1 << 17


@dataclass
class Compared:
    """A panel with its members."""

    panel: Panel
    members: Mask
    """(model, the panel's groups)."""
    usable: Held[Mask]
    """Measuring cells that every member has, in series with a scale."""
    zeta: Floats

    def __post_init__(self) -> None:
        self.sizes, self._order = self.members.sum(0), member_order(self.members)

    @property
    def pairs(self) -> int:
        return max(1, pair_count(int(self.sizes.max())))

    def opened(self) -> "Compared":
        """A copy for one task, so that what its panel loads is freed with it."""
        own = copy(self)
        own.panel = replace(self.panel)
        return own

    def load(self, groups: Ints, cells: slice) -> tuple[Floats, Ints]:
        """Values, and offsets (group, member): see `distances.compare` and `member_order`."""
        needed = np.asarray(self.members[:, groups[0] : groups[-1] + 1].any(1))
        needed[needed.argmax()] = True  # One at least.
        offsets = np.zeros(len(needed), np.int64)
        values, offsets[needed] = self.panel.span(np.flatnonzero(needed), cells)
        return values, offsets[self._order[groups, : max(1, self.sizes[groups].max())]]


@dataclass
class Batch:
    """Rows of flat cell indices into a panel, in order of series."""

    compared: Compared
    cells: Ints
    """(trajectory, step)."""

    def __post_init__(self) -> None:
        panel = self.panel = self.compared.panel
        self.window = self.cells[:, 0] // panel.shape[2]
        """The flat (series, origin) of each row's first cell."""
        self.series = self.window // panel.shape[1]
        per_series = panel.setting.options.per_series
        first = run_starts(self.series) if per_series else np.zeros(1, np.int64)
        self.ends = np.append(first, len(self.cells))
        """Where each group's rows begin, and then their number."""
        self._own_groups = self.series[first] * per_series
        self.groups = self._own_groups + panel.groups.start
        """Of the study."""
        self.sizes = self.compared.sizes[self._own_groups]

    @property
    def rows(self) -> Ints:
        """How many each group has."""
        return np.diff(self.ends)

    @cached_property
    def group(self) -> Ints:
        """Each row's index in `groups`."""
        return np.arange(len(self.groups)).repeat(self.rows)

    def load(self) -> tuple[Floats, Ints]:
        cells = slice(int(self.cells[:, 0].min()), int(self.cells[:, -1].max()) + 1)
        return self.compared.load(self._own_groups, cells)


def member_order(members: Mask) -> Ints:
    """(group, place): each group's members in order, and then its first one again."""
    sizes = members.sum(0)
    order = np.empty((max(1, sizes.max()), len(sizes)), np.int64)
    order[:] = members.argmax(0)
    model, group = np.nonzero(members)
    order[members.cumsum(0)[model, group] - 1, group] = model
    return order.T


def pair_members(pair: Ints) -> tuple[Ints, Ints]:
    """The places i < j of pair number j (j - 1) / 2 + i."""
    if (numbers := pair.max(initial=0) + 1) < pair.size // 2:  # Few pairs, asked for many times.
        i, j = pair_members(np.arange(numbers))
        return i.take(pair), j.take(pair)
    j = ((1 + np.sqrt(1 + 8 * pair)) / 2).astype(np.int64)
    return pair - j * (j - 1) // 2, j


def compare_members(study: Study, members: Mask) -> list[Compared]:
    most = int(members.sum(0).max())
    if most > limits.MEMBERS:
        raise InputError(
            f"{most:,} models are tied, past the limit of {limits.MEMBERS:,} that are compared"
            " pair by pair. Lower --eps, or choose some with --models."
        )
    work = partial(_survey, study.archive.store)
    tasks = [(panel, members[:, panel.groups]) for panel in study.panels()]
    return list(study.archive.runner.map(work, tasks, "Finding the members' cells"))


def _survey(store: Store, task: tuple[Panel, Mask]) -> Compared:
    panel, members = replace(task[0]), task[1]
    usable = panel.measuring & (~np.isnan(panel.scale) & members.any(0))[:, None, None]
    for model in () if panel.block.complete else np.flatnonzero(members.any(1)):
        usable &= ~(np.isnan(panel.point.read([model])[0]) & members[model, :, None, None])
    zeta = np.full(panel.shape[0], ZETA)
    if panel.setting.float32:
        first = panel.dates.bounds[:-1]
        zeta = np.fmax(
            zeta, _FLOAT32_STEP * np.fmax.reduceat(np.abs(panel.dates.truth), first) / panel.scale
        )
    return Compared(replace(panel), members, store.hold(usable, usable.nbytes), zeta)


def paths(panel: Panel, usable: Mask, kind: str) -> Iterator[Ints]:
    """The trajectories' cells (trajectory, step), an array for each length."""
    if kind == "revision":
        yield from _revision_paths(panel, usable)
        return
    usable = usable if kind == "forecast" else usable & panel.known
    if usable.all():
        yield np.arange(usable.size).reshape(-1, panel.shape[2])
        return
    horizons = np.asarray(panel.core.any(1))
    lengths = horizons.sum(1)
    whole = usable.sum(2) == lengths[:, None]
    for length in np.unique(lengths[lengths > 0]):
        rows = whole & (lengths == length)[:, None]
        yield np.flatnonzero(rows[:, :, None] & horizons[:, None, :]).reshape(-1, length)


def _revision_paths(panel: Panel, usable: Mask) -> Iterator[Ints]:
    by_target, ends, lengths = revised_targets(panel)
    for length in np.flatnonzero(np.bincount(lengths)).tolist():
        cells = sliding_window_view(by_target, length)[ends[lengths == length] - length]
        yield cells if usable.all() else cells[usable.ravel()[cells].all(1)]


def revised_targets(panel: Panel) -> tuple[Ints, Ints, Ints]:
    """The measuring cells by target; and for each target that counts, its end there and its length.

    The length is its series' commonest number of forecasts, of 2 or more, if it has so many.
    """
    cells, first, sizes = panel.targets(panel.measuring)
    most = max(2, sizes.max(initial=0))
    series = cells[first] // (panel.shape[1] * panel.shape[2])
    seen = np.bincount(series * (most + 1) + sizes, minlength=panel.shape[0] * (most + 1))
    usual = (most - seen.reshape(-1, most + 1)[:, :1:-1].argmax(1))[series]
    counted = np.flatnonzero(sizes >= usual)
    return cells, first[counted] + sizes[counted], usual[counted]


def _batches(kind: str, compared: Compared) -> list[tuple[Compared, Ints]]:
    panel = replace(compared.panel)
    by_series = panel.setting.options.per_series and panel.shape[0] > 1
    batches = []
    for cells in paths(panel, compared.usable.get(), kind):
        length, members = cells.shape[1], int(compared.members.any(1).sum())
        if by_series:
            span = panel.shape[1] * panel.shape[2] * max(1, PAIR_TABLE // compared.pairs)
            cuts = run_starts(cells[:, 0] // span)[1:]
        else:
            rows = min(
                _PAIR_WORK // (compared.pairs * length), BLOCK_VALUES // max(1, members * length)
            )
            cuts = _even_cuts(len(cells), max(_FEWEST_ROWS, rows))
        batches += [(compared, part) for part in np.split(cells, cuts) if len(part)]
    return batches


def _even_cuts(rows: int, most: int) -> Ints:
    """Into 2, 4, 8 or so equal parts of at most about `most` rows, so that threads end together."""
    parts = 1 << (max(0, rows - 1) // most).bit_length()
    return np.arange(1, parts) * (rows // _WIDEST_LANES + 1) // parts * _WIDEST_LANES


class Mergeable(Protocol):
    groups: Ints

    def absorb(self, other: Self) -> None: ...


Part = TypeVar("Part", bound=Mergeable)


def over_trajectories(
    study: Study, compared: list[Compared], kind: str, work: Callable[[Batch], Part], label: str
) -> Iterator[Part]:
    """Run on every batch of one kind of trajectory, and merge the outputs of the same groups."""
    runner = study.archive.runner
    batches: Iterable[tuple[Compared, Ints]] = chain.from_iterable(
        runner.map(partial(_batches, kind), compared, label)
    )
    if len(compared) <= runner.workers:  # Few enough to count, for the progress bar.
        return merged(runner.map(partial(_run, work), batches, label))
    return merged(runner.map(partial(_run, work), batches, label, total=0))


def _run(work: Callable[[Batch], Any], task: tuple[Compared, Ints]) -> Any:
    compared, cells = task
    return work(Batch(compared.opened(), cells))


def merged(parts: Iterable[Part]) -> Iterator[Part]:
    whole = None
    for part in parts:
        if whole is not None and np.array_equal(whole.groups, part.groups):
            whole.absorb(part)
        else:
            yield from [] if whole is None else [whole]
            whole = part
        del part
    yield from [] if whole is None else [whole]
