"""The registry: models, their versions, and importing from the hub."""

from typing import Any, Literal

from pydantic import Field

from headwater.schemas.base import ModelName, Reply, Request, examples
from headwater_models.notices import Notice
from headwater_models.transformer.comparison import PrecisionProbe
from headwater_models.transformer.kernel_choice import KernelChoice

HUB_ID = r"[A-Za-z0-9][A-Za-z0-9._-]{0,95}(/[A-Za-z0-9][A-Za-z0-9._-]{0,95})?"


class Version(Reply):
    version: int
    live: bool
    created: int
    """Seconds since 1970; 0 for a built-in or a `--model` flag."""
    revision: str | None
    """The hub's commit, or a hash of a folder's weights."""
    metrics: dict[str, Any] | None
    record: dict[str, Any]
    """How it was made: options, data hash, base and Headwater's version."""


class Execution(Reply):
    path: Literal["tuned", "transformers", "other"]
    """Headwater's own forward pass; the slower one of transformers; or, if it is no transformer,
    neither."""
    path_reason: str
    precision_reason: str
    attention: str | None = None
    """On the tuned path, how a batch's attention is computed."""
    kernels: list[KernelChoice] = []
    """On the tuned path, the kernel that each shape of linear layer runs on, and why."""


class Model(Reply):
    id: str
    object: Literal["model"] = "model"
    owned_by: str = "headwater"
    created: int
    kind: str | None
    """classifier, causal_lm, masked_lm, encoder or regression. Null while not yet known."""
    method: str | None = None
    """How a model that was trained here was made, such as `ngram`, `lstm`, `mlp` or `cnn`."""
    version: int
    """The live version."""
    origin: Literal["built_in", "flag", "stored"]
    source: str | None
    """The hub id, for a model that came from the hub."""
    revision: str | None
    metrics: dict[str, Any] | None
    loaded: bool
    """Whether this replica holds it in memory."""
    precision: str | None
    """The precision that it is loaded in."""
    probes: list[PrecisionProbe] = []
    """How each lower precision that was tried compared with fp32."""
    download: float | None = None
    """From 0 to 1 while this replica downloads it."""
    error: str | None
    """Why this replica refuses it."""
    notices: list[Notice] = []


class ModelDetail(Model):
    execution: Execution | None = None
    """How this replica runs it, and why. Null until it is `loaded`, which any request does."""
    versions: list[Version]


class ModelList(Reply):
    object: Literal["list"] = "list"
    data: list[Model]


class PromoteRequest(Request):
    model_config = examples({"version": 1})

    version: int = Field(ge=1, le=2**31 - 1)


class DeletedVersions(Reply):
    id: str
    deleted: list[int]
    """The versions that are gone."""


class ImportRequest(Request):
    model_config = examples({"name": "distilgpt2", "source": "distilbert/distilgpt2"})

    name: ModelName
    source: str = Field(pattern=f"^{HUB_ID}$")
    """A hub id that the server's `HEADWATER_IMPORT_ALLOW` admits."""
    revision: str | None = Field(None, pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$")
    """A commit, tag or branch. By default, `main`."""
    promote: Literal["always", "never"] = "always"
    """Whether it goes live if the name has a live version already."""
    encoder_only: bool = False
    """Import the encoder of a model whose head or decoder Headwater cannot run, such as T5.
    Such a model is otherwise refused. It also drops a tagger's head, and changes no other model."""
