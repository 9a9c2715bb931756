"""This module codes categorical columns: actions, states, groups and yes-or-no flags."""

import re
import unicodedata
from dataclasses import dataclass

import numpy as np
import polars as pl

from leadline.core.arrays import Bools, Ints, first_true
from leadline.tables.casts.numbers import MISSING, require_plain
from leadline.tables.casts.precision import NARROW, shortest_decimals, unwidened
from leadline.tables.table import Table

_YES = ("1", "true", "t", "yes", "y", "wahr", "vrai", "verdadero", "vero", "waar", "ja", "oui", "sí", "sì")
_NO = ("0", "false", "f", "no", "n", "falsch", "faux", "falso", "onwaar", "nein", "nee", "nej", "non")
_BOOLEANS = dict.fromkeys(_YES, "1") | dict.fromkeys(_NO, "0")
_OPPOSITES = {"t": "f", "f": "t", "y": "n", "n": "y"}
_ESCAPED = ("'=", "'+", "'-", "'@")  # `write_table` escapes what a spreadsheet would run as a formula.
# A number as `%e` and `%f` print it. Names such as 12E3 and 1.10 do not match.
FLOAT_SPELLING = r"^[-+]?(\d(\.\d+)?[eE][-+]\d\d\d?|\d+\.0{4,})$"
_SMALL_CODES = 100  # Codes below this fit in a single byte.


@dataclass(frozen=True, eq=False)
class Labels:
    """A categorical column.

    Attributes:
        codes: Each row's index into `names`, or −1 where it is missing.
        names: The distinct values. Numbers come first, in order, and then words.
    """

    codes: Ints
    names: tuple[str, ...]

    def code_of(self, value: object) -> int | None:
        """The code of a value as a user would type it."""
        return find_label(self.names, value)


class _ValueLabel(str):
    """A label that also answers to an `alias`, since a user may type either a value's label or its code."""

    alias: str


def _with_alias(text: str, alias: str) -> str:
    own = _ValueLabel(text)
    own.alias = alias
    return own


def label(value: object) -> str:
    """One spelling for each value: `1.0` and `1.0e+00` are `1`. Leading zeros stay, because `007` is a name."""
    if isinstance(value, bool | np.bool_):
        return str(int(value))
    text = unicodedata.normalize("NFC", str(value).strip())
    if text.startswith(_ESCAPED):
        text = text[1:]
    if re.match(FLOAT_SPELLING, text) and "e" in text.lower():
        text = repr(unwidened(float(text)))
    elif re.fullmatch(r"-?(0|[1-9]\d*)\.\d{7,}", text) and (number := unwidened(float(text))) != float(text):
        text = repr(number)
    elif re.fullmatch(r"-?(0|[1-9]\d*)\.\d{6,}", text):  # `%f` pads with zeros.
        text = text.rstrip("0")
    if whole := re.fullmatch(r"\+?(-?\d+)([.,]0{1,2}|\.0*)?", text):
        return "0" if whole[1] == "-0" else whole[1]
    return text


def find_label(names: tuple[str, ...], value: object) -> int | None:
    """Where `value` stands in `names`. Failing that, where it stands in another case, or as yes or no for 1 or 0."""
    text = label(value)
    if text in names:
        return names.index(text)
    matches = [code for code, name in enumerate(names) if _normalized(name) == _normalized(text)]
    matches = matches or [
        code for code, name in enumerate(names) if getattr(name, "alias", "") == text.casefold() != ""
    ]
    return matches[0] if len(matches) == 1 else None


def labels(table: Table, name: str, *, truth: bool = False, is_known: bool = False) -> Labels:
    """Code a column. With `truth`, a column that holds only yes and no, in any spelling, becomes 1 and 0.

    Unless the column `is_known` to hold yes and no, a letter that stands out is taken for a name, as N beside T and F.
    """
    require_plain(table, name)
    column = table.column(name)
    if (column.dtype.is_integer() or column.dtype == pl.Boolean) and not column.has_nulls():
        chunks = [chunk.to_numpy() for chunk in column.get_chunks() if len(chunk)]
        if all(0 <= np.bitwise_or.reduce(chunk) < 128 for chunk in chunks):  # One pass bounds them on both sides.
            values = np.concatenate(chunks, dtype=np.int8, casting="unsafe")
            if (high := int(values.max())) < _SMALL_CODES:
                return _from_small_numbers(values, int(values.min()), high)
    if column.dtype in NARROW:
        column = shortest_decimals(column)
    if not column.dtype.is_numeric():
        column = column.cast(pl.UInt8 if column.dtype == pl.Boolean else pl.String)
    distinct = column.drop_nulls().unique()
    spelled = [label(value) for value in distinct]
    known = {text for text in spelled if text.casefold() not in MISSING}
    words = {text.casefold() for text in known}
    if truth and words <= _BOOLEANS.keys() and (is_known or not _has_stray_letter(words)):
        spelled, known = (
            [_BOOLEANS.get(text.casefold(), "") for text in spelled],
            {_BOOLEANS[t.casefold()] for t in known},
        )
    elif codes := table.value_labels.get(table.require(name)):
        by_code = truth and set(codes.values()) <= {0, 1}  # Stata and SPSS take 1 for yes, whatever its label.
        pairs = ((label(codes[text]), text.casefold()) if by_code else (text, label(codes[text])) for text in spelled)
        spelled = [_with_alias(*pair) for pair in pairs]
        known = {text for text in spelled if text.casefold() not in MISSING}
    names = tuple(sorted(known, key=label_order))
    code = {text: position for position, text in enumerate(names)}
    kind = pl.Int8 if len(names) < _SMALL_CODES else pl.Int32
    coded = column.replace_strict(distinct, [code.get(text, -1) for text in spelled], default=-1, return_dtype=kind)
    return Labels(coded.to_numpy(), names)


def _has_stray_letter(words: set[str]) -> bool:
    """Whether a letter lacks its opposite, and would merge with a word that it does not abbreviate."""
    return any(
        _BOOLEANS[word] == _BOOLEANS[letter] and not word.startswith(letter)
        for letter, opposite in _OPPOSITES.items()
        if letter in words and opposite not in words
        for word in words
    )


def flags(table: Table, name: str) -> Bools:
    """A yes-or-no column, with no cell missing."""
    coded = labels(table, name, truth=True, is_known=True)
    allowed = np.array([text.casefold() in _BOOLEANS for text in coded.names] + [False])
    if not allowed[:-1].all() or coded.codes.min() < 0:
        row = first_true(~allowed[coded.codes]) or 0
        raise table.error(row, name, "{value} is neither yes nor no.", "Use 1 and 0, true and false, or yes and no.")
    return np.equal(coded.codes, coded.names.index("1") if "1" in coded.names else -1)


def label_order(text: str) -> tuple[int, float, str]:
    """A sort key that puts 2 before 10."""
    return (0, float(text), text) if re.fullmatch(r"-?\d+(\.\d+)?", text) else (1, 0.0, text)


def count_codes(codes: Ints, size: int) -> Ints:
    """How often each code from 0 to `size` − 1 occurs."""
    if size <= 8:  # Comparing bytes is many times faster than `bincount`, which widens them first.
        return np.array([np.count_nonzero(codes == code) for code in range(size)], dtype=np.int64)
    return np.bincount(codes + 1, minlength=size + 1)[1:]


def combine(columns: list[Ints]) -> tuple[Ints, int]:
    """One code for each combination of codes that occurs, and their number. Missing is a value like any other."""
    frame = pl.DataFrame({str(position): codes for position, codes in enumerate(columns)})
    cells = frame.select(pl.struct(pl.all()).rank("dense")).to_series().to_numpy().astype(np.int64) - 1
    return cells, int(cells.max()) + 1


def _from_small_numbers(values: Ints, low: int, high: int) -> Labels:
    present = np.array(sorted({low, high})) if high - low <= 1 else np.flatnonzero(count_codes(values, high + 1))
    if len(present) <= high:
        values = np.searchsorted(present, np.arange(high + 1)).astype(np.int8)[values]
    return Labels(values, tuple(map(str, present)))


def _normalized(text: str) -> str:
    return _BOOLEANS.get(text.casefold(), text.casefold().removeprefix("'").replace(",", "."))
