"""Field types for the texts in a request."""

from typing import Annotated

from pydantic import Discriminator, Field, Tag

from headwater.schemas.base import Request
from headwater.settings import Settings
from headwater_models.transformer.kinds import Overflow as _Overflow


class TextPair(Request):
    text: str
    text_pair: str | None = None


def _form(value: object) -> str:
    return "string" if isinstance(value, str) else "list" if isinstance(value, list) else "pair"


# Tagged, so that pydantic reports errors only for the form that the caller used.
_String = Annotated[str, Tag("string")]
_Pair = Annotated[TextPair, Tag("pair")]
_Item = Annotated[
    _String | _Pair, Discriminator(lambda v: "string" if isinstance(v, str) else "pair")
]

Inputs = Annotated[
    _String | _Pair | Annotated[list[_Item], Field(min_length=1), Tag("list")],
    Discriminator(_form),
    Field(description="A text, or a list of texts or of `{text, text_pair}`."),
]
Texts = Annotated[
    _String | Annotated[list[str], Field(min_length=1), Tag("list")],
    Discriminator(lambda value: "list" if isinstance(value, list) else "string"),
    Field(description="A text, or a list of texts."),
]
Overflow = Annotated[
    _Overflow,
    Field(
        description="What becomes of a text longer than the model's context: `error` refuses it, "
        "`truncate` keeps its start, and `window` reads all of it in pieces."
    ),
]

Pair = tuple[str, str | None]


def read_inputs(
    inputs: str | TextPair | list[str] | list[str | TextPair],
    settings: Settings,
    *,
    param: str = "inputs",
) -> list[Pair]:
    """Check the inputs' number and lengths, and return each as (text, text_pair or None)."""
    items = inputs if isinstance(inputs, list) else [inputs]
    settings.enforce("max_inputs", len(items), param=param)
    pairs = [(one, None) if isinstance(one, str) else (one.text, one.text_pair) for one in items]
    longest = max((len(text) + len(pair or "") for text, pair in pairs), default=0)
    settings.enforce("max_characters", longest, param=param)
    return pairs
