"""Which of a report's numbers each of its pictures shows."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from headwater.errors import InvalidError
from headwater.plots import evaluation as plots
from headwater.schemas.reports import AnyReport, ClassifierReport, ReportPlot

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def drawing(report: AnyReport, plot: ReportPlot) -> "Callable[[], Figure]":
    if plot == "learning_curve" and (curve := _learning_curve(report)):
        return curve
    figures = (report.test or report.dev) if isinstance(report, ClassifierReport) else None
    if figures and plot == "roc" and figures.by_class:
        curves = {
            row.label: (row.roc.false_positive_rate, row.roc.true_positive_rate, row.auc)
            for row in figures.by_class
            if row.roc
        }
        whole = figures.micro_roc
        auc = figures.metrics.micro_auc
        micro = (whole.false_positive_rate, whole.true_positive_rate, auc) if whole else None
        return partial(plots.roc, curves, micro=micro)
    if figures and plot == "confusion" and figures.confusion:
        return partial(plots.confusion, figures.confusion.labels, figures.confusion.counts)
    if figures and plot == "calibration" and (bins := figures.calibration):
        columns = zip(*((row.mean_prob, row.frequency, row.rows) for row in bins), strict=True)
        return partial(plots.calibration, *columns, error=figures.metrics.calibration_error)
    raise InvalidError(
        f"The report of {report.model}@{report.version} has nothing to draw as `{plot}`. Choose "
        "another plot, or ask for JSON.",
        code="no_such_plot",
        param="plot",
    )


def _learning_curve(report: AnyReport) -> "Callable[[], Figure] | None":
    names = "training", "dev"
    if isinstance(report, ClassifierReport):
        numeric = report.task == "numeric"
        measure = "Squared error, standardised" if numeric else "Brier score"
        if path := report.penalty_path:
            columns = zip(*((at.penalty, at.train_loss, at.dev_loss) for at in path), strict=True)
            labels = {"x_name": "Penalty", "y_name": measure, "chosen": report.options["penalty"]}
            return partial(plots.error_curve, *columns, **labels, log_x=True)
        names = "training loss", f"dev: {measure}"
    if not report.history:
        return None
    points = report.history.curve
    steps = [point.step for point in points]
    curves = {
        names[0]: (steps, [point.train_loss for point in points]),
        names[1]: (steps, [point.dev_loss for point in points]),
    }
    return partial(plots.learning_curve, curves, chosen=report.history.best_step)
