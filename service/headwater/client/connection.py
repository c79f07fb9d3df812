"""HTTP for the client: retries, errors, and requests too large for one call."""

import random
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from typing import Any

import httpx
import orjson
from pydantic import BaseModel, ValidationError

from headwater.client.errors import APIError, UnreachableError
from headwater.schemas.base import ErrorDetail, ErrorReply

PART_INPUTS = 1024
PAGE_ITEMS = 1000
MODEL_HEADERS = ("version", "precision", "revision")
SIZE_LIMIT_CODES = ("max_inputs", "max_body_bytes", "max_reply_bytes")


class Connection:
    def __init__(self, http: httpx.Client, retries: int) -> None:
        self.http = http
        self._retries = retries

    @contextmanager
    def open(self, method: str, path: str, **options: Any) -> Iterator[httpx.Response]:
        """A successful response, its body unread. `content` may be a function that makes it."""
        options["params"] = non_null(options.get("params", {}))
        try:
            with closing(self._send_with_retries(method, path, options)) as response:
                yield response
        except httpx.TransportError as error:
            raise UnreachableError(
                f"No answer from {self.http.base_url} ({type(error).__name__}). Start a server "
                "with `headwater serve`, or point HEADWATER_URL at one."
            ) from error

    def send(self, method: str, path: str, **options: Any) -> httpx.Response:
        with self.open(method, path, **options) as response:
            response.read()
        return response

    def get(self, path: str, **params: Any) -> Any:
        return orjson.loads(self.send("GET", path, params=params).content)

    def get_pages(self, path: str, limit: int | None, **params: Any) -> dict[str, Any]:
        """A paged list as one reply, with its first `limit` items or all of them."""
        items: list[Any] = []
        while True:
            size = PAGE_ITEMS if limit is None else min(limit - len(items), PAGE_ITEMS)
            page: dict[str, Any] = self.get(path, limit=size, **params)
            items += page["data"]
            if page["next_cursor"] is None or len(items) == limit:
                return page | {"data": items}
            params["cursor"] = page["next_cursor"]

    def post(
        self, path: str, body: Mapping[str, Any], headers: Mapping[str, str] = {}, **params: Any
    ) -> httpx.Response:
        headers = {"Content-Type": "application/json", **headers}
        return self.send("POST", path, content=encode(body), headers=headers, params=params)

    def post_in_parts(
        self,
        path: str,
        body: Mapping[str, Any],
        lists: Mapping[str, Sequence[Any]],
        advance: Callable[[int], None],
    ) -> list[Any]:
        """Send parallel `lists` a part at a time. All parts use the version that answered first."""
        total = len(next(iter(lists.values())))
        if any(len(values) != total for values in lists.values()):
            raise ValueError(f"{' and '.join(lists)} must be equally long.")
        replies: list[Any] = []
        start, size = 0, min(total, PART_INPUTS)
        while not replies or start < total:
            part = {field: values[start : start + size] for field, values in lists.items()}
            try:
                response = self.post(path, {**body, **part})
            except APIError as error:
                if error.code in SIZE_LIMIT_CODES and size > 1:
                    size = (size + 1) // 2
                    continue
                if start:
                    error.add_note(f"Positions in that message count from input {start}.")
                raise
            # OpenAI's routes give the model's version in headers, not in the body.
            model = {name: response.headers.get(f"X-Headwater-{name}") for name in MODEL_HEADERS}
            replies.append(reply := model | orjson.loads(response.content))
            body = {**body, "model": f"{reply['model']}@{reply['version']}"}
            start += size
            advance(min(start, total))
        return replies

    def _send_with_retries(self, method: str, path: str, options: dict[str, Any]) -> httpx.Response:
        # A 429 had no effect. A 503 may have had one, so only idempotent requests retry it.
        idempotent = method == "GET" or "Idempotency-Key" in options.get("headers", {})
        attempt = 0
        while True:
            fresh = {name: value() if callable(value) else value for name, value in options.items()}
            response = self.http.send(self.http.build_request(method, path, **fresh), stream=True)
            if response.is_success:
                return response
            response.read()
            retryable = response.status_code == 429 or (response.status_code == 503 and idempotent)
            if not retryable or attempt == self._retries:
                raise _api_error(response)
            retry_after = response.headers.get("retry-after", "")
            pause = min((int(retry_after) if retry_after.isdigit() else 1) * 1.5**attempt, 60)
            time.sleep(pause * random.uniform(1, 1.25))
            attempt += 1


def non_null(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Leave out what is None, so that the server's defaults apply."""
    return {name: value for name, value in fields.items() if value is not None}


def with_nulls(fields: Mapping[str, Any], names: Collection[str]) -> dict[str, Any]:
    """Has None sent as null for the fields in `names`, whose null differs from their default."""
    nulls = {name: orjson.Fragment("null") for name in names if fields.get(name, ...) is None}
    return {**fields, **nulls}


def encode(body: Mapping[str, Any]) -> bytes:
    def to_json(value: Any) -> Any:
        if isinstance(value, BaseModel):
            return value.model_dump(mode="json")
        return value.tolist() if hasattr(value, "tolist") else list(value)

    fields = non_null(with_nulls(body, ["text_pair_column"]))  # null turns a `text_pair` column off
    return orjson.dumps(fields, default=to_json, option=orjson.OPT_NON_STR_KEYS)


def _api_error(response: httpx.Response) -> APIError:
    try:
        error = ErrorReply.model_validate_json(response.content).error
    except ValidationError:  # a proxy's page, or another service
        message = f"{response.url} gave {response.status_code} {response.reason_phrase}."
        error = ErrorDetail(code="http_error", message=message, type="server_error")
    return APIError(response.status_code, error, response.headers.get("x-request-id"))
