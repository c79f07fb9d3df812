"""`method: mlp` and `method: cnn`."""

from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer, normalizers
from torch import Tensor, nn

from headwater_models.classifier.inference.static import StaticBody, StaticEncoder, tokenize
from headwater_models.classifier.recipes.problem import Candidate, Problem
from headwater_models.classifier.recipes.rounds import Rounds, Schedule
from headwater_models.classifier.recipes.tasks import StaticTask
from headwater_models.supervision import Supervisor
from headwater_models.transformer.model import load_transformer

SCHEDULES = {"mlp": Schedule(15, 1e-3, 50), "cnn": Schedule(8, 1e-3, 50)}
# Every table is brought to about the scale of word2vec's and GloVe's, so that one rate suits all.
SPREAD = 0.3


@dataclass(frozen=True)
class WordTable:
    tokenizer: Tokenizer
    table: Tensor  # (vocabulary, dimensions)
    unknown_id: int | None

    @classmethod
    def of_model(cls, folder: Path) -> "WordTable":
        from transformers import AutoTokenizer

        loaded: Any = AutoTokenizer.from_pretrained(
            folder, local_files_only=True, trust_remote_code=False
        )
        tokenizer = loaded.backend_tokenizer
        tokenizer.no_truncation()
        tokenizer.no_padding()
        model = load_transformer(folder, kind="encoder")
        if model.pooling.lowercase:
            own = [] if tokenizer.normalizer is None else [tokenizer.normalizer]
            tokenizer.normalizer = normalizers.Sequence([normalizers.Lowercase(), *own])
        return cls(tokenizer, model.network.word_table(), loaded.unk_token_id)

    def encode(self, texts: list[str]) -> list[list[int]]:
        return [ids for (ids,) in tokenize(self.tokenizer, [(text, None) for text in texts])]


def fit_baseline(problem: Problem, words: WordTable, supervisor: Supervisor) -> Candidate:
    options, split = problem.options, problem.split
    convolve = options.method == "cnn"
    table = words.table.float().cpu()
    table = table * (SPREAD / (float(table.std()) or 1))
    # Training sees only the table rows that the texts use, so that each step is cheap.
    tokenized = tokenize(words.tokenizer, problem.examples.texts)
    used = sorted({0, *(token for sides in tokenized for side in sides for token in side)})
    compact = {token: at for at, token in enumerate(used)}
    texts = [tuple([compact[token] for token in side] for side in sides) for sides in tokenized]
    tune = options.tune_vectors
    make = partial(StaticTask, texts=texts, table=table[used], convolve=convolve, tune=tune)
    width = StaticEncoder(table, convolve=convolve).width(problem.description.pairs)
    shape = problem.shape(width, normalize=False, input_dropout=0.5 if convolve else 0.1)
    schedule = SCHEDULES[options.method].adapted(
        options, len(split.train), least_steps=100, most_epochs=40
    )
    rounds = Rounds(
        problem, shape, schedule, lambda _: make, supervisor, "static", options.processes
    )
    held_out = rounds.validate()
    task = rounds.final()
    test_outputs = task.outputs(split.test)
    encoder = task.encoder.cpu()
    with torch.no_grad():
        table[used] = encoder.table
    encoder.table = nn.Parameter(table, requires_grad=False)

    return Candidate(
        method=options.method,
        description=problem.description.model_copy(update={"body": options.method}),
        head=task.head.fold(),
        held_out=held_out,
        test_outputs=test_outputs,
        chosen=asdict(schedule),
        write_body=StaticBody(words.tokenizer, encoder).write,
    )
