"""Puts real names into three in four of schemathesis's requests, so that they reach the models."""

import json
import os
import zlib

import schemathesis

DATASETS = json.loads(os.environ["KNOWN_DATASETS"])
COLUMNS = ["price", "area", "rooms", "age", "district", "sold_fast"]
MODELS = {
    "predict": ["houses"],
    "regressions": ["houses"],
    "classif": ["sentiment", "reviews"],
    "evaluations": ["reviews"],
    "fill-mask": ["bert"],
    "next-token": ["gpt2"],
    "completions": ["gpt2"],
    "": ["gpt2", "bert", "minilm", "reviews"],
}


@schemathesis.hook
def before_call(context, case, kwargs):
    choice = zlib.crc32(ascii((case.body, case.path_parameters, case.query)).encode())
    if case.method == "DELETE":  # schemathesis learns names from replies, and later calls need them
        for name, value in case.path_parameters.items():
            if value in ("houses", "reviews", *DATASETS.values()):
                case.path_parameters[name] = "absent"
        return
    if choice % 4 == 0:
        return
    choice //= 4
    models = next(names for part, names in MODELS.items() if part in case.path)
    model = models[choice % len(models)]
    tabular = any(part in case.path for part in ("regressions", "correlations", "datasets"))
    real = {"model": model, "name": model, "id": DATASETS["houses"]}
    for name in case.path_parameters or {}:
        case.path_parameters[name] = real.get(name, case.path_parameters[name])
    for index, name in enumerate(("column", "x", "by")):
        if name in (case.query or {}):
            case.query[name] = COLUMNS[(choice >> index) % len(COLUMNS)]
    if not isinstance(body := case.body, dict):
        return
    real = {
        "model": model,
        "base": "minilm",
        "encoder": "minilm",
        "text_column": "text",
        "label_column": "label",
    }
    body.update({name: value for name, value in real.items() if name in body})
    if tabular and "report" not in case.path:
        for name in ("rows", "formula", "where", "columns"):
            body.pop(name, None)
        body["dataset"] = DATASETS["houses"]
        if case.path in ("/v1/regressions", "/v1/regressions/sweep"):
            body["response"] = COLUMNS[choice % len(COLUMNS)]
            body["predictors"] = [
                c for i, c in enumerate(COLUMNS) if choice >> i + 3 & 1 and c != body["response"]
            ]
    elif "dataset" in body:
        body["dataset"] = DATASETS["reviews"]
