"""Completions' prompts, and the pieces of their choices, in OpenAI's terms."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from headwater.errors import InvalidError
from headwater.language_models.causal_runner import CausalRunner
from headwater.schemas.completions import Choice, CompletionRequest, Logprobs
from headwater_models.language.generation import Step, Transcript
from headwater_models.language.lexicon import Lexicon
from headwater_models.language.measures import Measures
from headwater_models.language.prompts import Prompt
from headwater_models.transformer.tokens import Tokens

# OpenAI's stand-in for the log of 0, which JSON cannot hold and which clients add up.
IMPOSSIBLE = -9999.0


@dataclass(frozen=True)
class Opening:
    """A prompt, and the text that its tokens' offsets index."""

    prompt: Prompt
    text: str


def read_prompts(
    reader: CausalRunner, prompts: Iterable[str | list[int]], request: CompletionRequest
) -> list[Opening]:
    bos = reader.model.framing.expects_start if request.bos is None else request.bos
    # The last token to be generated is never read.
    after = max(0, request.max_tokens - 1)
    context = reader.model.context
    openings = []
    for given in prompts:
        if isinstance(given, str) or not given:
            text = given if isinstance(given, str) else ""
            prompt = reader.prompt(text, bos=bos)
        else:
            reader.check_ids(given, "prompt")
            text, tokens = _decoded(given, reader.lexicon)
            prompt = Prompt((), tokens)
        if len(prompt) + after > context and (request.overflow == "error" or after >= context):
            raise InvalidError(
                f"The prompt has {len(prompt):,} tokens and max_tokens is {request.max_tokens:,}, "
                f"but this model's context is {context:,}. Lower max_tokens, shorten the prompt, "
                "or set overflow to keep its end.",
                code="context_length_exceeded",
                param="prompt" if len(prompt) > context else "max_tokens",
            )
        fitted = prompt.apply_overflow(context, request.overflow, param="prompt", after=after)
        openings.append(Opening(fitted, text))
    return openings


def echoed(
    opening: Opening, measures: Measures, reader: CausalRunner, request: CompletionRequest
) -> Choice:
    """The prompt as a choice's first piece. `measures` covers all that was read but the first."""
    prompt, lexicon = opening.prompt, reader.lexicon
    logprobs = None
    if request.logprobs is not None:
        logprobs = Logprobs(tokens=[], token_logprobs=[], top_logprobs=[], text_offset=[])
        rows = measures.logprob.tolist(), measures.top_ids.tolist(), measures.top_logprobs.tolist()
        for index, id_ in enumerate(prompt.tokens.ids if request.echo else []):
            row, offset = len(prompt.start) + index - 1, prompt.tokens.offsets[index][0]
            # Clients count on a null first entry, unless they asked for the start token.
            if row < 0 or (index == 0 and not request.bos):
                _append(logprobs, lexicon, id_, None, {}, offset)
            else:
                top = dict(zip(rows[1][row], rows[2][row], strict=True))
                _append(logprobs, lexicon, id_, rows[0][row], top, offset)
    return Choice(
        index=0,
        text=opening.text if request.echo else "",
        logprobs=logprobs,
        finish_reason=None if request.max_tokens else "length",
    )


def generated(
    index: int, step: Step, opening: Opening, lexicon: Lexicon, request: CompletionRequest
) -> Choice:
    logprobs = None
    if request.logprobs is not None:
        logprobs = Logprobs(tokens=[], token_logprobs=[], top_logprobs=[], text_offset=[])
        _append(logprobs, lexicon, step.id, step.logprob, step.top, len(opening.text) + step.offset)
    return Choice(index=index, text=step.text, logprobs=logprobs, finish_reason=step.finish)


def _append(
    logprobs: Logprobs,
    lexicon: Lexicon,
    id_: int,
    logprob: float | None,
    top: Mapping[int, float],
    offset: int,
) -> None:
    logprobs.tokens.append(lexicon.names[id_])
    logprobs.text_offset.append(offset)
    if logprob is None:
        logprobs.token_logprobs.append(None)
        logprobs.top_logprobs.append(None)
        return
    # lm-eval tests greediness by equality, so the chosen token has one value in both places.
    listed = {**top, id_: logprob}
    named = {lexicon.names[token]: max(value, IMPOSSIBLE) for token, value in listed.items()}
    logprobs.token_logprobs.append(max(logprob, IMPOSSIBLE))
    logprobs.top_logprobs.append(named)


def _decoded(ids: list[int], lexicon: Lexicon) -> tuple[str, Tokens]:
    transcript = Transcript()
    parts, offsets = [], []
    for index, id_ in enumerate(ids, 1):
        start = transcript.length
        parts.append(transcript.add(lexicon.pieces[id_], final=index == len(ids)))
        offsets.append((start, transcript.length))
    return "".join(parts), Tokens(ids, None, offsets, [0] * len(ids))
