"""Says how a loaded model runs here: its path and its precision, each with the reason."""

from headwater.engine.loaded import LoadedModel
from headwater.schemas.models import Execution
from headwater_models.transformer.forward import PackedNetwork


def describe_execution(loaded: LoadedModel, setting: str, low_precision: bool) -> Execution:
    """`setting` is the server's precision, and `low_precision` is the model's kind's."""
    if (model := loaded.transformer) is None:
        return Execution(
            path="other",
            path_reason="It is not a transformer.",
            precision_reason="Only transformers have lower precisions.",
        )
    if not isinstance(model.network, PackedNetwork):
        return Execution(
            path="transformers",
            path_reason=f"The tuned path does not implement {model.untuned}.",
            precision_reason="A model that runs in transformers is always fp32.",
        )
    attention = "CUDA's variable-length kernel, wherever a batch allows it."
    if failure := model.network.ragged_failure:
        attention = f"One call for each length. The variable-length kernel is not used: {failure}."
    return Execution(
        path="tuned",
        path_reason=f"The tuned path covers the {model.config.model_type} family.",
        precision_reason=_precision_reason(loaded, setting, low_precision),
        attention=attention,
        kernels=list(model.kernels),
    )


def _precision_reason(loaded: LoadedModel, setting: str, low_precision: bool) -> str:
    if raised := [one.message for one in loaded.notices if one.code == "precision_raised"]:
        return raised[0]
    if loaded.probes:
        probe = loaded.probes[-1]
        return (
            f"The server's precision is {setting}, and in {probe.precision} the model differed "
            f"from fp32 by {probe.mean:.3g}, against a tolerance of {probe.tolerance:g}."
        )
    if setting != "auto":
        return f"The server's precision is {setting}."
    if not low_precision:
        return "The server's precision is auto, which keeps this kind of model in fp32."
    return "The server's precision is auto, and this hardware has no faster half precision."
