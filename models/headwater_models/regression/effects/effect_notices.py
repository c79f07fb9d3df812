"""What a reader of effects may not expect."""

from collections.abc import Iterator

from headwater_models.notices import Notice
from headwater_models.regression.design.terms import listing
from headwater_models.regression.effects.derivatives import has_steps
from headwater_models.regression.effects.grid import axis_of
from headwater_models.regression.effects.plan import EffectPlan
from headwater_models.regression.effects.records import Effects


def effect_notices(plan: EffectPlan, result: Effects) -> Iterator[Notice]:
    model, outcome = plan.model, plan.model.outcome
    if lost := sum(effect.estimate is None for effect in result.results):
        yield Notice(
            "not_estimable",
            f"{lost:,} of {len(result.results):,} cannot be estimated: they rest on a combination "
            "of levels that never occurred, on a collinear predictor, or on an infinite slope. "
            "Use `by` or `at` to keep to the combinations that occurred.",
        )
    if result.test is None:
        yield Notice(
            "no_standard_errors",
            "This fit has no standard errors, as with a `penalty` or after `selection`, so its "
            "effects have no intervals or p-values.",
        )
    if outside := [name for name in plan.options.at if _extrapolates(plan, name)]:
        yield Notice("extrapolation", f"`at` is outside the fitted range of {listing(outside)}.")
    transformed = outcome.family.linear and outcome.specification.response.transform
    if result.kind == "slopes":
        if transformed:
            yield Notice("transformed_response", f"The slopes are of {result.quantity}.")
        if steps := [name for name in result.variable if has_steps(plan.predictor.encoding, name)]:
            yield Notice(
                "step_function",
                f"A slope leaves out any jump that a comparison makes in {listing(steps)}. For "
                "that, set `kind` to contrasts, with a value on each side in `at`.",
            )
        return
    if result.scale == "link" and (transformed or not outcome.family.linear):
        message = f"These are on the scale of the model: {result.quantity}."
        yield Notice("link_scale", f"{message} For the response's own, set `scale` to response.")
    if model.groups and plan.back_transform:
        yield Notice("average_group", "These are for a group whose effects are 0.")
    terms = ({c for factor in term for c in factor.sources} for term in outcome.specification.terms)
    partners = {column for term in terms if not term.isdisjoint(result.variable) for column in term}
    partners -= set(plan.options.at)
    if hidden := [name for name in (*result.averaged_over, *result.held) if name in partners]:
        yield Notice(
            "interaction",
            f"The effect of {listing(result.variable)} depends on {listing(hidden)}. To see how, "
            "name that in `by`.",
        )


def _extrapolates(plan: EffectPlan, column: str) -> bool:
    summary = plan.model.description and plan.model.description.numbers.get(column)
    numbers = axis_of(plan.model, plan.options, column).numbers
    return bool(summary and (min(numbers) < summary.low or max(numbers) > summary.high))
