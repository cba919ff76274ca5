"""Number names by their hashes. An Enum would be built afresh for every slice that uses it."""

from itertools import count

import numpy as np
import polars as pl

from fmx.archive.keys import Integers

_CACHED_BITS = 16


class Lookup:
    """Hashes differ between builds of Polars, so make one where it is used."""

    def __init__(self, names: pl.Series) -> None:
        self._names = names = names.cast(pl.String)
        self._seed = next(seed for seed in count() if names.hash(seed).n_unique() == len(names))
        hashes = names.hash(self._seed).to_numpy()
        order = hashes.argsort()
        self._numbers = np.append(order, -1).astype(np.int32)
        self._hashes = np.append(hashes[order], np.uint64(2**64 - 1))
        needed = len(names).bit_length() + 1
        bits = max(needed, min(needed + 5, _CACHED_BITS))  # In a sparse table few share a bucket.
        self._shift = np.uint64(64 - bits)
        buckets = np.arange(1 << bits, dtype=np.uint64) << self._shift
        self._firsts = self._hashes.searchsorted(buckets).astype(np.int32)

    def of_known(self, names: pl.Series) -> Integers:
        """The number of each name, which must be known. That of a null means nothing."""
        hashes = names.cast(pl.String).hash(self._seed).to_numpy()
        at = self._firsts.take((hashes >> self._shift).view(np.int64))
        behind = np.flatnonzero(self._hashes.take(at) < hashes)
        while len(behind):
            at[behind] += 1
            behind = behind[self._hashes.take(at[behind]) < hashes[behind]]
        return self._numbers.take(at)

    def of_any(self, names: pl.Series) -> Integers:
        """-1 for a null, or a name that is not known."""
        numbers = self.of_known(names)
        same = self._names.gather(numbers) == names.cast(pl.String)
        return np.where(same.fill_null(False).to_numpy(), numbers, np.int32(-1))
