"""Keeps one copy of a loaded model's weights for several processes.

A checkpoint cannot simply be mapped, because kernels join, round and repack its tensors. So each
process loads the model as usual, and then swaps its tensors for maps of a file with the same bytes.
The file is named by their hash, and the first process to need it writes it.
"""

import ctypes
import fcntl
import gc
import hashlib
import mmap
import os
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from types import FunctionType, ModuleType

import torch
from filelock import FileLock
from torch import Tensor

_SMALLEST_BYTES = 2**16


@dataclass(frozen=True)
class SharedWeights:
    """A model's subfolder has a shared `flock` while any process uses it."""

    folder: Path

    def share(self, model: object) -> None:
        """Swap the large CPU tensors that `model` holds. On an OSError, none has changed."""
        groups: dict[tuple[int, int], list[Tensor]] = {}  # views share their memory
        for tensor in _tensors_in(model):
            if tensor.is_cpu and (extent := _extent(tensor))[1] >= _SMALLEST_BYTES:
                groups.setdefault(extent, []).append(tensor)
        if not groups:
            return
        sizes = [-(-size // mmap.PAGESIZE) * mmap.PAGESIZE for _, size in groups]
        starts = list(accumulate(sizes, initial=0))[:-1]
        memory = self._mapped([_bytes_at(*extent) for extent in groups], starts)
        for ((_, size), tensors), start in zip(groups.items(), starts, strict=True):
            storage = torch.frombuffer(
                memory, dtype=torch.uint8, count=size, offset=start
            ).untyped_storage()
            for tensor in tensors:
                _move(tensor, storage)

    def _mapped(self, parts: list[memoryview], starts: list[int]) -> mmap.mmap:
        digest = hashlib.sha256(repr(starts).encode())
        for part in parts:
            digest.update(part)
        folder = self.folder / digest.hexdigest()
        with FileLock(self.folder / "writing.lock"):
            folder.mkdir(exist_ok=True)
            in_use = _FolderLock(folder)
            if not (folder / "weights").exists():
                with (folder / "partial").open("wb") as file:
                    for part, start in zip(parts, starts, strict=True):
                        file.seek(start)
                        file.write(part)
                (folder / "partial").rename(folder / "weights")
        with (folder / "weights").open("rb") as file:
            memory = _Map(file.fileno(), 0, access=mmap.ACCESS_COPY)  # a write would stay private
        memory.lock = in_use
        memory[:: mmap.PAGESIZE]  # touch each page now, and not during a request
        return memory


class _FolderLock:
    """Held until this object is freed."""

    _descriptor = -1

    def __init__(self, folder: Path) -> None:
        self._descriptor = os.open(folder, os.O_RDONLY)
        fcntl.flock(self._descriptor, fcntl.LOCK_SH)

    def __del__(self) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)


class _Map(mmap.mmap):
    lock: _FolderLock


def _tensors_in(model: object) -> Iterator[Tensor]:
    """Through attributes, containers and closures, but not through classes, modules or globals."""
    seen, waiting = {}, [model]
    while waiting:
        one = waiting.pop()
        if id(one) in seen or isinstance(one, type | ModuleType):
            continue
        seen[id(one)] = one
        if isinstance(one, Tensor):
            waiting.append(one._base)
            yield one
        elif isinstance(one, FunctionType):
            waiting += one.__closure__ or ()
        else:
            waiting += gc.get_referents(one)


def _extent(tensor: Tensor) -> tuple[int, int]:
    """The address and size of its memory."""
    if tensor.is_mkldnn:
        return torch.ops.mkldnn.data_ptr(tensor), torch.ops.mkldnn._nbytes(tensor)
    storage = tensor.untyped_storage()
    return storage.data_ptr(), storage.nbytes()


def _bytes_at(address: int, size: int) -> memoryview:
    return memoryview((ctypes.c_ubyte * size).from_address(address))


def _move(tensor: Tensor, storage: torch.UntypedStorage) -> None:
    if tensor.is_mkldnn:
        tensor.data = _packed_at(storage.data_ptr(), tensor)
        vars(tensor)["memory"] = storage  # a packed tensor does not own foreign memory
    else:
        layout = tensor.storage_offset(), tensor.shape, tensor.stride()
        tensor.data = tensor.new_empty(0).set_(storage, *layout)


def _packed_at(address: int, like: Tensor) -> Tensor:
    """A tensor in oneDNN's layout on existing memory, which only torch's stable C API can make."""
    api, handle = ctypes.CDLL(torch._C.__file__), ctypes.c_void_p()
    layout = torch.ops.mkldnn._get_mkldnn_serialized_md(like)
    shape = (ctypes.c_int64 * like.dim())(*like.shape)
    failed = api.aoti_torch_create_tensor_from_blob_v2(
        ctypes.c_void_p(address),
        ctypes.c_int64(like.dim()),
        shape,
        shape,  # as the strides, which this layout ignores
        ctypes.c_int64(0),
        getattr(api, f"aoti_torch_dtype_{str(like.dtype).removeprefix('torch.')}")(),
        api.aoti_torch_device_type_cpu(),
        0,
        ctypes.byref(handle),
        api.aoti_torch_layout__mkldnn(),
        ctypes.c_void_p(layout.data_ptr()),
        ctypes.c_int64(len(layout)),
    )
    if failed:
        return like
    prototype = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)
    capsule = prototype(("PyCapsule_New", ctypes.pythonapi))(handle, None, None)
    packed: Tensor = torch._C._aoti.alloc_tensor_by_stealing_from_void_ptr(capsule)
    return packed
