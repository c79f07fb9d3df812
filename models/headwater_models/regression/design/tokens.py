"""A formula's tokens, and the steps that its parsers share."""

import re
from dataclasses import dataclass
from typing import NoReturn

from headwater_models.errors import InputError

MAX_DEPTH = 16

TOKEN = re.compile(
    r"""(?P<space>\s+)
      | (?P<quoted>`(?:[^`\\]|\\.)+`)
      | (?P<string>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')
      | (?P<number>[0-9]+(?:\.[0-9]+)?(?![\w.]))
      | (?P<numeral>(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?(?![\w.]))
      | (?P<name>\w[\w.]*|\.[\w.]+)
      | (?P<sign>\*\*|%in%|[<>=!]=|\|\||.)""",
    re.VERBOSE | re.DOTALL,
)
BAR = "A random effect goes in brackets of its own, and is added: y ~ x + (1 + x | subject)"
UNSUPPORTED = {
    "|": BAR,
    "||": BAR,
    "/": "Nesting with `/` is for the groups of a random effect. To nest b in a, write a + a:b. "
    "For a ratio, write I(a/b). Put a name that contains `/` in `backticks`",
    "%in%": "Nesting with `%in%` is not supported. Write a:b",
}


class FormulaError(InputError):
    def __init__(self, message: str) -> None:
        super().__init__(message, code="invalid_formula", param="formula")


@dataclass(frozen=True)
class Token:
    kind: str  # a `numeral`, such as 1e5, is a number in arithmetic and a column's name elsewhere
    text: str
    position: int

    def is_sign(self, *signs: str) -> bool:
        return self.kind == "sign" and self.text in signs


class TokenReader:
    def __init__(self, formula: str) -> None:
        tokens = []
        for match in TOKEN.finditer(formula):
            kind, text = str(match.lastgroup), match.group()
            if kind in ("quoted", "string"):
                text = re.sub(r"\\(.)", r"\1", text[1:-1], flags=re.DOTALL)
            elif text in ("`", '"', "'"):  # stop now, or each further quote rescans the rest
                raise FormulaError(f"The {text} at character {match.end()} is never closed.")
            if kind != "space":
                tokens.append(Token(kind, "^" if match.group() == "**" else text, match.end()))
        self.tokens = [Token("end", "", len(formula)), *reversed(tokens)]  # a stack

    def peek(self, ahead: int = 0) -> Token:
        return self.tokens[max(len(self.tokens) - 1 - ahead, 0)]

    def at_call(self, *functions: str) -> bool:
        """Whether a call of one of these functions, or of any if none is given, comes next."""
        token = self.peek()
        wanted = not functions or token.text in functions
        return token.kind == "name" and wanted and self.peek(1).is_sign("(")

    def accept(self, sign: str) -> bool:
        found = self.peek().is_sign(sign)
        if found:
            self.tokens.pop()
        return found

    def expect(self, sign: str) -> None:
        if not self.accept(sign):
            self.fail(f"`{sign}`")

    def keyword(self, *names: str) -> bool:
        if self.peek().kind != "name" or self.peek().text not in names:
            return False
        self.tokens.pop()
        self.expect("=")
        return True

    def name(self) -> str:
        if self.peek().kind not in ("name", "quoted", "numeral"):
            self.fail("a column's name (put one with spaces or symbols in `backticks`)")
        return self.tokens.pop().text

    def deeper(self, depth: int) -> int:
        if depth >= MAX_DEPTH:
            raise FormulaError(f"Past the limit on nested brackets: {MAX_DEPTH}.")
        return depth + 1

    def fail(self, wanted: str) -> NoReturn:
        token = self.peek()
        if token.is_sign(*UNSUPPORTED):
            raise FormulaError(f"{UNSUPPORTED[token.text]}.")
        found = "ends" if token.kind == "end" else f"has {token.text[:40]!r}"
        raise FormulaError(
            f"The formula {found} at character {token.position}, where it needs {wanted}."
        )
