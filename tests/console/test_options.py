"""Every field has a control, and a message brings up the controls that it names."""

import ast
import re

import pytest

from tests.support.calls import ok
from tests.support.journey import ROOT

pytestmark = pytest.mark.services

# The source whose messages a route can give.
SOURCES = {
    "POST /v1/datasets": ["service/headwater/tables"],
    "POST /v1/regressions": ["service/headwater/regression", "models/headwater_models/regression"],
    "POST /v1/classifiers": ["service/headwater/classifiers", "models/headwater_models/classifier"],
    "POST /v1/next-token": [
        "service/headwater/language_models",
        "models/headwater_models/transformer",
    ],
    "POST /v1/attention": ["service/headwater/inspection"],
}
# Shows each message as an error of its route. Gives the route's fields, and the options that each
# message made a usable control for.
SHOW = """async ([route, errors]) => {
    const load = (name) => import(new URL(`console/parts/${name}.js`, location.href));
    const modules = await Promise.all(["ui", "forms", "messages"].map(load));
    const [{html}, {makeForm}, {Failure}] = modules;
    const form = makeForm(route, {choices: {}, set() {}});
    const fields = Object.keys(form.fields);
    for (const name of fields) form.main[name] = {label: `<${name}>`};
    const shown = (errors ?? fields.map((param) => ({message: "", param}))).map((error) => {
        const box = document.createElement("div");
        preact.render(html`<${Failure} error=${error} form=${form} />`, box);
        const labels = [...box.querySelectorAll(".remedy :is(label, legend)")].filter(
            (one) => one.parentNode.querySelector("input, select, textarea, button"));
        const names = labels.flatMap((one) => one.textContent.match(/^<(.*)>$/)?.[1] ?? []);
        preact.render(null, box);
        return names;
    });
    return [fields, shown];
}"""


def texts_in(folders):
    """The f-strings in this source, and the strings that it passes to functions."""
    for path in (path for folder in folders for path in (ROOT / folder).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.JoinedStr):
                yield "".join(p.value if isinstance(p, ast.Constant) else "…" for p in node.values)
            elif isinstance(node, ast.Call):
                constants = (one for one in node.args if isinstance(one, ast.Constant))
                yield from (one.value for one in constants if isinstance(one.value, str))


def test_every_field_and_every_option_that_a_message_names_has_a_control(console, client):
    page = console.open("jobs?status=queued")
    for path, methods in ok(client.get("/openapi.json"))["paths"].items():
        for method in methods if path.startswith("/v1/") else ():
            fields, shown = page.evaluate(SHOW, [f"{method.upper()} {path}", None])
            assert shown == [[name] for name in fields], f"{method} {path}"

    found = set()
    for route, folders in SOURCES.items():
        texts = [text for text in texts_in(folders) if re.search(r"`|HC\d|overflow", text)]
        fields, shown = page.evaluate(SHOW, [route, [{"message": text} for text in texts]])
        for text, controls in zip(texts, shown, strict=True):
            named = {name for name in fields if re.search(rf"(?<!olumn )`\??{name}[`=:.]", text)}
            if "standard_errors" in fields and re.search(r"HC\d", text):
                named.add("standard_errors")
            if "overflow" in fields and " overflow " in text:
                named.add("overflow")
            assert named <= set(controls), text
            found |= named
    assert {"as_text", "quotes", "event", "where", "penalty", "skip_bad_rows", "task"} <= found
    assert "overflow" in found
