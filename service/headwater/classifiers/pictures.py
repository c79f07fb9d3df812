"""The pictures of a classifier's report."""

from functools import partial

from headwater.engine.kind import Drawing
from headwater.plots import evaluation as plots
from headwater.schemas.reports import AnyReport, ClassifierReport, ReportPlot
from headwater.versions.pictures import learning_curve


def plot_report(report: AnyReport, plot: ReportPlot) -> Drawing | None:
    if not isinstance(report, ClassifierReport):  # an imported classifier
        return None
    if plot == "learning_curve":
        return _loss_curve(report)
    figures = report.test or report.dev
    if figures is None:
        return None
    if plot == "roc" and figures.by_class:
        curves = {
            row.label: (row.roc.false_positive_rate, row.roc.true_positive_rate, row.auc)
            for row in figures.by_class
            if row.roc
        }
        whole = figures.micro_roc
        auc = figures.metrics.micro_auc
        micro = (whole.false_positive_rate, whole.true_positive_rate, auc) if whole else None
        return partial(plots.roc, curves, micro=micro)
    if plot == "confusion" and figures.confusion:
        return partial(plots.confusion, figures.confusion.labels, figures.confusion.counts)
    if plot == "calibration" and (bins := figures.calibration):
        columns = zip(*((row.mean_prob, row.frequency, row.rows) for row in bins), strict=True)
        return partial(plots.calibration, *columns, error=figures.metrics.calibration_error)
    return None


def _loss_curve(report: ClassifierReport) -> Drawing | None:
    measure = "Squared error, standardised" if report.task == "numeric" else "Brier score"
    if path := report.penalty_path:
        columns = zip(*((at.penalty, at.train_loss, at.dev_loss) for at in path), strict=True)
        labels = {"x_name": "Penalty", "y_name": measure, "chosen": report.options["penalty"]}
        return partial(plots.error_curve, *columns, **labels, log_x=True)
    return learning_curve(report, "training loss", f"dev: {measure}")
