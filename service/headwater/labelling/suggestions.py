"""Serves POST /v1/models/{name}/suggestions."""

from functools import partial

import numpy as np
from starlette.concurrency import run_in_threadpool

from headwater.classifiers.classify import class_outputs
from headwater.engine.runtime import Runtime
from headwater.labelling.classes import Labelled
from headwater.labelling.mislabeled import mislabeled
from headwater.labelling.picks import Pick, Picks
from headwater.labelling.pool_job import PoolRequest, PoolSpec
from headwater.labelling.sources import Source
from headwater.labelling.unlabelled import from_dataset, from_traffic
from headwater.labelling.vectors import Embedder
from headwater.schemas.labelling import Suggestion, SuggestionRequest, Suggestions
from headwater_models.classifier.inference.verdicts import Verdicts
from headwater_models.duplicates import copy_key
from headwater_models.notices import Notice

# The most that is embedded while the caller waits.
INLINE_TEXTS = 25_000
INLINE_CHARACTERS = 4_000_000
SHOWN_LABELS = 5


async def suggest(
    runtime: Runtime, name: str, request: SuggestionRequest
) -> Suggestions | PoolSpec:
    """The suggestions, or the job that must first embed a large pool."""
    model = await run_in_threadpool(Labelled.resolve, runtime.storage, name)
    embedder = Embedder(runtime, await runtime.model(model.version.key, "classify"))
    if request.traffic:
        picks = await from_traffic(embedder, model, request)
        return await _reply(embedder, model, request, picks, None)

    source = await run_in_threadpool(Source.open, embedder, model, request)
    if source and (missing := await run_in_threadpool(embedder.missing_parts, source.texts)):
        texts, pool = source.texts, source.texts.pool
        share = len(missing) / len(texts.parts)
        if share * len(texts.order) > INLINE_TEXTS or share * texts.characters > INLINE_CHARACTERS:
            columns = {"text_column": pool.text_column, "text_pair_column": pool.text_pair_column}
            job = PoolRequest(model=model.version.key, dataset=pool.dataset, **columns)
            return PoolSpec(pool=pool.id, request=job)
        await embedder.embed_pool(texts)
    if request.mislabeled or source is None:
        picks = await mislabeled(embedder, model, request, source)
    else:
        picks = await run_in_threadpool(from_dataset, embedder, model, request, source)
    dataset = source.texts.pool.dataset if source else None
    return await _reply(embedder, model, request, picks, dataset)


async def _reply(
    embedder: Embedder,
    model: Labelled,
    request: SuggestionRequest,
    found: Picks,
    dataset: str | None,
) -> Suggestions:
    """The guesses are computed afresh, so that they are those of /v1/classify."""
    runtime, served, picks = embedder.runtime, embedder.served, found.picks
    shown = {"dataset": dataset, "remaining": found.remaining}
    if not picks:
        notice = Notice("nothing_to_suggest", found.if_none)
        return Suggestions(results=[], **shown, **served.reply_fields([notice]))
    texts = [pick.text for pick in picks]
    size = sum(len(text) + len(pair or "") for text, pair in texts)
    runtime.settings.enforce("max_reply_bytes", size, param="count")
    if request.mislabeled:
        scores = np.array([pick.scores for pick in picks])
    else:
        scores = (await class_outputs(runtime, served, texts, "window")).scores

    def finish() -> Suggestions:
        reasons = {copy_key(pick.text): pick.reason for pick in picks}
        offer = partial(runtime.storage.suggestions.offer, again=request.mislabeled)
        offer(model.name, reasons, dataset, request.labeller)
        chosen = Verdicts.of(embedder.description, scores).chosen.tolist()
        results = list(map(partial(_suggestion, model), picks, scores.tolist(), chosen))
        return Suggestions(results=results, **shown, **served.reply_fields())

    return await run_in_threadpool(finish)


def _suggestion(model: Labelled, pick: Pick, scores: list[float], chosen: list[bool]) -> Suggestion:
    order = sorted(range(len(scores)), key=lambda at: -scores[at])
    return Suggestion(
        row=pick.row,
        text=pick.text[0],
        text_pair=pick.text[1],
        label=model.classes[order[0]],
        prob=scores[order[0]],
        probs={model.classes[at]: scores[at] for at in order[:SHOWN_LABELS]},
        labels=[model.classes[at] for at in order if chosen[at]] if model.multi_label else None,
        reason=pick.reason,
        given=None if pick.given is None else list(pick.given),
        prediction_id=pick.prediction_id,
    )
