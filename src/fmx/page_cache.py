"""Tell the system which parts of a file will not be read again."""

import os


def release_passed(descriptor: int, before: int, now: int, stride: int) -> None:
    """On passing a multiple of `stride` bytes, drop from the cache all before the previous one.

    Otherwise a file of many gigabytes pushes out the spilled blocks, which are read many times.
    """
    end = (now // stride - 1) * stride
    if before // stride < now // stride and end > 0 and hasattr(os, "posix_fadvise"):
        os.posix_fadvise(descriptor, 0, end, os.POSIX_FADV_DONTNEED)
