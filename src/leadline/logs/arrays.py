"""This module turns a table into the checked arrays of a log. The table is the whole log, or some of its units."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from leadline.core import limits
from leadline.core.arrays import Bools, Floats, Ints, extremes, first_true
from leadline.core.errors import InputError
from leadline.core.words import quoted
from leadline.logs.blocks import Blocks, find_blocks
from leadline.logs.layout import Gap, Layout, arrange
from leadline.logs.policies.distribution import PolicyProbabilities, Setting, setting_for
from leadline.logs.policies.lookback import LoggedPast
from leadline.logs.policies.spec import Policy, apply_policy, policy_files
from leadline.logs.policies.table import read_policy_table
from leadline.tables.casts.labels import Labels, count_codes, find_label, flags, label, label_order, labels
from leadline.tables.casts.numbers import cleaned, numbers
from leadline.tables.table import Table

_BINARY = {"true": 1.0, "false": 0.0, "1": 1.0, "0": 0.0}


@dataclass(frozen=True)
class Roles:
    """Which column plays which role, in the table's own spelling, and the options that say how to read them.

    Most fields are the arguments of `read_log`. The last two are facts about the whole of a large log, which no single
    part of it could tell.

    Attributes:
        actions: The action set, or None to take it from the rows at hand.
        boolean_actions: Whether words such as yes and no may be read as the actions 1 and 0.
    """

    behavior: Policy
    behavior_name: str
    unit: str | None
    time: str | None
    states: tuple[str, ...]
    action: str
    reward: str
    available: str | None
    treatment: object
    max_gap: Gap | None
    exogenous: tuple[str, ...] = ()
    controls: tuple[str, ...] = ()
    randomized_by: tuple[str, ...] = ()
    actions: tuple[str, ...] | None = None
    boolean_actions: bool = True

    @property
    def columns(self) -> tuple[str, ...]:
        """Every column that has a role, without repeats."""
        named = (self.unit, self.time, self.action, self.reward, self.available, *self.states)
        return tuple(dict.fromkeys(filter(None, (*named, *self.exogenous, *self.controls, *self.randomized_by))))


@dataclass(frozen=True, eq=False, repr=False)
class LogArrays:
    """A log's arrays, with each unit's rows together and in time order.

    Attributes:
        roles: The columns that the arrays come from.
        setting: The sorted table, the action set and the available rows.
        layout: Where units and runs begin.
        actions: Each row's index into the action set, or −1 if the row was unavailable.
        rewards: Each row's reward, or NaN if it is missing.
        behavior: The behavior policy's probabilities in each row.
        unavailable_actions: How often each action was logged in an unavailable row.
    """

    roles: Roles
    setting: Setting
    layout: Layout
    actions: Ints
    rewards: Floats
    behavior: PolicyProbabilities
    unavailable_actions: dict[str, int]

    @cached_property
    def blocks(self) -> Blocks | None:
        """The rows that share a draw, or None if each row is one."""
        columns = self.roles.randomized_by
        return find_blocks(self.setting, self.layout, self.actions, self.roles.unit, columns) if columns else None

    @property
    def draws(self) -> "LogArrays":
        """The log on the rows in which an action was drawn."""
        return self.on_rows(self.blocks.draw_rows) if self.blocks else self

    @cached_property
    def action_counts(self) -> Ints:
        """The number of available rows with each action."""
        return count_codes(self.actions, len(self.setting.actions))

    @cached_property
    def reward_extremes(self) -> tuple[float, float]:
        """The lowest and the highest reward, or NaN if there is none."""
        return extremes(self.rewards)

    @cached_property
    def past(self) -> LoggedPast:
        return LoggedPast(self.layout.unit_edges, self.roles.action, self.actions)

    def on_rows(self, rows: Ints) -> "LogArrays":
        """The log on a subset of its rows, whose indices are given in increasing order."""
        available = self.setting.available
        setting = replace(
            self.setting, table=self.setting.table.take(rows), available=None if available is None else available[rows]
        )
        return replace(
            self,
            setting=setting,
            layout=self.layout.of_rows(rows),
            actions=self.actions[rows],
            rewards=self.rewards[rows],
            behavior=self.behavior.on_rows(rows),
        )


def arrays_from(table: Table, roles: Roles) -> LogArrays:
    """Sort a table, encode its actions and rewards, and apply the behavior policy to it."""
    table, layout = arrange(table, roles.unit, roles.time, roles.max_gap, ties=bool(roles.randomized_by))
    setting, actions, unavailable_actions = _encode_actions(table, roles)
    log = LogArrays(
        roles,
        setting,
        layout,
        actions,
        _rewards(table, roles.reward),
        apply_policy(roles.behavior, setting, LoggedPast(layout.unit_edges, roles.action, actions)),
        unavailable_actions,
    )
    _refuse_vast_rewards(log)
    return log


def _encode_actions(table: Table, roles: Roles) -> tuple[Setting, Ints, dict[str, int]]:
    """The setting, each row's action, and how often each action was logged in unavailable rows."""
    name, available = roles.action, availability(table, roles)
    coded = action_labels(table, roles, truth=roles.boolean_actions)
    codes, logged, unavailable_actions = coded.codes, list(coded.names), {}
    missing = codes < 0
    if (row := first_true(missing if available is None else missing & available)) is not None:
        remedy = "Fill it in. If no action could be chosen in that row, mark it in a column named by --available."
        raise table.error(row, name, "the action is missing.", remedy)
    if available is not None:
        in_all_rows = count_codes(codes, len(logged))
        codes = np.where(available, codes, -1)
        in_available_rows = count_codes(codes, len(logged))
        unavailable_actions = {
            text: int(count) for text, count in zip(logged, in_all_rows - in_available_rows, strict=True) if count
        }
        logged = [text for text, count in zip(logged, in_available_rows, strict=True) if count]
    names = roles.actions or action_set(logged, roles, table.name)
    if names != coded.names:
        position = {text: code for code, text in enumerate(names)}
        recoded: Ints = np.array([*(position.get(text, -1) for text in coded.names), -1])
        codes = (recoded.astype(np.int8) if len(names) < 100 else recoded)[codes]
    return setting_for(table, names, roles.treatment, available), codes, unavailable_actions


def action_labels(table: Table, roles: Roles, *, truth: bool) -> Labels:
    """The action column as labels. A continuous action is refused first, since labelling it would be slow."""
    column = table.column(roles.action)
    if len(column) > limits.ACTIONS and (column.dtype.is_float() or column.dtype == pl.String):
        check_action_count(column.n_unique() - 1, roles)
    return labels(table, roles.action, truth=truth, is_known=roles.actions is not None)


def availability(table: Table, roles: Roles) -> Bools | None:
    """The mask of available rows, or None if every row was available."""
    mask = None if roles.available is None else flags(table, roles.available)
    return None if mask is None or mask.all() else mask


def action_set(logged: Sequence[str], roles: Roles, source: str) -> tuple[str, ...]:
    """The logged actions, and those that the behavior policy shows to be possible although they never occurred."""
    if not logged:
        cause = f"Column {quoted(roles.available)} says that no row of {source} was available."
        raise InputError(cause, "Use 1, true or yes for the rows in which the action was randomized.")
    check_action_count(len(logged), roles)
    logged, treatment = tuple(logged), roles.treatment
    implied: Sequence[str] = ()
    if files := policy_files(roles.behavior):
        implied = read_policy_table(files[0]).actions
    elif len(logged) == 1 and treatment is not None and find_label(logged, treatment) is None:
        implied = (label(treatment),)
    elif set(logged) <= {"0", "1"}:
        implied = ("0", "1")
    return tuple(sorted({*logged, *(text for text in implied if find_label(logged, text) is None)}, key=label_order))


def check_action_count(count: int, roles: Roles) -> None:
    if count > limits.ACTIONS:
        cause = f"Column {quoted(roles.action)} holds {count:,} actions or more; the limit is {limits.ACTIONS:,}."
        raise InputError(cause, "Check --action, and group a continuous action into a few levels.")


def _rewards(table: Table, name: str) -> Floats:
    """Numbers, or true and false, as R and pandas write a binary outcome."""
    try:
        return numbers(table, name)
    except InputError:
        if table.column(name).dtype != pl.String:
            raise
        words = cleaned(table.column(name)).str.to_lowercase()
        if not words.drop_nulls().is_in(list(_BINARY)).all():
            raise
        return words.replace_strict(_BINARY, return_dtype=pl.Float64).to_numpy()


def _refuse_vast_rewards(log: LogArrays) -> None:
    if max(map(abs, log.reward_extremes)) > 1e100:  # Beyond this, sums of squares overflow.
        row, remedy = (
            first_true(np.abs(log.rewards) > 1e100),
            "Correct it, or leave the cell empty if the reward is unknown.",
        )
        raise log.setting.table.error(row or 0, log.roles.reward, "{value} is not a finite reward.", remedy)
