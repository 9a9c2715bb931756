"""The checked log, and reading one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from leadline.core import limits
from leadline.core.arrays import Bools, Floats, Ints, first_true
from leadline.core.errors import InputError
from leadline.core.findings import Finding
from leadline.core.words import counted, listed, quoted
from leadline.logs import randomization, unnamed
from leadline.logs.law import Law, Setting
from leadline.logs.layout import Gap, Layout, arrange
from leadline.logs.policies import Policy, form_of, law_of, policy_files, policy_name
from leadline.logs.policy_table import read_policy_table
from leadline.tables.form import Form
from leadline.tables.labels import count_codes, find_label, flags, label, label_order, labels
from leadline.tables.numbers import numbers
from leadline.tables.sources import read_table
from leadline.tables.table import Table


@dataclass(frozen=True, eq=False, repr=False)
class Contents:
    """A log's arrays, with units together and in time order.

    `actions` indexes the setting's action set, and is −1 in unavailable rows. `rewards` is NaN where missing.
    """

    setting: Setting
    layout: Layout
    actions: Ints
    rewards: Floats
    behavior: Law
    behavior_name: str
    action_column: str
    reward_column: str
    state_columns: tuple[str, ...]


class Log:
    """A randomized log, checked and in order. `read_log` makes one."""

    def __init__(self, contents: Contents, findings: tuple[Finding, ...]) -> None:
        self._contents, self._findings = contents, findings

    @property
    def rows(self) -> int:
        """The number of decisions."""
        return self._contents.layout.rows

    @property
    def units(self) -> int:
        """The number of people, sessions or other independent trajectories."""
        return self._contents.layout.units

    @property
    def actions(self) -> tuple[str, ...]:
        """The action set, in the order that a policy function's columns follow."""
        return self._contents.setting.actions

    @property
    def findings(self) -> tuple[Finding, ...]:
        """What reading the log turned up. Every result repeats these."""
        return self._findings

    def __repr__(self) -> str:
        size = f"{counted(self.rows, 'row')}, {counted(self.units, 'unit')}"
        return f"<Log: {size}, actions {listed(self.actions, 6)}, behavior {self._contents.behavior_name!r}>"


def contents_of(log: Log) -> Contents:
    """The arrays behind a log, for leadline's own use."""
    if not isinstance(log, Log):
        raise InputError(f"A {type(log).__name__} is not a log.", "Read it first: leadline.read_log(it, behavior=...).")
    return log._contents


def part_of(log: Log, rows: Ints) -> Log:
    """Some of a log's rows, given in order, as a log with the same findings."""
    whole = contents_of(log)
    available = whole.setting.available
    setting = replace(
        whole.setting, table=whole.setting.table.take(rows), available=None if available is None else available[rows]
    )
    layout, behavior = whole.layout.of_rows(rows), whole.behavior.on_rows(rows)
    return Log(
        replace(
            whole,
            setting=setting,
            layout=layout,
            actions=whole.actions[rows],
            rewards=whole.rewards[rows],
            behavior=behavior,
        ),
        log.findings,
    )


def read_log(
    source: object,
    *,
    behavior: Policy,
    unit: str | None = None,
    time: str | None = None,
    state: str | Sequence[str] | None = None,
    action: str | None = None,
    reward: str | None = None,
    available: str | None = None,
    treatment: object = None,
    max_gap: Gap | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    header_line: int | None = None,
    sheet: str | int | None = None,
    dates: str | None = None,
) -> Log:
    """Read and check a randomized log, with one row for each decision.

    Columns called `unit`, `time`, `state`, `action`, `reward` and `available` need not be named. Arrays of numbers
    are used in place, so do not change them while the log is in use.

    Args:
        source: A path, pattern or folder, a list of them, any DataFrame, a dict of arrays, or a Minari dataset.
        behavior: The policy that made the log: a SPEC such as `"treat:0.6"`, or a function of the columns.
        unit: The column that names the person or session. Without one the log is one trajectory.
        time: The column that orders a unit's rows. Without one, their order in the source is used.
        state: The observed state's column or columns.
        action: The column of actions.
        reward: The column of rewards, each the outcome of its own row's action. It may have empty cells.
        available: A yes-or-no column. Where it says no, nothing was randomized and all policies act alike.
        treatment: Which of two actions `treat:` and `rule:` speak of, if they are not 0 and 1.
        max_gap: The largest step in time that a window may cross: a number, or `"6h"` for timestamps.
        separator: The sign between a text file's cells. Like the next five, it is detected unless given.
        encoding: A text file's encoding, such as `"cp1250"`.
        decimal: The decimal mark: `"."` or `","`.
        header_line: The line, or the row of a sheet, that names the columns, counting from 1.
        sheet: A workbook's sheet, by name or counting from 1.
        dates: `"day-first"`, `"month-first"`, or `"excel"` for Excel's serial numbers.

    Raises:
        InputError: The source cannot be used. The message gives the place and the remedy.
    """
    form_of(behavior)
    table = read_table(source, Form(separator, encoding, decimal, header_line, sheet, dates))
    action = table.require("action" if action is None else str(action), "Name the column of actions with --action.")
    reward = table.require("reward" if reward is None else str(reward), "Name the column of rewards with --reward.")
    unit, time = _optional(table, "unit", unit), _optional(table, "time", time)
    available = _optional(table, "available", available)
    states: Sequence[str | None] = state if isinstance(state, list | tuple) else [state]  # type: ignore[list-item]
    state_columns = tuple(filter(None, (_optional(table, "state", name) for name in states)))
    table, layout = arrange(table, unit, time, max_gap)
    mask = None if available is None else _availability(table, available)
    setting, actions, idle = _actions(table, action, mask, behavior, treatment)
    rewards = _rewards(table, reward)
    law = law_of(behavior, setting)
    contents = Contents(setting, layout, actions, rewards, law, policy_name(behavior), action, reward, state_columns)
    spare = [name for name in table.names if name not in (unit, time, action, reward, available, *state_columns)]
    findings = (
        *table.findings,
        *(() if unit else unnamed.unit_column(table, spare)),
        *(() if time else unnamed.time_column(table, spare, layout)),
        *randomization.check_unavailable(setting, idle),
        *randomization.check_behavior(contents),
    )
    return Log(contents, findings)


def _optional(table: Table, role: str, name: str | None) -> str | None:
    return table.find(role) if name is None else table.require(str(name), f"It was given as --{role}.")


def _availability(table: Table, name: str) -> Bools | None:
    mask = flags(table, name)
    if not mask.any():
        cause = f"Column {quoted(name)} says that no row of {table.name} was available."
        raise InputError(cause, "Use 1, true or yes for the rows in which the action was randomized.")
    return None if mask.all() else mask


def _actions(
    table: Table, name: str, available: Bools | None, behavior: Policy, treatment: object
) -> tuple[Setting, Ints, dict[str, int]]:
    """The setting, each row's action, and how often each action was logged in unavailable rows."""
    coded = labels(table, name, truth=True)
    codes, logged, idle = coded.codes, list(coded.names), {}
    missing = codes < 0
    if (row := first_true(missing if available is None else missing & available)) is not None:
        remedy = "Fill it in. If no action could be chosen in that row, mark it in a column named by --available."
        raise table.error(row, name, "the action is missing.", remedy)
    if available is not None:
        everywhere = count_codes(codes, len(logged))
        codes = np.where(available, codes, -1)
        chosen = count_codes(codes, len(logged))
        idle = {text: int(count) for text, count in zip(logged, everywhere - chosen, strict=True) if count}
        logged = [text for text, count in zip(logged, chosen, strict=True) if count]
    if len(logged) > limits.ACTIONS:
        cause = f"Column {quoted(name)} holds {len(logged):,} actions; the limit is {limits.ACTIONS:,}."
        raise InputError(cause, "Check --action, and group a continuous action into a few levels.")
    names = _action_set(tuple(logged), behavior, treatment)
    if names != coded.names:
        position = {text: code for code, text in enumerate(names)}
        recoded: Ints = np.array([*(position.get(text, -1) for text in coded.names), -1])
        codes = (recoded.astype(np.int8) if len(names) < 100 else recoded)[codes]
    setting = Setting(table, names, 1 if names == ("0", "1") else None, available)
    if treatment is not None:
        if len(names) != 2 or setting.code_of(treatment) is None:
            cause = f"--treatment is {quoted(treatment)}, and the actions are {listed(names)}."
            raise InputError(cause, "It applies to a log of two actions, and names one of them.")
        setting = replace(setting, treatment=setting.code_of(treatment))
    return setting, codes, idle


def _action_set(logged: tuple[str, ...], behavior: Policy, treatment: object) -> tuple[str, ...]:
    """The logged actions, and those that the behavior policy shows to be possible although they never occurred."""
    implied: Sequence[str] = ()
    if files := policy_files(behavior):
        implied = read_policy_table(files[0]).actions
    elif len(logged) == 1 and treatment is not None and find_label(logged, treatment) is None:
        implied = (label(treatment),)
    elif set(logged) <= {"0", "1"}:
        implied = ("0", "1")
    return tuple(sorted({*logged, *(text for text in implied if find_label(logged, text) is None)}, key=label_order))


def _rewards(table: Table, name: str) -> Floats:
    rewards = numbers(table, name)
    low, high = np.fmin.reduce(rewards), np.fmax.reduce(rewards)
    if np.isnan(low):
        raise InputError(f"Column {quoted(name)} of {table.name} holds no reward.", "Check --reward.")
    if max(-low, high) > 1e100:  # Beyond this, sums of squares overflow.
        remedy = "Correct it, or leave the cell empty if the reward is unknown."
        raise table.error(first_true(np.abs(rewards) > 1e100) or 0, name, "{value} is not a finite reward.", remedy)
    return rewards
