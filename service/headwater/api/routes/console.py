"""The console and the API reference: static files, all served from this origin."""

import hashlib
from importlib.resources import files
from pathlib import Path

from fastapi import Request, Response
from starlette.exceptions import HTTPException

from headwater.api.routing import resource

router = resource("Console")

FOLDER = Path(__file__).parents[2] / "console"
SWAGGER = Path(str(files("fastapi_swagger.resources")))
MEDIA_TYPES = {
    ".css": "text/css",
    ".csv": "text/csv",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
# An allow-list, so that a request can never choose a file path.
ASSETS = {
    path.relative_to(FOLDER).as_posix(): path
    for path in FOLDER.rglob("*")
    if path.suffix in MEDIA_TYPES
} | {f"swagger/{name}": SWAGGER / name for name in ("swagger-ui-bundle.js", "swagger-ui.css")}

POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; img-src 'self' data:"
)
# Trusted Types make `innerHTML` an error. Swagger UI needs it, and shows image replies as blobs.
CONSOLE_POLICY = f"{POLICY}; require-trusted-types-for 'script'"
REFERENCE_POLICY = f"{POLICY} blob:"


@router.get("/", include_in_schema=False)
def console(request: Request) -> Response:
    return _reply(request, FOLDER / "index.html", "text/html", CONSOLE_POLICY)


@router.get("/docs", include_in_schema=False)
def reference(request: Request) -> Response:
    return _reply(request, FOLDER / "reference.html", "text/html", REFERENCE_POLICY)


@router.get("/console/{name:path}", include_in_schema=False)
def console_asset(name: str, request: Request) -> Response:
    if not (path := ASSETS.get(name)):
        raise HTTPException(404)
    return _reply(request, path, MEDIA_TYPES[path.suffix], CONSOLE_POLICY)


def _reply(request: Request, path: Path, media_type: str, policy: str) -> Response:
    """`no-cache` makes browsers revalidate, so they never mix the modules of two releases."""
    content = path.read_bytes()
    tag = f'"{hashlib.sha256(content).hexdigest()[:20]}"'
    headers = {"Cache-Control": "no-cache", "ETag": tag, "Content-Security-Policy": policy}
    if tag in request.headers.get("if-none-match", ""):
        return Response(status_code=304, headers=headers)
    return Response(content, media_type=media_type, headers=headers)
