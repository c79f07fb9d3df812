"""The table of error codes matches the errors that the source raises."""

import ast
from collections import defaultdict
from typing import get_args

import pytest

from headwater import errors
from headwater.api.error_codes import CODES, manual_page
from headwater.failures import explain
from headwater.settings import Limit, Settings
from headwater_models.errors import InputError, TrainingError
from tests.support.journey import ROOT

LISTED = {(code, status) for code, status, _ in CODES}
# The status and the default code of each exception class.
CLASSES = {
    name: (value.status, value.code)
    for name, value in vars(errors).items()
    if isinstance(value, type) and issubclass(value, errors.HeadwaterError)
} | {
    cls.__name__: (explain(cls(""), "").status, cls("").code) for cls in (InputError, TrainingError)
}


def name_of(node):
    return getattr(node, "id", None) or getattr(node, "attr", None)


def argument(call, name):
    return next((keyword.value for keyword in call.keywords if keyword.arg == name), None)


def possible_codes(node, module, seen=()):
    """The strings that an expression can evaluate to, following names within its module."""
    match node:
        case ast.Constant(value=str(code)):
            return {code}
        case ast.Constant(value=None):
            return set()
        case ast.Attribute(attr="code"):  # another error's or a notice's, which an `if` may select
            return {
                value.value
                for branch in ast.walk(module)
                if isinstance(branch, ast.If) and branch.lineno <= node.lineno <= branch.end_lineno
                if ast.unparse(branch.test).startswith(f"{ast.unparse(node)} in ")
                for value in ast.walk(branch.test)
                if isinstance(value, ast.Constant)
            }
        case ast.IfExp():
            parts = [node.body, node.orelse]
        case ast.Dict() | ast.BoolOp():
            parts = node.values
        case ast.Call(func=ast.Attribute(attr="get")):
            parts = [node.func.value, *node.args[1:]]
        case ast.Name() if node.id in seen:
            return set()
        case ast.Name() if parts := list(values_of(node, module)):
            seen = (*seen, node.id)
        case _:
            pytest.fail(f"Write the code as a literal: {ast.unparse(node)}, line {node.lineno}")
    return set().union(*(possible_codes(part, module, seen) for part in parts))


def values_of(name, module):
    """What is assigned to a variable, or passed for a parameter, in the functions around it."""
    around = [
        node
        for node in ast.walk(module)
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
        and node.lineno <= name.lineno <= node.end_lineno
    ]
    for node in [*module.body, *(inner for function in around for inner in ast.walk(function))]:
        if isinstance(node, ast.Assign) and name_of(node.targets[0]) == name.id:
            yield node.value
    for function in around:
        positional = [one.arg for one in function.args.args if one.arg not in ("self", "cls")]
        keyword_only = [one.arg for one in function.args.kwonlyargs]
        defaults = dict(zip(positional[::-1], function.args.defaults[::-1], strict=False))
        defaults |= dict(zip(keyword_only, function.args.kw_defaults, strict=True))
        for call in ast.walk(module):
            if isinstance(call, ast.Call) and name_of(call.func) == function.name:
                passed = defaults | dict(zip(positional, call.args, strict=False))
                if value := argument(call, name.id) or passed.get(name.id):
                    yield value


def errors_in(module):
    """(code, status, line) of each error that a module constructs."""
    calls = [(name_of(n.func), n) for n in ast.walk(module) if isinstance(n, ast.Call)]
    for cls in (node for node in module.body if isinstance(node, ast.ClassDef) and node.bases):
        if cls.name not in CLASSES:  # a subclass that gives its code to super().__init__
            inner = (node for node in ast.walk(cls) if isinstance(node, ast.Call))
            calls += [(name_of(cls.bases[0]), n) for n in inner if name_of(n.func) == "__init__"]
    for name, call in calls:
        if name == "Doubt":  # stored with a table, and raised by a fit that uses those cells
            for code in possible_codes(argument(call, "code") or call.args[0], module):
                yield code, 422, call.lineno
        if name in CLASSES and all(keyword.arg for keyword in call.keywords):
            status, default = CLASSES[name]
            given = argument(call, "code")
            for code in possible_codes(given, module) if given else [default]:
                yield code, status, call.lineno


@pytest.fixture(scope="module")
def raised():
    places = defaultdict(list)
    for path in [*(ROOT / "service").rglob("*.py"), *(ROOT / "models").rglob("*.py")]:
        if "client" not in path.relative_to(ROOT).parts:
            for code, status, line in errors_in(ast.parse(path.read_text())):
                places[code, status].append(f"{path.relative_to(ROOT)}:{line}")
    for limit in get_args(Limit):
        with pytest.raises(errors.HeadwaterError) as caught:
            Settings().enforce(limit, float("inf"))
        places[caught.value.code, caught.value.status].append("Settings.enforce")
    return places


def test_every_code_that_is_raised_is_listed_with_its_status(raised):
    assert {error: places for error, places in raised.items() if error not in LISTED} == {}


def test_every_listed_code_is_raised(raised):
    # An InputError that is raised while a model loads keeps its code, and gets the status 424.
    while_loading = {(code, 424) for code, status in raised if status == 422}
    assert LISTED - set(raised) - while_loading == set()


def test_the_scan_follows_defaults_conditions_parameters_and_subclasses():
    source = """
def refuse(message, code="a"):
    raise ConflictError(message, code=code)
def check(x):
    refuse("")
    refuse("", "b")
    chosen = "c" if x == "no code" else "d"
    raise InputError("", code=chosen) from OverloadedError("")
class Special(NotFoundError):
    def __init__(self):
        super().__init__("", code="e")
"""
    found = {(code, status) for code, status, _ in errors_in(ast.parse(source))}
    assert found == {
        ("a", 409),
        ("b", 409),
        ("c", 422),
        ("d", 422),
        ("overloaded", 429),
        ("e", 404),
    }


def test_the_manual_page_is_up_to_date():
    assert (ROOT / "docs/errors.md").read_text() == manual_page()
