"""Turns pydantic's errors, and unknown query options, into one short refusal."""

import difflib
from collections.abc import Collection, Sequence
from typing import Any

from headwater.errors import InvalidError

Detail = dict[str, Any]  # one of pydantic's errors


def invalid_request(errors: Sequence[Detail], body: Any, fields: Collection[str]) -> InvalidError:
    """Describe pydantic's errors without quoting the input. `fields` are the body's field names."""
    details = [(_path(found, body), found) for found in errors[:100]]
    # A union reports an error for each branch. The deepest is from the branch the caller meant.
    details.sort(key=lambda pair: (-len(pair[0]), pair[1]["type"].endswith("_type")))
    sentences: dict[str, str] = {}
    seen: set[tuple[str | int, ...]] = set()
    for path, found in details:
        param = "".join(f"[{p}]" if isinstance(p, int) else f".{p[:64]}" for p in path).lstrip(".")
        if tuple(path) not in seen:
            sentences[param] = _sentence(param, found, fields if len(path) == 1 else ())
        seen.update(tuple(path[:depth]) for depth in range(len(path) + 1))
    codes = {"extra_forbidden": "unknown_field", "missing": "missing_field"}
    return InvalidError(
        " ".join(list(sentences.values())[:3]),
        code=codes.get(details[0][1]["type"], "invalid_field"),
        param=next(iter(sentences)) or None,
    )


def errors_in_prefix(errors: Sequence[Detail], prefix: Any) -> list[Detail]:
    """Of the errors in the start of a body, those that the rest of the body cannot undo."""
    # One branch of a union that may yet be valid makes the errors of the others irrelevant.
    undecided = {found["loc"][:2] for found in errors if _may_be_from_cut(found, prefix)}
    return [found for found in errors if found["loc"][:2] not in undecided]


def _may_be_from_cut(found: Detail, prefix: Any) -> bool:
    """Whether an error is about a list or object that was still open where the body was cut."""
    if found["type"].endswith("_type") or found["type"] in ("extra_forbidden", "too_long"):
        return False
    path = _path(found, prefix)
    for step in path[:-1] if found["type"] == "missing" else path:
        if step != (len(prefix) - 1 if isinstance(prefix, list) else next(reversed(prefix))):
            return False
        prefix = prefix[step]
    return True


def unknown_query_option(
    name: str, options: Sequence[str], fields: Collection[str]
) -> InvalidError:
    """`options` are the route's query options, and `fields` those of its body."""
    if name in fields:
        advice = "Send it in the JSON body."
    elif close := difflib.get_close_matches(name[:64], options, n=1):
        advice = f"Did you mean `{close[0]}`?"
    else:
        advice = f"This route takes {', '.join(f'`{one}`' for one in options) or 'none'}."
    message = f"Unknown query option `{name[:64]}`. {advice}"
    return InvalidError(message, code="unknown_field", param=name[:64])


def _path(found: Detail, body: Any) -> list[str | int]:
    """An error's location in the request, without the names of union branches."""
    origin, *steps = found["loc"]
    if origin != "body":
        return list(steps[:1])
    path = []
    for index, step in enumerate(steps, 1):
        in_list = isinstance(body, list) and isinstance(step, int) and step < len(body)
        if in_list or (isinstance(body, dict) and step in body):
            path.append(step)
            body = body[step]
        elif found["type"] == "missing" and index == len(steps):
            path.append(step)
    return path


def _sentence(param: str, found: Detail, fields: Collection[str]) -> str:
    subject = f"`{param}`" if param else "The request's JSON body"
    if found["type"] == "missing":
        return f"{subject} is required."
    if found["type"] == "extra_forbidden":
        close = difflib.get_close_matches(param, list(fields), n=1)
        return f"Unknown field {subject}. " + (
            f"Did you mean `{close[0]}`?" if close else "Remove it; /docs lists the fields."
        )
    if found["type"] == "too_long":  # pydantic's count could be that of a prefix
        return f"{subject} may have at most {found['ctx']['max_length']:,} items."
    message = str(found["msg"]).removeprefix("Value error, ")[:400].rstrip(".") + "."
    return message if found["type"] == "value_error" and not param else f"{subject}: {message}"
