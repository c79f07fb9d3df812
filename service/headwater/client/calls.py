"""`Client`: one method for each route. Keyword arguments are the route's JSON fields."""

import uuid
from base64 import b64decode
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
import orjson
from pydantic import BaseModel
from safetensors.numpy import load

from headwater.client import frames, results
from headwater.client.connection import PART_INPUTS, encode, non_null
from headwater.client.display import Draw, Drawable
from headwater.client.erasures import ErasureCalls
from headwater.client.errors import APIError
from headwater.client.labelling import LabellingCalls
from headwater.client.monitoring import MonitoringCalls
from headwater.client.progress import download_progress
from headwater.client.push import PushCalls
from headwater.client.regression_results import (
    Comparison,
    Correlations,
    Effects,
    Predictions,
    Regression,
    Sweep,
)
from headwater.client.rerank import Reranking
from headwater.client.resources import Data, path_of
from headwater.client.taggers import Taggings
from headwater.client.team import TeamCalls
from headwater.schemas.base import ErrorDetail
from headwater.schemas.completions import Completion
from headwater.schemas.jobs import Job
from headwater.schemas.regressions import ReportReply, ReportRequest
from headwater.schemas.tokens import TokenizeReply, VocabularyReply
from headwater_models.regression.effects.records import EffectKind
from headwater_models.regression.reports import report

SAFEGUARDS = ("abstain_precision", "off_topic_rate", "target")
R = TypeVar("R", bound=BaseModel)
Fits = Regression | str | Sequence[Regression | str] | Mapping[str, Regression | str]
Inputs = Any
"""A text, or an iterable of texts or `(text, text_pair)`, or a frame with a `text` column."""


class Client(LabellingCalls, MonitoringCalls, TeamCalls, ErasureCalls, PushCalls):
    """A Headwater server. Calls that start a job wait for it, unless `wait=False`."""

    def fit(self, dataset: Data = None, formula: str | None = None, **fields: Any) -> Regression:
        fields = self._with_ids({"dataset": dataset, "formula": formula} | fields)
        key = {"Idempotency-Key": fields.pop("idempotency_key", None) or uuid.uuid4().hex}
        return self._call(Regression, "v1/regressions", fields, headers=key)

    def predict(self, model: str, rows: Any, **fields: Any) -> Predictions:
        """`rows` is a frame, a dictionary, or an iterable of dictionaries."""
        lists = {"rows": frames.as_rows(rows)}
        return self._split(Predictions, "v1/predict", {"model": model} | fields, lists)

    def compare(
        self, dataset: Data = None, models: Sequence[Any] = (), **fields: Any
    ) -> Comparison:
        """Each of `models` is a formula, or a dictionary with `response` and `predictors`."""
        terms = [{"formula": model} if isinstance(model, str) else model for model in models]
        fields = self._with_ids({"dataset": dataset, "models": terms} | fields)
        return self._call(Comparison, "v1/regressions/compare", fields)

    def sweep(self, dataset: Data = None, formula: str | None = None, **fields: Any) -> Sweep:
        fields = self._with_ids({"dataset": dataset, "formula": formula} | fields)
        return self._call(Sweep, "v1/regressions/sweep", fields)

    def correlations(self, dataset: Data = None, **fields: Any) -> Correlations:
        fields = self._with_ids({"dataset": dataset} | fields)
        return self._call(Correlations, "v1/correlations", fields)

    def effects(
        self,
        model: Regression | str,
        kind: EffectKind = "slopes",
        variable: str | Sequence[str] | None = None,
        **fields: Any,
    ) -> Effects:
        """Average slopes, marginal means or contrasts of a fit that was stored with a `name`."""
        body = {"model": _stored_name(model), "kind": kind, "variable": variable} | fields
        if body.get("rows") is not None:
            body["rows"] = frames.as_rows(body["rows"])
        return self._call(Effects, "v1/regressions/effects", self._with_ids(body))

    def regression(self, model: str) -> Regression:
        """A stored fit. Its picture is that of its average slopes."""
        fit = Regression.model_validate(self._connection.get(path_of("regressions", model)))
        return fit.drawn_by(
            self._drawing("v1/regressions/effects", {"model": _stored_name(fit), "kind": "slopes"})
        )

    def regression_table(self, models: Fits, **fields: Any) -> str:
        """Fits side by side, as text, Markdown or LaTeX. A dictionary's keys are their headings."""
        if isinstance(models, Mapping):
            models, fields = list(models.values()), {"titles": list(models)} | fields
        given = [models] if isinstance(models, str | Regression) else list(models)
        if all(isinstance(model, str) for model in given):
            return self._call(
                ReportReply, "v1/regressions/report", {"models": given} | fields
            ).report
        fits = [self.regression(model) if isinstance(model, str) else model for model in given]
        request = ReportRequest(models=[f"({n + 1})" for n in range(len(fits))], **non_null(fields))
        titled = dict(zip(request.titles or request.models, fits, strict=True))
        return report(titled, request.format, request.digits, request.rename, request.caption)

    def train_classifier(
        self, name: str, dataset: Data = None, *, wait: bool = True, **fields: Any
    ) -> Job:
        """With `labels`, the data set may have no labels, or be left out. None turns off a
        safeguard that would otherwise be kept from the live version."""
        nulls = [*SAFEGUARDS, "label_column"] if fields.get("labels") is not None else SAFEGUARDS
        body = {"name": name, "dataset": dataset} | fields
        return self._submit("v1/classifiers", body, wait, nulls)

    def retrain(self, name: str, *, wait: bool = True, **fields: Any) -> Job:
        """Train again with the live version's data and options, and all the labels so far.
        `fields` replace its options, and None is sent as null."""
        return self._submit(path_of("models", name) + "/retrain", fields, wait, list(fields))

    def train_language_model(
        self, name: str, dataset: Data, *, wait: bool = True, **fields: Any
    ) -> Job:
        return self._submit("v1/language-models", {"name": name, "dataset": dataset} | fields, wait)

    def train_tagger(self, name: str, dataset: Data, *, wait: bool = True, **fields: Any) -> Job:
        """`dataset` is a CoNLL file, or rows of text and spans."""
        return self._submit("v1/taggers", {"name": name, "dataset": dataset} | fields, wait)

    def evaluate(self, model: str, dataset: Data, *, wait: bool = True, **fields: Any) -> Job:
        return self._submit("v1/evaluations", {"model": model, "dataset": dataset} | fields, wait)

    def import_model(self, name: str, source: str, *, wait: bool = True, **fields: Any) -> Job:
        return self._submit("v1/models", {"name": name, "source": source} | fields, wait)

    def bulk(self, operation: str, dataset: Data, *, wait: bool = True, **fields: Any) -> Job:
        """`classify`, `tag`, `score` or `embed` a column. `result["dataset"]` is the new one."""
        return self._submit(f"v1/bulk/{operation}", {"dataset": dataset} | fields, wait)

    def classify(self, model: str, inputs: Inputs, **fields: Any) -> results.Classifications:
        body = {"model": model} | fields
        return self._texts(results.Classifications, "v1/classify", inputs, body)

    def tag(self, model: str, inputs: Inputs, **fields: Any) -> Taggings:
        texts = inputs["text"] if frames.is_frame(inputs) else inputs
        return self._texts(Taggings, "v1/tag", texts, {"model": model} | fields)

    def rerank(self, model: str, query: str, documents: Iterable[Any], **fields: Any) -> Reranking:
        body = {"model": model, "query": query, "documents": list(documents)} | fields
        return self._call(Reranking, "v1/rerank", body)

    def next_token(self, prompt: str = "", **fields: Any) -> results.NextToken:
        body = {"prompt": prompt} | fields
        return self._call(results.NextToken, "v1/next-token", body, binary=bool(body.get("full")))

    def score(self, inputs: Inputs, **fields: Any) -> results.Scores:
        lists = {"inputs": frames.as_inputs(inputs)}
        for name in ("context", "spans"):  # one for each input, so they are split with them
            if not isinstance(fields.get(name), str | None):
                lists[name] = list(fields.pop(name))
        return self._split(results.Scores, "v1/score", fields, lists)

    def rank(self, candidates: Sequence[str], **fields: Any) -> results.Ranking:
        return self._call(results.Ranking, "v1/rank", {"candidates": candidates} | fields)

    def fill_mask(self, inputs: Inputs, **fields: Any) -> results.Fillings:
        return self._texts(results.Fillings, "v1/fill-mask", inputs, fields)

    def tokenize(self, inputs: Inputs, **fields: Any) -> TokenizeReply:
        return self._texts(TokenizeReply, "v1/tokenize", inputs, fields)

    def vocabulary(self, model: str = "gpt2") -> VocabularyReply:
        path = path_of("models", model) + "/vocabulary"
        return VocabularyReply.model_validate(self._connection.get(path))

    def complete(self, prompt: Any, **fields: Any) -> Completion:
        return self._call(Completion, "v1/completions", {"prompt": prompt} | fields)

    def stream(self, prompt: Any, **fields: Any) -> Iterator[Completion]:
        """A completion's events as they arrive. Closing the iterator ends the generation."""
        content = encode({"prompt": prompt, "stream": True} | fields)
        with self._connection.open("POST", "v1/completions", content=content) as reply:
            rest = b""
            for chunk in reply.iter_bytes():  # not by lines: httpx breaks those at U+2028 too
                *events, rest = (rest + chunk).split(b"\n\n")
                for event in (orjson.loads(e[6:]) for e in events if e != b"data: [DONE]"):
                    if "error" in event:
                        error = ErrorDetail.model_validate(event["error"])
                        raise APIError(500, error, reply.headers.get("x-request-id"))
                    yield Completion.model_validate(event)

    def attention(
        self, text: str, text_pair: str | None = None, **fields: Any
    ) -> results.Attention:
        body = {"text": text, "text_pair": text_pair} | fields
        return self._call(results.Attention, "v1/attention", body, binary=True)

    def embed(self, inputs: Inputs, **fields: Any) -> results.Embeddings:
        items = frames.as_inputs(inputs)
        if any(isinstance(one, dict) and one.get("text_pair") for one in items):
            raise ValueError("Pairs cannot be embedded. Pass single texts, or a frame's column.")
        texts = [one["text"] if isinstance(one, dict) else one for one in items]
        body = fields | {"encoding_format": "base64"}
        parts = self._parts("v1/embeddings", body, {"input": texts})
        packed = [b64decode(row["embedding"]) for part in parts for row in part.pop("data")]
        vectors = np.frombuffer(bytearray().join(packed), "<f4").reshape(len(packed), -1)
        return results.Embeddings.model_validate(_merged(parts) | {"vectors": vectors})

    def token_embeddings(self, inputs: Inputs, **fields: Any) -> results.TokenEmbeddings:
        return self._texts(results.TokenEmbeddings, "v1/token-embeddings", inputs, fields)

    def neighbors(self, inputs: Inputs = None, **fields: Any) -> results.Neighbors:
        """Of each of `inputs`, or of the sum of `positive` less `negative`."""
        fields = self._with_ids(fields)
        if inputs is None:
            return self._call(results.Neighbors, "v1/neighbors", fields)
        return self._texts(results.Neighbors, "v1/neighbors", inputs, fields)

    def _call(
        self,
        cls: type[R],
        path: str,
        body: dict[str, Any],
        *,
        binary: bool = False,
        headers: Mapping[str, str] = {},
    ) -> R:
        with download_progress(self._connection.http, self._progress):
            accept = "application/octet-stream" if binary else "application/json"
            content = self._connection.post(path, body, {"Accept": accept, **headers}).content
        arrays = load(content) if binary else {}
        fields = orjson.loads(arrays.pop("json").tobytes() if binary else content)
        return self._result(cls, fields | arrays, path, body)

    def _texts(self, cls: type[R], path: str, inputs: Inputs, body: dict[str, Any]) -> R:
        return self._split(cls, path, body, {"inputs": frames.as_inputs(inputs)})

    def _split(
        self, cls: type[R], path: str, body: dict[str, Any], lists: dict[str, list[Any]]
    ) -> R:
        """Send long `lists` in several requests, and merge the replies."""
        return self._result(cls, _merged(self._parts(path, body, lists)), path, body | lists)

    def _parts(self, path: str, body: dict[str, Any], lists: dict[str, list[Any]]) -> list[Any]:
        total = len(next(iter(lists.values())))
        with download_progress(self._connection.http, self._progress) as bar:

            def advance(done: int) -> None:
                if total > PART_INPUTS:
                    bar.show(path.removeprefix("v1/"), done / total, f"{done:,} of {total:,}")

            return self._connection.post_in_parts(path, body, lists, advance)

    def _result(self, cls: type[R], reply: dict[str, Any], path: str, body: dict[str, Any]) -> R:
        result = cls.model_validate(reply)
        if isinstance(result, Drawable):
            redraw = body | {"name": None}  # drawing a fit must not store it a second time
            if path != "v1/regressions" and reply.get("version"):
                redraw["model"] = f"{reply['model']}@{reply['version']}"
            result.drawn_by(self._drawing(path, redraw))
        return result

    def _drawing(self, path: str, body: dict[str, Any]) -> Draw:
        post = self._connection.post
        return lambda accept, query: post(path, body, {"Accept": accept}, **query).content


def _stored_name(model: Regression | str) -> str:
    if isinstance(model, str):
        return model
    if model.model is None:
        raise ValueError("Effects are of a stored fit. Fit it with a `name`.")
    return f"{model.model}@{model.version}"


def _merged(parts: list[dict[str, Any]]) -> dict[str, Any]:
    notices = {(n["code"], n["message"]): n for part in parts for n in part["notices"]}
    merged = [result for part in parts for result in part.get("results", [])]
    return parts[0] | {"results": merged, "notices": list(notices.values())}
