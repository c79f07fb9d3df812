"""What a download or an export says about how to load it. Imports no torch."""

import json
from pathlib import Path

from headwater_models.classifier.description import Description
from headwater_models.export.formats import Format
from headwater_models.transformer.files import read_json
from headwater_models.transformer.kinds import Kind

README = "README.md"
PIPELINES: dict[Kind, str] = {
    "classifier": "text-classification",
    "tagger": "token-classification",
    "causal_lm": "text-generation",
    "masked_lm": "fill-mask",
    "encoder": "feature-extraction",
}
WRONG_LOADER = "ERROR: transformers cannot load this classifier's head. See README.md"
_PIPELINE_CALLS: dict[Kind, str] = {
    "classifier": 'model("A text.", top_k=None, truncation=True)',
    "tagger": 'model("A text.", aggregation_strategy="first")',
    "causal_lm": 'model("A text", max_new_tokens=20)',
    "masked_lm": 'model(f"A {model.tokenizer.mask_token}.")',
    "encoder": 'model("A text.")',
}


def example(format: Format, kind: Kind, *, pairs: bool = False) -> str:
    """Python that runs the model from inside its folder."""
    inputs = '[("A text.", "Its pair.")]' if pairs else '["A text."]'
    if format == "onnx":
        return (
            "from onnxruntime import InferenceSession\n"
            "from transformers import AutoTokenizer\n\n"
            'tokenizer = AutoTokenizer.from_pretrained(".")\n'
            f'inputs = tokenizer({inputs}, padding=True, truncation=True, return_tensors="np")\n'
            '[logits] = InferenceSession("model.onnx").run(["logits"], dict(inputs))\n'
        )
    if format == "sentence-transformers":
        return (
            "from sentence_transformers import SentenceTransformer\n\n"
            f'logits = SentenceTransformer(".").encode({inputs})\n'
        )
    return (
        "from transformers import pipeline\n\n"
        f'model = pipeline("{PIPELINES[kind]}", ".")\n'
        f"result = {_PIPELINE_CALLS[kind]}\n"
    )


def meaning_of_logits(description: Description) -> str:
    if description.task == "numeric":
        return "The output is the predicted value: apply no softmax or sigmoid."
    named = "`labels` in headwater.json names the logits, in order."
    if description.task == "single_label":
        return f"{named} Their softmax gives the probabilities."
    return (
        f"{named} The sigmoid of each is its probability, and a label is given from "
        f"{description.label_threshold:.6g} (`label_threshold`)."
    )


def plain_usage(description: Description) -> str:
    """For the plain download of a classifier that was trained here."""
    served = "`headwater serve --model NAME=FOLDER` serves this folder"
    if description.body != "transformer":
        return f"{served}. No other library loads it."
    offset = " Add `offset` to it, in float64." if description.offset else ""
    return (
        f"{served}, and sentence-transformers loads it: `SentenceTransformer(FOLDER).encode(texts)`"
        f". {meaning_of_logits(description)}{offset} Do not use transformers' `pipeline`, which "
        "cannot load the head. For a checked export, download with `?format=onnx` or "
        "`?format=sentence-transformers`."
    )


def encoder_config(file: Path) -> bytes:
    """The config of the encoder under a trained head, with an error message as its only label.

    `pipeline` puts a random head on an encoder, and no setting forbids that. With this label its
    every answer names the mistake, and the head of a base that was a classifier fails to load.
    """
    labels = {"id2label": {0: WRONG_LOADER}, "label2id": {WRONG_LOADER: 0}}
    replaced = ("problem_type", "num_labels")
    config = {key: value for key, value in read_json(file).items() if key not in replaced}
    return json.dumps(config | labels, indent=1).encode()
