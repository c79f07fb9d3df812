"""A fit's summary, in the order and the words of R's."""

from collections.abc import Callable, Iterator, Sequence

from headwater_models.regression.reports.markup import Table
from headwater_models.regression.reports.numbers import (
    degrees,
    fixed,
    number,
    p_value,
    stars,
    test_degrees,
)
from headwater_models.regression.results import Coefficient, Fit, TermTest

Block = Table | list[str]  # a table under its title, or some lines

NAMES = {
    "gaussian": "Linear regression",
    "binomial": "Binomial regression",
    "multinomial": "Multinomial logistic regression",
    "ordinal": "Ordinal regression",
    "poisson": "Poisson regression",
    "quasi_poisson": "Quasi-Poisson regression",
    "negative_binomial": "Negative binomial regression",
}
CODES = "Signif. codes:  0 '***' 0.001 '**' 0.01 '*' 0.05 '.' 0.1 ' ' 1"


def summary_blocks(fit: Fit, digits: int = 4) -> Iterator[Block]:
    yield list(_heading(fit))
    if fit.residuals and fit.family not in ("multinomial", "ordinal"):  # whose have no sign
        title = "Residuals:" if fit.family == "gaussian" else "Deviance residuals:"
        quantiles = [number(value, digits) for value in fit.residuals.quantiles]
        yield Table(title, ["", "Min", "1Q", "Median", "3Q", "Max"], [["", *quantiles]], [], [])
    if fit.random_effects:
        yield _random_effects(fit, digits)
    if fit.coefficients:
        title = "Fixed effects:" if fit.random_effects else "Coefficients:"
        yield _estimates(title, fit, fit.coefficients, digits, [CODES] * bool(fit.test))
    if fit.thresholds:
        yield _estimates("Thresholds:", fit, fit.thresholds, digits, [])
    if any(test.df > 1 or ":" in test.term for test in fit.term_tests):
        yield _term_tests(fit.term_tests, digits)
    yield [line for line in _figures(fit, digits) if line]
    if fit.notices:
        yield [f"Note: {notice.message}" for notice in fit.notices]


def _heading(fit: Fit) -> Iterator[str]:
    link = f" ({fit.link} link)" if fit.link else ""
    if not fit.random_effects:
        yield NAMES[fit.family] + link
    elif fit.family == "gaussian":
        method = "REML" if fit.reml else "maximum likelihood"
        yield f"Linear mixed model fit by {method}" + "; t-tests use Satterthwaite's method" * bool(
            fit.test
        )
    else:
        yield "Generalized linear mixed model fit by maximum likelihood (Laplace approximation)"
        yield f"Family: {fit.family}{link}"
    yield f"Formula: {fit.formula}"
    if fit.event:
        yield f"Event: {fit.response} = {fit.event}"
    elif fit.classes and fit.family == "ordinal":
        yield f"Classes: {' < '.join(fit.classes)}"
    elif fit.classes:
        yield f"Reference class: {fit.classes[0]}"
    if fit.penalty:
        strength = f", lambda = {fit.penalty.lambda_:.4g}" if fit.penalty.lambda_ else ""
        yield f"Penalty: {fit.penalty.type.replace('_', ' ')}{strength}"
    if fit.clusters:
        counts = (f"{name} ({count:,} clusters)" for name, count in fit.clusters.items())
        yield f"Standard errors: clustered by {' and '.join(counts)}"
    elif fit.standard_errors not in (None, "classical"):
        yield f"Standard errors: robust ({fit.standard_errors})"


def _estimates(
    title: str, fit: Fit, rows: Sequence[Coefficient], digits: int, notes: list[str]
) -> Table:
    def marked(row: Coefficient) -> str:
        return stars(row) or "." * (row.p_value is not None and row.p_value < 0.1)

    columns: dict[str, Callable[[Coefficient], str]] = {
        "": lambda c: c.title,
        "Estimate": lambda c: number(c.estimate, digits) or "NA",
        "Std. Error": lambda c: number(c.std_error, digits),
        "df": lambda c: degrees(c.df),
        f"{fit.test} value": lambda c: number(c.statistic, digits),
        f"Pr(>|{fit.test}|)": p_value,
        " ": lambda c: marked(c) and marked(c).ljust(3),
    }
    return Table.of(title, rows, columns, notes)


def _random_effects(fit: Fit, digits: int) -> Table:
    rows, previous = [], None
    for effect in fit.random_effects or []:
        correlations = " ".join(fixed(r) or "NA" for r in effect.correlations.values())
        spread = [number(effect.variance, digits), number(effect.sd, digits)]
        rows.append([effect.group * (effect.group != previous), effect.term, *spread, correlations])
        previous = effect.group
    if (sd := fit.residual_sd) is not None:
        rows.append(["Residual", "", number(sd * sd, digits), number(sd, digits), ""])
    width = 4 + any(row[4] for row in rows)
    header = ["Groups", "Name", "Variance", "Std.Dev.", "Corr"][:width]
    groups = "; ".join(f"{name}, {count}" for name, count in (fit.group_counts or {}).items())
    note = f"Number of obs: {fit.n}, groups: {groups}"
    return Table("Random effects:", header, [row[:width] for row in rows], [], [note])


def _term_tests(tests: Sequence[TermTest], digits: int) -> Table:
    name = "F" if tests[0].distribution == "F" else "Chisq"
    columns: dict[str, Callable[[TermTest], str]] = {
        "": lambda test: test.term,
        name: lambda test: number(test.statistic, digits),
        "Df": lambda test: str(test.df),
        "Df.res": lambda test: degrees(test.df_denominator),
        f"Pr(>{name})": p_value,
    }
    return Table.of("Type II tests of terms:", tests, columns)


def _figures(fit: Fit, digits: int) -> Iterator[str]:
    def line(figures: dict[str, float | None], show: Callable[[float], str] | None = None) -> str:
        known = {name: value for name, value in figures.items() if value is not None}
        return ",  ".join(
            f"{k}: {show(v) if show else number(v, digits)}" for k, v in known.items()
        )

    def on(name: str, value: float | None, df: int | None, digits: int) -> str:
        text = "" if value is None else f"{name}: {number(value, digits)}"
        return f"{text} on {df} degrees of freedom" if text and df is not None else text

    if not fit.random_effects:
        yield on("Residual standard error", fit.residual_sd, fit.df_residual, digits)
    if fit.family != "gaussian" and not fit.random_effects:
        null_df = None if fit.df_residual is None else fit.df_residual + (fit.df_model or 0)
        yield on("Null deviance", fit.null_deviance, null_df, digits + 1)
        yield on("Residual deviance", fit.deviance, fit.df_residual, digits + 1)
    if fit.family == "quasi_poisson":
        yield line({"Dispersion parameter": fit.dispersion})
    yield line({"Theta": fit.theta, "Std. Err.": fit.theta_std_error})
    kind = "Uncentered" if fit.r_squared_kind == "uncentered" else "Multiple"
    yield line(
        {
            f"{kind} R-squared": fit.r_squared,
            "Adjusted R-squared": fit.adjusted_r_squared,
            "Marginal R-squared": fit.r_squared_marginal,
            "Conditional R-squared": fit.r_squared_conditional,
            "McFadden's pseudo R-squared": fit.pseudo_r_squared,
        }
    )
    if test := fit.model_test:
        wald = fit.random_effects or fit.penalty or fit.standard_errors != "classical"
        name = (
            "F-statistic" if test.distribution == "F" else f"{'Wald' if wald else 'LR'} chi-squared"
        )
        statistic, df = number(test.statistic, digits), " and ".join(test_degrees(test))
        yield f"{name}: {statistic} on {df} DF,  p-value: {p_value(test)}"
    if fit.reml:
        yield line({"REML criterion": fit.deviance}, fixed)
    yield line({"Log-likelihood": fit.log_likelihood, "AIC": fit.aic, "BIC": fit.bic}, fixed)
    if not fit.random_effects:
        yield f"Number of obs: {fit.n}" + (f", trials: {fit.trials}" if fit.trials else "")
    if fit.validation:
        held_out = fit.validation.held_out
        scores = {"R-squared": held_out.r_squared, "RMSE": held_out.rmse, "AUC": held_out.auc}
        scores |= {"accuracy": held_out.accuracy, "log loss": held_out.log_loss}
        yield f"Held out, {line(scores | {'mean deviance': held_out.mean_deviance})}"
