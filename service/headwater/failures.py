"""Maps any exception to the error that a request or a job reports."""

import logging

from headwater.errors import DiskFullError, HeadwaterError, InvalidError, ServerError
from headwater.schemas.base import ErrorDetail
from headwater_models.errors import InputError, TrainingError

log = logging.getLogger(__name__)


def explain(error: Exception, reference: str) -> HeadwaterError:
    """`reference` is the request's or job's id, under which an unexpected error is logged."""
    if isinstance(error, HeadwaterError):
        return error
    if isinstance(error, InputError):
        return InvalidError(error.message, code=error.code, param=error.param)
    if isinstance(error, TrainingError):
        return InvalidError(error.message, code=error.code)
    if "No space left on device" in str(error):  # safetensors and Polars wrap the OS's error
        return DiskFullError()
    log.error("Unexpected error", exc_info=error, extra={"reference": reference})
    if isinstance(error, MemoryError) or "can't allocate memory" in str(error):
        return ServerError(
            "The server ran out of memory. Use a smaller model, batch or table.",
            code="out_of_memory",
        )
    return ServerError(
        f"Headwater failed with {type(error).__name__}, which is a bug. The server's log has the "
        f"traceback under {reference}."
    )


def detail(error: HeadwaterError) -> ErrorDetail:
    # A message may quote a caller's text, and a lone surrogate in it could not be encoded.
    message = error.message.encode(errors="backslashreplace").decode()
    return ErrorDetail(code=error.code, message=message, param=error.param, type=error.type)
