"""Classifiers as a kind of model."""

from headwater.classifiers.export import download_files
from headwater.classifiers.loading import load
from headwater.classifiers.pictures import plot_report
from headwater.classifiers.promotion import compare
from headwater.engine.kind import ENCODE, Kind

CLASSIFIER = Kind(
    "classifier",
    "a classifier",
    {ENCODE, "classify", "zero_shot"},
    load,
    low_precision=True,
    plot_report=plot_report,
    export=download_files,
    compare=compare,
    formats=("onnx", "sentence-transformers", "transformers"),
)
