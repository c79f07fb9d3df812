"""What a masked model would put in a text's gaps."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from headwater.engine.runtime import Runtime
from headwater.engine.threads import off_loop, work_of
from headwater.language_models.causal_runner import lexicon_of, lots
from headwater.schemas.fill_mask import FilledText, Filling, FillMaskReply, FillMaskRequest, Mask
from headwater.schemas.text import read_inputs
from headwater_models.language.gaps import Gap, GappedText, Targets, find_gaps, is_spelling
from headwater_models.language.lexicon import Lexicon
from headwater_models.language.masked import Cloze, ClozeReader, reveal
from headwater_models.language.measures import Measures, Question

FILLING_BYTES = 130  # as JSON, without its text


@dataclass(frozen=True)
class _Answers:
    mask: Measures
    pieces: dict[int, float]
    """The log-probability of each target of several tokens, by its index."""


async def fill_mask(runtime: Runtime, request: FillMaskRequest) -> FillMaskReply:
    pairs = read_inputs(request.inputs, runtime.settings)
    served = await runtime.model(request.model, "fill_mask")
    tokenizer, lexicon = served.tokenizer, await lexicon_of(served)
    names = request.targets or []

    def encode() -> tuple[Targets, list[GappedText]]:
        targets = Targets.of(tokenizer, names)
        return targets, find_gaps(tokenizer, pairs, targets.longest, request.overflow)

    characters = work_of(pairs)
    targets, texts = await off_loop(characters + sum(map(len, names)), encode)
    gaps = [gap for text in texts for gap in text.gaps]
    fillings = min(request.top_k, lexicon.size) + len(names)
    size = sum((fillings + 1) * (FILLING_BYTES + len(gap.text)) for gap in gaps)
    runtime.settings.enforce("max_reply_bytes", size, param="top_k")

    answers: dict[Gap, _Answers] = {}
    read = ClozeReader(served.transformer.network)
    for lot in lots(_clozes(gaps, targets, request.top_k), lambda item: len(item[2])):
        measures = await runtime.map(read, [cloze for _, _, cloze in lot])
        for (gap, index, _), measured in zip(lot, measures, strict=True):
            if index is None:
                answers[gap] = _Answers(measured, defaultdict(float))
            else:
                answers[gap].pieces[index] += float(measured.logprob[0])

    def results() -> list[FilledText]:
        return [
            FilledText(
                masks=[_mask(gap, answers[gap], targets, lexicon, request) for gap in text.gaps],
                truncated=text.truncated,
                windowed=text.windowed,
            )
            for text in texts
        ]

    return FillMaskReply(**served.reply_fields(), results=await off_loop(size // 10, results))


def _clozes(gaps: list[Gap], targets: Targets, top: int) -> Iterator[tuple[Gap, int | None, Cloze]]:
    """One pass for a mask's own distribution, and one for each piece of each longer target."""
    for gap in gaps:
        spellings = targets.spelt(gap)
        segment, position = gap.view()
        named = [ids[0] for ids in spellings]
        question = Question([segment.ids[position]], spread=True, top=top, named=named)
        yield gap, None, Cloze(segment, position, question)
        for index, ids in enumerate(spellings):
            if len(ids) > 1:
                yield from ((gap, index, cloze) for cloze in reveal(segment, position, ids))


def _mask(
    gap: Gap, answers: _Answers, targets: Targets, lexicon: Lexicon, request: FillMaskRequest
) -> Mask:
    def filling(ids: list[int], name: str, logprob: float) -> Filling:
        spelt = len(ids) == 1 and (name == lexicon.names[ids[0]] or is_spelling(name))
        return Filling(
            id=ids[0] if len(ids) == 1 else None,
            ids=ids,
            token=name,
            prob=math.exp(logprob),
            logprob=logprob,
            sequence=gap.with_piece(lexicon.pieces[ids[0]]) if spelt else gap.with_text(name),
        )

    measured = answers.mask
    best = zip(measured.top_ids[0].tolist(), measured.top_logprobs[0].tolist(), strict=True)
    named = zip(targets.spelt(gap), request.targets or [], measured.named[0].tolist(), strict=True)
    scored = [
        filling(ids, name, answers.pieces.get(index, first))
        for index, (ids, name, first) in enumerate(named)
    ]
    return Mask(
        start=gap.start,
        end=gap.end,
        segment=gap.part,
        entropy_bits=float(measured.entropy_bits[0]),
        top=[filling([id_], lexicon.names[id_], logprob) for id_, logprob in best],
        targets=None if request.targets is None else scored,
    )
