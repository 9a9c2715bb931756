"""This module computes the importance ratio of a target policy e to the behavior policy b in each row:

    ρ_t = e(A_t | X_t) / b(A_t | X_t)

If the action was drawn from b, then E[ρ_t f(A_t)] is the mean of f under e, for any f. That is inverse probability
weighting (Horvitz and Thompson, 1952, "A generalization of sampling without replacement from a finite universe"), and
every estimator here builds on it. It needs positivity: b must allow every action that e takes. It also implies that
E[ρ_t] = 1, which serves as a check of the stated probabilities.
"""

import math
from dataclasses import dataclass, replace
from typing import TypeGuard

import numpy as np

from leadline.core.arrays import Floats, Ints, first_true
from leadline.core.errors import InputError
from leadline.core.findings import Finding
from leadline.core.merging import Mergeable, keep_first, merged_by, union
from leadline.core.words import listed, quoted
from leadline.logs.arrays import LogArrays
from leadline.logs.blocks import Blocks
from leadline.logs.checks import check_policy_columns, merge_findings
from leadline.logs.frequencies import RELATIVE_TOLERANCE, Z_THRESHOLD, LogMetadata, impossible_probabilities
from leadline.logs.policies.distribution import ROUNDING, ActionDistribution, PolicyProbabilities
from leadline.logs.policies.rule import refuse_typos
from leadline.logs.policies.spec import InternalPolicy, Policy, apply_policy, spec_kind

_LARGEST_RATIO = 1e100  # Beyond this, sums of squares overflow.


@dataclass(frozen=True, eq=False)
class Target:
    """What the whole log shows about a policy that is to be evaluated.

    Attributes:
        name: What results call the policy.
        overlap: The largest importance ratio that the two policies allow, as far as they are known.
        is_behavior: Whether every ratio is 1.
        supported: Whether the log has rows that match the policy. If it has none, the findings say why.
        findings: What the checks of the policy turned up.
        taken_only: Whether the policy gives only the probability of the logged action.
        columns: The columns that the policy looks at.
        memory: How many of its own earlier actions it looks at.
    """

    name: str
    overlap: float
    is_behavior: bool
    supported: bool
    findings: tuple[Finding, ...]
    taken_only: bool
    columns: tuple[str, ...]
    memory: int


@dataclass(frozen=True)
class OpenLoop(InternalPolicy):
    """The policy that treats with a fixed probability wherever behavior had a choice, and else follows behavior."""

    treat: float

    def on(self, log: LogArrays) -> ActionDistribution:
        taken, setting = log.behavior.taken(log.actions), log.setting
        certain = setting.among_available(taken >= 1 - ROUNDING)
        treat = np.where(certain, log.actions == setting.treatment, self.treat) if certain.any() else [self.treat]
        return ActionDistribution(setting.two_action_matrix(np.asarray(treat), "rule"))


@dataclass(frozen=True, eq=False)
class ImportanceRatios(Mergeable):
    """Mergeable statistics of a target's importance ratios ρ over some rows.

    Attributes:
        rows: The number of rows.
        unavailable: The number of unavailable rows, in which ρ = 1.
        matching: The number of rows with ρ > 0.
        total: Σ ρ.
        squares: Σ ρ².
        smallest: The smallest ρ.
        largest: The largest ρ.
        possible: The largest ratio of any action, logged or not, if both policies are constant. Otherwise 1.
        taken_only: Whether the target gives only the probability of the logged action.
        unknown: The actions that the target takes and the action set lacks.
        columns: The columns that the target looks at.
        part_findings: What applying the target to these rows turned up.
        memory: How many of its own earlier actions the target looks at.
    """

    rows: int
    unavailable: int
    matching: int
    total: float
    squares: float
    smallest: float = merged_by(min)
    largest: float = merged_by(max)
    possible: float = merged_by(max)
    taken_only: bool = merged_by(keep_first)
    unknown: tuple[str, ...] = merged_by(union)
    columns: tuple[str, ...] = merged_by(union)
    part_findings: tuple[Finding, ...] = merged_by(merge_findings)
    memory: int = merged_by(max)

    @property
    def supported(self) -> bool:
        return not self.unknown and self.matching > self.unavailable

    @property
    def is_behavior(self) -> bool:
        return self.supported and self.largest <= 1 + ROUNDING and self.smallest >= 1 - ROUNDING

    @property
    def thinning(self) -> float:
        """Kish's design effect E[ρ²]/E[ρ]²: the factor by which one ratio shrinks the effective sample size."""
        return self.squares * self.rows / self.total**2 if self.total**2 else math.inf

    def target(self, name: str, log: LogMetadata, design_effect: float) -> Target:
        """Check the target and describe it. Call this only once the statistics cover the whole log."""
        refuse_typos(self.part_findings)
        own = (
            self._check_mean_ratio(name, log, design_effect) if self.supported else self._no_matching_action(name, log)
        )
        findings = tuple(replace(one, subject=one.subject._replace(target=name)) for one in (*self.part_findings, *own))
        overlap = max(self.largest, self.possible, 1.0)
        return Target(
            name, overlap, self.is_behavior, self.supported, findings, self.taken_only, self.columns, self.memory
        )

    def _no_matching_action(self, name: str, log: LogMetadata) -> list[Finding]:
        lack = (
            f"it takes {listed(self.unknown)}, which was never logged"
            if self.unknown
            else "no logged action matches it"
        )
        remedy = f"The actions are {listed(log.actions)}. Choose a target that the randomization sometimes followed."
        return [Finding("no-matching-action", "severe", f"{quoted(name)} cannot be estimated: {lack}.", remedy)]

    def _check_mean_ratio(self, name: str, log: LogMetadata, design_effect: float) -> list[Finding]:
        """A z-test of E[ρ] = 1, which holds under the true randomization."""
        rows = self.rows - self.unavailable
        mean, square = (self.total - self.unavailable) / rows, (self.squares - self.unavailable) / rows
        # A sample that lacks its large weights understates their spread too, so the variance is scaled to a mean of 1.
        variance = max(square / min(mean, 1) - 1, square - mean**2, ROUNDING)
        if abs(mean - 1) < max(Z_THRESHOLD * math.sqrt(variance * design_effect / rows), RELATIVE_TOLERANCE):
            return []
        message = (
            f"The weights of {quoted(name)} average {mean:.3g}, where they should average 1. Either the probabilities "
            "are wrong, or the target takes actions that behavior could not."
        )
        return [Finding("mean-weight", "severe", message, log.likely_remedy)]


def importance_ratios(whole: LogArrays, policy: Policy | InternalPolicy, name: str) -> tuple[Floats, ImportanceRatios]:
    """A target's importance ratio for each draw, and their statistics. Unavailable rows have the ratio 1.

    Without blocks the draws are the rows. With blocks, the target decides where behavior did: once for each block.
    """
    log = whole.draws
    rows, available = len(log.actions), log.setting.available
    unavailable = 0 if available is None else rows - int(np.count_nonzero(available))
    if not isinstance(policy, InternalPolicy) and spec_kind(policy) == "behavior":
        return np.ones(rows), ImportanceRatios(rows, unavailable, rows, rows, rows, 1.0, 1.0, 1.0, False, (), (), (), 0)
    target = policy.on(whole) if isinstance(policy, InternalPolicy) else apply_policy(policy, whole.setting, whole.past)
    if whole.blocks:
        target = _held_in_blocks(whole, whole.blocks, target, name)
    _refuse_unidentified(log, target, name)
    ratios, values, counts = _ratios(log, target)
    largest = float(values.max())
    if largest > _LARGEST_RATIO:
        cause = f"{log.setting.table.where(int(ratios.argmax()))}: the logged action has a probability of almost 0."
        raise InputError(cause, "Check the probability that --behavior gives it.")
    weighted = values if counts is None else values * counts
    return ratios, ImportanceRatios(
        rows=rows,
        unavailable=unavailable,
        matching=int(np.count_nonzero(values > 0) if counts is None else counts[values > 0].sum()),
        total=float(weighted.sum()),
        squares=float(np.einsum("i,i", weighted, values)),
        smallest=float(values.min()),
        largest=largest,
        possible=_largest_possible_ratio(log, target),
        taken_only=not isinstance(target, ActionDistribution),
        unknown=target.unknown,
        columns=target.columns,
        part_findings=tuple(check_policy_columns(whole, target, name)),
        memory=target.memory,
    )


def _held_in_blocks(log: LogArrays, blocks: Blocks, target: PolicyProbabilities, name: str) -> PolicyProbabilities:
    """The target's probabilities at the draws, with a warning if it would have changed its mind within a block."""
    if target.memory:
        cause = f"{quoted(name)} looks at earlier actions, which a log with --randomized-by held fixed."
        raise InputError(cause, "Choose a target that can keep one action for a whole block, such as always:1.")
    at_draws = target.on_rows(blocks.draw_rows)
    if not isinstance(target, ActionDistribution) or target.is_constant:
        return at_draws
    taken = target.taken(log.actions)
    changes = np.abs(taken - np.repeat(taken[blocks.draw_rows], np.diff(blocks.edges))) > ROUNDING
    if not log.setting.among_available(changes).any():
        return at_draws
    message = (
        f"{quoted(name)} would change its action within a block, which this log cannot show. The answer is for the "
        "policy that decides in a block's first row, and then holds its action."
    )
    finding = Finding("target-held", "warning", message, "Base the target on columns that are fixed within a block.")
    return replace(at_draws, findings=(*at_draws.findings, finding))


def _is_constant(policy: PolicyProbabilities) -> TypeGuard[ActionDistribution]:
    return isinstance(policy, ActionDistribution) and policy.is_constant


def _ratios(log: LogArrays, target: PolicyProbabilities) -> tuple[Floats, Floats, Ints | None]:
    """Each row's ratio; and for their statistics the distinct ratios with their counts, or all of them and None."""
    from leadline.core.lookup import lookup

    behavior = log.behavior
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):  # Zeros remain only where nothing was chosen.
        if _is_constant(target) and _is_constant(behavior):
            by_action, counts = np.append(target.matrix[0] / behavior.matrix[0], 1.0), log.action_counts
            counts = np.append(counts, len(log.actions) - counts.sum())
            return lookup(by_action, log.actions), by_action[counts > 0], counts[counts > 0]
        ratios = target.taken(log.actions) / behavior.taken(log.actions)
    if log.setting.available is not None:
        np.copyto(ratios, 1.0, where=~log.setting.available)
    return ratios, ratios, None


def _largest_possible_ratio(log: LogArrays, target: PolicyProbabilities) -> float:
    """The largest ratio over all actions, logged or not, where both policies are the same in every row."""
    behavior = log.behavior
    if not (_is_constant(target) and _is_constant(behavior)):
        return 1.0
    possible = behavior.matrix > 0
    return float((target.matrix[possible] / behavior.matrix[possible]).max())


def _refuse_unidentified(log: LogArrays, target: PolicyProbabilities, name: str) -> None:
    """Raise if positivity fails: the target needs an action in a row where the behavior policy never takes it."""
    behavior, setting = log.behavior, log.setting
    remedy = "Nothing in the log shows what that action would do. Let the target follow behavior there."
    if setting.available is None:
        remedy += " If no choice was made in such rows, mark them with --available."
    start, behavior_name = f"{quoted(name)} is not identified:", quoted(log.roles.behavior_name)
    if isinstance(behavior, ActionDistribution) and target.unknown:
        cause = f"{start} it takes action {listed(target.unknown)}, which {behavior_name} never takes."
        raise InputError(cause, f"The actions are {listed(setting.actions)}: choose among those.")
    if isinstance(behavior, ActionDistribution) and isinstance(target, ActionDistribution):
        for action in np.flatnonzero(behavior.matrix.min(axis=0) <= 0).tolist():
            needed = np.broadcast_to((target.of(action) > 0) & (behavior.of(action) <= 0), log.actions.shape)
            if (row := first_true(setting.among_available(needed))) is not None:
                never = f"action {quoted(setting.actions[action])}, which {behavior_name} never takes there"
                raise InputError(f"{start} at {setting.table.where(row)} it needs {never}.", remedy)
    elif (behavior.matrix if isinstance(behavior, ActionDistribution) else behavior.probability).max() >= 1 - ROUNDING:
        needed = (behavior.taken(log.actions) >= 1 - ROUNDING) & (target.taken(log.actions) < 1 - ROUNDING)
        row = first_true(setting.among_available(needed))
        if row is not None and not impossible_probabilities(log):
            cause = (
                f"{start} at {setting.table.where(row)} the logged action was certain, and the target needs another."
            )
            raise InputError(cause, remedy)
