"""Encodes a completion's prompts, and builds its choices in OpenAI's format."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from headwater.errors import InvalidError
from headwater.language_models.causal_runner import CausalRunner
from headwater.schemas.completions import Choice, CompletionRequest, Logprobs
from headwater_models.language.generation import Detokenizer, Step
from headwater_models.language.logprobs import TokenScores
from headwater_models.language.prompts import Prompt, add_special_tokens
from headwater_models.language.token_table import TokenTable
from headwater_models.transformer.tokens import Tokens

# OpenAI's stand-in for the log of 0, which JSON cannot hold and which clients add up.
IMPOSSIBLE = -9999.0

_Entry = tuple[int, float | None, Mapping[int, float], int]  # id, logprob, top tokens, offset


@dataclass(frozen=True)
class CompletionPrompt:
    """A prompt, and the text that its tokens' offsets index."""

    prompt: Prompt
    text: str


def encode_prompts(
    runner: CausalRunner, prompts: Iterable[str | list[int]], request: CompletionRequest
) -> list[CompletionPrompt]:
    special = runner.model.special_tokens
    bos = request.bos if special.adds_start else bool(request.bos)
    # The last generated token is never fed back, so it needs no place in the context.
    after = max(0, request.max_tokens - 1)
    context = runner.model.context
    as_given = replace(special, separator=())  # ids get a start token only if `bos` is true
    encoded_prompts = []
    for given in prompts:
        if isinstance(given, str) or not given:
            text = given if isinstance(given, str) else ""
            prompt = runner.prompt(text, bos=bos)
        else:
            runner.check_ids(given, "prompt")
            text, tokens = _decoded(given, runner.token_table)
            prompt = add_special_tokens(tokens, as_given, bos=bool(request.bos))
        if len(prompt) + after > context and (request.overflow == "error" or after >= context):
            raise InvalidError(
                f"The prompt has {len(prompt):,} tokens and max_tokens is {request.max_tokens:,}, "
                f"but this model's context is {context:,}. Lower max_tokens, shorten the prompt, "
                "or set overflow to keep its end.",
                code="context_length_exceeded",
                param="prompt" if len(prompt) > context else "max_tokens",
            )
        kept = prompt.apply_overflow(context, request.overflow, param="prompt", after=after)
        encoded_prompts.append(CompletionPrompt(kept, text))
    return encoded_prompts


def echoed(
    encoded: CompletionPrompt, scores: TokenScores, runner: CausalRunner, request: CompletionRequest
) -> Choice:
    """The echoed prompt, as a choice's first chunk. `scores` starts at the second input id."""
    prompt, entries = encoded.prompt, list[_Entry]()
    if request.logprobs is not None and request.echo:
        rows = scores.logprob.tolist(), scores.top_ids.tolist(), scores.top_logprobs.tolist()
        for index, id_ in enumerate(prompt.tokens.ids):
            row, offset = len(prompt.start) + index - 1, prompt.tokens.offsets[index][0]
            # Clients count on a null first entry, unless they asked for the start token.
            if row < 0 or (index == 0 and not request.bos):
                entries.append((id_, None, {}, offset))
            else:
                top = dict(zip(rows[1][row], rows[2][row], strict=True))
                entries.append((id_, rows[0][row], top, offset))
    return Choice(
        index=0,
        text=encoded.text if request.echo else "",
        logprobs=None if request.logprobs is None else _logprobs(entries, runner.token_table),
        finish_reason=None if request.max_tokens else "length",
    )


def generated(
    index: int, step: Step, text_length: int, table: TokenTable, with_logprobs: bool
) -> Choice:
    entry = (step.id, step.logprob, step.top, text_length + step.offset)
    logprobs = _logprobs([entry], table) if with_logprobs else None
    return Choice(index=index, text=step.text, logprobs=logprobs, finish_reason=step.finish)


def _logprobs(entries: Iterable[_Entry], table: TokenTable) -> Logprobs:
    lists = Logprobs.empty()
    for id_, logprob, top, offset in entries:
        lists.tokens.append(table.names[id_])
        lists.text_offset.append(offset)
        # lm-eval tests greediness by equality, so the chosen token has one value in both places.
        listed = {} if logprob is None else {**top, id_: logprob}
        named = {table.names[token]: max(value, IMPOSSIBLE) for token, value in listed.items()}
        lists.token_logprobs.append(named.get(table.names[id_]))
        lists.top_logprobs.append(named or None)
    return lists


def _decoded(ids: list[int], table: TokenTable) -> tuple[str, Tokens]:
    detokenizer = Detokenizer()
    parts, offsets = [], []
    for index, id_ in enumerate(ids, 1):
        start = detokenizer.length
        parts.append(detokenizer.add(table.pieces[id_], final=index == len(ids)))
        offsets.append((start, detokenizer.length))
    return "".join(parts), Tokens(ids, None, offsets, [0] * len(ids))
