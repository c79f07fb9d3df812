"""Tunes glibc's allocator for tensors. With any other C library these functions do nothing."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def keep_working_memory() -> None:
    """Reuse buffers between batches. By default glibc unmaps them, which causes page faults."""
    if _GLIBC:
        _GLIBC.mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
        _GLIBC.mallopt(_M_TRIM_THRESHOLD, 128 * 2**20)


def release_free_memory() -> None:
    """Return freed memory to the operating system, as after loading or evicting a model."""
    if _GLIBC:
        _GLIBC.malloc_trim(0)
