"""A model's vocabulary, and a text's tokens."""

from headwater.engine.runtime import Runtime
from headwater.engine.threads import off_loop, work_of
from headwater.language_models.causal_runner import lexicon_of
from headwater.schemas.text import read_inputs
from headwater.schemas.tokens import (
    TextToken,
    Tokenized,
    TokenizeReply,
    TokenizeRequest,
    VocabularyReply,
)
from headwater_models.language.lexicon import Lexicon
from headwater_models.transformer.tokens import Tokens

TOKEN_BYTES = 120  # as JSON


async def tokenize(runtime: Runtime, request: TokenizeRequest) -> TokenizeReply:
    pairs = read_inputs(request.inputs, runtime.settings)
    served = await runtime.model(request.model)
    lexicon = await lexicon_of(served)

    def results() -> list[Tokenized]:
        encoded = served.tokenizer.encode_all(pairs, special=request.special_tokens)
        size = TOKEN_BYTES * sum(map(len, encoded))
        runtime.settings.enforce("max_reply_bytes", size, param="inputs")
        return [Tokenized(count=len(one), tokens=_listed(one, lexicon)) for one in encoded]

    characters = work_of(pairs)
    return TokenizeReply(**served.reply_fields(), results=await off_loop(characters, results))


async def vocabulary(runtime: Runtime, model: str) -> VocabularyReply:
    served = await runtime.model(model)
    lexicon = await lexicon_of(served)
    return VocabularyReply(
        **served.reply_fields(),
        size=lexicon.size,
        context=served.tokenizer.context,
        tokens=lexicon.names[: lexicon.size],
        special_ids=sorted(lexicon.special_ids),
    )


def _listed(tokens: Tokens, lexicon: Lexicon) -> list[TextToken]:
    return [
        TextToken(*lexicon.describe(id_), start, end, part is None, part or 0)
        for id_, (start, end), part in zip(tokens.ids, tokens.offsets, tokens.parts, strict=True)
    ]
