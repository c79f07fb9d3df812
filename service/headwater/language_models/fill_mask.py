"""Predicts the masked tokens of a text."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from headwater.engine.runtime import Runtime
from headwater.engine.threads import off_loop, work_of
from headwater.language_models.causal_runner import CHUNK_TOKENS, token_table_of
from headwater.schemas.fill_mask import FilledText, Filling, FillMaskReply, FillMaskRequest, Mask
from headwater.schemas.text import read_inputs
from headwater_models.batching import chunk_by_cost
from headwater_models.language.fill_mask import MaskedText, MaskSlot, Targets, find_masks
from headwater_models.language.logprobs import LogprobParams, TokenScores
from headwater_models.language.masked import MaskedInput, MaskedRunner, unmask_left_to_right
from headwater_models.language.token_table import TokenTable, is_vocabulary_piece

FILLING_BYTES = 130  # as JSON, without its text


@dataclass(frozen=True)
class _MaskScores:
    mask: TokenScores
    pieces: dict[int, float]
    """The log-probability of each target of several tokens, by its index."""


async def fill_mask(runtime: Runtime, request: FillMaskRequest) -> FillMaskReply:
    pairs = read_inputs(request.inputs, runtime.settings)
    served = await runtime.model(request.model, "fill_mask")
    tokenizer, table = served.tokenizer, await token_table_of(served)
    names = request.targets

    def encode() -> tuple[Targets, list[MaskedText]]:
        targets = Targets.of(tokenizer, names or [])
        return targets, find_masks(tokenizer, pairs, targets.longest, request.overflow)

    characters = work_of(pairs)
    targets, texts = await off_loop(characters + sum(map(len, names or [])), encode)
    slots = [slot for text in texts for slot in text.slots]
    fillings = min(request.top_k, table.size) + len(names or [])
    size = sum((fillings + 1) * (FILLING_BYTES + len(slot.text)) for slot in slots)
    runtime.settings.enforce("max_reply_bytes", size, param="top_k")

    found: dict[MaskSlot, _MaskScores] = {}
    runner = MaskedRunner(served.transformer.network)
    inputs = _masked_inputs(slots, targets, request.top_k)
    for chunk in chunk_by_cost(inputs, lambda item: len(item[2]), CHUNK_TOKENS):
        batch_scores = await runtime.map(
            runner, [item for _, _, item in chunk], encoder=served.transformer
        )
        for (slot, index, _), scores in zip(chunk, batch_scores, strict=True):
            if index is None:
                found[slot] = _MaskScores(scores, defaultdict(float))
            else:
                found[slot].pieces[index] += float(scores.logprob[0])

    def results() -> list[FilledText]:
        return [
            FilledText(
                masks=[_mask(slot, found[slot], targets, table, names) for slot in text.slots],
                truncated=text.truncated,
                windowed=text.windowed,
            )
            for text in texts
        ]

    return FillMaskReply(**served.reply_fields(), results=await off_loop(size // 10, results))


def _masked_inputs(
    slots: list[MaskSlot], targets: Targets, top: int
) -> Iterator[tuple[MaskSlot, int | None, MaskedInput]]:
    """One input for each mask, and one for each token of each multi-token target."""
    for slot in slots:
        target_ids = targets.ids_for(slot)
        segment, position = slot.sequence.around(slot.index)
        params = LogprobParams([segment.ids[position]], rank_and_entropy=True, top=top)
        first_tokens = replace(params, selected=[ids[0] for ids in target_ids])
        yield slot, None, MaskedInput(segment, position, first_tokens)
        for index, ids in enumerate(target_ids):
            for item in unmask_left_to_right(segment, position, ids) if len(ids) > 1 else ():
                yield slot, index, item


def _mask(
    slot: MaskSlot, found: _MaskScores, targets: Targets, table: TokenTable, names: list[str] | None
) -> Mask:
    def filling(ids: list[int], name: str, logprob: float) -> Filling:
        is_piece = len(ids) == 1 and (name == table.names[ids[0]] or is_vocabulary_piece(name))
        return Filling(
            id=ids[0] if len(ids) == 1 else None,
            ids=ids,
            token=name,
            prob=math.exp(logprob),
            logprob=logprob,
            sequence=slot.with_piece(table.pieces[ids[0]]) if is_piece else slot.with_text(name),
        )

    scores = found.mask
    best = zip(scores.top_ids[0].tolist(), scores.top_logprobs[0].tolist(), strict=True)
    named = zip(targets.ids_for(slot), names or [], scores.selected[0].tolist(), strict=True)
    scored = [
        filling(ids, name, found.pieces.get(index, first))
        for index, (ids, name, first) in enumerate(named)
    ]
    return Mask(
        start=slot.start,
        end=slot.end,
        segment=slot.part,
        entropy_bits=float(scores.entropy_bits[0]),
        top=[filling([id_], table.names[id_], logprob) for id_, logprob in best],
        targets=None if names is None else scored,
    )
