"""A request resolved against its table: the models that it names, and the columns they need."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from headwater.errors import InvalidError
from headwater.regression.family_options import with_family
from headwater.regression.sample_reader import LoadedSample, Needs, read_sample
from headwater.schemas.regressions import Condition
from headwater.settings import MIB, Settings
from headwater.tables.table import Table, quoted
from headwater_models.notices import Notice
from headwater_models.regression.design.formula import parse
from headwater_models.regression.design.outcome import learn_outcome
from headwater_models.regression.design.sample import Sample
from headwater_models.regression.design.term_columns import count_columns, widest_category
from headwater_models.regression.design.terms import (
    TRIALS_ADVICE,
    Factor,
    Specification,
    Term,
    distinct,
    term_of,
)
from headwater_models.regression.families import FAMILIES, families_that
from headwater_models.regression.fitting import resolve_options
from headwater_models.regression.mixed.checks import checked_sizes
from headwater_models.regression.options import (
    FitOptions,
    OutcomeOptions,
    Response,
    TermOptions,
    Validation,
)

MEASURES = ("weights", "exposure", "trials", "counts")  # the options that name a number column
NUMBER_BYTES = 24  # in JSON
SHORT_BYTES = 100 * MIB  # a plain fit of a smaller design takes seconds
EMBEDDING_WIDTH = 384  # a guess, for reserving memory before any text is embedded


@dataclass(frozen=True)
class FitPlan:
    table: Table
    specifications: list[Specification]
    needs: Needs
    where: Sequence[Condition]
    options: FitOptions

    @property
    def bytes(self) -> int:
        """An estimate of the memory for its columns and design matrix."""
        width = len(self.needs.names) + EMBEDDING_WIDTH * len(self.needs.texts)
        return 16 * self.table.rows * width

    @property
    def is_short(self) -> bool:
        """Whether it should take only seconds: a small design, and no nested or repeated fits."""
        options = self.options
        mixed = any(specification.random for specification in self.specifications)
        repeated = mixed or options.selection or (options.validation and options.penalty)
        slow = self.needs.texts or options.solver != "direct"
        return not slow and self.bytes < SHORT_BYTES / (50 if repeated else 1)

    def read(self) -> LoadedSample:
        return read_sample(self.table, self.needs, self.where)

    def check_size(self, sample: Sample, settings: Settings) -> int:
        """Refuse a design that is past the limits. Returns the bytes that its groups will take."""
        options, group_bytes = self.options, 0
        for specification in self.specifications:
            width = count_columns(specification, sample)
            outputs = predictors = 1
            if not specification.family_type.one_mean:
                family = learn_outcome(specification, sample).family
                outputs, predictors = family.outputs, family.width
            try:
                settings.enforce("max_terms", min(width * outputs, 10**18), param="predictors")
            except InvalidError as error:
                message = error.message + widest_category(specification, sample)
                raise InvalidError(message, code=error.code, param=error.param) from None
            check_memory(8 * len(sample) * (width + 6 * (predictors - 1)), settings)
            if options.covariance:
                size = NUMBER_BYTES * (width * outputs) ** 2
                settings.enforce("max_reply_bytes", size, param="covariance")
            if options.selection and options.selection.criterion == "cv":  # QR factors per fold
                check_memory(16 * (options.validation or Validation()).folds * width**2, settings)
            clusters = math.prod(len(sample.category(name).levels) for name in options.clusters)
            check_memory(8 * width * outputs * min(clusters, len(sample)), settings)
            if specification.random:
                for size in checked_sizes(learn_outcome(specification, sample), sample):
                    check_memory(size, settings)
                    group_bytes = max(group_bytes, size)
        return group_bytes


def check_memory(size: int, settings: Settings) -> None:
    if size > settings.memory_budget_mb * MIB:
        raise InvalidError(
            f"Past the limit on memory: this needs a matrix of {size // MIB:,} MB where "
            f"memory_budget_mb is {settings.memory_budget_mb:,}. Use fewer rows, terms or folds, "
            "or raise HEADWATER_MEMORY_BUDGET_MB on the server.",
            code="memory_budget_mb",
        )


def make_fit_plan(
    table: Table,
    specifications: list[Specification],
    where: Sequence[Condition],
    options: FitOptions | None,
    settings: Settings,
) -> FitPlan:
    options, *_ = (resolve_options(each, options or FitOptions()) for each in specifications)
    groupings = [(name, "cluster") for name in options.clusters]
    groupings += [(name, "formula") for each in specifications for name in each.groups]
    if validation := options.validation:
        named = (validation.group, validation.stratify)
        groupings += [(name, "validation") for name in named if isinstance(name, str)]
    for name, param in [*groupings, *((condition.column, "where") for condition in where)]:
        table.column(name, param)
    factors = [f for each in specifications for f in (each.response, *each.factors, *each.slopes)]
    factors += [each.offset for each in specifications if each.offset]
    first = specifications[0]  # they differ only in their terms and offsets
    measures = [*filter(None, [first.weights, first.counts])]
    measures += [name for part in first.trial_counts for name in part.columns]

    def columns(role: str, more: Iterable[str] = ()) -> tuple[str, ...]:
        read = (name for factor in factors if factor.role == role for name in factor.sources)
        return tuple(dict.fromkeys([*read, *more]))

    needs = Needs(
        columns("number", measures),
        columns("category", (name for name, _ in groupings)),
        columns("text"),
        first.weights,
        first.counts,
        first.trial_counts,
    )
    check_memory(8 * table.rows * len(needs.names), settings)
    return FitPlan(table, specifications, needs, where, options)


def specify(table: Table, terms: TermOptions, options: OutcomeOptions) -> Specification:
    """The model, with each column's role resolved from its type."""
    parsed = _parse_terms(table, terms, options)
    param = "formula" if terms.formula else "predictors"
    parsed = with_family(table, parsed, options)
    for option in MEASURES:
        if name := getattr(options, option):
            _resolve_role(table, Factor(name, "number"), option)
    if parsed.offset:
        _resolve_role(table, parsed.offset, "formula")
    if parsed.failures:
        _resolve_role(table, Factor.computed(parsed.failures), "formula")
    resolved = _resolve_terms(table, parsed, parsed.terms, param)
    random = [
        replace(r, terms=_resolve_terms(table, parsed, r.terms, param)) for r in parsed.random
    ]
    if parsed.response.column in parsed.groups:
        raise _response_as_predictor(parsed, param)
    if not resolved and not parsed.intercept:
        raise InvalidError("The model is empty. Add a predictor or the intercept.", param=param)
    field = "formula" if terms.formula else "response"
    return replace(
        parsed,
        response=_response(table, parsed, field),
        terms=resolved,
        random=tuple(dict.fromkeys(random)),
    )


def _resolve_terms(
    table: Table, model: Specification, terms: Iterable[Term], param: str
) -> tuple[Term, ...]:
    resolved = distinct([tuple(_resolve_role(table, f, param) for f in term) for term in terms])
    sources = model.response.sources  # one computed from several columns may be fitted on them
    for term in resolved:
        if len(sources) == 1 and any(sources[0] in factor.sources for factor in term):
            raise _response_as_predictor(model, param)
        if len(term) > 1 and any(factor.role == "text" for factor in term):
            raise InvalidError("A text predictor cannot be in an interaction.", param=param)
    return tuple(resolved)


def _response_as_predictor(model: Specification, param: str) -> InvalidError:
    message = f"{quoted(model.response.sources)} is the response. Take it out of `{param}`."
    return InvalidError(message, code="response_as_predictor", param=param)


def formula_notices(terms: TermOptions) -> list[Notice]:
    if terms.formula and "poly(" in terms.formula and "raw" not in terms.formula:
        message = (
            "poly() gives raw powers, as R's does with raw = TRUE. The fit is the same as with "
            "orthogonal polynomials, but not the coefficients."
        )
        return [Notice("raw_polynomial", message)]
    return []


def _parse_terms(table: Table, terms: TermOptions, options: OutcomeOptions) -> Specification:
    if terms.formula and terms.response is None and terms.predictors is None:
        measures = [getattr(options, field) for field in MEASURES]
        others = [name for name in table.names if name not in measures]
        parsed = parse(terms.formula, others, partial(table.column, param="formula"))
        if groups := parsed.groups:  # `.` does not stand for them either
            parsed = parse(terms.formula, [name for name in others if name not in groups])
        return replace(parsed, intercept=parsed.intercept and terms.intercept)
    if terms.formula or terms.response is None or terms.predictors is None:
        raise InvalidError(
            "Give either `formula`, or both `response` and `predictors`.",
            code="missing_field",
            param="formula" if terms.formula else "predictors" if terms.response else "response",
        )
    response = terms.response
    if isinstance(response, str):
        response = Response(column=response)
    factor = Factor(response.column, transform=response.transform)
    return Specification(factor, tuple(map(term_of, terms.predictors)), terms.intercept)


def _resolve_role(table: Table, factor: Factor, param: str) -> Factor:
    if factor.role == "auto":
        categorical = table.is_categorical(factor.column, param)
        return replace(factor, role="category" if categorical else "number")
    for name in factor.sources:
        if table.column(name, param).type == "text" and factor.role == "number":
            table.numbers(name, param)  # raises, unless the column is empty
    return factor


def _response(table: Table, specification: Specification, param: str) -> Factor:
    response, family = specification.response, specification.family
    if response.transform and not FAMILIES[family].linear:
        raise InvalidError("Only a gaussian fit takes a transformed response.", param=param)
    if specification.trial_counts:
        return _resolve_role(table, replace(response, role="number"), param)
    if response.expression:
        if FAMILIES[family].max_classes:
            message = f"The response of a {family} fit is a column of classes. {TRIALS_ADVICE}"
            raise InvalidError(message, param=param)
        return _resolve_role(table, response, param)
    column = table.column(response.column, param)
    if FAMILIES[family].max_classes:
        return replace(response, role="category")
    if response.role == "category" or (column.type == "text" and column.missing < table.rows):
        table.check(response.column, "type", param)
        raise InvalidError(
            f"The response {quoted([response.column])} holds categories, and a {family} fit needs "
            f"numbers. Set `family` to {families_that(lambda f: f.max_classes, 'or')}, or upload "
            "the file with `as_number` set to this column.",
            code="not_numeric",
            param=param,
        )
    return replace(response, role="number")
