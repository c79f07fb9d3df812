"""The formats that a model can be exported in. Imports nothing heavy."""

from typing import Literal

from headwater_models.errors import InputError

Format = Literal["onnx", "sentence-transformers", "transformers"]


def not_exportable(message: str) -> InputError:
    return InputError(message, code="not_exportable", param="format")
