"""Loads an uploaded model and has it answer, so that one that cannot is never stored."""

import asyncio
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file
from scipy.sparse import csr_array

from headwater.classifiers.promotion import predictor_of
from headwater.engine.runtime import Runtime
from headwater.jobs.context import JobContext
from headwater.language_models.promotion import read_seen
from headwater.regression.context import Context
from headwater.regression.loading import load_model
from headwater.regression.predictions import encoder_of, read_rows
from headwater.regression.text_columns import embed_texts
from headwater.regression.thread_pool import AnalysisPool
from headwater.version_uploads.archive import bad_archive
from headwater_models.card import read_card
from headwater_models.classifier.inference.model import load_classifier
from headwater_models.classifier.inference.reference import REFERENCE, Reference
from headwater_models.classifier.inference.verdicts import Verdicts
from headwater_models.classifier.promotion.split_record import SplitRecord
from headwater_models.language.recipes.corpus import Document
from headwater_models.language.recipes.evaluation import Evaluator
from headwater_models.regression.prediction import predict
from headwater_models.tagger.model import Tagger
from headwater_models.tagger.splits import SeenKeys
from headwater_models.transformer.probe import Probe, load_checked

TEXT = "A short text, to see that the model answers."


def try_model(job: JobContext, kind: str, folder: Path) -> None:
    card, record = read_card(folder), SplitRecord.read(folder)
    _require(not record or (not record.held and "train" in record.fingerprints), "split")
    _require(read_seen(folder).ndim == 1, "hashes")
    SeenKeys.read(folder)
    if kind == "regression":
        asyncio.run(_try_regression(job, folder))
    elif kind == "tagger":
        Tagger.load(folder, "cpu").predict([TEXT], _ignore)
    elif card is None:
        load_checked(folder, "fp32", "cpu", Probe())
    elif kind == "classifier":
        _try_classifier(job, folder)
    else:
        _try_language_model(folder)


def _ignore(fraction: float) -> None:
    pass


def _require(condition: object, part: str) -> None:
    if not condition:
        raise bad_archive(f"The shapes or values of the model's {part} do not fit the rest of it")


def _try_classifier(job: JobContext, folder: Path) -> None:
    classifier = load_classifier(folder)
    description, layers = classifier.description, classifier.head.layers
    outputs = len(description.labels) or 1
    _require(layers[-1].weight.shape[0] == outputs, "head")
    if stage := classifier.fast:
        keys = stage.vocabulary.keys
        _require(stage.weight.shape == (len(keys), outputs), "fast stage")
        _require(stage.vocabulary.idf.shape == (len(keys) + 1,), "fast stage")
        _require((np.diff(keys) > 0).all() and np.isfinite(stage.weight).all(), "fast stage")
    if (folder / REFERENCE).exists():
        reference = Reference.read(folder)
        vectors, labels = reference.vectors, reference.held_out_labels
        _require(len(vectors) and vectors.shape[1:] == layers[0].weight.shape[1:], "reference")
        _require(vectors.isfinite().all() and np.isfinite(reference.held_out).all(), "reference")
        _require(len(labels) and labels.shape == reference.held_out.shape, "reference")
        _require(np.isin(labels, range(outputs)).all(), "reference")
    predictor = predictor_of(job.storage.catalog, folder)
    # A text too long for a fast stage reaches the encoder.
    for text in [TEXT, f"{TEXT}{' ' * 20_000}"] if stage else [TEXT]:
        found = predictor.outputs([(text, TEXT if description.pairs else None)], _ignore)
        Verdicts.of(description, found.scores, found.similarity)


def _try_language_model(folder: Path) -> None:
    card = read_card(folder) or {}
    if card["architecture"] == "lstm":  # which is built at the card's size before it is filled
        stored = sum(array.size for array in load_file(folder / "model.safetensors").values())
        width = card["width"]
        _require(width * (card["vocabulary_size"] + card["layers"] * width) <= stored, "LSTM")
    evaluator = Evaluator.open(folder)
    found = evaluator.evaluate([Document(TEXT, TEXT if evaluator.pairs else None)], _ignore)
    _require(not np.isnan(found.block_bits).any(), "weights")


async def _try_regression(job: JobContext, folder: Path) -> None:
    model = load_model(folder)
    if model.groups and model.groups.factor:  # SciPy's products trust a sparse array's indices
        csr_array(model.groups.factor.coupling).check_format(full_check=True)
    _require(np.isfinite(model.coefficients).all(), "coefficients")
    levels = {name: known for one in model.layouts for name, known in one.declared.levels.items()}
    row: dict[str, str] = dict.fromkeys(model.outcome.specification.inputs, "1")
    row |= {name: known[0] for name, known in levels.items()}
    for grouping in model.groups.groupings if model.groups else ():
        row |= zip(grouping.layout.columns, grouping.layout.levels[0], strict=True)
    loaded = read_rows(model, [row], job.settings)
    if encoder := encoder_of(model, job.storage.catalog):
        runtime = Runtime(job.settings, job.storage, job.kinds())
        try:
            context = Context(runtime, AnalysisPool(job.settings))
            loaded, _ = await embed_texts(context, encoder, loaded)
        finally:
            await runtime.close()
    predict(model, loaded.sample, confidence=0.95)
