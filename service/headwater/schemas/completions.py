"""OpenAI's completions."""

from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, StrictInt, model_validator

from headwater.schemas.base import ModelRef, Reply, Request, examples
from headwater.schemas.text import Overflow
from headwater_models.notices import Notice

TokenId = Annotated[StrictInt, Field(ge=0, lt=2**31)]
Stop = Annotated[str, Field(max_length=1000)]
FinishReason = Literal["stop", "length"]


class StreamOptions(Request):
    model_config = ConfigDict(extra="ignore")

    include_usage: bool | None = False


class CompletionRequest(Request):
    """Null stands for a field's default.

    Another server's generation option, such as `min_p`, is refused unless its value turns it off.
    So is a misspelled field. Any other unknown field is ignored, and a notice names it.
    """

    model_config = ConfigDict(extra="allow") | examples(
        {"model": "gpt2", "prompt": "Once upon a time", "max_tokens": 8, "seed": 1}
    )

    model: ModelRef = "gpt2"
    prompt: str | list[str] | list[TokenId] | list[list[TokenId]] = ""
    """Token ids are read exactly as given, unless `bos` is true."""
    max_tokens: int = Field(16, ge=0, le=32768)
    temperature: float = Field(1.0, ge=0, le=100)
    top_p: float = Field(1.0, ge=0, le=1)
    top_k: int | None = Field(None, ge=1, le=1_000_000)
    n: int = Field(1, ge=1, le=128)
    seed: int | None = Field(None, ge=-(2**63), lt=2**64)
    stop: Stop | Annotated[list[Stop], Field(max_length=256)] = []
    logprobs: int | None = Field(None, ge=0, le=100)
    """List this many of the likeliest tokens at each step: the model's own, before any sampling."""
    echo: bool = False
    logit_bias: dict[
        Annotated[str, Field(pattern=r"^[0-9]{1,9}$")], Annotated[float, Field(ge=-100, le=100)]
    ] = Field({}, max_length=10_000)
    presence_penalty: float = Field(0.0, ge=-2, le=2)
    frequency_penalty: float = Field(0.0, ge=-2, le=2)
    stream: bool = False
    stream_options: StreamOptions = StreamOptions()
    best_of: int | None = Field(None, ge=1, le=128)
    """Not supported, unless it equals `n`."""
    suffix: str | None = None
    """Not supported."""
    user: str | None = None
    bos: bool | None = None
    """Whether to add a start token. By default, only to a text that lacks it, and only if the
    model was trained with one."""
    overflow: Overflow = "error"
    """`truncate` and `window` both keep as much of a prompt's end as leaves room to generate."""

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, body: Any) -> Any:
        if not isinstance(body, dict):
            return body
        return {name: value for name, value in body.items() if value is not None}


class Logprobs(Reply):
    """Parallel lists, with one entry for each token."""

    tokens: list[str]
    token_logprobs: list[float | None]
    top_logprobs: list[dict[str, float] | None]
    text_offset: list[int]
    """In the prompt followed by the completion."""

    @classmethod
    def empty(cls) -> "Logprobs":
        return cls(tokens=[], token_logprobs=[], top_logprobs=[], text_offset=[])

    def extend(self, more: "Logprobs") -> None:
        for name, entries in vars(self).items():
            entries.extend(getattr(more, name))


class Choice(Reply):
    index: int
    """`prompt_index * n + j` for a prompt's `j`th completion."""
    text: str
    logprobs: Logprobs | None
    finish_reason: FinishReason | None


class Usage(Reply):
    prompt_tokens: int
    completion_tokens: int
    total_tokens: int


class Completion(Reply):
    """A whole reply, or one event of a stream."""

    id: str
    object: Literal["text_completion"] = "text_completion"
    created: int
    model: str
    system_fingerprint: str
    """The model's version, hub revision and precision, and Headwater's version."""
    choices: list[Choice]
    usage: Usage | None = None
    notices: list[Notice] = []
