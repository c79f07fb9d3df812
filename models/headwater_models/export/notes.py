"""An export's card and README: how to run it, how it was checked, and what it leaves behind."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from headwater_models.card import read_card, write_card
from headwater_models.classifier.description import Description
from headwater_models.export.served import Served
from headwater_models.export.usage import README, example, meaning_of_logits
from headwater_models.notices import Notice

ARCHITECTURE = "export"
_SETTINGS = {"task", "pairs", "label_threshold", "abstain_below", "target"}
_ONNX_INPUTS = "Both inputs are int64, of shape (batch, tokens), and padded on the right."
_TAGS = (
    "`labels` in headwater.json names each token's logits, in order. A word has the likeliest tag "
    "of its first token, and a span is a `B-` word with the `I-` words of that label after it."
)


def write_notes(served: Served, target: Path, difference: float) -> None:
    plan, description = served.plan, served.description
    left, texts = list(_left_behind(served)), len(served.outputs)
    code = example(plan.format, plan.kind, pairs=bool(description and description.pairs))
    write_card(
        target,
        ARCHITECTURE,
        model=plan.name,
        version=plan.version,
        kind=plan.kind,
        exported_as=plan.format,
        labels=served.labels,
        max_tokens=served.max_tokens,
        **(description.model_dump(mode="json", include=_SETTINGS) if description else {}),
        how_to_load=code,
        check={"texts": texts, "largest_difference": difference},
        left_behind=list(map(asdict, left)),
    )
    paragraphs = [
        f"# {plan.name}@{plan.version} for {plan.format}",
        f"Exported from Headwater. In this folder:\n\n```python\n{code}```",
        meaning_of_logits(description) if description else "",
        _TAGS if plan.kind == "tagger" else "",
        _ONNX_INPUTS if plan.format == "onnx" else "",
        f"On {texts} sample texts, it differs from the served model in fp32 by at most "
        f"{difference:.1g}.",
        "## What it leaves behind",
        "\n".join(f"- {notice.message}" for notice in left),
    ]
    (target / README).write_text("\n\n".join(filter(None, paragraphs)) + "\n", encoding="utf-8")


def _left_behind(served: Served) -> Iterator[Notice]:
    plan, card = served.plan, read_card(served.plan.folder) or {}
    yield Notice(
        "windows",
        f"Windows: it reads at most {served.max_tokens:,} tokens, and its tokenizer truncates to "
        "that. Headwater can read a longer text in windows.",
    )
    if description := served.description:
        yield from _decisions(description, fast=bool(card.get("fast")))
        if description.task == "numeric" and plan.format == "transformers":
            message = 'Raw values: `pipeline` may apply a sigmoid. Pass `function_to_apply="none"`.'
            yield Notice("raw_values", message)
    if plan.format == "onnx" and served.separator_id is not None:
        yield Notice(
            "token_types",
            "Token types: the graph takes the first separator token as the end of the first text, "
            f"so a text that spells out {served.tokenizer.piece(served.separator_id)} is split "
            "there.",
        )
    word_pieces = getattr(served.tokenizer.backend.model, "continuing_subword_prefix", None)
    if plan.kind == "tagger" and plan.format == "onnx":
        yield Notice("spans", "Spans: it tags tokens. Join them by the tokenizer's offsets.")
    elif plan.kind == "tagger" and card and not word_pieces:
        yield Notice(
            "word_boundaries",
            "Word boundaries: `pipeline` joins words that no space separates, so a span may take "
            "in punctuation. The tokenizer's `word_ids` are the words that it was trained on.",
        )
    if separator := card.get("separator"):
        message = f"Pairs: put the token ids {separator} after an input, as in its training."
        yield Notice("separator", message)
    if plan.kind == "encoder":
        message = "Pooling: it gives a vector for each token. The plain download has any pooling."
        yield Notice("pooling", message)


def _decisions(description: Description, *, fast: bool) -> Iterator[Notice]:
    if least := description.abstain_below:
        yield Notice(
            "abstaining",
            "Abstaining: it answers every text. To abstain, withhold an answer whose probability "
            f"is under {least:.6g} (`abstain_below`).",
        )
    if description.off_topic:
        yield Notice(
            "off_topic",
            "Off-topic texts: it turns none away, since that needs vectors of the training texts.",
        )
    if target := description.target:
        yield Notice(
            "target",
            f"The target: give the label in `target` exactly where its probability is at least "
            f"{target.threshold:.6g}, whether or not it is the likeliest.",
        )
    if fast:
        yield Notice(
            "fast_stage",
            "The fast stage: the encoder answers every text, as Headwater does with `fast: false`. "
            "The thresholds here are those of the encoder alone.",
        )
