"""Embeds a regression's text columns with a served encoder."""

from dataclasses import replace

import numpy as np

from headwater.embeddings.embed import embed
from headwater.engine.runtime import Runtime
from headwater.regression.fit_plan import check_memory
from headwater.regression.sample_reader import LoadedSample
from headwater_models.notices import Notice
from headwater_models.regression.model import TextEncoder

BATCH = 512


async def embed_texts(
    runtime: Runtime, model: str, loaded: LoadedSample
) -> tuple[LoadedSample, TextEncoder | None]:
    """Add the texts' vectors to the sample, embedding each distinct text once. Missing is NaN."""
    sample, texts = loaded.sample, loaded.texts
    if not texts:
        return loaded, None
    served = await runtime.model(model)
    version, width = served.version, served.transformer.network.geometry.width
    vectors, notices = {}, list(loaded.notices)
    for name, cells in texts.items():
        check_memory(8 * len(cells) * width * len(texts), runtime.settings)
        rows_of: dict[str, list[int]] = {}
        for row, text in zip(sample.rows.tolist(), cells.gather(sample.rows), strict=True):
            if text is not None:
                rows_of.setdefault(text, []).append(row)
        distinct, windowed = sorted(rows_of, key=len), 0
        runtime.settings.enforce("max_characters", max(map(len, distinct), default=0), param=name)
        vectors[name] = matrix = np.full((len(cells), width), np.nan, order="F")
        for start in range(0, len(distinct), BATCH):
            batch = distinct[start : start + BATCH]
            embedded = await embed(runtime, version.key, batch, overflow="window", param=name)
            windowed += len(embedded.cut)
            for text, vector in zip(batch, embedded.vectors, strict=True):
                matrix[rows_of[text]] = vector
        if windowed:
            message = f"{windowed:,} texts in {name} were too long, and were read in windows."
            notices.append(Notice("windowed", message))
    encoder = TextEncoder(version.name, version.version, version.source, version.revision)
    return replace(loaded, sample=replace(sample, vectors=vectors), notices=notices), encoder
