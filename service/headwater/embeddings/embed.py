"""One vector for each text, as sentence-transformers would give it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray

from headwater.engine.loading import load_error
from headwater.engine.runtime import Runtime
from headwater.errors import InvalidError
from headwater.schemas.base import ModelReply
from headwater_models.classifier.inference.head import pool_windows
from headwater_models.notices import Notice
from headwater_models.transformer.files import unsupported
from headwater_models.transformer.kinds import Overflow
from headwater_models.transformer.pooling import Pooler


@dataclass(frozen=True)
class Embedded:
    vectors: NDArray[np.float32]
    """(texts, width)"""
    tokens: int
    cut: list[int]
    """The indices of the texts that were truncated or windowed."""
    answered: ModelReply


async def embed(
    runtime: Runtime,
    model: str,
    texts: Sequence[str],
    *,
    overflow: Overflow = "error",
    normalize: bool | None = None,
    dimensions: int | None = None,
    param: str = "inputs",
    number_bytes: float = 0,
) -> Embedded:
    """`number_bytes` is the size of one number in the reply, for checking `max_reply_bytes`."""
    served = await runtime.model(model)
    transformer = served.transformer
    pooling = transformer.pooling
    if pooling.unsupported:
        cause = unsupported(
            f"This sentence-transformers model uses {pooling.unsupported}. Headwater does not "
            "support that, so it cannot give the model's sentence embeddings."
        )
        raise load_error(served.version, cause)
    width = pooling.output_width(transformer.network.geometry.width)
    kept = dimensions or min(pooling.dimensions or width, width)
    notices = [_shortened(kept, width)] if dimensions and kept != width else []
    runtime.settings.enforce("max_reply_bytes", len(texts) * kept * number_bytes, param=param)
    encoded = await runtime.tokenize(
        transformer.sentence_tokenizer, texts, overflow, param=param, offsets=False
    )
    windows = [window for text in encoded for window in text.windows]
    # Normalise last, after windows are averaged and dimensions dropped.
    pooler = Pooler(transformer.network, replace(pooling, normalize=False))
    rows = torch.stack(await runtime.map(pooler, windows, encoder=transformer))
    lengths = [len(window) for window in windows]
    whole = pool_windows(rows, lengths, [len(text.windows) for text in encoded]).numpy()

    vectors = np.ascontiguousarray(whole[:, :kept])
    if pooling.normalize if normalize is None else normalize:
        # sentence-transformers applies a model's own `truncate_dim` after its Normalize module.
        measured = vectors if dimensions or normalize else whole
        vectors /= np.maximum(np.linalg.norm(measured, axis=1, keepdims=True), 1e-12)
    if cut := [index for index, text in enumerate(encoded) if text.truncated or text.windowed]:
        code = "windowed" if overflow == "window" else "truncated"
        more = f" and {len(cut) - 10:,} more" if len(cut) > 10 else ""
        message = f"Inputs {cut[:10]}{more} did not fit the model and were {code}."
        notices.append(Notice(code, message))
    return Embedded(vectors, sum(lengths), cut, ModelReply(**served.reply_fields(notices)))


def _shortened(dimensions: int, width: int) -> Notice:
    if dimensions > width:
        raise InvalidError(
            f"This model's vectors have {width:,} dimensions, not {dimensions:,}. Ask for no more.",
            code="out_of_range",
            param="dimensions",
        )
    return Notice(
        "dimensions_dropped",
        f"The first {dimensions:,} of {width:,} dimensions were kept. Only a model trained for "
        "this (a Matryoshka model) puts the most useful ones first.",
    )
