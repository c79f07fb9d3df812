"""Serves POST /v1/tag, for imported taggers and for those trained here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

from headwater.engine.loaded import ServedModel
from headwater.engine.runtime import Runtime
from headwater.engine.threads import INLINE_CHARACTERS, off_loop, work_of
from headwater.errors import InvalidError
from headwater.schemas.taggers import TaggedSpan, Tagging, TagReply, TagRequest
from headwater.schemas.text import read_inputs
from headwater_models.notices import Notice
from headwater_models.tagger.model import Aggregation, Tagger
from headwater_models.tagger.windows import Window, WordTags, join, windows_of
from headwater_models.tagger.words import WordRule, Words
from headwater_models.transformer.kinds import Overflow

Result = TypeVar("Result")

SPAN_BYTES = 100  # of a reply, besides a span's label and text


@dataclass(frozen=True)
class WindowedWords:
    words: Words
    windows: list[Window]
    truncated: bool


@dataclass(frozen=True)
class Tagged:
    """A request's texts, with the tags that each of their windows was given."""

    served: ServedModel
    texts: list[WindowedWords]
    found: list[WordTags]

    @property
    def tagger(self) -> Tagger:
        tagger: Tagger = self.served.loaded.custom
        return tagger

    def joined(self) -> list[WordTags]:
        found = iter(self.found)
        return [join(text.windows, list(islice(found, len(text.windows)))) for text in self.texts]

    def notices(self) -> list[Notice]:
        counts = {
            "truncated": sum(text.truncated for text in self.texts),
            "windowed": sum(len(text.windows) > 1 for text in self.texts),
        }
        return [
            Notice(code, f"{n:,} of {len(self.texts):,} inputs did not fit, and were {code}.")
            for code, n in counts.items()
            if n
        ]

    async def build(self, reply: Callable[[], Result]) -> Result:
        """Make a large reply on a thread, so that it does not hold up the event loop."""
        return await off_loop(work_of(text.words.text for text in self.texts), reply)


async def tag(runtime: Runtime, request: TagRequest) -> TagReply:
    tagged = await tag_words(runtime, request.model, request.inputs, request.overflow)

    def reply() -> TagReply:
        results, size = [], 0
        for text, tags in zip(tagged.texts, tagged.joined(), strict=True):
            found = list(tagged.tagger.spans(text.words, tags))
            size += sum(SPAN_BYTES + len(one.span.label) for one in found)
            runtime.settings.enforce("max_reply_bytes", size, param="inputs")
            spans = [
                TaggedSpan(
                    **one.span._asdict(),
                    text=text.words.text[one.span.start : one.span.end],
                    prob=one.prob,
                )
                for one in found
            ]
            results.append(
                Tagging(spans=spans, truncated=text.truncated, windowed=len(text.windows) > 1)
            )
        return TagReply(results=results, **tagged.served.reply_fields(tagged.notices()))

    return await tagged.build(reply)


async def tag_words(
    runtime: Runtime,
    model: str,
    inputs: str | list[str],
    overflow: Overflow = "window",
    *,
    rule: WordRule | None = None,
    aggregation: Aggregation = "first",
) -> Tagged:
    """`rule` replaces the model's own way to divide a text into words."""
    texts = [text for text, _ in read_inputs(inputs, runtime.settings)]
    served = await runtime.model(model, "tag")
    tagger: Tagger = served.loaded.custom

    def prepare() -> list[WindowedWords]:
        return _fitted(tagger.words(texts, rule), tagger.max_tokens, overflow)

    small = work_of(texts) <= INLINE_CHARACTERS
    fitted = prepare() if small else await runtime.batcher.prepare(prepare)
    windows = [window for text in fitted for window in text.windows]
    function = tagger.window_tagger(aggregation)
    return Tagged(served, fitted, await runtime.map(function, windows, encoder=tagger.transformer))


def _fitted(texts: Sequence[Words], limit: int, overflow: Overflow) -> list[WindowedWords]:
    fitted = []
    for index, words in enumerate(texts):
        too_long = len(words.ids) > limit
        if too_long and overflow == "error":
            param = f"inputs[{index}]" if len(texts) > 1 else "inputs"
            raise InvalidError(
                f"{param} is {len(words.ids):,} tokens long, and this model reads at most "
                f'{limit:,}. Shorten it, or set overflow to "window".',
                code="context_length_exceeded",
                param=param,
            )
        truncated = too_long and overflow == "truncate"
        words = words.beginning(limit) if truncated else words
        fitted.append(WindowedWords(words, list(windows_of(words, limit)), truncated))
    return fitted
