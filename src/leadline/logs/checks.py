"""This module checks a log as it is read.

`check_log` checks one part of a log, and the parts' results add up. Some faults, such as a log without any reward, show
only in the total, so `LogChecks.findings` reports on that. `frequencies` and `designs` test the randomization.
"""

import operator
import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leadline.core.arrays import first_true
from leadline.core.errors import InputError
from leadline.core.findings import Finding, Severity, Subject
from leadline.core.merging import Mergeable, keep_first, merged_by
from leadline.core.words import counted, quoted
from leadline.logs.arrays import LogArrays, Roles
from leadline.logs.blocks import BlockIndex, index_of
from leadline.logs.designs.checks import DesignChecks, check_design, coarsest_column, sample_draws
from leadline.logs.designs.kinds import design_from
from leadline.logs.exports import check_copied_rows, check_ids, check_missing_code
from leadline.logs.frequencies import (
    ActionCounts,
    LogMetadata,
    count_actions,
    impossible_probabilities,
    likely_remedy,
    metadata_from,
)
from leadline.logs.layout import Layout
from leadline.logs.policies.distribution import (
    ActionDistribution,
    PolicyProbabilities,
)
from leadline.logs.policies.rule import UNSEEN_VALUE, refuse_typos
from leadline.logs.sampling import Subsample
from leadline.tables.casts.numbers import numbers
from leadline.tables.casts.times import times
from leadline.tables.table import Table

_SAMPLE_ROWS, _MIN_CHANGES = 2_000, 20
_UNIT_NAME = r"(user|subj(ect)?|participant|patient|person|customer|member|session|episode|unit)[ _.]?(id)?|[psu]?id"
_TIME_NAME = r".*(time ?stamp|date ?time|[ _.]date|[ _.]at)|date|ts|t|day|step|time[ _.]?step|round|decision.*"


def merge_findings(one: tuple[Finding, ...], other: tuple[Finding, ...]) -> tuple[Finding, ...]:
    """Merge the findings of two parts of a log.

    The second part adds only codes that the first lacks. A value counts as unseen only if both parts lack it.
    """
    codes, subjects = (
        {UNSEEN_VALUE, *(finding.code for finding in one)},
        {finding.subject for finding in other if finding.code == UNSEEN_VALUE},
    )
    kept = (finding for finding in one if finding.code != UNSEEN_VALUE or finding.subject in subjects)
    return (*kept, *(finding for finding in other if finding.code not in codes))


def check_policy_columns(log: LogArrays, policy: PolicyProbabilities, name: str) -> list[Finding]:
    """The findings from applying a policy, and one for each column that it reads and that follows the action."""
    remedy = "Base the policy on what was known before the decision, such as the previous row's value."
    return [*policy.findings] + [
        Finding(
            "policy-sees-outcome",
            "severe",
            f"The policy {quoted(name)} looks at column {quoted(column)}, which is known only after the action.",
            remedy,
            Subject(column=column),
        )
        for column in policy.columns
        if column in (log.roles.action, log.roles.reward) or _is_monotone_in_reward(log, column)
    ]


def _is_monotone_in_reward(log: LogArrays, column: str) -> bool:
    """Whether the reward is a monotone function of the column in the first rows, as it is of its own logarithm."""
    head = log.setting.table.take(np.arange(min(len(log.rewards), _SAMPLE_ROWS)))
    try:
        values = numbers(head, column)
    except InputError:
        return False
    known = np.isfinite(values) & np.isfinite(log.rewards[:_SAMPLE_ROWS])
    values, rewards = values[known], log.rewards[:_SAMPLE_ROWS][known]
    changes = np.diff(rewards[np.argsort(values, kind="stable")])
    return bool(np.count_nonzero(changes) >= _MIN_CHANGES and (changes.min() >= 0 or changes.max() <= 0))


def _check_unavailable(log: LogMetadata, unavailable_actions: dict[str, int]) -> list[Finding]:
    """Report treatments in unavailable rows, where only the default action should occur."""
    if log.treatment is not None:
        treated = unavailable_actions.get(log.actions[log.treatment], 0)
    else:
        treated = sum(unavailable_actions.values()) - max(unavailable_actions.values(), default=0)
    if not treated:
        return []
    message = f"{counted(treated, 'row')} had a treatment while unavailable; each counts with ratio 1."
    remedy = "A few such rows do little harm. If there are many, check what the --available column means."
    severity: Severity = "note" if treated <= 0.01 * sum(unavailable_actions.values()) else "warning"
    return [Finding("treated-while-unavailable", severity, message, remedy)]


def _refuse_impossible_actions(log: LogArrays) -> None:
    """Raise if the behavior policy gives a logged action the probability 0."""
    policy = log.behavior
    if (policy.matrix if isinstance(policy, ActionDistribution) else policy.probability).min() > 0:
        return
    if (row := first_true(log.setting.among_available(policy.taken(log.actions) <= 0))) is not None:
        action = quoted(log.setting.actions[log.actions[row]])
        cause = f"action {action} was logged, but {quoted(log.roles.behavior_name)} gives it probability 0."
        raise log.setting.table.error(
            row, next(iter(policy.columns), log.roles.action), cause, likely_remedy(log, quoted)
        )


ColumnFormats = dict[tuple[str, str], str]  # From a column and a flag, such as decimal, to the flag's detected value.


def _merge_formats(one: ColumnFormats, other: ColumnFormats) -> ColumnFormats:
    for (column, flag), reading in other.items():
        if one.get((column, flag), reading) != reading:
            readings = f"{one[column, flag]!r} in some rows, and {reading!r} in others"
            cause = f"Column {quoted(column)} reads as --{flag} {readings}."
            raise InputError(cause, f"Write it in one way throughout, and name that with --{flag}.")
    return one | other


@dataclass(frozen=True, eq=False)
class LogChecks(Mergeable):
    """The mergeable results of checking some of a log's units.

    Attributes:
        units: The number of units.
        action_counts: The sums for the test of the actions' frequencies.
        unavailable_actions: How often each action was logged in an unavailable row.
        draws: A subsample of the draws, for the checks of the design.
        blocks: All the blocks, if the log has any.
        coarser_column: A column within whose values the action never changes, and that the design does not name.
        roles: The columns' roles.
        metadata: The log's metadata.
        has_rewards: Whether any row has a reward.
        part_findings: The findings that a single part can establish.
        formats: The decimal marks and date orders that were detected, on which all parts must agree.
    """

    units: int
    action_counts: ActionCounts
    unavailable_actions: dict[str, int]
    draws: Subsample | None
    blocks: BlockIndex | None
    coarser_column: str | None = merged_by(keep_first)
    roles: Roles = merged_by(keep_first)
    metadata: LogMetadata = merged_by(keep_first)
    has_rewards: bool = merged_by(operator.or_)
    part_findings: tuple[Finding, ...] = merged_by(merge_findings)
    formats: ColumnFormats = merged_by(_merge_formats)

    @cached_property
    def design_checks(self) -> DesignChecks:
        assert self.draws
        design, log = design_from(self.blocks, self.roles.randomized_by), self.metadata
        return check_design(self.draws, design, self.roles, log.actions, log.decimal, self.coarser_column)

    def findings(self, source: str) -> tuple[Finding, ...]:
        """The findings about the whole log. This raises for a fault that every part has."""
        if not self.has_rewards:
            raise InputError(f"Column {quoted(self.metadata.reward)} of {source} holds no reward.", "Check --reward.")
        refuse_typos(self.part_findings)
        unavailable = _check_unavailable(self.metadata, self.unavailable_actions)
        _, of_design, design_effect = self.design_checks
        found = [*self.part_findings, *unavailable]
        if "impossible-probabilities" not in {one.code for one in found}:
            found += self.action_counts.check_rare_actions(self.metadata)
        found += self.action_counts.findings(self.metadata, design_effect)
        if {"impossible-probabilities", "frequency-mismatch"} & {one.code for one in found}:
            of_design = [one for one in of_design if one.code != "frequency-mismatch"]
        return *found, *of_design


def check_log(log: LogArrays, total: int | None) -> LogChecks:
    """Check a log in memory, or one part of a large log. The design is left out unless its `total` rows are given."""
    table, roles, draws = log.setting.table, log.roles, log.draws
    unused = [name for name in table.names if name not in roles.columns]
    _refuse_impossible_actions(draws)
    part_findings = (
        *(check_ids(table, roles.unit, log.layout) if roles.unit else _check_unnamed_unit(table, unused)),
        *(() if roles.time else _check_unnamed_time(table, unused, log.layout)),
        *check_policy_columns(log, log.behavior, roles.behavior_name),
        *impossible_probabilities(draws),
        *check_copied_rows(log),
        *check_missing_code(log),
    )
    return LogChecks(
        units=log.layout.units,
        action_counts=count_actions(draws),
        draws=sample_draws(log, total) if total else None,
        blocks=index_of(log.blocks, log.actions) if total and log.blocks else None,
        coarser_column=coarsest_column(log),
        roles=roles,
        unavailable_actions=log.unavailable_actions,
        metadata=metadata_from(log),
        has_rewards=not (np.isnan(log.rewards[0]) and np.isnan(log.rewards).all()),
        part_findings=part_findings,
        formats={},
    )


def _check_unnamed_unit(table: Table, unused: list[str]) -> list[Finding]:
    """Warn of a column that looks like the unit and was not given as such. Ignoring it can flip an effect's sign."""
    for name in unused:
        if re.fullmatch(_UNIT_NAME, name, re.IGNORECASE) and table.column(name).n_unique() > 1:
            message = f"The log is read as one trajectory, but its column {quoted(name)} looks like the names of units."
            remedy = f"If the rows come from several people or sessions, add --unit {name}."
            return [Finding("unit-not-named", "warning", message, remedy, Subject(column=name))]
    return []


def _check_unnamed_time(table: Table, unused: list[str], layout: Layout) -> list[Finding]:
    """Warn of a column that looks like the time, was not given as such, and disagrees with the order of the rows."""
    for name in filter(lambda name: re.fullmatch(_TIME_NAME, name, re.IGNORECASE), unused):
        try:
            values = times(table, name).values
        except InputError:
            continue
        backward = values[1:] < values[:-1]
        backward[layout.unit_edges[1:-1] - 1] = False
        if backward.any():
            place = table.where(int(np.argmax(backward)) + 1)
            message = f"The order of the rows is taken as time order, but column {quoted(name)} goes back ({place})."
            return [
                Finding(
                    "time-not-named",
                    "warning",
                    message,
                    f"If that column is the time, add --time {name}.",
                    Subject(column=name),
                )
            ]
    return []
