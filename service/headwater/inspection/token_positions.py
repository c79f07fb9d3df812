"""Tokenizing and describing positions, for attention and token embeddings."""

from collections.abc import Sequence
from typing import Any

from headwater.engine.loaded import ServedModel
from headwater.errors import InvalidError
from headwater.schemas.text import Pair
from headwater_models.inspection.selection import Level
from headwater_models.inspection.units import Unit, token_units, word_units
from headwater_models.language.decoder import Decoder
from headwater_models.language.token_table import token_text
from headwater_models.transformer.tokens import Tokens

# A float32 in JSON at its longest, as in "-0.000012345678,".
JSON_NUMBER_BYTES = 16


def encode(served: ServedModel, texts: Sequence[Pair], *, bos: bool | None) -> list[Tokens]:
    """Tokenize as the model's other routes do, without truncating."""
    model = served.transformer
    if model.kind != "causal_lm":
        return model.tokenizer.encode_all(texts)
    plain = model.tokenizer.encode_all(texts, special=False)
    if bos is False:
        return plain
    start = Decoder.of(model, served.loaded.card).special_tokens.start
    if start is None:
        raise InvalidError("This model has no start token. Send `bos: false`.", param="bos")
    return [
        one
        if bos is None and one.ids[:1] == [start]
        else Tokens([start, *one.ids], None, [(0, 0), *one.offsets], [None, *one.parts])
        for one in plain
    ]


def describe_units(
    served: ServedModel, tokens: Tokens, text: Pair, level: Level
) -> tuple[list[Unit], list[str]]:
    """The tokens or words, and their texts: a word as written, a token as in the vocabulary."""
    sides = [text[0], text[1] or ""]
    units = word_units(tokens, sides) if level == "word" else token_units(tokens)
    return units, [
        sides[unit.segment][unit.start : unit.end]
        if level == "word" and unit.segment is not None
        else token_text(served.tokenizer, tokens.ids[unit.rows.start])
        for unit in units
    ]


def position_fields(unit: Unit) -> dict[str, Any]:
    special, segment = unit.segment is None, unit.segment or 0
    return {"start": unit.start, "end": unit.end, "special": special, "segment": segment}
