"""Tune glibc's allocator. Elsewhere these do nothing."""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -4, -8


def use_one_heap() -> None:
    """Otherwise each thread has a heap, and each keeps its own gaps."""
    _set(_ARENA_MAX, 1)


def keep_freed_memory() -> None:
    """Otherwise each step of a model faults its buffers in afresh."""
    _set(_TRIM_THRESHOLD, 2**31 - 1)
    _set(_MMAP_MAX, 0)
    use_one_heap()


def _set(option: int, value: int) -> None:
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(option, value)
