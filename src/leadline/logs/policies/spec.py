"""This module applies a policy, as the user gives it, to the rows of a table.

A policy is either a Python function of the columns, or a SPEC: a text of the form `kind:argument`, such as `treat:0.6`.
To add a kind, list it in `_WITH_ARGUMENT` and `_USAGE`, and give it a branch in `apply_policy`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from leadline.core.arrays import Floats, first_true
from leadline.core.errors import InputError
from leadline.core.folders import from_home
from leadline.core.words import listed, quoted, suggestion
from leadline.logs.policies.distribution import (
    ROUNDING,
    SUM_TOLERANCE,
    ActionDistribution,
    PolicyProbabilities,
    Propensities,
    Setting,
    literal_probability,
    out_of_range_remedy,
    probability_column,
)
from leadline.logs.policies.lookback import LoggedPast
from leadline.logs.policies.rule import apply_rule
from leadline.logs.policies.table import read_policy_table
from leadline.tables.casts.labels import find_label, label, labels
from leadline.tables.casts.precision import written_numbers
from leadline.tables.table import Table

PolicyFunction = Callable[[Mapping[str, NDArray[Any]]], ArrayLike | Mapping[Any, ArrayLike]]
Policy = str | PolicyFunction

_WITH_ARGUMENT = ("always", "treat", "rule", "taken", "table")
_WITHOUT_ARGUMENT = ("uniform", "behavior")
_USAGE = (
    "Use always:ACTION, uniform, treat:P (the probability of action 1), taken:P (of the logged action), "
    "rule:CONDITION, table:FILE or, as a target, behavior. P is a number or a column."
)


class InternalPolicy(ABC):
    """A target that leadline builds itself. Unlike a user's function, it sees the actions and the behavior policy."""

    @abstractmethod
    def on(self, log: Any) -> ActionDistribution:
        """Its probabilities in the rows of a `LogArrays`, which may be one part of a log."""


def parse_spec(spec: str) -> tuple[str, str]:
    """A SPEC's kind and its argument, such as `('treat', '0.6')`."""
    kind, _, argument = (part.strip() for part in spec.partition(":"))
    kind = kind.lower().replace("behaviour", "behavior")
    if (kind in _WITH_ARGUMENT and argument) or (kind in _WITHOUT_ARGUMENT and not argument):
        return kind, argument
    hint = "" if kind in _WITH_ARGUMENT + _WITHOUT_ARGUMENT else suggestion(kind, _WITH_ARGUMENT + _WITHOUT_ARGUMENT)
    raise InputError(f"{quoted(spec)} is not a policy.", hint + _USAGE)


def spec_kind(policy: Policy) -> str:
    """A SPEC's kind, or 'function'. This raises for anything that is not a policy."""
    if isinstance(policy, str):
        return parse_spec(policy)[0]
    if not (callable(policy) or isinstance(policy, InternalPolicy)):
        raise InputError(f"A {type(policy).__name__} is not a policy.", f"Give a function, or text. {_USAGE}")
    return "function"


def policy_name(policy: Policy) -> str:
    """What to call a policy in results."""
    return policy if isinstance(policy, str) else getattr(policy, "__name__", type(policy).__name__)


def policy_files(policy: Policy | None) -> list[Path]:
    """The file that a policy is read from, if there is one."""
    return [Path(parse_spec(policy)[1])] if isinstance(policy, str) and spec_kind(policy) == "table" else []


def with_absolute_path(policy: Policy) -> Policy:
    """The same policy with its file's path made absolute, since a worker has another working directory."""
    return next((f"table:{from_home(path).absolute()}" for path in policy_files(policy)), policy)


def apply_policy(policy: Policy, setting: Setting, past: LoggedPast | None = None) -> PolicyProbabilities:
    """The policy's probabilities in each row. The caller must resolve `behavior`, which refers to another policy."""
    kind = spec_kind(policy)
    if not isinstance(policy, str):
        return _from_function(policy, setting)
    argument = parse_spec(policy)[1]
    size = len(setting.actions)
    if kind == "uniform":
        return ActionDistribution(np.full((1, size), 1 / size))
    if kind == "always":
        code = find_label(setting.actions, argument)
        matrix = np.array([np.arange(size) == code], dtype=np.float64)
        return ActionDistribution(matrix, unknown=(label(argument),) if code is None else ())
    if kind == "table":
        return read_policy_table(argument).distribution(setting)
    if kind == "rule":
        return _from_rule(argument, setting, policy, past)
    if kind == "behavior":
        raise InputError("'behavior' is the policy that made the log, so it cannot describe it.", _USAGE)
    probability, columns = _number_or_column(argument, setting, policy)
    if kind == "taken":
        return Propensities(probability, columns=columns)
    return ActionDistribution(setting.two_action_matrix(probability, policy), columns=columns)


def _number_or_column(text: str, setting: Setting, spec: str) -> tuple[Floats, tuple[str, ...]]:
    if (number := literal_probability(text, spec)) is not None:
        return np.array([number]), ()
    name = setting.table.require(text, f"In {quoted(spec)}, give a column or a number.")
    return probability_column(setting.table, name, setting.available), (name,)


def _from_rule(condition: str, setting: Setting, spec: str, past: LoggedPast | None) -> ActionDistribution:
    matrix = setting.two_action_matrix(np.array([0.0, 1.0]), spec)
    holds, columns, look_backs, findings = apply_rule(condition, setting, past)
    unknown = setting.among_available(holds.is_null().to_numpy())
    if past and look_backs:  # A rule that needs a row from before the unit's first does not treat.
        unknown = unknown & (past.places >= max(one.rows for one in look_backs))
    if (row := first_true(unknown)) is not None:
        one_row = setting.table.take(np.array([row]))
        missing = [(name, name, row) for name in columns if labels(one_row, name).codes[0] < 0]
        missing += [(str(one), one.column, row - one.rows) for one in look_backs if one.labels().codes[row] < 0]
        term, name, row = missing[0]
        remedy = f"Say what to do then: start the rule with '{term} is missing or' or '{term} is not missing and'."
        raise setting.table.error(row, name, f"the value is missing, so {quoted(spec)} has no answer.", remedy)
    memory = max((one.rows for one in look_backs if one.of_action), default=0)
    index = holds.fill_null(False).cast(pl.Int8).to_numpy()
    return ActionDistribution(matrix, index, columns=columns, findings=findings, memory=memory)


class _PolicyColumns(Mapping[str, NDArray[Any]]):
    """The argument of a policy function: arrays of numbers where a column holds numbers, and else of text.

    It records which columns the function accessed.
    """

    def __init__(self, table: Table) -> None:
        self._table = table
        self.accessed: dict[str, None] = {}

    def __getitem__(self, name: str) -> NDArray[Any]:
        self.accessed[self._table.require(name, "A policy function asked for it.")] = None
        column = self._table.column(name)
        if column.dtype != pl.String and not column.dtype.is_float():
            return column.to_numpy()
        if column.dtype == pl.String and not (whole := column.cast(pl.Int64, strict=False)).has_nulls():
            return whole.to_numpy()
        try:
            return written_numbers(self._table, name)
        except InputError:
            return column.str.strip_chars().to_numpy()

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self._table.find(name) is not None

    def __iter__(self) -> Iterator[str]:
        return iter(self._table.names)

    def __len__(self) -> int:
        return len(self._table.names)


def _from_function(function: PolicyFunction, setting: Setting) -> ActionDistribution:
    name, columns = policy_name(function), _PolicyColumns(setting.table)
    matrix, unknown = _as_matrix(function(columns), setting, name)
    total = matrix.sum(axis=1)
    valid = np.asarray(((matrix >= 0) & (matrix <= 1 + ROUNDING)).all(axis=1))
    if (row := first_true(setting.among_available(~(valid & (np.abs(total - 1) <= SUM_TOLERANCE))))) is not None:
        given = matrix[row, setting.treatment :] if setting.treatment and not valid[row] else matrix[row]
        in_range = valid[row] or np.isnan(given).any()
        remedy = "Return probabilities that sum to 1 over the actions." if in_range else out_of_range_remedy(given)
        shown = ", ".join(f"{value:g}" for value in given[:12])
        raise InputError(f"{setting.table.where(row)}: the policy {quoted(name)} gives {shown}.", remedy)
    size = len(setting.actions)
    used = (matrix if setting.available is None else matrix[setting.available])[:, size:].any(axis=0)
    with np.errstate(invalid="ignore", divide="ignore"):  # Unavailable rows may hold anything.
        matrix = np.nan_to_num(matrix[:, :size] / total[:, None])
    return ActionDistribution(matrix, None, tuple(np.array(unknown, dtype=str)[used].tolist()), tuple(columns.accessed))


def _as_matrix(returned: Any, setting: Setting, name: str) -> tuple[Floats, list[str]]:
    """What a policy function returned as a matrix, and the actions in it that the action set lacks.

    The matrix has a column for each action of the set, followed by one for each of the others.
    """
    rows, size = len(setting.table), len(setting.actions)
    try:
        if isinstance(returned, Mapping):
            unknown = [label(action) for action in returned if find_label(setting.actions, action) is None]
            matrix = np.zeros((rows, size + len(unknown)))
            for action, probability in returned.items():
                code = find_label(setting.actions, action)
                matrix[:, size + unknown.index(label(action)) if code is None else code] += np.asarray(
                    probability, float
                )
            return matrix, unknown
        values = np.asarray(returned, dtype=np.float64)
        values = np.broadcast_to(values, (rows,)) if values.ndim == 0 else values
        if values.shape not in ((rows,), (rows, size)) or (values.ndim == 1 and size != 2):
            raise ValueError(f"its shape is {values.shape}")
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The policy {quoted(name)} returned something other than probabilities: {error}.",
            f"Return an array of shape ({rows}, {size}) for the actions {listed(setting.actions)}, or a dict from "
            "action to probabilities, or, with two actions, the treatment's probability in each row.",
        ) from error
    return values if values.ndim == 2 else setting.two_action_matrix(values, name), []
