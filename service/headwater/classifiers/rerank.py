"""Orders documents by their relevance to a query, with a classifier of pairs."""

import re
from dataclasses import replace

import numpy as np
from scipy.special import expit

from headwater.classifiers.classify import class_outputs, describe, overflow_notices
from headwater.engine.runtime import Runtime
from headwater.engine.threads import off_loop, work_of
from headwater.errors import InvalidError
from headwater.schemas.rerank import RerankReply, RerankRequest, RerankResult
from headwater.tables.table import quoted
from headwater_models.classifier.description import Description
from headwater_models.transformer.tokenizer import Tokenizer

# The label that means relevant, by the label beside it.
_RELEVANT = {"0": "1", "label_0": "label_1", "false": "true", "no": "yes", "irrelevant": "relevant"}


async def rerank(runtime: Runtime, request: RerankRequest) -> RerankReply:
    documents = _texts(request)
    settings, query = runtime.settings, request.query
    settings.enforce("max_inputs", len(documents), param="documents")
    settings.enforce("max_characters", len(query) + max(map(len, documents)), param="documents")
    settings.enforce("max_body_bytes", len(query) * len(documents), param="query")  # it is repeated
    served = await runtime.model(request.model, "classify")
    description = describe(served.loaded)
    if served.loaded.custom and not description.pairs:
        raise InvalidError(
            f"Model {served.version.name!r} was trained on single texts. Reranking needs a "
            "cross-encoder, or a classifier trained with `text_pair_column`.",
            code="pair_mismatch",
            param="model",
        )
    column = _relevant_column(description, request.label)
    read = documents
    if limit := request.max_tokens_per_doc:
        read = await off_loop(work_of(documents), _first_tokens, served.tokenizer, documents, limit)
    overflow = request.overflow or ("window" if served.loaded.custom else "truncate")
    pairs = [(query, text) for text in read]
    prediction = await class_outputs(runtime, served, pairs, overflow, param="documents")
    shortened = zip(prediction.truncated, read, documents, strict=True)
    prediction = replace(prediction, truncated=[cut or a != b for cut, a, b in shortened])
    scores = prediction.scores[:, column]
    order = np.argsort(-scores, kind="stable")[: request.top_n].tolist()
    scores = expit(scores) if description.task == "numeric" else scores
    objects = [{"text": one} if isinstance(one, str) else one for one in request.documents]
    results = [
        RerankResult(
            index=at,
            relevance_score=scores[at],
            truncated=prediction.truncated[at],
            document=objects[at] if request.return_documents else None,
        )
        for at in order
    ]
    return RerankReply(results=results, **served.reply_fields(overflow_notices(prediction)))


def _texts(request: RerankRequest) -> list[str]:
    fields = request.rank_fields or ["text"]
    for at, document in enumerate(request.documents):
        for field in fields:
            if isinstance(document, dict) and not isinstance(document.get(field), str):
                raise InvalidError(
                    f"documents[{at}] has no text in {quoted([field])}. Name its fields in "
                    "`rank_fields`, or send texts.",
                    param="rank_fields",
                )
    return [
        one if isinstance(one, str) else "\n".join(one[field] for field in fields)
        for one in request.documents
    ]


def _first_tokens(tokenizer: Tokenizer, texts: list[str], limit: int) -> list[str]:
    encoded = (tokenizer.encode(text, special=False) for text in texts)
    return [
        text[: tokens.offsets[limit - 1][1]] if len(tokens) > limit else text
        for text, tokens in zip(texts, encoded, strict=True)
    ]


def _relevant_column(description: Description, label: str | None) -> int:
    """Which output scores relevance. A pair such as `no` and `yes` needs no `label`."""
    labels = description.labels
    if label in labels:
        return labels.index(label)
    if label is None and len(labels) <= 1:
        return 0
    if label is None and len(labels) == 2:
        names = [name.casefold() for name in labels]
        for at, (own, other) in enumerate([names, names[::-1]]):
            if _RELEVANT.get(other) == own or re.fullmatch(f"no[nt][-_ ]?{re.escape(own)}", other):
                return at
    advice = f"Set it to one of {quoted(labels)}." if labels else "This model has no labels."
    raise InvalidError(
        f"`label` must say which label means relevant. {advice}",
        code="unknown_label",
        param="label",
    )
