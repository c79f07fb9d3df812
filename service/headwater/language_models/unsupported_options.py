"""Refuses the completion options that would change the result but are not implemented."""

from difflib import get_close_matches
from typing import Any

from headwater.errors import InvalidError
from headwater.schemas.completions import CompletionRequest

# The generation options of OpenAI's chat API, vLLM, transformers, TGI and llama.cpp, grouped by the
# value at which each has no effect. Null, and an empty list or text, never has one.
_OFF_AT: list[tuple[object, str]] = [
    (
        1,
        "repetition_penalty repeat_penalty encoder_repetition_penalty length_penalty typical_p "
        "tfs_z num_beams num_beam_groups num_return_sequences guidance_scale",
    ),
    (
        0,  # or false
        "min_p top_a top_h min_tokens min_new_tokens min_length no_repeat_ngram_size ignore_eos "
        "use_beam_search early_stopping diversity_penalty penalty_alpha epsilon_cutoff eta_cutoff "
        "mirostat dry_multiplier xtc_probability dynatemp_range include_stop_str_in_output "
        "return_full_text return_tokens_as_token_ids return_token_ids top_logprobs top_n_tokens "
        "n_probs token_healing watermark",
    ),
    (True, "skip_special_tokens"),
    ({"type": "text"}, "response_format"),
    (
        None,
        "max_new_tokens max_completion_tokens max_output_tokens max_length max_time n_predict "
        "num_predict stop_token_ids stop_sequences stop_strings stop_regex eos_token_id "
        "bos_token_id forced_eos_token_id forced_bos_token_id bad_words bad_words_ids "
        "force_words_ids allowed_token_ids suppress_tokens begin_suppress_tokens sequence_bias "
        "logits_processors prompt_logprobs prompt_embeds truncate truncate_prompt_tokens grammar "
        "json_schema regex structured_outputs guided_json guided_regex guided_choice "
        "guided_grammar messages tools functions input inputs parameters extra_body "
        "generation_config sampling_params",
    ),
]
_INSTEAD = {
    **dict.fromkeys(
        ["max_new_tokens", "max_completion_tokens", "max_output_tokens", "max_length"], "max_tokens"
    ),
    **dict.fromkeys(["stop_token_ids", "stop_sequences", "stop_strings"], "stop"),
    **dict.fromkeys(["repetition_penalty", "repeat_penalty"], "frequency_penalty"),
    **dict.fromkeys(["messages", "input", "inputs"], "prompt"),
    **dict.fromkeys(["ignore_eos", "bad_words_ids", "suppress_tokens"], "logit_bias"),
    **dict.fromkeys(["truncate", "truncate_prompt_tokens"], "overflow"),
    **dict.fromkeys(["top_logprobs", "prompt_logprobs"], "logprobs"),
    "do_sample": "temperature",
    "add_special_tokens": "bos",
}
MAX_UNKNOWN_FIELDS = 100


def refuse_unsupported(request: CompletionRequest) -> None:
    """Other unknown fields, such as a client's tracing metadata, are accepted."""
    off = {name: value for value, names in _OFF_AT for name in names.split()} | {
        "suffix": None,
        "best_of": request.n,
        "do_sample": request.temperature > 0,
        "add_special_tokens": request.bos is not False,
    }
    extra = request.model_extra or {}
    if len(extra) > MAX_UNKNOWN_FIELDS:
        raise _unsupported(next(iter(extra)), None)
    given: dict[str, Any] = {"suffix": request.suffix, "best_of": request.best_of, **extra}
    for name, value in given.items():
        if name in off:
            if value not in (off[name], None, "", [], {}):
                raise _unsupported(name, _INSTEAD.get(name))
        elif typos := get_close_matches(name[:40].lower(), CompletionRequest.model_fields, 1, 0.8):
            raise _unsupported(name, typos[0])


def _unsupported(name: str, instead: str | None) -> InvalidError:
    advice = f"Leave it out, or use `{instead}`." if instead else "Leave it out."
    message = f"`{name[:40]}` is not supported. {advice}"
    return InvalidError(message, code="unsupported_parameter", param=name[:40])
