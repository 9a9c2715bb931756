"""This module tests whether the stated behavior policy can have made a log, by the actions' frequencies.

Importance weighting is unbiased only under the true probabilities, and the commonest mistake is to state others: that
of the treatment for that of the logged action, or one that ignores the rows in which nothing was randomized.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from leadline.core.arrays import Bools, Floats, Ints
from leadline.core.findings import Finding, Subject
from leadline.core.merging import Mergeable
from leadline.core.words import quoted
from leadline.logs.arrays import LogArrays
from leadline.logs.policies.distribution import (
    ROUNDING,
    SUM_TOLERANCE,
    ActionDistribution,
    Propensities,
)
from leadline.tables.casts.labels import combine, count_codes, labels

Z_THRESHOLD = 4.5  # Standard errors. A correct log exceeds it about once in 150,000 checks.
RELATIVE_TOLERANCE = 0.01  # A relative error below this is rounding in the stated probabilities, however long the log.
_TAKEN_REMEDY = "Give the probability with which the action was drawn. treat:P is the probability of action 1."


@dataclass(frozen=True)
class LogMetadata:
    """The metadata of a log: what is known about it without its rows.

    Attributes:
        actions: The action set.
        treatment: The index of the treatment among two actions, if that is known.
        behavior_name: What results call the behavior policy.
        behavior_columns: The columns that the behavior policy looks at.
        has_all_probabilities: Whether it gives the probability of every action, and not only of the logged one.
        reward: The name of the reward column.
        states: The names of the state columns.
        likely_remedy: The advice to give if the stated probabilities do not fit the log.
        decimal: The decimal mark of numbers that are held as text.
        time_kind: The kind of the time column, as in `Times`, or None if there is none.
    """

    actions: tuple[str, ...]
    treatment: int | None
    behavior_name: str
    behavior_columns: tuple[str, ...]
    has_all_probabilities: bool
    reward: str
    states: tuple[str, ...]
    likely_remedy: str
    decimal: str | None
    time_kind: str | None


def metadata_from(log: LogArrays) -> LogMetadata:
    return LogMetadata(
        actions=log.setting.actions,
        treatment=log.setting.treatment,
        behavior_name=log.roles.behavior_name,
        behavior_columns=log.behavior.columns,
        has_all_probabilities=isinstance(log.behavior, ActionDistribution),
        reward=log.roles.reward,
        states=log.roles.states,
        likely_remedy=likely_remedy(log),
        decimal=log.setting.table.decimal,
        time_kind=log.layout.times.kind if log.layout.times else None,
    )


def likely_remedy(log: LogArrays, spell: Callable[[str], str] = str) -> str:
    """The usual reasons for probabilities that do not fit. `spell` formats a column's name, which errors quote."""
    remedy = "treat: is the probability of action 1 and taken: that of the logged action: check which one you have."
    if log.roles.available is not None:
        return remedy
    flag = next((name for name in log.setting.table.names if re.search("avail|elig", name, re.IGNORECASE)), "COLUMN")
    return f"If nothing was randomized in some rows, add --available {spell(flag)}. Also, {remedy}"


def impossible_probabilities(log: LogArrays) -> list[Finding]:
    """Within one state, the probabilities of different actions cannot sum to more than 1."""
    policy, size = log.behavior, len(log.setting.actions)
    if not isinstance(policy, Propensities):
        return []
    # A column may vary for reasons outside the state, so only its probabilities of 1 are compared.
    stated = float(policy.probability[0]) if len(policy.probability) == 1 else 1.0
    rows = (log.actions >= 0) & (policy.probability >= stated - ROUNDING)
    if stated * size <= 1 + SUM_TOLERANCE or not rows.any():
        return []
    states = [labels(log.setting.table, name).codes[rows] for name in log.roles.states]
    cells = combine(states)[0] if states else np.zeros(np.count_nonzero(rows), dtype=np.int64)
    most = int(np.bincount(np.unique(cells * size + log.actions[rows]) // size).max())
    if most * stated <= 1 + SUM_TOLERANCE:
        return []
    message = (
        f"{quoted(log.roles.behavior_name)} gives probability {stated:g} to each of {most} actions that occur in one "
        "state. That cannot be the randomization."
    )
    return [Finding("impossible-probabilities", "severe", message, _TAKEN_REMEDY)]


@dataclass(frozen=True, eq=False)
class ActionCounts(Mergeable):
    """The sums with which each action's frequency is tested against the behavior policy b, over the available rows.

    Attributes:
        observed: The number of rows with each action a.
        first: Σ b(a | X), which is the count's expectation. If only the logged action's probability p is known, it is Σ
            1{A = a}/p instead.
        second: Σ b(a | X) (1 − b(a | X)), which is the count's variance, or else Σ 1{A = a}/p².
        shortfall: If a column has p: Σ (1 − p)/p over the rows with p > 1/2, less the number of rows with p < 1/2. For
            each row in which the likeliest action was drawn, so many others must have drawn another.
        shortfall_variance: Its variance.
    """

    observed: Ints
    first: Floats
    second: Floats
    shortfall: float = 0.0
    shortfall_variance: float = 0.0

    def check_rare_actions(self, log: LogMetadata) -> list[Finding]:
        """A severe finding if the less likely actions, which the logged probabilities imply, are missing."""
        if self.shortfall <= max(Z_THRESHOLD * self.shortfall_variance**0.5, RELATIVE_TOLERANCE * self.observed.sum()):
            return []
        message = (
            f"{quoted(log.behavior_name)} cannot be the randomization: for so many probabilities above 1/2, about "
            f"{self.shortfall:,.0f} more rows would have drawn a less likely action, and have one below 1/2."
        )
        return [Finding("impossible-probabilities", "severe", message, _TAKEN_REMEDY)]

    def findings(self, log: LogMetadata, design_effect: float, groups: int = 1) -> list[Finding]:
        """A severe finding about the action that fits worst, if the test rejects. It allows for so many `groups`."""
        strictness = design_effect * (1 + 2 * np.log(groups) / Z_THRESHOLD**2)
        draws = replace(self, **{name: value / strictness for name, value in vars(self).items()})
        action, discrepancy = (
            draws._test_counts(log.treatment) if log.has_all_probabilities else draws._test_inverse_propensities()
        )
        if not discrepancy:
            return []
        message = (
            f"Action {quoted(log.actions[action])} is in {self.observed[action] / self.observed.sum():.1%} of the "
            f"randomized rows; under {quoted(log.behavior_name)} that {discrepancy}."
        )
        return [Finding("frequency-mismatch", "severe", message, log.likely_remedy, Subject(value=log.actions[action]))]

    def _test_counts(self, treatment: int | None) -> tuple[int, str]:
        """The action to report, and what its share should be. The text is empty if all counts fit.

        By Bernstein's inequality, a count with variance v deviates from its expectation by d or more with probability
        at most 2 exp(−s/2), where s = d²/(v + d/3). Unlike a normal approximation, that holds for rare actions too. The
        threshold has a Bonferroni correction for the number of actions.
        """
        expected, deviation = self.first, np.abs(self.observed - self.first)
        statistic = (
            deviation**2
            / np.maximum(self.second + deviation / 3, ROUNDING)
            * (deviation > RELATIVE_TOLERANCE * expected)
        )
        worst = int(statistic.argmax()) if len(deviation) != 2 or treatment is None else treatment
        fits = statistic.max() < Z_THRESHOLD**2 + 2 * np.log(max(len(deviation) - 1, 1))
        return worst, "" if fits else f"should be {expected[worst] / self.observed.sum():.1%}"

    def _test_inverse_propensities(self) -> tuple[int, str]:
        """The action to report, and by how much it is too frequent. The text is empty if none is.

        The mean of 1{A = a}/p estimates the share of rows in which a was possible, so it cannot exceed 1 except by
        chance. This is a one-sided z-test of that, with a Bonferroni correction.
        """
        rows = self.observed.sum()
        excess = self.first / rows - 1
        statistic = np.where(
            excess > RELATIVE_TOLERANCE, excess / np.sqrt(np.maximum(self.second - self.first, ROUNDING)), 0
        )
        worst = int(statistic.argmax())
        fits = (statistic[worst] * rows) ** 2 < Z_THRESHOLD**2 + 2 * np.log(len(excess))
        return worst, "" if fits else f"is {self.first[worst] / rows:.2f} times too often"


def count_actions(log: LogArrays) -> ActionCounts:
    policy, size = log.behavior, len(log.setting.actions)
    observed = log.action_counts
    if isinstance(policy, ActionDistribution):
        counts = _row_counts(policy, log.setting.available, int(observed.sum()))
        return ActionCounts(observed, counts @ policy.matrix, counts @ (policy.matrix * (1 - policy.matrix)))
    if len(policy.probability) == 1:
        return ActionCounts(observed, observed / policy.probability, observed / policy.probability**2)
    shifted, inverse = log.actions.astype(np.intp) + 1, 1 / policy.probability
    likely = inverse[(inverse < 2 - SUM_TOLERANCE) & (shifted > 0)]
    shortfall = (likely - 1).sum() - np.count_nonzero(inverse > 2 + SUM_TOLERANCE)
    total = np.bincount(shifted, inverse, size + 1)[1:].astype(np.float64)
    squares = np.bincount(shifted, np.square(inverse, out=inverse), size + 1)[1:].astype(np.float64)
    return ActionCounts(observed, total, squares, float(shortfall), float(np.einsum("i,i", likely, likely - 1)))


def _row_counts(policy: ActionDistribution, available: Bools | None, total: int) -> Floats:
    """How many available rows follow each row of the matrix."""
    if policy.is_constant:
        return np.array([total], dtype=np.float64)
    if policy.index is None:
        return np.ones(len(policy.matrix)) if available is None else available.astype(np.float64)
    return count_codes(policy.index if available is None else policy.index[available], len(policy.matrix)).astype(
        np.float64
    )
