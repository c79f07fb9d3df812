"""Fits one regression: checks the options, validates, tunes, estimates and summarises."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from headwater_models.errors import InputError
from headwater_models.regression.design.outcome import learn_outcome
from headwater_models.regression.design.sample import Sample
from headwater_models.regression.design.terms import Specification
from headwater_models.regression.families import families_that
from headwater_models.regression.model import Model
from headwater_models.regression.options import FitOptions, Penalty, Validation
from headwater_models.regression.results import Fit
from headwater_models.regression.solvers.estimation import Estimate, estimate
from headwater_models.regression.statistics.covariance import covariance_of
from headwater_models.regression.statistics.fit_notices import fit_notices, held_out_notices
from headwater_models.regression.summary import summarize
from headwater_models.regression.validation.copies import copy_notices
from headwater_models.regression.validation.held_out import hold_out, summarize_held_out
from headwater_models.regression.validation.tuning import choose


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
    if options.selection and not plan and len(sample) > 2:
        plan = Validation(folds=min(Validation().folds, len(sample)))
    choices, validated, notices = None, None, []
    if plan:
        held = hold_out(outcome, sample, options, plan, lambda done: progress(0.8 * done))
        choices = held.dev_choices
        validated = summarize_held_out(outcome, sample, held, plan, options.seed)
        notices = list(held_out_notices(validated.unscored, held.unconverged))
        notices += copy_notices(sample, plan)
    choices = choices or choose(outcome, sample, options)
    fit = estimate(choices.outcome, sample, options, choices.ridge)
    progress(0.9)
    covariance = None if options.hides_inference else covariance_of(fit, options)
    result = summarize(fit, covariance, options, choices)
    extras = {"validation": validated, "notices": fit_notices(fit, result) + notices}
    return Regression(result.model_copy(update=extras), Model.of(fit, covariance), fit)


def resolve_options(specification: Specification, options: FitOptions) -> FitOptions:
    """Fill in what a text predictor implies, and refuse options that do not go together."""
    if specification.columns("text"):
        penalty, plan = options.penalty or Penalty(), options.validation or Validation()
        options = options.model_copy(update={"penalty": penalty, "validation": plan})
    if conflict := next(_conflicts(specification, options), None):
        raise InputError(conflict[1], code="incompatible_options", param=conflict[0])
    return options


def _conflicts(specification: Specification, options: FitOptions) -> Iterator[tuple[str, str]]:
    """Each field that conflicts with another, and the message for it."""
    family, penalty = specification.family_type, options.penalty
    texts = specification.columns("text")
    firth = penalty and penalty.type == "firth"
    ridge = penalty and penalty.type == "ridge" and penalty.lambda_ != 0
    robust = options.standard_errors != "classical"
    if texts and not ridge:
        yield "penalty", "A text predictor needs a ridge penalty above 0."
    if firth and not (family.has_firth and options.solver == "direct"):
        scope = f"the {families_that(lambda f: f.has_firth)} families, with the direct solver"
        yield "penalty", f"Firth's fit is for {scope}. Otherwise use ridge."
    if (ridge or firth) and (robust or options.clusters):
        cause = "Robust and clustered errors are for unpenalised fits"
        yield "standard_errors", f"{cause}. Leave out one or the other."
    if options.hides_inference and (robust or options.clusters):
        cause = "Standard errors are too small after `selection`, robust and clustered ones too"
        advice = "To get them all the same, set `selection.p_values` to true"
        yield "selection.p_values", f"{cause}. {advice}."
    if robust and options.clusters:
        cause = "`cluster` gives clustered (CR1) errors by itself"
        yield "standard_errors", f"{cause}. Leave out `standard_errors`."
    if family.per_class and options.standard_errors in ("HC2", "HC3"):
        cause = "HC2 and HC3 need one leverage per row, which a multinomial fit lacks"
        yield "standard_errors", f"{cause}. Use HC0 or HC1."
    if options.diagnostics and (ridge or family.per_class):
        cause = "Ridge and multinomial fits have no influence diagnostics"
        yield "diagnostics", f"{cause}. Leave out `diagnostics`."
    if options.descent and options.solver == "direct":
        yield "descent", "`descent` sets up an iterative solver. Set `solver` to gd or sgd."
    if options.descent and options.descent.batch_size and options.solver == "gd":
        yield "descent", "gd uses every row in each step. For `batch_size`, set `solver` to sgd."
    if options.selection and (texts or not specification.intercept):
        cause = "Selection starts from the intercept, and compares unpenalised fits"
        yield "selection", f"{cause}. Keep the intercept, and leave out text predictors."
