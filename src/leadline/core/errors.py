"""This module defines the one error that bad input raises.

Messages are written once, as the command line shows them: `Give --mixing-time 2`. Each flag is also a Python keyword,
so a program sees the same message with the keyword in the flag's place: ``Give `mixing_time=2` ``.

When you write a message, put a flag's value in quotes unless it is a number, and a whole command in backticks. To build
one error from another, start from `with_flags`, since `cause` and `remedy` hold the keywords.
"""

import re

_KEYWORDS = {"seed": "rng", "target": "targets"}  # Any other keyword is its flag's name, with underscores.
_QUOTED = r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_NUMBER = r"-?\d+(?:\.\d+)?(?:e[-+]?\d+)?(?!\w|[.,]\d)"
# A plain word after a flag is its value only if it is a SPEC or a choice. Any other value must be written in quotes.
_WORD = (
    r"\w+:\S*\w|(?:auto|none|excel|yyyymmdd|numbers|day-first|month-first|seek|rigid|similarity|affine"
    r"|total|difference|planned|landmarks)\b"
)
_FLAG = re.compile(
    rf"{_QUOTED}|`[^`]*`|"
    r"(?<![^\s(])--([a-z]+(?:-[a-z]+)*)(?![\w/\\-]|\.\w)"  # Paths are not quoted, and --old.csv is no flag.
    rf"(?: (?:({_QUOTED}|{_NUMBER})|({_WORD})))?"
)


class InputError(ValueError):
    """Input that leadline cannot use.

    Attributes:
        cause: What is wrong, and where.
        remedy: What to do about it.
    """

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(_translate(cause), _translate(remedy))
        self.cause, self.remedy = self.args
        self._with_flags = cause, remedy

    def __str__(self) -> str:
        return f"{self.cause} {self.remedy}"


def with_flags(error: InputError) -> tuple[str, str]:
    """The cause and the remedy as they were written, for the command line and for findings."""
    return error._with_flags


def with_keywords(error: InputError, **keywords: str) -> InputError:
    """The error for a function that has its own keyword for a flag, such as `target="target"` in `truth`."""
    error.args = error.cause, error.remedy = tuple(_translate(text, _KEYWORDS | keywords) for text in with_flags(error))
    return error


def _translate(text: str, keywords: dict[str, str] = _KEYWORDS) -> str:
    """Replace each flag by its keyword. A user's text stands in quotes and a command in backticks, so both stay."""

    def keyword(match: re.Match[str]) -> str:
        flag, literal, word = match.groups()
        if flag is None:
            return match[0]
        name, value = keywords.get(flag, flag.replace("-", "_")), literal or (word and repr(word))
        return f"`{name}={value}`" if value else name if match.start() == 0 else f"`{name}`"

    return _FLAG.sub(keyword, text)
