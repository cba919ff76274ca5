"""Tell the system which files, or parts of them, will not be read again soon.

Otherwise many gigabytes that are read once push out the spilled blocks, which are read many times.
"""

import os
from collections import deque
from contextlib import suppress
from itertools import count

_RECENT_FILES, _FILES_AT_ONCE = 32, 8


def release_passed(descriptor: int, before: int, now: int, stride: int) -> None:
    """On passing a multiple of `stride` bytes, drop from the cache all before the previous one."""
    end = (now // stride - 1) * stride
    if before // stride < now // stride and end > 0:
        _release(descriptor, end)


class CacheBypass:
    """Once it is `active`, drops whole files from the cache, whose pages then serve the next."""

    def __init__(self) -> None:
        self.active = False
        self._recent: deque[str | os.PathLike[str]] = deque(maxlen=_RECENT_FILES)
        self._calls = count(1)

    def release(self, path: str | os.PathLike[str]) -> None:
        """Not at once, which would undo the reading ahead. What is no local file is ignored."""
        if not self.active:
            return
        self._recent.append(path)
        if next(self._calls) % _FILES_AT_ONCE:
            return
        # Each is advised several times: the first only sends a new file to disk.
        for own in set(self._recent.copy()):  # Other threads add to it.
            with suppress(OSError), open(own, "rb", buffering=0) as file:
                _release(file.fileno(), 0)


def _release(descriptor: int, end: int) -> None:
    """An `end` of 0 is the file's."""
    if hasattr(os, "posix_fadvise"):
        os.posix_fadvise(descriptor, 0, end, os.POSIX_FADV_DONTNEED)
