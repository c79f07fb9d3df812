"""A mistaken body is refused cheaply, on every route and at every depth."""

import tracemalloc

import orjson
import pytest
from fastapi.routing import APIRoute
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from headwater.api import bodies
from headwater.api.app import ROUTERS
from headwater.api.routing import body_schema
from headwater.errors import InvalidError
from headwater.schemas.classify import ClassifyRequest
from headwater.schemas.completions import CompletionRequest
from headwater.schemas.regressions import RegressionRequest
from headwater.schemas.score import ScoreRequest
from headwater.settings import MIB, Settings

SETTINGS = Settings()
MODELS = {
    route.body_field.field_info.annotation
    for router in ROUTERS
    for route in router.routes
    if isinstance(route, APIRoute) and route.body_field
}
every_model = pytest.mark.parametrize("model", sorted(MODELS, key=str), ids=lambda m: m.__name__)


def paths(schema, definitions, path=()):
    """The path to every place in a JSON schema. 0 stands for an item, and "1" for a map's value."""
    schema = definitions[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema
    yield path
    children = [(path, branch) for branch in schema.get("anyOf", []) + schema.get("oneOf", [])]
    children += [((*path, name), child) for name, child in schema.get("properties", {}).items()]
    for step, key in [(0, "items"), ("1", "additionalProperties")]:
        if isinstance(schema.get(key), dict):
            children.append(((*path, step), schema[key]))
    for child_path, child in children:
        yield from paths(child, definitions, child_path)


def placed(value, path):
    for step in reversed(path):
        value = [value] if step == 0 else {step: value}
    return value


def count_errors(model, body):
    try:
        model.model_validate(body, from_attributes=True)
    except ValidationError as error:
        return error.error_count()
    return 0


def parse(model, raw):
    return bodies.parse_large(bytearray(raw), body_schema(model, "admin"), SETTINGS)[1]


@every_model
def test_the_number_of_errors_does_not_grow_with_the_number_of_wrong_items(model):
    schema = model.model_json_schema()
    for path in set(paths(schema, schema.get("$defs", {}))):
        for item in (-7.5, "", None, [], {}, [None], {"unknown": None}):
            for fill in (lambda n, x: [x] * n, lambda n, x: dict.fromkeys(map(str, range(n)), x)):
                few, more = (count_errors(model, placed(fill(n, item), path)) for n in (100, 200))
                assert more <= few + 1, (path, item)  # the one more is a list's `too_long`


@pytest.mark.parametrize(
    ("model", "body", "param"),
    [
        (ClassifyRequest, b'{"model": "m", "inputs": [%s]}', "inputs"),
        (ClassifyRequest, b'{"model": "m", "inputs": [{"text": [%s]}]}', "inputs[0].text"),
        (ClassifyRequest, b'{"model": [%s]}', "model"),
        (ClassifyRequest, b'{"model": "m", "unknown": [%s]}', "unknown"),
        (ClassifyRequest, b"[%s]", None),
        (CompletionRequest, b'{"prompt": [[-1, %s]]}', "prompt[0][0]"),
        (ScoreRequest, b'{"inputs": "a", "spans": [[%s]]}', "spans[0][0]"),
        (RegressionRequest, b'{"rows": [7, %s]}', "rows[0]"),
        (RegressionRequest, b'{"where": [{"column": "a", "value": [%s]}]}', "where[0].value"),
    ],
)
@pytest.mark.parametrize("item", [b"7", b"[]", b"{}"])
def test_a_wrong_body_of_the_largest_size_is_refused_without_parsing_it_all(
    model, body, param, item
):
    raw = bytearray(body % ((item + b",") * (16 * MIB // (len(item) + 1) - 50) + item))
    schema = body_schema(model, "admin")
    tracemalloc.start()
    try:
        with pytest.raises(InvalidError) as caught:
            bodies.parse_large(raw, schema, SETTINGS)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (caught.value.param or "").startswith(param or "")
    assert peak < 8 * MIB  # parsing it all takes 200 to 500


def test_a_mistake_after_many_right_items_is_found():
    rows = [{"x": 1, "y": 2}] * 30_000 + [7]
    with pytest.raises(InvalidError) as caught:
        parse(RegressionRequest, orjson.dumps({"rows": rows, "formula": "y ~ x"}))
    assert caught.value.param == "rows[30000]"


def test_a_mistake_in_a_short_field_is_found_before_a_long_list_is_validated():
    rows = [{"x": 1, "y": 2}] * 30_000 + [7]
    with pytest.raises(InvalidError, match="Did you mean `formula`") as caught:
        parse(RegressionRequest, orjson.dumps({"rows": rows, "formla": "y ~ x"}))
    assert "rows" not in caught.value.message


def test_known_fields_survive_among_many_unknown_ones():
    unknown = {f"field{n}": n for n in range(1000)}
    assert CompletionRequest.model_validate(unknown | {"max_tokens": 3}).max_tokens == 3


VALID = [
    (ClassifyRequest, {"inputs": ["a, [b", {"text_pair": 'é"{', "text": "c,"}], "model": "m"}),
    (CompletionRequest, {"prompt": [[10, 2], [3]], "logit_bias": {"1": -1.5, "2": 1e-7}}),
    (ScoreRequest, {"spans": [[[0, 1], [2, 13]], []], "inputs": ["a b", ""], "context": ["", ""]}),
    (
        RegressionRequest,
        {
            "where": [{"op": "in", "column": "a", "value": [1, "b"]}],
            "predictors": [{"interaction": ["a", {"degree": 2, "column": "b"}]}, "a"],
            "penalty": {"type": "ridge", "lambda": 0.25},
            "rows": [{"a": [1, 2], "y": None}, {}],
            "response": "y",
        },
    ),
]


@pytest.mark.parametrize(("model", "body"), VALID, ids=[model.__name__ for model, _ in VALID])
@given(data=st.data())
def test_no_prefix_of_a_valid_body_is_refused(model, body, data):
    fields = data.draw(st.permutations(list(body.items())))
    raw = orjson.dumps(dict(fields), option=data.draw(st.sampled_from([0, orjson.OPT_INDENT_2])))
    assert parse(model, raw) == model.model_validate(body)
    for end in (at for at, byte in enumerate(raw) if byte in b",[{"):
        bodies._check_prefix(bytearray(raw[:end]), body_schema(model, "admin"), SETTINGS)
