"""Tables for papers: one fit in full, or several side by side."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from headwater_models.errors import InputError
from headwater_models.regression.reports.markup import Table
from headwater_models.regression.reports.numbers import (
    STARS,
    degrees,
    fixed,
    number,
    p_value,
    stars,
    test_degrees,
    test_name,
)
from headwater_models.regression.reports.renaming import Renaming
from headwater_models.regression.results import Coefficient, Fit, Scores

FAMILY_NAMES = {"quasi_poisson": "quasi-Poisson", "negative_binomial": "negative binomial"}

Notes = Callable[[Fit], list[str]]


def single(fit: Fit, digits: int, notes_of: Notes, rename: Renaming) -> Table:
    level = f"{100 * fit.confidence:g}%"
    columns: dict[str, Callable[[Coefficient], str]] = {
        "Term": lambda c: _title(c, rename),
        "Estimate": lambda c: number(c.estimate, digits) or "n/a",
        "Std. error": lambda c: number(c.std_error, digits),
        "df": lambda c: degrees(c.df),
        fit.test or "z": lambda c: number(c.statistic, digits),
        "p": p_value,
        f"{level} low": lambda c: number(c.ci_low, digits),
        f"{level} high": lambda c: number(c.ci_high, digits),
        "Odds ratio": lambda c: number(c.odds_ratio, digits),
        "Rate ratio": lambda c: number(c.rate_ratio, digits),
    }
    figures = "; ".join(f"{k} = {v}" for k, v in _figures(fit, digits, rename).items() if v)
    response = rename(fit.response)
    title = f"{fit.formula if response == fit.response else response} ({_family(fit)})"
    table = Table.of(title, _estimates(fit), columns, [f"{figures}.", *notes_of(fit)])
    blanks = [""] * (len(table.header) - 2)
    variation = _random_effects(fit, digits, rename).items()
    return replace(table, footer=[[name, value, *blanks] for name, value in variation])


def several(fits: Mapping[str, Fit], digits: int, notes_of: Notes, rename: Renaming) -> Table:
    """Terms that are given one name share a row."""
    slopes = [_by_title(fit.coefficients, rename) for fit in fits.values()]
    thresholds = [_by_title(fit.thresholds or [], rename) for fit in fits.values()]
    body = []
    for by_title in (slopes, thresholds):
        for term in dict.fromkeys(term for rows in by_title for term in rows):
            found = [rows.get(term) for rows in by_title]
            body.append([term, *(_starred(row, digits) if row else "" for row in found)])
            errors = [number(row.std_error, digits) if row else "" for row in found]
            if any(errors):
                body.append(["", *(f"({error})" if error else "" for error in errors)])
    body += _side_by_side([_random_effects(fit, digits, rename) for fit in fits.values()])
    figures = [
        {"Response": rename(fit.response), "Family": _family(fit), **_figures(fit, digits, rename)}
        for fit in fits.values()
    ]
    notes = [f"Standard errors in brackets. {STARS}"]
    if len({fit.n for fit in fits.values()}) > 1:
        notes.append("The fits use different rows, so their likelihoods cannot be compared.")
    elif any(fit.reml for fit in fits.values()):
        notes.append("REML likelihoods compare only between REML fits of the same fixed effects.")
    fits_of: dict[str, list[str]] = {}
    for name, fit in fits.items():
        for note in notes_of(fit):
            fits_of.setdefault(note, []).append(name)
    notes += [f"{', '.join(names)}: {note}" for note, names in fits_of.items()]
    return Table("", ["Term", *fits], body, _side_by_side(figures), notes)


def _side_by_side(figures: list[dict[str, str]]) -> list[list[str]]:
    names: list[str] = []
    for each in figures:  # a new name goes after the one before it in its own fit
        place = 0
        for name in each:
            if name not in names:
                names.insert(place, name)
            place = names.index(name) + 1
    rows = ([name, *(each.get(name, "") for each in figures)] for name in names)
    return [row for row in rows if any(row[1:])]


def _title(row: Coefficient, rename: Renaming) -> str:
    return rename(row.term) if row.class_ is None else f"{row.class_}: {rename(row.term)}"


def _by_title(rows: Iterable[Coefficient], rename: Renaming) -> dict[str, Coefficient]:
    found: dict[str, Coefficient] = {}
    for row in rows:
        if (other := found.setdefault(_title(row, rename), row)).title != row.title:
            message = f"`rename` gives {other.term} and {row.term} of one fit the same name."
            raise InputError(f"{message} Make them differ.", param="rename")
    return found


def _random_effects(fit: Fit, digits: int, rename: Renaming) -> dict[str, str]:
    rows: dict[str, str] = {}
    for effect in fit.random_effects or []:
        group, term = rename(effect.group), rename(effect.term)
        name = f"{group}: SD of {term}"
        while name in rows:  # two random terms of one grouping may both have this effect
            name += " (again)"
        rows[name] = number(effect.sd, digits)
        for other, r in effect.correlations.items():
            rows[f"{group}: correlation of {term} with {rename(other)}"] = fixed(r) or "n/a"
    return rows


def _starred(row: Coefficient, digits: int) -> str:
    return (number(row.estimate, digits) or "n/a") + stars(row)


def _estimates(fit: Fit) -> list[Coefficient]:
    return [*fit.coefficients, *(fit.thresholds or [])]


def _family(fit: Fit) -> str:
    return FAMILY_NAMES.get(fit.family, fit.family) + ", probit" * (fit.link == "probit")


def _figures(fit: Fit, digits: int, rename: Renaming) -> dict[str, str]:
    held_out = fit.validation.held_out if fit.validation else Scores(n=0)
    numbers = {
        "R²" if fit.r_squared_kind != "uncentered" else "Uncentered R²": fit.r_squared,
        "Adjusted R²": fit.adjusted_r_squared,
        "Marginal R²": fit.r_squared_marginal,
        "Conditional R²": fit.r_squared_conditional,
        "Pseudo R²": fit.pseudo_r_squared,
        "Residual SD": fit.residual_sd,
        "Dispersion": fit.dispersion if fit.family == "quasi_poisson" else None,
        "θ": fit.theta,
        "Held-out R²": held_out.r_squared,
        "Held-out log loss": held_out.log_loss,
        "Held-out accuracy": held_out.accuracy,
        "λ": fit.penalty.lambda_ if fit.penalty else None,
    }
    likelihoods = {"Log-likelihood": fit.log_likelihood, "AIC": fit.aic, "BIC": fit.bic}
    figures = {
        "n": f"{fit.n:,}",
        **{f"Groups, {rename(name)}": f"{n:,}" for name, n in (fit.group_counts or {}).items()},
        "Trials": f"{fit.trials:,}" if fit.trials else "",
        "Event": fit.event or "",
        "Penalty": fit.penalty.type.replace("_", " ")
        if fit.penalty and fit.penalty.lambda_
        else "",
        **{name: number(value, digits) for name, value in numbers.items()},
        **{name: fixed(value) for name, value in likelihoods.items()},
        "Estimation": "" if fit.reml is None else "REML" if fit.reml else "ML",
        "Standard errors": fit.standard_errors or "",
    }
    if test := fit.model_test:
        statistic, df = number(test.statistic, digits), ", ".join(test_degrees(test))
        figures[test_name(test)] = f"{statistic} on {df} df, p {p_value(test)}"
    return figures
