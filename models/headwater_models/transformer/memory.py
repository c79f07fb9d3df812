"""How the C allocator treats tensors. Only glibc needs telling; elsewhere these do nothing."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def keep_working_memory() -> None:
    """Keep a batch's buffers for the next, which glibc would unmap and fault in again."""
    if _GLIBC:
        _GLIBC.mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
        _GLIBC.mallopt(_M_TRIM_THRESHOLD, 128 * 2**20)


def release_free_memory() -> None:
    """Give back to the system what loading or evicting a model has left free."""
    if _GLIBC:
        _GLIBC.malloc_trim(0)
