"""The notes under a table for a paper. Unlike a fit's notices, they name no option or field."""

from headwater_models.regression.results import Fit

NOT_ESTIMATED = "Terms marked n/a are constant or collinear, and were not estimated."
# By notice code. A notice that only advises the caller, or tells how a file was read, has no note.
NOTES = {
    "collinear": NOT_ESTIMATED,
    "constant_column": NOT_ESTIMATED,
    "separation": "The outcome is separated, so terms marked n/a have no finite estimate.",
    "diverged": "The optimiser diverged, so there are no estimates.",
    "not_converged": "The optimiser did not converge; the estimates are its last iterate.",
    "weak_penalty": "The penalty is too weak to determine every estimate.",
    "perfect_fit": "The model fits every observation exactly, so there are no tests.",
    "no_ridge_inference": "Ridge estimates are biased, and are given without standard errors.",
    "no_lasso_inference": "Penalised estimates are biased, and are given without standard errors.",
    "no_overdispersion": "The counts are not overdispersed, so the fit is the Poisson one.",
    "empty_class": "Categories of the response that were not observed have no threshold.",
    "firth_wald": "Estimates use Firth's penalised likelihood; tests and intervals are Wald's.",
    "few_clusters": "There are few clusters, so the standard errors may be too small.",
    "overdispersion": "The counts are overdispersed, so the standard errors are too small.",
    "uncentered_r_squared": "The model has no intercept, so R² measures variation about zero.",
    "weighted_rows": "Observations are weighted; n counts observations, not weights.",
    "fractional_counts": "The response has fractions, so the estimates are quasi-likelihood ones.",
    "high_vif": "Some predictors are nearly collinear (VIF over 10).",
    "out_of_range": "Estimates marked n/a are too large or too small to represent.",
    "singular_fit": "The fit is singular: a variance is 0, or a correlation is ±1.",
    "undetermined_variance": "The data do not determine every variance of the random effects.",
    "few_groups": "A grouping has few levels, so its variance is poorly determined.",
    "raw_polynomial": "Polynomial terms are raw powers, not orthogonal polynomials.",
}
EXCLUSIONS = {
    "missing": "with a missing value of",
    "where": "by a restriction on",
    "zero_weight": "with a zero weight in",
}


def table_notes(fit: Fit) -> list[str]:
    from headwater_models.regression.design.terms import listing  # loads SciPy

    notes = []
    if excluded := sum(dropped.count for dropped in fit.dropped):
        causes = [f"{d.count:,} {EXCLUSIONS[d.reason]} {d.column}" for d in fit.dropped]
        verb = "was" if excluded == 1 else "were"
        units = "rows of the frequency table" if fit.rows_used else "observations"
        total = f"{excluded:,} of {(fit.rows_used or fit.n) + excluded:,} {units}"
        notes.append(f"{total} {verb} excluded: {listing(causes)}.")
    if any(row.df for row in fit.coefficients):
        notes.append("Tests use Satterthwaite's degrees of freedom.")
    elif fit.random_effects and fit.family != "gaussian":
        notes.append("The likelihood is by Laplace's approximation.")
    if fit.selection:
        tests = "the p-values are too small" if fit.test else "no p-values are given"
        notes.append(f"Terms were chosen by forward selection on the same data, so {tests}.")
    return notes + list(dict.fromkeys(NOTES[n.code] for n in fit.notices if n.code in NOTES))
