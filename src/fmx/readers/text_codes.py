"""Number a column's texts as they are parsed. A cast to a Categorical takes longer than parsing."""

from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fmx.frames import Batches, batch_rows
from fmx.measures.kernels.running import run

_VIEW_BYTES = 16


class TextCodes:
    """Texts are numbered from 0, in the order in which they are met."""

    def __init__(self) -> None:
        self._clear(0, 0)

    @property
    def texts(self) -> pl.Series:
        ends = self._ends[: self._count[0] + 1].tolist()
        spelled = self._spelled[: ends[-1]].tobytes()
        return pl.Series([spelled[a:b].decode() for a, b in pairwise(ends)], dtype=pl.String)

    def of(self, texts: pl.Series) -> pl.Series:
        """In the narrowest type that numbers all so far. A null stays one."""
        import pyarrow as pa  # Here, so that a small file does not wait for it.

        filled = texts.drop_nulls() if texts.has_nulls() else texts
        numbers, start = np.empty(len(filled), np.uint32), 0
        for chunk in pa.chunked_array(filled).chunks:
            self._number(chunk, numbers[start:])
            start += len(chunk)
        codes = pl.Series(texts.name, numbers.astype(np.min_scalar_type(self._count[0])))
        if filled is texts:
            return codes
        return codes.clear(len(texts)).scatter(texts.is_not_null().arg_true(), codes)

    def _clear(self, count: int, size: int) -> None:
        """Forget all texts, and make room for so many of `size` bytes in all."""
        self._slots = np.zeros(2 << count.bit_length(), np.int32)
        self._words, self._ends = np.empty((count, 2), np.int64), np.zeros(count + 1, np.int64)
        self._spelled, self._count = np.empty(size, np.uint8), np.zeros(1, np.int64)

    def _number(self, texts: Any, numbers: NDArray[np.uint32]) -> None:
        assert str(texts.type) == "string_view"
        if not len(texts):
            return
        views, *buffers = (np.frombuffer(buffer, np.uint8) for buffer in texts.buffers()[1:])
        views = views[_VIEW_BYTES * texts.offset :][: _VIEW_BYTES * len(texts)]
        # The kernel checks no bounds, so there must be room even if every text is new.
        count = int(self._count[0]) + len(texts)
        size = int(self._ends[self._count[0]]) + _VIEW_BYTES * count
        size += int(views.view(np.uint32)[::4].sum()) if buffers else 0
        if count > len(self._words) or size > len(self._spelled):
            met = self.texts
            self._clear(2 * count, 2 * size)
            self.of(met)
        starts = np.array([0, *accumulate(map(len, buffers))], np.int64)
        given = views.view(np.int64), views, len(texts), np.concatenate([views[:0], *buffers])
        known = self._slots, len(self._slots) - 1, self._words, self._spelled, self._ends
        run("texts", *given, starts, *known, self._count, numbers)


def with_codes(scan: pl.LazyFrame, coders: dict[str, TextCodes]) -> Batches:
    """The rows with these columns as codes, in fewer and longer chunks than Polars parses."""

    def compact(cells: pl.Series) -> pl.Series:
        return coders[cells.name].of(cells) if cells.name in coders else cells.rechunk()

    def batches() -> Iterator[pl.DataFrame]:
        for batch in scan.collect_batches(chunk_size=batch_rows(scan)):
            yield pl.DataFrame(list(map(compact, batch)))

    return Batches(batches, scan.collect_schema() | dict.fromkeys(coders, pl.UInt32()), ())
