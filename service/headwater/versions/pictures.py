"""The pictures of a version's report."""

from functools import partial

from headwater.engine.kind import Drawing, Kind
from headwater.errors import InvalidError
from headwater.plots import evaluation as plots
from headwater.schemas.reports import AnyReport, ReportPlot


def plot_report(kind: Kind, report: AnyReport, plot: ReportPlot) -> Drawing:
    if drawing := kind.plot_report(report, plot):
        return drawing
    if plot == "learning_curve" and (drawing := learning_curve(report, "training", "dev")):
        return drawing
    raise InvalidError(
        f"The report of {report.model}@{report.version} has nothing to draw as `{plot}`. Choose "
        "another plot, or ask for JSON.",
        code="no_such_plot",
        param="plot",
    )


def learning_curve(report: AnyReport, train_name: str, dev_name: str) -> Drawing | None:
    if not report.history:
        return None
    points = report.history.curve
    steps = [point.step for point in points]
    curves = {
        train_name: (steps, [point.train_loss for point in points]),
        dev_name: (steps, [point.dev_loss for point in points]),
    }
    return partial(plots.learning_curve, curves, chosen=report.history.best_step)
