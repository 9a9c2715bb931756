"""This module evaluates conditions on columns, as in `rule:steps < 100 and place != work`.

A condition is parsed by recursive descent, and never run as code. Polars' SQL parser cannot take its place, because it
misreads a chain of comparisons such as `0 < x < 100`. The grammar is:

    disjunction = conjunction {("or" | "|") conjunction}
    conjunction = negation {("and" | "&") negation}
    negation    = ("not" | "!") negation | "(" disjunction ")" | test
    test        = value {comparison value} | column ["not"] "in" "(" value {"," value} ")"
                | column "is" ["not"] "missing" | column
    column      = name | ("lag" | "sum") "(" name "," rows ")"

The logic has three values, as in SQL: a test on a missing cell is null, and so is whatever depends on it.
"""

import operator
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from leadline.core import limits
from leadline.core.errors import InputError
from leadline.core.findings import Finding, Subject
from leadline.core.words import listed, quoted, suggestion
from leadline.logs.policies.distribution import Setting
from leadline.logs.policies.lookback import LoggedPast, LookBack
from leadline.tables.casts.labels import Labels, labels
from leadline.tables.casts.precision import unwidened, written_numbers

UNSEEN_VALUE = "unseen-value"
_TOKEN = re.compile(
    r"""\s*(?:(?P<number>[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?(?![\w.]))
    |(?P<text>"[^"]*"|'[^']*')|(?P<column>`[^`]+`)|(?P<word>\w[\w.]*)
    |(?P<symbol><=|>=|==|!=|<>|&&|\|\||[<>=!&|(),\[\]]))""",
    re.VERBOSE,
)
_ORDER: dict[str, Callable[[Any, Any], Any]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_EQUALITY = ("==", "=", "!=", "<>")
_EXAMPLE = "Write a condition such as: steps < 100 and place != work. Put `backticks` around a column name with spaces."


class _RuleToken(NamedTuple):
    kind: str
    text: str
    look_back: LookBack | None = None


class RuleResult(NamedTuple):
    """What a condition gives on a table.

    Attributes:
        holds: True, false or null for each row.
        columns: The columns that the condition looks at in the same row.
        look_backs: What it looks at in earlier rows.
        findings: One for each value that it names and the table lacks.
    """

    holds: pl.Series
    columns: tuple[str, ...]
    look_backs: tuple[LookBack, ...]
    findings: tuple[Finding, ...]


def apply_rule(condition: str, setting: Setting, past: LoggedPast | None = None) -> RuleResult:
    """Evaluate a condition on the setting's table. It can look back only if the rows have a `past`."""
    parser = _RuleParser(condition, setting, past)
    holds = parser.disjunction(0)
    if parser.tokens:
        raise parser.unexpected()
    return RuleResult(holds, tuple(dict.fromkeys(parser.columns)), tuple(parser.look_backs), tuple(parser.findings))


def refuse_typos(findings: Iterable[Finding]) -> None:
    """Raise if a rule has an unquoted word that is no value in the whole log, since that is most likely a typo."""
    for finding in findings:
        if finding.code == UNSEEN_VALUE and finding.severity == "severe":
            raise InputError(finding.message, finding.remedy)


class _RuleParser:
    """A parser that evaluates as it goes: each rule of the grammar consumes `tokens` and returns a boolean column."""

    def __init__(self, condition: str, setting: Setting, past: LoggedPast | None) -> None:
        self.condition, self.setting, self.table, self.past = condition, setting, setting.table, past
        self.look_backs: list[LookBack] = []
        self.columns: list[str] = []
        self.findings: list[Finding] = []
        self.tokens: list[_RuleToken] = []
        position, end = 0, len(condition.rstrip())
        while position < end:
            match = _TOKEN.match(condition, position)
            if match is None or match.lastgroup is None:
                raise self.error(f"cannot be read from {quoted(condition[position:].strip())} on")
            text = match[match.lastgroup]
            self.tokens.append(
                _RuleToken(match.lastgroup, text[1:-1] if match.lastgroup in ("text", "column") else text)
            )
            position = match.end()

    def error(self, cause: str, remedy: str = _EXAMPLE) -> InputError:
        return InputError(f"The rule {quoted(self.condition)} {cause}.", remedy)

    def unexpected(self) -> InputError:
        if self.tokens and self.tokens[0].text == "," and re.search(r"\d,\d", self.condition):
            return self.error("has ',' out of place", "In a rule, write numbers with a decimal point, as in 2.5.")
        return self.error(f"has {quoted(self.tokens[0].text)} out of place" if self.tokens else "ends too early")

    def accept(self, *options: str) -> str | None:
        if self.tokens and self.tokens[0].kind in ("word", "symbol") and self.tokens[0].text.lower() in options:
            return self.tokens.pop(0).text
        return None

    def expect(self, *options: str) -> None:
        if not self.accept(*options):
            raise self.unexpected()

    def value(self) -> _RuleToken:
        if not self.tokens or self.tokens[0].kind == "symbol":
            raise self.unexpected()
        token = self.tokens.pop(0)
        is_call = token.kind == "word" and token.text.lower() in ("lag", "sum") and self.accept("(")
        return self.look_back(token.text.lower()) if is_call else token

    def look_back(self, function: str) -> _RuleToken:
        """The arguments of a function, after its opening bracket."""
        usage = f"Write {function}(COLUMN, N), with a whole number of rows from 1 to {limits.LOOK_BACK:,}."
        if self.past is None:
            raise self.error("looks back, which only a log allows", "Simulate a log, and evaluate the rule on it.")
        name = self.value()
        rows = self.value().text if self.accept(",") else ""
        if name.look_back or not (rows.isdecimal() and 1 <= int(rows) <= limits.LOOK_BACK and self.accept(")")):
            raise self.error(f"does not say how far {function} looks back", usage)
        is_action = name.text.lower() == "action" and self.table.find("action") is None
        column = self.past.action_column if is_action else self.table.require(name.text, usage)
        self.look_backs.append(LookBack(function, column, int(rows), self.setting, self.past))
        return _RuleToken("column", str(self.look_backs[-1]), self.look_backs[-1])

    def disjunction(self, nesting: int) -> pl.Series:
        holds = self.conjunction(nesting)
        while self.accept("or", "|", "||"):
            holds = holds | self.conjunction(nesting)
        return holds

    def conjunction(self, nesting: int) -> pl.Series:
        holds = self.negation(nesting)
        while self.accept("and", "&", "&&"):
            holds = holds & self.negation(nesting)
        return holds

    def negation(self, nesting: int) -> pl.Series:
        if nesting > limits.RULE_NESTING:
            raise self.error(f"nests more than {limits.RULE_NESTING} deep", "Simplify it, or use table:FILE.")
        if self.accept("not", "!"):
            return ~self.negation(nesting + 1)
        if self.accept("("):
            holds = self.disjunction(nesting + 1)
            self.expect(")")
            return holds
        return self.test()

    def test(self) -> pl.Series:
        left = self.value()
        if self.accept("is"):
            negated = self.accept("not")
            self.expect("missing", "null", "na")
            missing = pl.Series(self.labels(left).codes < 0)
            return ~missing if negated else missing
        if word := self.accept("in", "not"):
            if word.lower() == "not":
                self.expect("in")
            self.expect("(", "[")
            holds = self.equal(left, self.value())
            while self.accept(","):
                holds = holds | self.equal(left, self.value())
            self.expect(")", "]")
            return ~holds if word.lower() == "not" else holds
        parts = []
        while symbol := self.accept(*_ORDER, *_EQUALITY):
            right = self.value()
            parts.append(self.compare(left, symbol, right))
            left = right
        return reduce(operator.and_, parts) if parts else self.flag(left)

    def is_column(self, token: _RuleToken) -> bool:
        return token.kind == "column" or (token.kind == "word" and self.table.find(token.text) is not None)

    def column(self, token: _RuleToken) -> str:
        self.columns.append(self.table.require(token.text, "A rule compares a column with a value."))
        return self.columns[-1]

    def labels(self, token: _RuleToken, *, truth: bool = False) -> Labels:
        if token.look_back:
            return token.look_back.labels(truth=truth)
        return labels(self.table, self.column(token), truth=truth, is_known=True)

    def compare(self, left: _RuleToken, symbol: str, right: _RuleToken) -> pl.Series:
        if symbol in _EQUALITY:
            holds = (
                self.equal(right, left)
                if self.is_column(right) and not self.is_column(left)
                else self.equal(left, right)
            )
            return holds if symbol in ("==", "=") else ~holds
        if "text" in (left.kind, right.kind):
            raise self.error("orders by a text", "Use < and > on numbers, and == or in on text.")
        if left.kind == right.kind == "number":
            raise self.error("compares two numbers, and no column")
        return pl.select(_ORDER[symbol](self.number(left), self.number(right))).to_series()

    def number(self, token: _RuleToken) -> pl.Expr:
        if token.kind == "number":
            return pl.lit(unwidened(float(token.text)))
        remedy = "A rule can use < and > on numbers only. On text, use == or in."
        values = (
            token.look_back.numbers(remedy)
            if token.look_back
            else written_numbers(self.table, self.column(token), remedy)
        )
        return pl.lit(pl.Series(values).fill_nan(None))

    def equal(self, left: _RuleToken, right: _RuleToken) -> pl.Series:
        if any(token.look_back and token.look_back.function == "sum" for token in (left, right)):
            return pl.select(self.number(left) == self.number(right)).to_series()
        name, coded = left.text if left.look_back else self.column(left), self.labels(left)
        code = None if right.kind == "column" else coded.code_of(right.text)
        if self.is_column(right):
            if code is not None:
                remedy = "Put quotes around it for the value, or backticks for the column."
                raise self.error(
                    f"has {quoted(right.text)}, which is both a column and a value of {quoted(name)}", remedy
                )
            other = self.labels(right)
            same = np.array([*coded.names, ""])[coded.codes] == np.array([*other.names, ""])[other.codes]
            return _null_unless(same, (coded.codes >= 0) & (other.codes >= 0))
        if code is None and right.kind == "number":
            return pl.select(self.number(left) == self.number(right)).to_series()
        if code is None:
            verb = "are" if self.table.is_whole else "include"
            remedy = f"{suggestion(right.text, coded.names)}Its values {verb} {listed(coded.names)}."
            cause = f"has {quoted(right.text)}, which never occurs in column {quoted(name)}"
            subject = Subject(value=right.text, column=name)
            finding = Finding("unseen-value", "warning", self.error(cause).cause, remedy, subject)
            if right.kind == "word":
                remedy += " Put quotes around a value that is meant all the same."
                finding = replace(finding, severity="severe", remedy=remedy)
            refuse_typos([finding] if self.table.is_whole else [])
            self.findings.append(finding)
        return _null_unless(coded.codes == (-1 if code is None else code), coded.codes >= 0)

    def flag(self, token: _RuleToken) -> pl.Series:
        coded = self.labels(token, truth=True)
        if not set(coded.names) <= {"0", "1"}:
            raise (
                self.unexpected() if self.tokens else self.error(f"does not compare {quoted(token.text)} with anything")
            )
        return _null_unless(np.array([name == "1" for name in coded.names] + [False])[coded.codes], coded.codes >= 0)


def _null_unless(holds: Any, known: Any) -> pl.Series:
    return pl.select(pl.when(pl.lit(pl.Series(known))).then(pl.lit(pl.Series(holds)))).to_series()
