"""A tagger's answers in the form of transformers' token-classification pipeline."""

from collections.abc import Iterator
from typing import Any

from headwater.engine.runtime import Runtime
from headwater.schemas.base import ModelReply
from headwater.schemas.huggingface import TokenClassificationTask
from headwater.taggers.tag import SPAN_BYTES, tag_words
from headwater_models.tagger.model import Aggregation, Tagger
from headwater_models.tagger.windows import WordTags
from headwater_models.tagger.words import Words, each_token
from headwater_models.transformer.tokenizer import Tokenizer

_AGGREGATIONS: dict[str, Aggregation] = {"first": "first", "average": "average", "max": "max"}


async def find_entities(
    runtime: Runtime, model: str, task: TokenClassificationTask
) -> tuple[list[Any], ModelReply]:
    strategy, ignored = task.parameters.aggregation_strategy, task.parameters.ignore_labels
    tagged = await tag_words(
        runtime,
        model,
        task.inputs,
        rule=None if strategy in _AGGREGATIONS else each_token,
        aggregation=_AGGREGATIONS.get(strategy, "first"),
    )

    def body() -> list[Any]:
        size = 0
        answers: list[list[dict[str, Any]]] = []
        for text, tags in zip(tagged.texts, tagged.joined(), strict=True):
            answers.append(list(entities(tagged.tagger, text.words, tags, strategy, ignored)))
            size += SPAN_BYTES * len(answers[-1])
            runtime.settings.enforce("max_reply_bytes", size, param="inputs")
        return answers[0] if isinstance(task.inputs, str) else answers

    return await tagged.build(body), ModelReply(**tagged.served.reply_fields(tagged.notices()))


def entities(
    tagger: Tagger, words: Words, tagged: WordTags, strategy: str, ignored: list[str]
) -> Iterator[dict[str, Any]]:
    if strategy == "none":
        return _tokens(tagger, words, tagged, ignored)
    return _groups(tagger, words, tagged, ignored, by_word=strategy in _AGGREGATIONS)


def _tokens(
    tagger: Tagger, words: Words, tagged: WordTags, ignored: list[str]
) -> Iterator[dict[str, Any]]:
    for at, tag, prob in zip(words.firsts, tagged.tags, tagged.probs, strict=True):
        if tag not in ignored:
            word, (start, end) = _piece(tagger.transformer.tokenizer, words, at), words.offsets[at]
            yield {
                "entity": tag,
                "score": prob,
                "index": at,
                "word": word,
                "start": start,
                "end": end,
            }


def _groups(
    tagger: Tagger, words: Words, tagged: WordTags, ignored: list[str], *, by_word: bool
) -> Iterator[dict[str, Any]]:
    tokenizer = tagger.transformer.tokenizer
    decoder = tokenizer.backend.decoder
    decode = " ".join if decoder is None else decoder.decode
    for found in tagger.spans(words, tagged, ignored):
        start, end, label = found.span
        # A trained tagger's tokenizer drops the text's spacing, so decoding could not restore it.
        word = words.text[start:end]
        if not tagger.trained:
            each = (words.tokens(at, at + 1) for at in found.words)
            pieces = ([_piece(tokenizer, words, at) for at in tokens] for tokens in each)
            word = decode([decode(one) if by_word else one[0] for one in pieces])
        yield {"entity_group": label, "score": found.prob, "word": word, "start": start, "end": end}


def _piece(tokenizer: Tokenizer, words: Words, at: int) -> str:
    if words.ids[at] == tokenizer.unknown_id:
        return words.text[slice(*words.offsets[at])]
    return tokenizer.piece(words.ids[at])
