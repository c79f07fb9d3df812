"""The earlier home of `token_text`."""

from headwater_models.language.token_table import token_text

__all__ = ["token_text"]
