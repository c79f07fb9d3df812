"""Adds a request's family and its options to a parsed model, or refuses those that conflict."""

from dataclasses import replace

from headwater.errors import InvalidError
from headwater.tables.table import Table
from headwater_models.regression.design.terms import (
    Specification,
    level_text,
)
from headwater_models.regression.families import FAMILIES, PROBIT_FAMILIES, families_that
from headwater_models.regression.options import (
    OutcomeOptions,
)


def with_family(table: Table, parsed: Specification, options: OutcomeOptions) -> Specification:
    for field, in_formula in (("exposure", parsed.exposure), ("trials", parsed.failures)):
        if getattr(options, field) and in_formula:
            raise _conflict(f"`{field}` is in the formula already. Leave it out.", field)
    order = [str(level_text(level)) for level in options.order or []]
    reference = level_text(options.reference) or parsed.response.reference
    if FAMILIES[options.family].ordered and not parsed.response.expression:
        order = order or table.column(parsed.response.column, "response").categories or []
    specification = replace(
        parsed,
        response=replace(parsed.response, reference=reference),
        family=options.family,
        link=options.link,
        event=level_text(options.event),
        order=tuple(dict.fromkeys(level.strip() for level in order)) if order else None,
        weights=options.weights,
        exposure=options.exposure or parsed.exposure,
        trials=options.trials,
        counts=options.counts,
    )
    _check_family_options(specification)
    return specification


def _check_family_options(model: Specification) -> None:
    family = FAMILIES[model.family]
    given = {"event": model.event, "reference": model.response.reference, "order": model.order}
    given["exposure"] = model.exposure
    if stray := [
        name for name, value in given.items() if value is not None and name != family.option
    ]:
        field = stray[0]
        suited = families_that(lambda kind: kind.option == field)
        raise _conflict(f"`{field}` is for {suited} fits. Leave it out, or change `family`.", field)
    if model.link and model.family not in PROBIT_FAMILIES:
        suited = " and ".join(PROBIT_FAMILIES)
        raise _conflict(f"`link` is for {suited} fits. Leave it out, or change `family`.", "link")
    if model.trial_counts and model.family != "binomial":
        subject, field = ("`trials`", "trials") if model.trials else ("cbind()", "family")
        raise _conflict(
            f"{subject} is for successes out of trials. Set `family` to binomial.", field
        )
    if model.trial_counts and model.event is not None:
        raise _conflict("With trials, the response counts the event. Leave out `event`.", "event")
    if family.ordered and not model.intercept:
        message = "An ordinal fit's thresholds are its intercepts, so `intercept` must stay."
        raise _conflict(message, "intercept")


def _conflict(message: str, param: str) -> InvalidError:
    return InvalidError(message, code="incompatible_options", param=param)
