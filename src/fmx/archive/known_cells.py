"""Hold a block's cells once, though a long file spells them out again for every model."""

import weakref
from collections import defaultdict, deque
from collections.abc import Iterator
from typing import Any

from fmx.archive.cell_rows import CellRows

_RUNS_TRIED = 32


class KnownCells:
    """For each block, the runs of cells of the first channel met, for as long as they are held."""

    def __init__(self) -> None:
        self._first_channels: dict[int, int] = {}
        self._runs: dict[int, deque[weakref.ref[CellRows]]] = defaultdict(
            lambda: deque(maxlen=_RUNS_TRIED)
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return KnownCells, ()

    def parts(
        self, block: int, channel: int, cells: CellRows
    ) -> Iterator[tuple[slice, CellRows, bool]]:
        """Consecutive rows, with their cells, and whether those are held already."""
        if self._first_channels.setdefault(block, channel) == channel:
            self._runs[block].append(weakref.ref(cells))
            yield slice(0, len(cells)), cells, False
            return
        start = 0
        while start < len(cells):
            rest = cells.take(slice(start, None))
            same = self._leading(block, rest)
            own = rest if same is None else same
            yield slice(start, start + len(own)), own, same is not None
            start += len(own)

    def _leading(self, block: int, cells: CellRows) -> CellRows | None:
        """Known cells that equal these, from the first on, until either run ends."""
        for reference in tuple(self._runs[block]):  # Other threads add to them.
            if (run := reference()) is not None and (rows := run.overlap(cells)):
                return run.take(rows)
        return None
