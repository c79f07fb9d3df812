"""The bodies of Hugging Face's inference tasks."""

from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from headwater.schemas.base import Reply, Request, examples
from headwater.schemas.text import Inputs, Texts

Label = Annotated[str, Field(min_length=1, max_length=1000)]


class _Lenient(Request):
    model_config = ConfigDict(extra="ignore")


class ClassificationParameters(_Lenient):
    top_k: int | None = Field(None, ge=1, le=1_000_000)
    """All labels by default."""
    function_to_apply: Literal["sigmoid", "softmax", "none"] | None = None
    truncation: bool = False


class ClassificationTask(_Lenient):
    model_config = examples({"inputs": "A joy from start to finish.", "parameters": {"top_k": 2}})

    inputs: Inputs
    parameters: ClassificationParameters = ClassificationParameters()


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


class ZeroShotParameters(_Lenient):
    candidate_labels: list[Label] = Field(min_length=1, max_length=1000)
    multi_label: bool = False
    hypothesis_template: str = Field("This example is {}.", max_length=1000)
    """`{}` stands for the label."""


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


class FilledMask(Reply):
    score: float
    sequence: str
    token: int
    """The id of the token, or of a target's first piece. `score` covers every piece."""
    token_str: str
