"""Tables of effects, comparisons, sweeps, correlations and predictions."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

from headwater_models.notices import Notice
from headwater_models.regression.effects.records import Effect, Effects
from headwater_models.regression.reports.markup import Table
from headwater_models.regression.reports.numbers import (
    degrees,
    fixed,
    number,
    p_value,
    test_degrees,
)
from headwater_models.regression.reports.table_notes import NOTES
from headwater_models.regression.results import (
    ComparedModel,
    Comparison,
    Correlations,
    CurvePoint,
    Prediction,
    SweepResult,
    Test,
    Tested,
)

TITLES = {
    "slopes": "Average marginal effects on",
    "means": "Estimated marginal means of",
    "contrasts": "Pairwise contrasts in",
}
ADJUSTMENTS = {
    "tukey": "Tukey's method",
    "bonferroni": "Bonferroni's method",
    "holm": "Holm's method, and intervals by Bonferroni's",
    "benjamini_hochberg": "Benjamini and Hochberg's method, and intervals by Bonferroni's",
}
INHERITED_NOTES = NOTES | {
    "not_estimable": "Entries marked n/a cannot be estimated from these data.",
    "average_group": "The estimates are for a group whose effects are 0.",
    "after_selection": "Terms were chosen by forward selection on the same data.",
}


def effect_name(effect: Effect) -> str:
    """Without its class, or its level of `by`."""
    if effect.reference is not None:
        return f"{effect.variable}: {effect.level} - {effect.reference}"
    return effect.level or effect.variable


def effect_conditions(effects: Effects) -> list[str]:
    """Sentences on what was held and averaged, and on the errors."""
    notes = []
    if effects.averaged_over:
        notes.append(f"Averaged over the levels of {', '.join(effects.averaged_over)}.")
    if effects.held:
        values = (
            f"{k} = {v if isinstance(v, str) else f'{v:.6g}'}" for k, v in effects.held.items()
        )
        notes.append(f"At {', '.join(values)}.")
    if effects.standard_errors not in (None, "classical"):
        kind = (
            "clustered"
            if effects.standard_errors == "clustered"
            else f"robust ({effects.standard_errors})"
        )
        notes.append(f"Standard errors are {kind}.")
    if effects.test and effects.adjust != "none":
        notes.append(f"P-values are adjusted by {ADJUSTMENTS[effects.adjust]}.")
    return notes


def effects_table(effects: Effects, *, for_paper: bool = False) -> Table:
    level = f"{100 * effects.confidence:g}%"
    named = ", ".join(effects.variable)
    first = {"slopes": "Predictor", "means": named, "contrasts": f"Contrast of {named}"}
    figures: dict[str, Callable[[Effect], str]] = {
        "Class": lambda e: e.class_ or "",
        "Estimate": lambda e: number(e.estimate) or "n/a",
        "Std. error": lambda e: number(e.std_error),
        "df": lambda e: degrees(e.df),
        effects.test or "z": lambda e: number(e.statistic),
        "p": p_value,
        f"{level} low": lambda e: number(e.ci_low),
        f"{level} high": lambda e: number(e.ci_high),
        "Ratio": lambda e: number(e.ratio),
    }
    heading = first[effects.kind]
    columns: dict[str, Callable[[Effect], str]] = {
        f"Level of {heading}" if heading in figures else heading: effect_name,
        f"By {', '.join(effects.by)}": lambda e: e.by or "",
    }
    notes = _messages(effects.notices)
    if for_paper:
        notes = [INHERITED_NOTES[n.code] for n in effects.notices if n.code in INHERITED_NOTES]
    title = f"{TITLES[effects.kind]} {effects.quantity}"
    return Table.of(title, effects.results, columns | figures, effect_conditions(effects) + notes)


def comparison_table(comparison: Comparison) -> Table:
    def tested(
        name: str, test_of: Callable[[ComparedModel], Test | None]
    ) -> dict[str, Callable[[ComparedModel], str]]:
        def cell(text: Callable[[Test], str], model: ComparedModel) -> str:
            return text(test) if (test := test_of(model)) else ""

        return {
            name: partial(cell, lambda test: number(test.statistic)),
            f"df ({name})": partial(cell, lambda test: ", ".join(test_degrees(test))),
            f"p ({name})": partial(cell, p_value),
        }

    columns: dict[str, Callable[[ComparedModel], str]] = {
        "Model": lambda m: m.formula,
        "Parameters": lambda m: str(m.parameters),
        "AIC": lambda m: fixed(m.aic),
        "BIC": lambda m: fixed(m.bic),
        "Log-likelihood": lambda m: fixed(m.log_likelihood),
        "Deviance": lambda m: number(m.deviance, 6),
        **tested("χ²", lambda m: m.likelihood_ratio),
        **tested("F", lambda m: m.f_test),
        "Held-out log-likelihood": lambda m: fixed(m.held_out.log_likelihood),
        "Held-out R²": lambda m: number(m.held_out.r_squared),
        "Held-out accuracy": lambda m: number(m.held_out.accuracy),
    }
    title = f"Comparison of models on the same {comparison.n:,} observations"
    return Table.of(title, comparison.models, columns, _messages(comparison.notices))


def sweep_table(sweep: SweepResult) -> Table:
    name = "Degree" if sweep.parameter == "degree" else "λ"
    columns: dict[str, Callable[[CurvePoint], str]] = {
        name: lambda point: f"{point.value:.4g}" + " (best)" * (point.value == sweep.best),
        "Training loss": lambda point: number(point.train_loss),
        "Held-out loss": lambda point: number(point.held_out_loss) or "n/a",
        "Std. error": lambda point: number(point.held_out_loss_se),
    }
    title = f"Sweep on {sweep.n:,} observations (loss: {sweep.loss.replace('_', ' ')})"
    return Table.of(title, sweep.points, columns, _messages(sweep.notices))


def correlations_table(found: Correlations, pairs: Sequence[tuple[int, int]]) -> Table:
    def figure(name: str, pair: tuple[int, int]) -> str:
        value = getattr(found, name)[pair[0]][pair[1]]
        return p_value(Tested(log10_p=value)) if name.startswith("log10") else number(value)

    level = f"{100 * found.confidence:g}%"
    columns: dict[str, Callable[[tuple[int, int]], str]] = {
        "Pair": lambda pair: " with ".join(found.columns[index] for index in pair),
        "r": lambda pair: figure("r", pair) or "n/a",
        "n": lambda pair: f"{found.n[pair[0]][pair[1]]:,}",
        f"{level} low": partial(figure, "ci_low"),
        f"{level} high": partial(figure, "ci_high"),
        "p": partial(figure, "log10_p"),
    }
    if found.adjust != "none":
        columns[f"p ({found.adjust.replace('_', '-').title()})"] = partial(
            figure, "log10_p_adjusted"
        )
    title = f"{found.method.capitalize()} correlations"
    return Table.of(title, pairs, columns, _messages(found.notices))


def predictions_table(model: str, results: Sequence[Prediction], notices: list[Notice]) -> Table:
    def probability(name: str, row: tuple[int, Prediction]) -> str:
        return number((row[1].probs or {}).get(name))

    classes = next((result.probs for result in results if result.probs), {})
    columns: dict[str, Callable[[tuple[int, Prediction]], str]] = {
        "Row": lambda row: str(row[0]),
        "Label": lambda row: row[1].label or "",
        "Value": lambda row: number(row[1].value) or "n/a",
        "Std. error": lambda row: number(row[1].std_error),
        "CI low": lambda row: number(row[1].ci_low),
        "CI high": lambda row: number(row[1].ci_high),
        "Prediction low": lambda row: number(row[1].prediction_low),
        "Prediction high": lambda row: number(row[1].prediction_high),
        **{f"P({name})": partial(probability, name) for name in classes},
        "Reason": lambda row: row[1].reason or "",
    }
    rows = list(enumerate(results, 1))
    return Table.of(f"Predictions of {model}", rows, columns, _messages(notices))


def _messages(notices: Iterable[Notice]) -> list[str]:
    return [notice.message for notice in notices]
