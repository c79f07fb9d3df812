"""Tensors as a distributed checkpoint of torch's, which any number of processes can read.

torch's default writer pickles its metadata, and by default the processes exchange pickled plans.
Here each process works alone, and the files are safetensors whose headers say which rows they hold.
"""

import tempfile
import warnings
from collections.abc import Mapping
from pathlib import Path

from torch import Tensor
from torch.distributed.checkpoint.hf_storage import (
    HuggingFaceStorageReader,
    HuggingFaceStorageWriter,
)
from torch.distributed.checkpoint.state_dict_loader import load
from torch.distributed.checkpoint.state_dict_saver import save
from torch.distributed.tensor import DTensor

from headwater_models.batching import chunk_by_cost
from headwater_models.training.ranks import local_part

FILE_BYTES = 16 * 2**20  # the writer holds a file in memory twice, and the reader maps one


def save_shards(tensors: Mapping[str, Tensor], folder: Path, rank: int = 0) -> None:
    """Add this process's rows to the folder. Rank 0 also adds the tensors that are not sharded."""
    own = {name: t.detach() for name, t in tensors.items() if rank == 0 or isinstance(t, DTensor)}
    files = chunk_by_cost(own, lambda name: local_part(own[name]).nbytes, FILE_BYTES)
    numbers = {name: number for number, names in enumerate(files, 1) for name in names}
    with tempfile.TemporaryDirectory(dir=folder) as draft, warnings.catch_warnings(action="ignore"):
        writer = HuggingFaceStorageWriter(draft, numbers, save_distributed=True)
        writer.sync_files = False  # the job's store makes its own copy durable
        save(own, storage_writer=writer, no_dist=True)
        for number, file in enumerate(sorted(Path(draft).iterdir())):
            file.rename(folder / f"rank-{rank}-{number}.safetensors")


def load_shards(tensors: Mapping[str, Tensor], folder: Path) -> None:
    """Fill the tensors in place. Of a sharded one, only this process's rows are read."""
    targets = {name: tensor.detach() for name, tensor in tensors.items()}
    with warnings.catch_warnings(action="ignore"):  # that no other process takes part
        load(targets, storage_reader=HuggingFaceStorageReader(str(folder)), no_dist=True)


def stored_names(folder: Path) -> set[str]:
    return set(HuggingFaceStorageReader(str(folder)).read_metadata().state_dict_metadata)
