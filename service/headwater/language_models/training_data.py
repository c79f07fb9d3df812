"""Check a request for a language model, and read its text."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

import polars as pl
from pydantic import BaseModel

from headwater.errors import HeadwaterError, InvalidError, TooLargeError, UnavailableError
from headwater.schemas.language_models import LanguageModelRequest
from headwater.settings import MIB, Settings
from headwater.storage.store import Storage
from headwater.tables.sources import open_dataset
from headwater.tables.table import Table, quoted
from headwater_models.card import read_card
from headwater_models.classifier.description import BaseVersion
from headwater_models.language.recipes.corpus import Corpus, Document, size_in_bytes, split
from headwater_models.language.recipes.defaults import ngram_memory
from headwater_models.language.recipes.overlap import Fingerprints, separate, unseen, without_copies
from headwater_models.notices import Notice
from headwater_models.supervision import Report

DEFAULT_BASE = "gpt2"
_PAIR = ("input", "output")
_KIND_AFTER = {"causal_lm": "causal_lm", "masked_lm": "masked_lm", "encoder": "masked_lm"}


class LanguageSpec(BaseModel):
    """A queued job: the request with its columns resolved and its base version pinned."""

    format: Literal[1] = 1
    name: str
    kind: str
    request: LanguageModelRequest
    base: BaseVersion | None
    notices: list[Notice]


@dataclass(frozen=True)
class TrainingText:
    corpus: Corpus
    sha256: str | None
    test_sha256: str | None
    notices: list[Notice]


def check_request(
    request: LanguageModelRequest, storage: Storage, settings: Settings
) -> LanguageSpec:
    """Validate the request and its data sets before the job is queued."""
    storage.catalog.check_trainable(request.name, None)
    table = open_dataset(storage.datasets, request.dataset)
    request = _with_columns(request, table)
    notices = list(_check_text(table, request, settings, "dataset"))
    if request.test_dataset:
        test = open_dataset(storage.datasets, request.test_dataset)
        notices += _check_text(test, request, settings, "test_dataset")
    if request.test_dataset == request.dataset:
        raise _all_seen()
    kind, base = "causal_lm", None
    if request.method == "finetune":
        request = request.model_copy(update={"base": request.base or DEFAULT_BASE})
        kind, base = _check_base(request, storage, notices)
    if request.input_column and (request.method == "ngram" or kind == "masked_lm"):
        raise InvalidError(
            "Input and output pairs need a neural decoder: scratch, lstm, or finetune on a base "
            "such as gpt2. To learn one column as plain text, name it in text_column.",
            code="pairs_need_decoder",
            param="method" if request.method == "ngram" else "base",
        )
    storage.catalog.check_trainable(request.name, kind)
    return LanguageSpec(name=request.name, kind=kind, request=request, base=base, notices=notices)


def read_text(
    request: LanguageModelRequest, storage: Storage, base_lines: Fingerprints, report: Report
) -> TrainingText:
    """The split text. Its test part repeats nothing that this model or its base trains on."""
    table = open_dataset(storage.datasets, request.dataset)
    drawn = _split(table, request)
    corpus, test_sha256 = separate(drawn, report), None
    given, test = drawn.test, corpus.test
    if request.test_dataset:
        test_table = open_dataset(storage.datasets, request.test_dataset)
        given, test_sha256 = _documents(test_table, request), test_table.sha256
        test = without_copies(given, [*corpus.train, *corpus.dev], corpus.continuous, report)
    corpus = replace(corpus, test=unseen(test, base_lines, corpus.continuous))
    if request.test_dataset and not corpus.test:
        raise _all_seen()
    notices = list(_overlap_notices(replace(drawn, test=given), corpus))
    return TrainingText(corpus, table.sha256, test_sha256, notices)


def read_test_text(storage: Storage, options: dict[str, Any]) -> list[Document]:
    """The test text of the request in a version's report; empty if it can no longer be read."""
    request = LanguageModelRequest.model_construct(**options)
    try:
        table = open_dataset(storage.datasets, request.test_dataset or request.dataset)
        return _documents(table, request) if request.test_dataset else _split(table, request).test
    except UnavailableError:  # the job waits for storage
        raise
    except HeadwaterError:
        return []


def _split(table: Table, request: LanguageModelRequest) -> Corpus:
    return split(
        _documents(table, request),
        continuous=request.documents == "whole",
        dev=request.dev_fraction,
        test=0 if request.test_dataset else request.test_fraction,
    )


def _overlap_notices(before: Corpus, after: Corpus) -> Iterator[Notice]:
    test, kept_test = size_in_bytes(before.test), size_in_bytes(after.test)
    rest, kept_rest = (size_in_bytes([*one.train, *one.dev]) for one in (before, after))
    # Any long text repeats a few lines, which is not worth a notice.
    if test - kept_test + abs(rest - kept_rest) > 0.01 * (test + size_in_bytes(before.dev)):
        yield Notice(
            "test_overlap",
            "Some held-out text had copies in the training text. To keep them apart, the test "
            f"text went from {test:,} to {kept_test:,} bytes, and the training and dev text from "
            f"{rest:,} to {kept_rest:,}.",
        )


def _all_seen() -> InvalidError:
    return InvalidError(
        "All of test_dataset repeats text that the model or its base trains on, so it cannot test "
        "the model. Give other text, or leave test_dataset out to hold out part of dataset.",
        code="test_overlap",
        param="test_dataset",
    )


def _check_ngram_size(request: LanguageModelRequest, size: int, settings: Settings) -> None:
    if (needed := ngram_memory(request, size) / MIB) > settings.memory_budget_mb:
        raise TooLargeError(
            f"Counting the n-grams of {size:,} bytes of text can take {needed:,.0f} MB, and "
            f"memory_budget_mb is {settings.memory_budget_mb:,}. Use less text or a lower order, "
            "or raise HEADWATER_MEMORY_BUDGET_MB on the server.",
            code="ngram_too_large",
            param="dataset",
        )


def _with_columns(request: LanguageModelRequest, table: Table) -> LanguageModelRequest:
    named = request.input_column or request.output_column
    if not named and (request.text_column or not set(_PAIR) <= set(table.names)):
        documents = request.documents or ("whole" if table.format == "text" else "rows")
        return request.model_copy(
            update={"text_column": request.text_column or "text", "documents": documents}
        )
    if request.documents == "whole":
        message = "Each row of input and output is a document of its own. Leave documents out."
        raise InvalidError(message, param="documents")
    columns = {f"{side}_column": getattr(request, f"{side}_column") or side for side in _PAIR}
    return request.model_copy(update=columns | {"documents": "rows"})


def _columns(request: LanguageModelRequest) -> dict[str, str]:
    fields = ("text_column", "output_column", "input_column")
    return {field: getattr(request, field) for field in fields if getattr(request, field)}


def _blank(cells: pl.Series) -> pl.Series:
    return cells.str.contains(r"\S").fill_null(False).not_()


def _check_text(
    table: Table, request: LanguageModelRequest, settings: Settings, param: str
) -> Iterator[Notice]:
    for field, name in _columns(request).items():
        cells = table.texts(name, field)
        size = cells.str.len_bytes().cast(pl.Int64).sum()
        settings.enforce("max_corpus_bytes", float(size), param=param)
        if request.method == "ngram" and param == "dataset":
            _check_ngram_size(request, int(size), settings)
        blank = _blank(cells).arg_true() + 1
        if len(blank) == table.rows:
            message = f"Column {quoted([name])} of {param} has no text. Choose another."
            raise InvalidError(message, code="too_little_text", param=param)
        if len(blank) and request.input_column:
            raise InvalidError(
                f"Column {quoted([name])} of {param} is empty in row {blank[0]} (and in "
                f"{len(blank):,} in all). Fill or remove such rows.",
                code="empty_text",
                param=param,
            )
        if len(blank) and table.format != "text":
            yield Notice("empty_rows", f"{len(blank):,} rows of {param} have no text to learn.")
    yield from table.file_notices


def _documents(table: Table, request: LanguageModelRequest) -> list[Document]:
    if request.documents == "whole":
        return [Document(table.corpus(request.text_column))]
    columns = [table.texts(name) for name in _columns(request).values()]
    kept = _blank(columns[0]).not_()
    return list(map(Document, *(column.filter(kept).to_list() for column in columns)))


def _check_base(
    request: LanguageModelRequest, storage: Storage, notices: list[Notice]
) -> tuple[str, BaseVersion]:
    """The kind of model that fine-tuning will give, and the exact base version."""
    catalog = storage.catalog
    base = catalog.describe(catalog.resolve(request.base or DEFAULT_BASE, param="base"))
    card = read_card(catalog.folder(base)) if base.artifact else None
    if base.kind not in _KIND_AFTER or (card and card["architecture"] != "transformer"):
        raise InvalidError(
            f"{base.key} ({card['architecture'] if card else base.kind}) cannot be fine-tuned as "
            "a language model. Choose a transformer decoder or encoder, such as gpt2 or bert.",
            code="wrong_model_kind",
            param="base",
        )
    if base.kind == "encoder":
        message = (
            f"{base.key} has no masked-word head, so a new one starts from random weights. "
            "It needs far more text and epochs than a base such as bert."
        )
        notices.append(Notice("new_head", message))
    return _KIND_AFTER[base.kind], BaseVersion.model_validate(base, from_attributes=True)
