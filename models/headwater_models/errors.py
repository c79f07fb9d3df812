"""Errors that the caller can fix."""


class InputError(ValueError):
    """The data or the options are invalid. The message names the cause and the fix."""

    def __init__(
        self, message: str, *, code: str = "invalid_input", param: str | None = None
    ) -> None:
        super().__init__(message)
        self.message = message
        self.code = code
        self.param = param


class TrainingError(RuntimeError):
    """Training cannot continue. The message says what to change."""

    def __init__(self, message: str, *, code: str = "training_failed") -> None:
        super().__init__(message)
        self.message = message
        self.code = code
