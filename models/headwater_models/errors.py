"""Failures that the caller can mend."""


class InputError(ValueError):
    """The data or the options are at fault. The message names the cause and the fix."""

    def __init__(
        self, message: str, *, code: str = "invalid_input", param: str | None = None
    ) -> None:
        super().__init__(message)
        self.message = message
        self.code = code
        self.param = param


class TrainingError(RuntimeError):
    """Training cannot go on. The message says what to change."""

    def __init__(self, message: str, *, code: str = "training_failed") -> None:
        super().__init__(message)
        self.message = message
        self.code = code
