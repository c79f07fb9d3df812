"""Copies folders between the machines of a run, over the ranks' own connections.

Each machine has one folder, which its ranks share. Every rank must call these methods.
"""

import json
import shutil
from pathlib import Path

import torch
import torch.distributed as dist

from headwater_models.training.ranks import Ranks

CHUNK_BYTES = 8 * 2**20


class Transfers:
    def __init__(self, ranks: Ranks, first_rank: int) -> None:
        """`first_rank` is the lowest rank on this machine, which sends and receives for it."""
        self.ranks = ranks
        self.others = sorted({int(rank) for rank in ranks.each(first_rank)} - {0})

    def distribute(self, folder: Path) -> None:
        """From rank 0's machine to the others, if it has this folder."""
        if self.ranks.rank == 0:
            for other in self.others:
                _send_folder(folder, other)
        elif self.ranks.rank in self.others:
            _receive_folder(folder, 0)
        self.ranks.wait()

    def collect(self, folder: Path) -> None:
        """Move the files that the ranks have written to rank 0's machine."""
        self.ranks.wait()
        if self.ranks.rank == 0:
            for other in self.others:
                _receive_folder(folder, other)
        elif self.ranks.rank in self.others:
            _send_folder(folder, 0)
            shutil.rmtree(folder)


def _send_folder(folder: Path, rank: int) -> None:
    files = sorted(folder.glob("*"))
    _send(json.dumps([file.name for file in files]).encode(), rank)
    for file in files:
        with file.open("rb") as source:
            while chunk := source.read(CHUNK_BYTES):
                _send(chunk, rank)
        _send(b"", rank)


def _receive_folder(folder: Path, rank: int) -> None:
    for name in json.loads(_receive(rank)):
        folder.mkdir(exist_ok=True)
        with (folder / Path(name).name).open("wb") as target:
            while chunk := _receive(rank):
                target.write(chunk)


def _send(data: bytes, rank: int) -> None:
    dist.send(torch.tensor([len(data)]), rank)
    if data:
        dist.send(torch.frombuffer(bytearray(data), dtype=torch.uint8), rank)


def _receive(rank: int) -> bytearray:
    dist.recv(size := torch.tensor([0]), rank)
    if data := bytearray(int(size)):
        dist.recv(torch.frombuffer(data, dtype=torch.uint8), rank)
    return data
