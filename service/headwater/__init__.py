"""Headwater: train it, serve it, look inside it.

The names in `__all__` are the public Python interface. Every module beneath is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from headwater.version import __version__

if TYPE_CHECKING:
    from headwater.client.calls import Client
    from headwater.client.errors import APIError, JobFailedError, UnreachableError
    from headwater.errors import HeadwaterError

__all__ = [
    "APIError",
    "Client",
    "HeadwaterError",
    "JobFailedError",
    "UnreachableError",
    "__version__",
]


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command line and the worker do not load the client."""
    if name not in __all__:
        raise AttributeError(f"module 'headwater' has no attribute {name!r}")
    return getattr(
        import_module(f"headwater.client.{'calls' if name == 'Client' else 'errors'}"), name
    )
