"""An LSTM language model with tied embeddings (Zaremba et al. 2014; Press and Wolf 2017)."""

from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn.functional import linear

from headwater_models.card import read_card, write_card
from headwater_models.language.causal import UNLIMITED_CONTEXT, FixedState
from headwater_models.language.recipes.vocabulary import learned_special_tokens


class LstmNetwork(nn.Module):
    def __init__(self, vocabulary_size: int, width: int, layers: int, dropout: float = 0) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocabulary_size, width)
        nn.init.normal_(self.embedding.weight, std=0.1)
        between = dropout if layers > 1 else 0
        self.lstm = nn.LSTM(width, width, layers, batch_first=True, dropout=between)
        self.norm = nn.LayerNorm(width)
        self.dropout = nn.Dropout(dropout)
        self.bias = nn.Parameter(torch.zeros(vocabulary_size))

    def forward(self, ids: Tensor, wanted: Tensor) -> Tensor:
        """(wanted positions, vocabulary) logits, from ids and a mask of (rows, length)."""
        hidden, _ = self.lstm(self.dropout(self.embedding(ids)))
        return self.head(hidden[wanted])

    def head(self, hidden: Tensor) -> Tensor:
        return linear(self.dropout(self.norm(hidden)), self.embedding.weight, self.bias)

    def save(self, folder: Path, separator: Sequence[int]) -> None:
        weights = {name: tensor.cpu().clone() for name, tensor in self.state_dict().items()}
        save_file(weights, folder / "model.safetensors")
        write_card(
            folder,
            "lstm",
            vocabulary_size=self.embedding.num_embeddings,
            width=self.lstm.hidden_size,
            layers=self.lstm.num_layers,
            separator=list(separator),
        )


class LstmModel:
    """A CausalModel. A past is (2, layers, width): each layer's hidden and cell state."""

    context = UNLIMITED_CONTEXT

    def __init__(self, network: LstmNetwork, separator: Sequence[int] = ()) -> None:
        self.network = network.eval().requires_grad_(False)
        self.special_tokens = learned_special_tokens(separator)
        self.vocabulary_size = network.embedding.num_embeddings
        self.nbytes = sum(parameter.nbytes for parameter in network.parameters())

    def new_past(self) -> FixedState:
        lstm = self.network.lstm
        return FixedState(self.network.bias.new_zeros(2, lstm.num_layers, lstm.hidden_size))

    def forward(
        self,
        sequences: Sequence[Sequence[int]],
        pasts: Sequence[FixedState | None],
        keep: Sequence[int],
    ) -> Tensor:
        states = [past or self.new_past() for past in pasts]
        device = self.network.bias.device
        packed = nn.utils.rnn.pack_sequence(
            [self.network.embedding(torch.tensor(ids, device=device)) for ids in sequences],
            enforce_sorted=False,
        )
        before = torch.stack([past.value for past in states], 2)  # (2, layers, rows, width)
        outputs, after = self.network.lstm(packed, tuple(before))
        for past, state in zip(states, torch.stack(after).unbind(2), strict=True):
            past.value = state.clone()
        hidden, _ = nn.utils.rnn.pad_packed_sequence(outputs, batch_first=True)
        return torch.cat(
            [
                row[len(ids) - kept : len(ids)]
                for row, ids, kept in zip(hidden, sequences, keep, strict=True)
            ]
        )

    def logits(self, states: Tensor) -> Tensor:
        return self.network.head(states)


def load_lstm(folder: Path, device: str | torch.device = "cpu") -> LstmModel:
    card = read_card(folder) or {}
    network = LstmNetwork(card["vocabulary_size"], card["width"], card["layers"])
    network.load_state_dict(load_file(folder / "model.safetensors"))
    return LstmModel(network.to(device), card["separator"])
