"""API keys, and the proxy, Host and Origin checks that protect a server without a key."""

import ipaddress
import re
from contextlib import closing, suppress
from fnmatch import fnmatchcase
from functools import lru_cache

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request

from headwater.api.rules import Access
from headwater.errors import ForbiddenError, InvalidError, UnauthorizedError, UnavailableError
from headwater.settings import Settings
from headwater.storage.callers import ANONYMOUS, NOBODY, Caller, current_caller
from headwater.storage.catalog import Catalog
from headwater.storage.keyring import Keyring, check_active
from headwater.storage.store import Storage

# Forwarded, X-Forwarded-*, Via, X-Real-IP, True-Client-IP, CF-Connecting-IP, X-Envoy-* and so on.
FORWARDING_HEADER = re.compile(
    r"forwarded|^via$|^cdn-loop$|(real|client|connecting|originating|remote)-?(ip|addr)"
    r"|^(x-envoy|x-original|tailscale)-"
)
_MODEL_FIELDS = ("name", "model", "models")
_is_forwarding = lru_cache(64)(FORWARDING_HEADER.search)

Headers = dict[str, str]


def check_exposure(settings: Settings) -> None:
    """Refuse to listen on an address other than loopback without a key."""
    address = _address(settings.host)
    is_local = settings.host == "localhost" or (address and address.is_loopback)
    if is_local or settings.api_key or settings.inference_key or settings.allow_unauthenticated:
        return
    with closing(Storage(settings)) as storage:
        if not storage.keyring.required:
            raise InvalidError(
                f"On {settings.host!r}, anyone who can reach this machine could use it. Make a key "
                "with `headwater admin-key`, set HEADWATER_API_KEY, or pass "
                "--allow-unauthenticated."
            )


def authorize(settings: Settings, keyring: Keyring, request: Request, needed: Access) -> Caller:
    """Return the caller, or raise if it may not call the route now. Needs no database."""
    scope, keyed = request.scope, keyring.required
    # Starlette's headers search a list at each look-up. As there, the first of a name counts.
    headers: Headers = {}
    for name, value in scope["headers"]:
        headers.setdefault(name.decode("latin-1"), value.decode("latin-1"))
    local_only = not (keyed or settings.allow_unauthenticated)
    proxy_sign = _proxy_sign(settings, headers, scope["http_version"]) if local_only else None
    caller = keyring.find(_bearer(headers)) if keyed else None if proxy_sign else ANONYMOUS
    scope["state"]["caller"] = caller or NOBODY  # so that the metrics count a key's refusals
    if needed == "public":
        with suppress(UnauthorizedError):
            check_active(caller or NOBODY)
            return caller or NOBODY
        return NOBODY
    if proxy_sign:
        raise ForbiddenError(
            f"This server has no key, and the request came through a proxy ({proxy_sign}). Set "
            "HEADWATER_API_KEY on the server, or pass --allow-unauthenticated if the proxy "
            "authenticates its users.",
            code="proxy_needs_key",
        )
    if settings.allowed_hosts or not keyed:
        _check_host(settings, headers)
    if not keyed:
        _check_origin(settings, headers)
    if caller is None:
        raise UnauthorizedError(
            "Send one of this server's API keys as `Authorization: Bearer KEY`."
        )
    check_active(caller)
    if needed != "inference":
        _check_role(caller, needed)
    return caller


async def check_owner(request: Request, sent: object) -> None:
    """Refuse a member who did not make each model that a path's or a body's fields name."""
    if current_caller.get().role == "admin" or not (named := named_models(sent)):
        return
    catalog: Catalog = request.app.state.storage.catalog
    if catalog.connected:  # the model may have been made through another replica just now
        with suppress(UnavailableError):
            await run_in_threadpool(catalog.refresh)
    for reference, field in named.items():
        catalog.check_owner(reference, field)


def named_models(sent: object) -> dict[str, str]:
    """Each model that a request's fields name, with its field. Other types fail validation."""
    if not isinstance(sent, dict):
        return {}
    lists = {f: v if isinstance(v := sent.get(f), list) else [v] for f in _MODEL_FIELDS}
    return {one: field for field, items in lists.items() for one in items if isinstance(one, str)}


def _bearer(headers: Headers) -> bytes:
    scheme, _, token = headers.get("authorization", "").partition(" ")
    return token.strip().encode("latin-1") if scheme.lower() == "bearer" else b""


def _check_role(caller: Caller, needed: Access) -> None:
    if caller.role == "inference":
        raise ForbiddenError(
            f"The key {caller.name!r} is for inference only. This route needs a key of the role "
            f"{'admin' if needed == 'admin' else 'member or admin'}.",
            code="inference_only_key",
        )
    if needed == "admin" and caller.role != "admin":
        raise ForbiddenError(
            f"The key {caller.name!r} is a member's. This route needs a key of the role admin.",
            code="admin_key_needed",
        )


def _proxy_sign(settings: Settings, headers: Headers, http_version: str) -> str | None:
    """What shows that a request to a server on loopback was forwarded, if anything does."""
    if name := next(filter(_is_forwarding, headers), None):
        return f"it has the header {name[:40]!r}"
    host = _hostname(headers.get("host", "localhost"))
    address = _address(host)
    if address and not (address.is_loopback or address.is_unspecified or _allowed(settings, host)):
        return f"its Host is {host[:80]}"
    # Older nginx adds no header, but sends this. A direct HTTP/1.0 client need not say `close`.
    if http_version == "1.0" and headers.get("connection") == "close":
        return "it is HTTP/1.0 with `Connection: close`, as a proxy sends"
    return None


def _check_host(settings: Settings, headers: Headers) -> None:
    """Prevent DNS rebinding, which needs a host name: an IP address is always accepted."""
    name = _hostname(headers.get("host", "localhost"))
    if not (name == "localhost" or _address(name) or _allowed(settings, name)):
        raise ForbiddenError(
            f"This server does not answer to the name {name[:80]!r}. If it should, add the name to "
            "--allowed-hosts.",
            code="host_not_allowed",
        )


def _check_origin(settings: Settings, headers: Headers) -> None:
    origin = headers.get("origin")
    if origin is None:  # for an <img>, a browser sends Sec-Fetch-Site but no Origin
        if headers.get("sec-fetch-site", "none") in ("none", "same-origin"):
            return
    elif (
        (authority := origin.partition("://")[2]) == headers.get("host")
        or headers.get("sec-fetch-site") == "same-origin"  # a proxy has rewritten Host
        or _hostname(authority) in settings.allowed_hosts
        or not {origin, "*"}.isdisjoint(settings.cors_origins)
    ):
        return
    raise ForbiddenError(
        "A page on another origin may not call this server. To allow it, add its origin to "
        "--cors-origins.",
        code="origin_not_allowed",
    )


def _allowed(settings: Settings, name: str) -> bool:
    return any(fnmatchcase(name, pattern.lower()) for pattern in settings.allowed_hosts)


def _hostname(authority: str) -> str:
    bracketed = authority.startswith("[")
    return (authority[1:].partition("]") if bracketed else authority.partition(":"))[0].lower()


@lru_cache(64)
def _address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None
