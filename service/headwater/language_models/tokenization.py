"""A model's vocabulary, and a text's tokens."""

from headwater.engine.runtime import Runtime
from headwater.engine.threads import off_loop, work_of
from headwater.language_models.causal_runner import token_table_of
from headwater.schemas.text import read_inputs
from headwater.schemas.tokens import (
    TextToken,
    Tokenized,
    TokenizeReply,
    TokenizeRequest,
    VocabularyReply,
)
from headwater_models.language.token_table import TokenTable
from headwater_models.transformer.tokens import Tokens

TOKEN_BYTES = 120  # as JSON


async def tokenize(runtime: Runtime, request: TokenizeRequest) -> TokenizeReply:
    pairs = read_inputs(request.inputs, runtime.settings)
    served = await runtime.model(request.model)
    table = await token_table_of(served)

    def results() -> list[Tokenized]:
        encoded = served.tokenizer.encode_all(pairs, special=request.special_tokens)
        size = TOKEN_BYTES * sum(map(len, encoded))
        runtime.settings.enforce("max_reply_bytes", size, param="inputs")
        # Validating a long list would hold the GIL throughout.
        return [Tokenized.model_construct(count=len(t), tokens=_listed(t, table)) for t in encoded]

    characters = work_of(pairs)
    return TokenizeReply(**served.reply_fields(), results=await off_loop(characters, results))


async def vocabulary(runtime: Runtime, model: str) -> VocabularyReply:
    served = await runtime.model(model)
    table = await token_table_of(served)
    return VocabularyReply(
        **served.reply_fields(),
        size=table.size,
        context=served.tokenizer.context,
        tokens=table.names[: table.size],
        special_ids=sorted(table.special_ids),
    )


def _listed(tokens: Tokens, table: TokenTable) -> list[TextToken]:
    return [
        TextToken(*table.describe(id_), start, end, part is None, part or 0)
        for id_, (start, end), part in zip(tokens.ids, tokens.offsets, tokens.parts, strict=True)
    ]
