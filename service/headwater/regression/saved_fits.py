"""Stores a fit as a version, and reads stored fits' replies."""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from headwater.errors import InvalidError
from headwater.regression.kind import REGRESSION
from headwater.regression.loading import load_reply
from headwater.regression.promotion import NewFit
from headwater.schemas.regressions import (
    RegressionPromotion,
    RegressionReply,
    RegressionRequest,
    ReportReply,
    ReportRequest,
)
from headwater.storage.catalog import Catalog
from headwater.storage.model_version import ModelVersion
from headwater.storage.registry import Verdict
from headwater.versions.promotion import decide
from headwater.versions.reports import FIT
from headwater_models.notices import Notice
from headwater_models.regression import model as models
from headwater_models.regression.model import Model
from headwater_models.regression.reports import report

# Takes a name, a kind, a folder, and a function that gives the record and whether it goes live.
Publish = Callable[[str, str, Path, Callable[[], Verdict]], ModelVersion]


def store(
    catalog: Catalog,
    publish: Publish,
    request: RegressionRequest,
    reply: RegressionReply,
    model: Model,
    sha256: str | None,
) -> RegressionReply:
    """Store a fit as a new version of `request.name`. Blocks."""
    for notice in reply.notices:
        if notice.code in ("separation", "diverged"):
            raise InvalidError(
                f"Nothing was stored. {notice.message} Leave out `name` to see the fit.",
                code=notice.code,
                param="name",
            )
    record = {  # `order` may name classes that no prediction shows, so it is left out
        "family": reply.family,
        "formula": reply.formula,
        "metrics": metrics(reply),
        "options": request.model_dump(
            mode="json", exclude={"rows", "order"}, exclude_defaults=True
        ),
        "dataset": request.dataset,
        "dataset_sha256": sha256,
    }
    name, new = str(request.name), NewFit(model, reply.converged)

    def decide_promotion() -> Verdict:
        promotion = decide(REGRESSION, new, catalog, name, request.promote)
        return record | {"promotion": promotion}, promotion["promoted"]

    with TemporaryDirectory() as scratch:
        models.save(model, folder := Path(scratch))
        (folder / FIT).write_text(reply.model_dump_json(exclude={"report"}), encoding="utf-8")
        return _with_version(reply, publish(name, REGRESSION.name, folder, decide_promotion))


def _with_version(reply: RegressionReply, version: ModelVersion) -> RegressionReply:
    fields: dict[str, Any] = {"model": version.name, "version": version.version}
    if "promotion" in version.record:  # release 0.1.1 recorded none
        fields["promotion"] = promotion = RegressionPromotion(**version.record["promotion"])
        if promotion.policy == "if_better" and not promotion.promoted:
            message = f"{version.key} was stored, but did not go live. {promotion.reason}"
            fields["notices"] = [*reply.notices, Notice("not_promoted", message)]
    return reply.model_copy(update=fields)


def metrics(reply: RegressionReply) -> dict[str, Any]:
    names = {"n", "r_squared", "pseudo_r_squared", "residual_sd", "log_likelihood", "aic", "bic"}
    names |= {"r_squared_marginal", "r_squared_conditional"}
    figures = reply.model_dump(include=names, exclude_none=True)
    if reply.validation:
        held_out = reply.validation.held_out
        figures["held_out"] = held_out.model_dump(exclude={"roc"}, exclude_none=True)
    return figures


def resolve(catalog: Catalog, reference: str, param: str = "model") -> ModelVersion:
    version = catalog.resolve(reference, param=param)
    if version.kind != REGRESSION.name:
        raise InvalidError(
            f"Model {version.name!r} is not a regression. This route needs a fit stored by "
            "POST /v1/regressions with a `name`. GET /v1/models gives each model's kind.",
            code="wrong_model_kind",
            param=param,
        )
    return version


def read_fit(catalog: Catalog, version: ModelVersion) -> RegressionReply:
    folder = catalog.folder(version)
    reply = load_reply(folder)
    if "inputs" not in reply.model_fields_set:  # stored by 0.1.x
        inputs = models.load(folder).outcome.specification.inputs
        reply = reply.model_copy(update={"inputs": inputs})
    return _with_version(reply, version)


def tabulate(catalog: Catalog, request: ReportRequest) -> ReportReply:
    titled = zip(request.titles or request.models, request.models, strict=True)
    versions = {title: resolve(catalog, name, "models") for title, name in titled}
    fits = {name: read_fit(catalog, version) for name, version in versions.items()}
    table = report(fits, request.format, request.digits, request.rename, request.caption)
    return ReportReply(format=request.format, report=table)
