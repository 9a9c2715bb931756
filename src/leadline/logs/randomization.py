"""Whether the stated behavior policy can have made the log."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

import numpy as np

from leadline.core.arrays import Bools, Floats, first_true
from leadline.core.errors import InputError
from leadline.core.findings import Finding, Severity
from leadline.core.words import counted, quoted
from leadline.logs.law import FullLaw, Law, Setting, TakenLaw
from leadline.logs.probabilities import ROUNDING, SUM_TOLERANCE
from leadline.tables.labels import combine, count_codes, labels
from leadline.tables.numbers import numbers

if TYPE_CHECKING:
    from leadline.logs.log import Contents

ALARM = 4.5  # Standard errors. A correct log passes it about once in 150,000 checks.
MATERIAL = 0.01  # A relative error below this is rounding in the stated probabilities, however long the log.
_SAMPLE, _FEWEST_CHANGES = 2_000, 20


def check_behavior(log: Contents) -> list[Finding]:
    """Refuse a logged action that had no chance, and report probabilities that the actions contradict."""
    _refuse_impossible_actions(log)
    findings = check_columns(log, log.behavior, log.behavior_name)
    if isinstance(log.behavior, FullLaw):
        return findings + _frequencies(log, log.behavior)
    return findings + impossible_probabilities(log) + _inverse_frequencies(log, log.behavior)


def check_columns(log: Contents, law: Law, name: str) -> list[Finding]:
    """What applying the policy turned up, and whether it looks at what follows its own decision."""
    remedy = "Base the policy on what was known before the decision, such as the previous row's value."
    message = "The policy {} looks at column {}, which is known only after the action."
    return [*law.findings] + [
        Finding("policy-sees-outcome", "severe", message.format(quoted(name), quoted(column)), remedy)
        for column in law.columns
        if column in (log.action_column, log.reward_column) or _is_the_reward_again(log, column)
    ]


def _is_the_reward_again(log: Contents, column: str) -> bool:
    """Whether the reward is a rising or falling function of the column, as its logarithm is, in the first rows."""
    head = log.setting.table.take(np.arange(min(len(log.rewards), _SAMPLE)))
    try:
        values = numbers(head, column)
    except InputError:
        return False
    known = np.isfinite(values) & np.isfinite(log.rewards[:_SAMPLE])
    values, rewards = values[known], log.rewards[:_SAMPLE][known]
    changes = np.diff(rewards[np.argsort(values, kind="stable")])
    return bool(np.count_nonzero(changes) >= _FEWEST_CHANGES and (changes.min() >= 0 or changes.max() <= 0))


def check_unavailable(setting: Setting, idle: dict[str, int]) -> list[Finding]:
    """`idle` counts the actions logged in unavailable rows, where only the default should occur."""
    if setting.treatment is not None:
        treated = idle.get(setting.actions[setting.treatment], 0)
    else:
        treated = sum(idle.values()) - max(idle.values(), default=0)
    if not treated:
        return []
    message = f"{counted(treated, 'row')} had a treatment while unavailable; each counts with ratio 1."
    remedy = "A few such rows do little harm. If there are many, check what the --available column means."
    severity: Severity = "note" if treated <= 0.01 * sum(idle.values()) else "warning"
    return [Finding("treated-while-unavailable", severity, message, remedy)]


def likely_remedy(log: Contents) -> str:
    """The usual reasons for probabilities that do not fit."""
    remedy = "treat: is the probability of action 1 and taken: that of the logged action: check which one you have."
    if log.setting.available is not None:
        return remedy
    flag = next((name for name in log.setting.table.names if re.search("avail|elig", name, re.IGNORECASE)), "COLUMN")
    return f"If nothing was randomized in some rows, add --available {flag}. Also, {remedy}"


def impossible_probabilities(log: Contents) -> list[Finding]:
    """Within one state, the probabilities of different actions cannot sum to more than 1."""
    law, size = log.behavior, len(log.setting.actions)
    if not isinstance(law, TakenLaw):
        return []
    # A column may vary for reasons outside the state, so only its certainties are compared.
    stated = float(law.probability[0]) if len(law.probability) == 1 else 1.0
    rows = (log.actions >= 0) & (law.probability >= stated - ROUNDING)
    if stated * size <= 1 + SUM_TOLERANCE or not rows.any():
        return []
    table = log.setting.table
    states = [labels(table, name).codes[rows] for name in log.state_columns]
    cells = combine(states)[0] if states else np.zeros(np.count_nonzero(rows), dtype=np.int64)
    most = int(np.bincount(np.unique(cells * size + log.actions[rows]) // size).max())
    if most * stated <= 1 + SUM_TOLERANCE:
        return []
    message = (
        f"{quoted(log.behavior_name)} gives probability {stated:g} to each of {most} actions that occur in one state. "
        "That cannot be the randomization."
    )
    remedy = "Give the probability with which the action was drawn. treat:P is the probability of action 1."
    return [Finding("impossible-probabilities", "severe", message, remedy)]


def _refuse_impossible_actions(log: Contents) -> None:
    law = log.behavior
    stated = law.matrix if isinstance(law, FullLaw) else law.probability
    if stated.min() > 0:
        return
    row = first_true(log.setting.among_available(law.taken(log.actions) <= 0))
    if row is not None:
        action = quoted(log.setting.actions[log.actions[row]])
        cause = f"action {action} was logged, but {quoted(log.behavior_name)} gives it probability 0."
        raise log.setting.table.error(row, next(iter(law.columns), log.action_column), cause, likely_remedy(log))


def _frequencies(log: Contents, law: FullLaw) -> list[Finding]:
    """Each action's count against its expectation, by Bernstein's inequality, which also holds for rare actions."""
    observed = count_codes(log.actions, len(log.setting.actions))
    uses = _uses(law, log.setting.available, int(observed.sum()))
    expected, variance = uses @ law.matrix, uses @ (law.matrix * (1 - law.matrix))
    gap = np.abs(observed - expected)
    surprise = gap**2 / np.maximum(variance + gap / 3, ROUNDING) * (gap > MATERIAL * expected)
    worst = int(surprise.argmax()) if len(gap) != 2 or log.setting.treatment is None else log.setting.treatment
    if surprise.max() < ALARM**2 + 2 * np.log(max(len(gap) - 1, 1)):
        return []
    return [
        _mismatch(log, worst, observed[worst] / observed.sum(), f"should be {expected[worst] / observed.sum():.1%}")
    ]


def _uses(law: FullLaw, available: Bools | None, total: int) -> Floats:
    """How many available rows follow each row of the matrix."""
    if law.is_constant:
        return np.array([total], dtype=np.float64)
    if law.index is None:
        return np.ones(len(law.matrix)) if available is None else available.astype(np.float64)
    return count_codes(law.index if available is None else law.index[available], len(law.matrix)).astype(np.float64)


def _inverse_frequencies(log: Contents, law: TakenLaw) -> list[Finding]:
    """The mean of 1{A = a}/p is the share of rows in which a was possible, so it cannot exceed 1."""
    size = len(log.setting.actions)
    observed = count_codes(log.actions, size)
    rows = observed.sum()
    if len(law.probability) == 1:
        total, squares = observed / law.probability, observed / law.probability**2
    else:
        shifted, inverse = log.actions.astype(np.intp) + 1, 1 / law.probability
        total = np.bincount(shifted, inverse, size + 1)[1:].astype(np.float64)
        squares = np.bincount(shifted, np.square(inverse, out=inverse), size + 1)[1:].astype(np.float64)
    excess = total / rows - 1
    surprise = np.where(excess > MATERIAL, excess / np.sqrt(np.maximum(squares - total, ROUNDING)) * rows, 0)
    worst = int(surprise.argmax())
    if surprise[worst] ** 2 < ALARM**2 + 2 * np.log(size):
        return []
    return [_mismatch(log, worst, observed[worst] / rows, f"is {total[worst] / rows:.2f} times too often")]


def _mismatch(log: Contents, action: int, share: float, verdict: str) -> Finding:
    message = (
        f"Action {quoted(log.setting.actions[action])} is in {share:.1%} of the randomized rows; "
        f"under {quoted(log.behavior_name)} that {verdict}."
    )
    return Finding("frequency-mismatch", "severe", message, likely_remedy(log))
