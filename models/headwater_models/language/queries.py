"""Put questions to a causal model, many sequences in one pass."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from headwater_models.language.causal import CausalModel, Past
from headwater_models.language.measures import Measures, Question, measure


@dataclass(frozen=True)
class Query:
    """Tokens to read, and a question about what follows each of the last of them."""

    ids: Sequence[int]
    question: Question
    past: Past | None = None
    shared: int = 0
    """The length of a past that others read on from too, and that must be left as it is."""

    @property
    def cost(self) -> int:
        """In tokens. A row through the head is about half of one through a small model's layers."""
        return len(self.ids) + self.question.rows // 2 + self.shared // 8

    def own_past(self) -> Past | None:
        return self.past.fork() if self.shared and self.past is not None else self.past

    def chunks(self, size: int, past: Past) -> Iterator["Query"]:
        """The same work in pieces of at most `size` tokens, to be read in order through `past`."""
        unasked = len(self.ids) - self.question.rows
        count = -(-len(self.ids) // size)
        for index in range(count):
            start, stop = index * len(self.ids) // count, (index + 1) * len(self.ids) // count
            question = self.question.part(max(0, start - unasked), max(0, stop - unasked))
            yield Query(self.ids[start:stop], question, past)


def read(model: CausalModel, readings: Sequence[Query]) -> list[Measures]:
    questions = [reading.question for reading in readings]
    states = model.read(
        [reading.ids for reading in readings],
        [reading.own_past() for reading in readings],
        [question.rows for question in questions],
    )
    return measure(states, model.logits, model.vocabulary_size, questions)
