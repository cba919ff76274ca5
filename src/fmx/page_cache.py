"""Tell the system which files, or parts of them, will not be read again soon.

Otherwise many gigabytes that are read once push out the spilled blocks, which are read many times.
"""

import os
from collections import deque
from contextlib import suppress

_FILES_BEING_WRITTEN = 64


def release_passed(descriptor: int, before: int, now: int, stride: int) -> None:
    """On passing a multiple of `stride` bytes, drop from the cache all before the previous one."""
    end = (now // stride - 1) * stride
    if before // stride < now // stride and end > 0:
        _release(descriptor, end)


class CacheBypass:
    """Once it is `active`, drops whole files from the cache, whose pages then serve the next."""

    def __init__(self) -> None:
        self.active = False
        self._recent: deque[str | os.PathLike[str]] = deque(maxlen=_FILES_BEING_WRITTEN)

    def release(self, path: str | os.PathLike[str]) -> None:
        """Anything that is no local file is ignored."""
        if not self.active:
            return
        self._recent.append(path)
        # A new file is only sent to disk by the first advice, and dropped by the second.
        for own in (path, self._recent[0]):
            with suppress(OSError), open(own, "rb", buffering=0) as file:
                _release(file.fileno(), 0)


def _release(descriptor: int, end: int) -> None:
    """An `end` of 0 is the file's."""
    if hasattr(os, "posix_fadvise"):
        os.posix_fadvise(descriptor, 0, end, os.POSIX_FADV_DONTNEED)
