"""API keys, and the proxy, Host and Origin checks that protect a server without a key."""

import hmac
import ipaddress
import re
from fnmatch import fnmatchcase
from typing import Literal

from starlette.datastructures import Headers
from starlette.requests import Request

from headwater.errors import ForbiddenError, InvalidError, UnauthorizedError
from headwater.settings import Settings

Access = Literal["public", "inference", "admin"]
Role = Literal["inference", "admin"]

# Forwarded, X-Forwarded-*, Via, X-Real-IP, True-Client-IP, CF-Connecting-IP, X-Envoy-* and so on.
FORWARDING_HEADER = re.compile(
    r"forwarded|^via$|^cdn-loop$|(real|client|connecting|originating|remote)-?(ip|addr)"
    r"|^(x-envoy|x-original|tailscale)-"
)


def check_exposure(settings: Settings) -> None:
    """Refuse to listen on an address other than loopback without a key."""
    if _has_key(settings) or settings.allow_unauthenticated or settings.host == "localhost":
        return
    if not (address := _address(settings.host)) or not address.is_loopback:
        raise InvalidError(
            f"On {settings.host!r}, anyone who can reach this machine could use it. "
            "Set HEADWATER_API_KEY, or pass --allow-unauthenticated."
        )


def authorize(settings: Settings, request: Request, needed: Access) -> Role | None:
    """Return the caller's role, or raise if it does not grant the access that the route needs."""
    headers = request.headers
    local_only = not (_has_key(settings) or settings.allow_unauthenticated)
    proxy_sign = _proxy_sign(settings, request) if local_only else None
    role = None if proxy_sign else _role(settings, headers)
    if needed == "public":
        return role
    if proxy_sign:
        raise ForbiddenError(
            f"This server has no key, and the request came through a proxy ({proxy_sign}). Set "
            "HEADWATER_API_KEY on the server, or pass --allow-unauthenticated if the proxy "
            "authenticates its users.",
            code="proxy_needs_key",
        )
    if settings.allowed_hosts or not _has_key(settings):
        _check_host(settings, headers)
    if not _has_key(settings):
        _check_origin(settings, headers)
    if role is None:
        raise UnauthorizedError("Send this server's API key as `Authorization: Bearer KEY`.")
    if needed == "admin" and role != "admin":
        raise ForbiddenError(
            "This key is for inference only. Training, deleting, data sets, jobs and reports need "
            "the key in HEADWATER_API_KEY.",
            code="inference_only_key",
        )
    return role


def _has_key(settings: Settings) -> bool:
    return bool(settings.api_key or settings.inference_key)


def _role(settings: Settings, headers: Headers) -> Role | None:
    if not _has_key(settings):
        return "admin"
    scheme, _, token = headers.get("authorization", "").partition(" ")
    offered = token.strip().encode("latin-1") if scheme.lower() == "bearer" else b""
    admin, inference = (
        key and hmac.compare_digest(offered, key.get_secret_value().encode())
        for key in (settings.api_key, settings.inference_key)
    )
    return "admin" if admin else "inference" if inference else None


def _proxy_sign(settings: Settings, request: Request) -> str | None:
    """What shows that a request to a server on loopback was forwarded, if anything does."""
    headers = request.headers
    if name := next(filter(FORWARDING_HEADER.search, headers.keys()), None):
        return f"it has the header {name[:40]!r}"
    host = _hostname(headers.get("host", "localhost"))
    address = _address(host)
    if address and not (address.is_loopback or address.is_unspecified or _allowed(settings, host)):
        return f"its Host is {host[:80]}"
    # Older nginx adds no header, but sends this. A direct HTTP/1.0 client need not say `close`.
    if request.scope["http_version"] == "1.0" and headers.get("connection") == "close":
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


def _address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None
