"""The service's errors. Each becomes `{"error": {"code", "message", "param", "type"}}`."""


class HeadwaterError(Exception):
    """The message names the cause and the fix; `param` names the field that caused it."""

    status = 400
    type = "invalid_request_error"
    code = "bad_request"

    def __init__(self, message: str, *, code: str | None = None, param: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.code = code or self.code
        self.param = param


class UnauthorizedError(HeadwaterError):
    status = 401
    type = "authentication_error"
    code = "invalid_api_key"


class ForbiddenError(HeadwaterError):
    status = 403
    type = "permission_error"
    code = "forbidden"


class NotFoundError(HeadwaterError):
    status = 404
    type = "not_found_error"
    code = "not_found"


class MethodNotAllowedError(NotFoundError):
    status = 405
    code = "method_not_allowed"


class RequestTimeoutError(HeadwaterError):
    status = 408
    code = "request_timeout"


class ConflictError(HeadwaterError):
    status = 409
    type = "conflict_error"
    code = "conflict"


class TooLargeError(HeadwaterError):
    status = 413
    code = "too_large"


class InvalidError(HeadwaterError):
    status = 422
    code = "invalid_input"


class ModelUnavailableError(HeadwaterError):
    """The model's files cannot be downloaded or are damaged. Retrying will not help."""

    status = 424
    type = "model_error"
    code = "model_unavailable"


class OverloadedError(HeadwaterError):
    status = 429
    type = "rate_limit_error"
    code = "overloaded"


class ServerError(HeadwaterError):
    status = 500
    type = "server_error"
    code = "internal_error"


class UnavailableError(HeadwaterError):
    """The database or the file store is unreachable. The same request may work later."""

    status = 503
    type = "server_error"
    code = "unavailable"


class DiskFullError(HeadwaterError):
    status = 507
    type = "server_error"
    code = "disk_full"

    def __init__(self) -> None:
        super().__init__(
            "The server's disk is full. Stored data is intact. Free some space, or "
            "delete data sets and old versions, and try again."
        )
