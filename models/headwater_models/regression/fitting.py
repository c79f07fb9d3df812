"""Fits one regression: checks the options, validates, tunes, estimates and summarises."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from headwater_models.errors import InputError
from headwater_models.regression.design.outcome import learn_outcome
from headwater_models.regression.design.sample import Sample
from headwater_models.regression.design.terms import Specification
from headwater_models.regression.families import families_that
from headwater_models.regression.mixed.estimation import estimate_mixed
from headwater_models.regression.model import Model
from headwater_models.regression.options import FitOptions, Penalty, Validation
from headwater_models.regression.results import Fit
from headwater_models.regression.solvers.estimation import Estimate, estimate
from headwater_models.regression.statistics.covariance import covariance_of
from headwater_models.regression.statistics.fit_notices import (
    empty_class_notices,
    fit_notices,
    held_out_notices,
)
from headwater_models.regression.summary import summarize
from headwater_models.regression.validation.copies import copy_notices
from headwater_models.regression.validation.held_out import hold_out, summarize_held_out
from headwater_models.regression.validation.tuning import choose

MIXED_FAMILIES = ("gaussian", "binomial", "poisson")


@dataclass(frozen=True)
class Regression:
    result: Fit
    model: Model
    estimate: Estimate


def regress(
    specification: Specification,
    sample: Sample,
    options: FitOptions,
    progress: Callable[[float], None] = lambda fraction: None,
) -> Regression:
    """The coefficients always come from all rows. Validation scores the whole procedure."""
    options = resolve_options(specification, options)
    outcome, plan = learn_outcome(specification, sample), options.validation
    if options.selection and not plan and sample.cases > 2:
        plan = Validation(folds=min(Validation().folds, sample.cases))
    choices, validated, notices = (
        None,
        None,
        list(empty_class_notices(specification, outcome.classes)),
    )
    if plan:
        held = hold_out(outcome, sample, options, plan, lambda done: progress(0.8 * done))
        choices = held.dev_choices
        validated = summarize_held_out(outcome, held, plan, options.seed)
        notices += held_out_notices(validated.unscored, held.unconverged)
        notices += copy_notices(sample, plan)
    choices = choices or choose(outcome, sample, options)
    fit: Estimate
    if specification.random:
        start = 0.8 if plan else 0
        fit = estimate_mixed(
            outcome,
            sample,
            reml=options.reml,
            progress=lambda done: progress(start + (0.9 - start) * done),
        )
    else:
        fit = estimate(choices.outcome, sample, options, choices.shrinkage)
    progress(0.9)
    covariance = None if options.hides_inference else covariance_of(fit, options)
    result = summarize(fit, covariance, options, choices)
    extras = {"validation": validated, "notices": fit_notices(fit, result) + notices}
    return Regression(result.model_copy(update=extras), Model.of(fit, covariance), fit)


def resolve_options(specification: Specification, options: FitOptions) -> FitOptions:
    """Fill in what a text predictor implies, and refuse options that do not go together."""
    if conflict := next(_mixed_conflicts(specification, options), None):
        raise InputError(conflict[1], code="incompatible_options", param=conflict[0])
    if specification.columns("text"):
        penalty, plan = options.penalty or Penalty(), options.validation or Validation()
        options = options.model_copy(update={"penalty": penalty, "validation": plan})
    if conflict := next(_conflicts(specification, options), None):
        raise InputError(conflict[1], code="incompatible_options", param=conflict[0])
    return options


def _mixed_conflicts(
    specification: Specification, options: FitOptions
) -> Iterator[tuple[str, str]]:
    if not specification.random:
        if options.group_effects:
            yield "group_effects", "`group_effects` needs a random effect, as in (1 | subject)."
        return
    if specification.family not in MIXED_FAMILIES:
        advice = "Change `family`, or take them out and set `cluster`"
        if specification.family_type.counts:
            advice = (
                "Set `family` to poisson, and for overdispersion add (1 | id), an id for each row"
            )
        yield "family", f"Random effects are for {', '.join(MIXED_FAMILIES)} fits. {advice}."
    if any(factor.role == "text" for factor in (*specification.factors, *specification.slopes)):
        yield "formula", "A text predictor needs a penalty, which a mixed fit does not take."
    unsupported = {
        "penalty": options.penalty,
        "selection": options.selection,
        "solver": options.solver != "direct",
        "descent": options.descent,
        "standard_errors": options.standard_errors != "classical",
        "cluster": options.clusters,
        "diagnostics": options.diagnostics,
    }
    for field in (field for field, given in unsupported.items() if given):
        yield field, f"`{field}` is not for a fit with random effects. Leave out one or the other."


def _conflicts(specification: Specification, options: FitOptions) -> Iterator[tuple[str, str]]:
    """Each field that conflicts with another, and the message for it."""
    family, penalty = specification.family_type, options.penalty
    texts = specification.columns("text")
    firth = penalty and penalty.type == "firth"
    shrinks = penalty and penalty.shrinks
    robust = options.standard_errors != "classical"
    if texts and not shrinks:
        yield "penalty", "A text predictor needs a ridge, lasso or elastic net `penalty` above 0."
    if firth and not (family.has_firth and options.solver == "direct"):
        scope = f"the {families_that(lambda f: f.has_firth)} families, with the direct solver"
        yield "penalty", f"Firth's fit is for {scope} and no probit link. Otherwise use ridge."
    if (shrinks or firth) and (robust or options.clusters):
        cause = "Robust and clustered errors are for unpenalised fits"
        yield "standard_errors", f"{cause}. Leave out one or the other."
    if shrinks and options.covariance:
        cause = "Penalised estimates are biased, and have no covariance"
        yield "covariance", f"{cause}. Leave out `covariance` or `penalty`."
    if options.solver != "direct" and (family.ordered or (penalty and penalty.lasso_share)):
        cause = "Gradient descent is not for ordinal fits, the lasso or the elastic net"
        yield "solver", f"{cause}. Leave out `solver`."
    if family.quasi and options.selection and options.selection.criterion in ("aic", "bic"):
        cause = "A quasi-Poisson fit has no likelihood, and so no AIC or BIC"
        advice = "Set `selection.criterion` to cv, or `family` to negative_binomial"
        yield "selection.criterion", f"{cause}. {advice}."
    if options.hides_inference and (robust or options.clusters or options.covariance):
        cause = "Standard errors are too small after `selection`, robust and clustered ones too"
        advice = "To get them all the same, set `selection.p_values` to true"
        yield "selection.p_values", f"{cause}. {advice}."
    if robust and options.clusters:
        cause = "`cluster` gives clustered (CR1) errors by itself"
        yield "standard_errors", f"{cause}. Leave out `standard_errors`."
    if not family.one_mean and options.standard_errors in ("HC2", "HC3"):
        cause = "HC2 and HC3 need one leverage per row, which multinomial and ordinal fits lack"
        yield "standard_errors", f"{cause}. Set `standard_errors` to HC0 or HC1."
    if options.diagnostics and (shrinks or not family.one_mean):
        cause = "Ridge, lasso, multinomial and ordinal fits have no influence diagnostics"
        yield "diagnostics", f"{cause}. Leave out `diagnostics`."
    if options.descent and options.solver == "direct":
        yield "descent", "`descent` sets up an iterative solver. Set `solver` to gd or sgd."
    if options.descent and options.descent.batch_size and options.solver == "gd":
        yield "descent", "gd uses every row in each step. For `batch_size`, set `solver` to sgd."
    if options.selection and (texts or not specification.intercept):
        cause = "Selection starts from the intercept, and compares unpenalised fits"
        yield "selection", f"{cause}. Keep the intercept, and leave out text predictors."
