"""The bodies of Hugging Face's inference tasks."""

from typing import Annotated, Literal

from pydantic import ConfigDict, Field, model_validator

from headwater.schemas.base import Reply, Request, examples
from headwater.schemas.text import Inputs, Texts

Label = Annotated[str, Field(min_length=1, max_length=1000)]


class _Lenient(Request):
    model_config = ConfigDict(extra="ignore")


class ClassificationParameters(_Lenient):
    top_k: int | None = Field(None, ge=1, le=1_000_000)
    """All labels by default."""
    function_to_apply: Literal["sigmoid", "softmax", "none"] | None = None
    """By default, what transformers' pipeline applies to this model."""
    truncation: bool | None = None
    """Truncate a text that is too long for the model, in place of refusing it."""
    max_length: int | None = Field(None, ge=1)
    """Truncate to this many tokens, unless `truncation` is false."""
    add_special_tokens: Literal[True] = True
    """`false` would change the scores, so it is refused and not ignored."""


class ClassificationTask(_Lenient):
    model_config = examples({"inputs": "A joy from start to finish.", "parameters": {"top_k": 2}})

    inputs: Inputs
    parameters: ClassificationParameters = ClassificationParameters()


class TokenClassificationParameters(_Lenient):
    aggregation_strategy: Literal["none", "simple", "first", "average", "max"] = "first"
    """How tokens are grouped, as in transformers' pipeline. `first` gives the spans of /v1/tag."""
    ignore_labels: list[Label] = Field(["O"], max_length=1000)
    """Labels to leave out of the reply."""


class TokenClassificationTask(_Lenient):
    model_config = examples({"inputs": "Ada Lovelace lived in London."})

    inputs: Texts
    parameters: TokenClassificationParameters = TokenClassificationParameters()


class FillMaskParameters(_Lenient):
    top_k: int = Field(5, ge=1, le=1000)
    targets: list[Label] | None = Field(None, min_length=1, max_length=256)


class FillMaskTask(_Lenient):
    model_config = examples({"inputs": "Paris is the [MASK] of France."})

    inputs: Texts
    parameters: FillMaskParameters = FillMaskParameters()


class FeatureExtractionTask(_Lenient):
    model_config = examples({"inputs": ["A fine day.", "A parking fine."], "normalize": True})

    inputs: Texts
    normalize: bool | None = None
    truncate: bool | None = None
    dimensions: int | None = Field(None, ge=1, le=65536)
    # Each of these would change the numbers, so other values are refused and not ignored.
    truncation_direction: Literal["right", "Right"] | None = None
    encoding_format: Literal["float"] | None = None
    prompt_name: None = None
    prompt: None = None

    @model_validator(mode="before")
    @classmethod
    def _lift_parameters(cls, body: object) -> object:
        """Some clients nest the options under `parameters`, as for the other tasks."""
        if isinstance(body, dict) and isinstance(nested := body.get("parameters"), dict):
            return {"truncate": nested.get("truncation")} | nested | body
        return body


class ZeroShotParameters(_Lenient):
    candidate_labels: list[Label] = Field(min_length=1, max_length=1000)
    multi_label: bool = False
    hypothesis_template: str = Field("This example is {}.", max_length=1000)
    """`{}` stands for the label."""
    truncation: bool = False
    """Truncate a text that is too long for the model. The hypothesis is always kept whole."""


class ZeroShotTask(_Lenient):
    model_config = examples(
        {
            "inputs": "The striker scored in the last minute.",
            "parameters": {
                "candidate_labels": ["sport", "politics"],
                "hypothesis_template": "This is about {}.",
            },
        }
    )

    inputs: Texts
    parameters: ZeroShotParameters


class ScoredLabel(Reply):
    label: str
    score: float


class TokenEntity(Reply):
    entity_group: str | None = None
    """A span's label. With `aggregation_strategy: none`, `entity` and `index` take its place."""
    entity: str | None = None
    """A token's tag, such as `B-PER`."""
    index: int | None = None
    """A token's position among the text's tokens."""
    score: float
    """The mean probability of its tags."""
    word: str
    """Its text, which for an imported model is decoded from its tokens."""
    start: int
    """The offset of its first character."""
    end: int
    """The offset just after its last character."""


class FilledMask(Reply):
    score: float
    sequence: str
    token: int
    """The id of the token, or of a target's first piece. `score` covers every piece."""
    token_str: str
