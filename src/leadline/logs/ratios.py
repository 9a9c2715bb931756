"""The ratio ρ = e(A|X)/b(A|X) of a target to the behavior policy, row by row."""

from dataclasses import dataclass

import numpy as np

from leadline.core.arrays import Floats, first_true
from leadline.core.errors import InputError
from leadline.core.findings import Finding
from leadline.core.words import listed, quoted
from leadline.logs import randomization
from leadline.logs.law import FullLaw, Law
from leadline.logs.log import Contents
from leadline.logs.policies import Policy, form_of, law_of
from leadline.logs.probabilities import ROUNDING

_LARGEST_RATIO = 1e100  # Beyond this, sums of squares overflow.


@dataclass(frozen=True, eq=False)
class Target:
    """A policy to be judged. `ratios` is 1 in unavailable rows.

    `overlap` is the largest ratio that the two policies allow, as far as they are known. A target that is not
    `supported` has nothing in the log to stand on; its findings say why.
    """

    name: str
    ratios: Floats
    overlap: float
    is_behavior: bool
    supported: bool
    findings: tuple[Finding, ...]
    taken_only: bool = False
    columns: tuple[str, ...] = ()


def weigh(log: Contents, policy: Policy, name: str) -> Target:
    """A target's ratios on a log. One that needs an action which behavior never takes is refused."""
    if form_of(policy) == "behavior":
        return Target(name, np.ones(len(log.actions)), 1.0, True, True, ())
    law = law_of(policy, log.setting)
    _refuse_unidentified(log, law, name)
    ratios = _ratios(log, law)
    largest = float(ratios.max())
    if largest > _LARGEST_RATIO:
        cause = f"{log.setting.table.where(int(ratios.argmax()))}: the logged action has a probability of almost 0."
        raise InputError(cause, "Check the probability that --behavior gives it.")
    unavailable = 0 if log.setting.available is None else int(np.count_nonzero(~log.setting.available))
    findings = randomization.check_columns(log, law, name)
    supported = not law.unknown and np.count_nonzero(ratios) > unavailable
    if supported:
        findings += _mean_weight(log, name, ratios, unavailable)
    else:
        lack = (
            f"it takes {listed(law.unknown)}, which was never logged" if law.unknown else "no logged action matches it"
        )
        remedy = (
            f"The actions are {listed(log.setting.actions)}. Choose a target that the randomization sometimes followed."
        )
        findings.append(Finding("no-matching-action", "severe", f"{quoted(name)} cannot be estimated: {lack}.", remedy))
    is_behavior = supported and largest <= 1 + ROUNDING and ratios.min() >= 1 - ROUNDING
    overlap = max(largest, _possible_ratio(log, law), 1.0)
    return Target(
        name,
        ratios,
        overlap,
        bool(is_behavior),
        bool(supported),
        tuple(findings),
        not isinstance(law, FullLaw),
        law.columns,
    )


def _ratios(log: Contents, law: Law) -> Floats:
    behavior = log.behavior
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):  # Zeros remain only where nothing was chosen.
        if isinstance(law, FullLaw) and isinstance(behavior, FullLaw) and law.is_constant and behavior.is_constant:
            return np.append(law.matrix[0] / behavior.matrix[0], 1.0)[log.actions]
        ratios = law.taken(log.actions) / behavior.taken(log.actions)
    if log.setting.available is not None:
        np.copyto(ratios, 1.0, where=~log.setting.available)
    return ratios


def _possible_ratio(log: Contents, law: Law) -> float:
    """The largest ratio over all actions, logged or not, where both policies are the same in every row."""
    behavior = log.behavior
    if not (isinstance(law, FullLaw) and isinstance(behavior, FullLaw) and law.is_constant and behavior.is_constant):
        return 1.0
    possible = behavior.matrix > 0
    return float((law.matrix[possible] / behavior.matrix[possible]).max())


def _refuse_unidentified(log: Contents, law: Law, name: str) -> None:
    behavior, setting = log.behavior, log.setting
    remedy = "Nothing in the log shows what that action would do. Let the target follow behavior there."
    if setting.available is None:
        remedy += " If no choice was made in such rows, mark them with --available."
    start = f"{quoted(name)} is not identified:"
    if isinstance(behavior, FullLaw) and law.unknown:
        cause = f"{start} it takes action {listed(law.unknown)}, which {quoted(log.behavior_name)} never takes."
        raise InputError(cause, f"The actions are {listed(setting.actions)}: choose among those.")
    if isinstance(behavior, FullLaw) and isinstance(law, FullLaw):
        for action in np.flatnonzero(behavior.matrix.min(axis=0) <= 0).tolist():
            needed = np.broadcast_to((law.of(action) > 0) & (behavior.of(action) <= 0), log.actions.shape)
            if (row := first_true(setting.among_available(needed))) is not None:
                never = f"action {quoted(setting.actions[action])}, which {quoted(log.behavior_name)} never takes there"
                raise InputError(f"{start} at {setting.table.where(row)} it needs {never}.", remedy)
    elif (behavior.matrix if isinstance(behavior, FullLaw) else behavior.probability).max() >= 1 - ROUNDING:
        needed = (behavior.taken(log.actions) >= 1 - ROUNDING) & (law.taken(log.actions) < 1 - ROUNDING)
        row = first_true(setting.among_available(needed))
        if row is not None and not randomization.impossible_probabilities(log):
            cause = (
                f"{start} at {setting.table.where(row)} the logged action was certain, and the target needs another."
            )
            raise InputError(cause, remedy)


def _mean_weight(log: Contents, name: str, ratios: Floats, unavailable: int) -> list[Finding]:
    """Under the true randomization the ratios average 1."""
    rows = len(ratios) - unavailable
    mean = (float(ratios.sum()) - unavailable) / rows
    square = (float(np.einsum("i,i", ratios, ratios)) - unavailable) / rows
    # A sample that lacks its large weights also understates their spread, so the variance is scaled up to a mean of 1.
    variance = max(square / min(mean, 1) - 1, square - mean**2, ROUNDING)
    if abs(mean - 1) < max(randomization.ALARM * np.sqrt(variance / rows), randomization.MATERIAL):
        return []
    message = (
        f"The weights of {quoted(name)} average {mean:.3g}, where they should average 1. Either the probabilities are "
        "wrong, or the target takes actions that behavior could not."
    )
    return [Finding("mean-weight", "severe", message, randomization.likely_remedy(log))]
