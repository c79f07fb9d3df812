"""What attention and token embeddings share: a text's tokens, and how they are shown."""

from collections.abc import Sequence
from typing import Any

from headwater.engine.loaded import ServedModel
from headwater.errors import InvalidError
from headwater.schemas.text import Pair
from headwater_models.inspection.selection import Level
from headwater_models.inspection.units import Unit, token_units, word_units
from headwater_models.language.decoder import Decoder
from headwater_models.language.lexicon import token_text
from headwater_models.transformer.tokens import Tokens

# A float32 in JSON at its longest, as in "-0.000012345678,".
JSON_NUMBER_BYTES = 16


def encode(served: ServedModel, texts: Sequence[Pair], *, bos: bool) -> list[Tokens]:
    """Texts as the model's other routes give them to it, however long."""
    model = served.transformer
    if model.kind != "causal_lm":
        return model.tokenizer.encode_all(texts)
    plain = model.tokenizer.encode_all(texts, special=False)
    if not bos:
        return plain
    start = Decoder.of(model, served.loaded.card).framing.start
    if start is None:
        raise InvalidError("This model has no start token. Send `bos: false`.", param="bos")
    return [
        Tokens([start, *one.ids], None, [(0, 0), *one.offsets], [None, *one.parts]) for one in plain
    ]


def split(tokens: Tokens, text: Pair, level: Level) -> list[Unit]:
    return word_units(tokens, [text[0], text[1] or ""]) if level == "word" else token_units(tokens)


def spell(served: ServedModel, tokens: Tokens, text: Pair, unit: Unit, level: Level) -> str:
    """A word as the caller wrote it, or a token as the vocabulary has it."""
    if level == "word" and unit.segment is not None:
        return (text[unit.segment] or "")[unit.start : unit.end]
    return token_text(served.tokenizer, tokens.ids[unit.rows.start])


def place(unit: Unit) -> dict[str, Any]:
    return {
        "start": unit.start,
        "end": unit.end,
        "special": unit.segment is None,
        "segment": unit.segment or 0,
    }


def from_start(index: int, count: int, param: str) -> int:
    """An index that may count from the end, counted from 0."""
    if not -count <= index < count:
        raise InvalidError(
            f"`{param}` runs from 0 to {count - 1} in this model, or from -{count} to -1 counted "
            f"from the end, and {index} is outside that.",
            code="out_of_range",
            param=param,
        )
    return index % count
