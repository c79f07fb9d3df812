"""Predictions for new rows, with intervals, or the reason why a row gets none."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from headwater_models.notices import Notice
from headwater_models.regression.design.encoding import Encoding
from headwater_models.regression.design.layout import Encoded
from headwater_models.regression.design.sample import Sample
from headwater_models.regression.design.terms import listing
from headwater_models.regression.design.variables import Variable
from headwater_models.regression.families.ordinal import Ordinal
from headwater_models.regression.mixed.effects import GroupShare
from headwater_models.regression.model import Model
from headwater_models.regression.numerics.blocks import Floats, Indices, Mask
from headwater_models.regression.results import Prediction
from headwater_models.regression.statistics.covariance import Covariance
from headwater_models.regression.statistics.tails import critical


def predict(
    model: Model,
    sample: Sample,
    confidence: float,
    *,
    name_levels: bool = False,
    use_groups: bool = True,
) -> tuple[list[Prediction], list[Notice]]:
    """Without `name_levels`, no message has a value from the fitted data but the classes."""
    encoded, *slopes = (layout.encode(sample) for layout in model.layouts)
    share = model.groups.share(sample, all_new=not use_groups) if model.groups else None
    new_groups = share.new if share and use_groups else {}
    fields = predicted(model, sample, encoded.matrix, confidence, share)
    probs, failed = fields.pop("probs", None), ~np.isfinite(fields["value"])
    if probs is not None:  # infinite log-odds give a value of 1, but no probabilities
        failed |= np.isnan(probs).any(axis=1)
    reasons: dict[int, str] = {}
    for rows, reason in _unscorable(model, sample, [encoded, *slopes], failed, name_levels):
        for row in rows.tolist():
            reasons.setdefault(row, f"Row {row + 1}: {reason}.")
    classes, columns = model.outcome.classes, {k: v.tolist() for k, v in fields.items()}
    results = []
    for row in range(len(sample)):
        if row in reasons:
            results.append(Prediction(reason=reasons[row]))
            continue
        values = {name: column[row] for name, column in columns.items()}
        if probs is not None:
            values["label"] = classes[int(probs[row].argmax())]
            values["probs"] = dict(zip(classes, probs[row].tolist(), strict=True))
        if new_groups:
            values["new_groups"] = [name for name, new in new_groups.items() if new[row]]
        results.append(Prediction(**values))
    scored = ~np.isin(np.arange(len(sample)), list(reasons))
    notices = list(_notices(model, sample, encoded, scored))
    for name, new in new_groups.items():
        if count := int((new & scored).sum()):
            message = (
                f"In {count:,} rows {name} is new or missing, so they get an average group's value."
            )
            notices.append(Notice("new_groups", message))
    return results, notices


def predicted(
    model: Model, sample: Sample, matrix: Floats, confidence: float, share: GroupShare | None = None
) -> dict[str, Floats]:
    """The numeric fields of `Prediction`, for all rows. Without `share`, group effects are 0."""
    outcome, covariance = model.outcome, model.covariance
    family, eta = outcome.family, model.eta(sample, matrix)
    if share:
        eta = eta + share.effect[:, None]
    fields = {"probs": family.probabilities(eta)} if outcome.classes else {}
    if not family.one_mean:
        fields["value"] = fields["probs"].max(axis=1)
        if covariance and isinstance(family, Ordinal):
            fields |= _likeliest_class_interval(family, covariance, matrix, eta, confidence)
        return fields
    fields["value"] = outcome.mean(eta)
    if covariance is None:
        return fields

    rows = matrix @ covariance.root - (share.slopes if share else 0)
    errors, degrees = covariance.errors(rows), covariance.degrees(rows)
    if share:
        # A known group's error is mostly that of its own effect, which rests on the residuals.
        degrees[share.known_variance > np.square(errors)] = covariance.df or np.inf
        errors = np.sqrt(np.square(errors) + share.known_variance)
    multipliers = -special.stdtrit(degrees, (1 - confidence) / 2)

    def interval(errors: Floats) -> tuple[Floats, Floats]:
        half_width = (multipliers * errors)[:, None]
        return outcome.mean(eta - half_width), outcome.mean(eta + half_width)

    fields["std_error"] = np.ldexp(errors * family.mean_slope(eta), outcome.variable.exponent)
    fields["ci_low"], fields["ci_high"] = interval(errors)
    if model.dispersion is not None:
        column = outcome.specification.weights
        weights = sample.number(column) if column and column in sample.numbers else 1
        total = np.hypot(
            errors, np.sqrt(model.dispersion / weights + (share.new_variance if share else 0))
        )
        fields["prediction_low"], fields["prediction_high"] = interval(total)
    return fields


def _likeliest_class_interval(
    family: Ordinal, covariance: Covariance, matrix: Floats, eta: Floats, confidence: float
) -> dict[str, Floats]:
    """By the delta method on the probability's log odds, as in R's `predict.clm`."""
    probs = family.probabilities(eta)
    likeliest = probs.argmax(axis=1)
    value = probs.max(axis=1)
    others = np.where(np.arange(probs.shape[1]) == likeliest[:, None], 0, probs).sum(axis=1)
    slopes = family.score(likeliest.astype(np.float64), eta)  # of the probability's logarithm
    gradients = np.hstack([slopes.sum(axis=1, keepdims=True) * matrix, -slopes[:, 1:]])
    errors = value * covariance.errors(gradients @ covariance.root)
    half_width = critical(confidence, covariance.df) * errors / (value * np.maximum(others, 1e-300))
    log_odds = np.log(value / others)
    low, high = special.expit(log_odds - half_width), special.expit(log_odds + half_width)
    return {"std_error": errors, "ci_low": low, "ci_high": high}


def _unscorable(
    model: Model, sample: Sample, encodings: list[Encoded], failed: Mask, name_levels: bool
) -> Iterator[tuple[Indices, str]]:
    """Rows that get no prediction, with the most specific reasons first."""
    where, encoded = np.flatnonzero, encodings[0]
    for layout, part in zip(model.layouts, encodings, strict=True):
        yield from _unusable_values(layout.declared, sample, part, name_levels)
    if offset := model.outcome.specification.offset:
        logs = Variable.of(offset).values(sample)
        yield where(~np.isfinite(logs)), f"{offset.column} is missing or not positive"
    unseen_combination = "its combination of levels and values never occurred in the fit"
    yield where(np.any([part.unseen_combination for part in encodings], axis=0)), unseen_combination
    if encoded.inconsistent.any() and not _shrinks_constants(model):
        reason = (
            f"{_aliased_columns(model)} was constant or collinear in the fit and is not in this "
            "row, so its effect is unknown. Fit again without it, or on rows in which it varies"
        )
        yield where(encoded.inconsistent), reason
    for part in encodings[1:]:
        reason = "a random slope was collinear with others in the fit, and is not in this row"
        yield where(part.inconsistent), reason
    yield where(failed), "the prediction is too large for a double"


def _unusable_values(
    declared: Encoding, sample: Sample, encoded: Encoded, name_levels: bool
) -> Iterator[tuple[Indices, str]]:
    where = np.flatnonzero
    for column, unseen in encoded.unseen.items():
        category = sample.category(column)
        yield where(category.codes < 0), f"{column} is missing"
        known = f". Known levels: {listing(declared.levels[column], 30)}" if name_levels else ""
        for row in where(unseen & (category.codes >= 0)):
            level = listing([category.levels[category.codes[row]]])
            reason = f"{column} has the level {level}, unseen in the fit{known}"
            yield np.array([row]), reason
    for variable in declared.variables:
        if variable.component == 0:
            missing = np.isnan(variable.values(sample))
            yield where(missing), f"{variable.column} is missing or not a number"
        elif variable.component is None:
            for column in variable.factor.sources:
                yield where(np.isnan(sample.number(column))), f"{column} is missing or not a number"
            outside = ~np.isfinite(variable.values(sample))
            yield where(outside), f"{variable.factor.name} does not exist"


def _shrinks_constants(model: Model) -> bool:
    """A penalised fit, which has no covariance, drops only constant columns, and would give 0."""
    aliased = model.layout.aliased.values()
    return model.covariance is None and not any(combination[1:].any() for combination in aliased)


def _aliased_columns(model: Model) -> str:
    columns = (model.layout.declared.columns[index] for index in model.layout.aliased)
    return listing(list(dict.fromkeys(c.source or c.name for c in columns if not c.indicators)))


def _notices(model: Model, sample: Sample, encoded: Encoded, scored: Mask) -> Iterator[Notice]:
    specification = model.outcome.specification
    if lost := int((~scored).sum()):
        yield Notice("unscored_rows", f"Rows with no prediction: {lost:,}. Each has its `reason`.")
    outside = []
    for variable in model.layout.declared.variables:
        if variable.component is None and variable.extrapolates(sample)[scored].any():
            outside.append(variable.column)
    if outside:
        yield Notice(
            "extrapolation",
            f"Some rows lie outside the fitted range of {listing(list(dict.fromkeys(outside)))}.",
        )
    if (encoded.inconsistent & scored).any():
        yield Notice(
            "not_estimable",
            f"{_aliased_columns(model)} was constant in the fit, so its coefficient is taken as 0.",
        )
    response = specification.response
    if (response.transform or response.expression) and not specification.trial_counts:
        yield Notice("transformed_response", f"The values are of {response.name}.")
    if model.dispersion is not None and specification.weights not in (None, *sample.numbers):
        yield Notice(
            "unit_weight",
            f"Prediction intervals are for a weight of 1. Give {specification.weights} for others.",
        )
