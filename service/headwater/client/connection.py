"""HTTP for the client: retries, errors, and requests too large for one call."""

import random
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from typing import Any

import httpx
import orjson
from pydantic import BaseModel, ValidationError

from headwater.client.errors import APIError, UnreachableError
from headwater.schemas.base import ErrorDetail, ErrorReply

PART_INPUTS = 1024
ANSWERED = ("version", "precision", "revision")
TOO_MUCH = ("max_inputs", "max_body_bytes", "max_reply_bytes")


class Connection:
    def __init__(self, http: httpx.Client, retries: int) -> None:
        self.http = http
        self._retries = retries

    @contextmanager
    def open(self, method: str, path: str, **options: Any) -> Iterator[httpx.Response]:
        """A successful response, its body unread. `content` may be a function that makes it."""
        try:
            with closing(self._admitted(method, path, options)) as response:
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
        return orjson.loads(self.send("GET", path, params=given(params)).content)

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
        """Send parallel `lists` a part at a time. The version that answers first answers all."""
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
                if error.code in TOO_MUCH and size > 1:
                    size = (size + 1) // 2
                    continue
                if start:
                    error.add_note(f"Positions in that message count from input {start}.")
                raise
            # A compatibility route says in headers what the others say in their bodies.
            said = {name: response.headers.get(f"X-Headwater-{name}") for name in ANSWERED}
            replies.append(reply := said | orjson.loads(response.content))
            body = {**body, "model": f"{reply['model']}@{reply['version']}"}
            start += size
            advance(min(start, total))
        return replies

    def _admitted(self, method: str, path: str, options: dict[str, Any]) -> httpx.Response:
        # A 429 did nothing. A 503 may have done something, so only harmless repeats follow one.
        harmless = method == "GET" or "Idempotency-Key" in options.get("headers", {})
        attempt = 0
        while True:
            fresh = {name: value() if callable(value) else value for name, value in options.items()}
            response = self.http.send(self.http.build_request(method, path, **fresh), stream=True)
            if response.is_success:
                return response
            response.read()
            passing = response.status_code == 429 or (response.status_code == 503 and harmless)
            if not passing or attempt == self._retries:
                raise _refusal(response)
            asked = response.headers.get("retry-after", "")
            pause = min((int(asked) if asked.isdigit() else 1) * 1.5**attempt, 60)
            time.sleep(pause * random.uniform(1, 1.25))
            attempt += 1


def given(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Leave out what is None, so that the server's defaults apply."""
    return {name: value for name, value in fields.items() if value is not None}


def encode(body: Mapping[str, Any]) -> bytes:
    def plain(value: Any) -> Any:
        if isinstance(value, BaseModel):
            return value.model_dump(mode="json")
        return value.tolist() if hasattr(value, "tolist") else list(value)

    # The one field whose null is not its default: it turns a `text_pair` column off.
    nulls = {name: None for name in ["text_pair_column"] if name in body}
    return orjson.dumps(nulls | given(body), default=plain, option=orjson.OPT_NON_STR_KEYS)


def _refusal(response: httpx.Response) -> APIError:
    try:
        error = ErrorReply.model_validate_json(response.content).error
    except ValidationError:  # a proxy's page, or another service
        message = f"{response.url} gave {response.status_code} {response.reason_phrase}."
        error = ErrorDetail(code="http_error", message=message, type="server_error")
    return APIError(response.status_code, error, response.headers.get("x-request-id"))
