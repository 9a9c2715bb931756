"""What closed classes, absorbing states and cycles mean for a value, and for a log."""

import numpy as np

from leadline.chains.model import FiniteModel
from leadline.chains.stationary import LongRun, class_shares, period
from leadline.core.arrays import Floats
from leadline.core.findings import Finding
from leadline.core.words import listed


def log_findings(model: FiniteModel, run: LongRun) -> list[Finding]:
    """About the behavior policy's chain."""
    findings = []
    if len(run.reached) > 1:
        message = (
            f"{_classes(run, 'behavior')} The start sends a unit to one of {len(run.reached):,}, to the likeliest with "
            f"probability {run.shares.max():.3g}. One trajectory shows one class only, however long it is."
        )
        remedy = "Simulate many units: only their average shows the mix of classes."
        findings.append(Finding("closed-classes", "warning", message, remedy))
    elif len(run.classes) > 1:
        message = f"{_classes(run, 'behavior')} The start leads to one of them, so a log says nothing of the others."
        findings.append(Finding("closed-classes", "note", message, "Change the start to see another."))
    if ends := _ends(model, run):
        message = (
            f"Under the behavior policy, {_ending(model, run, ends)} A simulated unit starts in the long run, so its "
            "log shows nothing of what came before."
        )
        findings.append(Finding("absorbing-state", "warning", message, _way_out(model, ends)))
    if (steps := _longest_period(run)) > 1:
        message = (
            f"Under the behavior policy the chain cycles with period {steps}. A simulated unit starts at a random "
            "point of the cycle and never forgets it, so rows far apart stay dependent."
        )
        findings.append(Finding("periodic-chain", "note", message, "Simulate many cycles, or many units."))
    return findings


def value_findings(model: FiniteModel, run: LongRun, reward: Floats) -> list[Finding]:
    """About the target's chain, which takes over from the behavior policy's long run."""
    findings = [_several_values(model, run, reward)] if len(run.classes) > 1 else []
    if ends := _ends(model, run):
        message = f"Under the target, {_ending(model, run, ends)} What is earned on the way counts for nothing."
        findings.append(Finding("absorbing-state", "note", message, _way_out(model, ends)))
    if (steps := _longest_period(run)) > 1:
        message = (
            f"Under the target the chain cycles with period {steps}. The value is the mean over a cycle, and window "
            "estimates can swing around it at every depth."
        )
        remedy = f"Average the means of {steps} successive depths, or randomize the target a little."
        findings.append(Finding("periodic-chain", "note", message, remedy))
    return findings


def no_contraction(*runs: LongRun) -> Finding:
    """Alpha is 1. That is a fact about one step, and most such chains still mix."""
    mixes = all(len(run.classes) == 1 and _longest_period(run) == 1 for run in runs)
    message = "Two states lead to no common next state, so alpha is 1 and there is no one-step mixing time. " + (
        "Both policies still forget their start over several steps, so a window's bias fades with depth."
        if mixes
        else "Here a policy never forgets its start, so a window's bias need not fade with depth."
    )
    return Finding("no-contraction", "note", message, "Method 'window' needs none; 'calibrated' does not apply.")


def _classes(run: LongRun, role: str) -> str:
    return f"Under the {role} policy there are {len(run.classes):,} closed classes: sets of states that are never left."


def _several_values(model: FiniteModel, run: LongRun, reward: Floats) -> Finding:
    means, opening = run.means(reward), _classes(run, "target")
    value, tolerance = run.shares @ means, 1e-9 * np.abs(reward).max()
    if np.ptp(means) <= tolerance:
        message = f"{opening} All earn the same, so the value does not depend on the start."
        return Finding("closed-classes", "note", message, "Nothing needs doing.")
    message = f"{opening} They earn from {means.min():.6g} to {means.max():.6g} a step. " + (
        "The value is their average for units that switch to the target from the behavior policy's long run, and a "
        "single unit earns what its own class does."
        if len(run.reached) > 1
        else "The value is that of the one class which a unit enters from the behavior policy's long run."
    )
    if model.start is not None:
        fresh = class_shares(run.chain, run.classes, model.start) @ means
        if abs(fresh - value) > tolerance:
            message += f" Run from the model's start instead, the target earns {fresh:.6g} on average."
    remedy = "For a value that holds from any start, give the target some chance of leaving each class."
    return Finding("closed-classes", "warning", message, remedy)


def _ends(model: FiniteModel, run: LongRun) -> list[str]:
    """The states in which the chain comes to rest, if there are others that it only passes through."""
    names = np.array(model.names.states)
    if np.isin(names, names[np.concatenate(run.classes)]).all():
        return []
    return list(dict.fromkeys(str(names[members[0]]) for members in run.reached if len(set(names[members])) == 1))


def _ending(model: FiniteModel, run: LongRun, ends: list[str]) -> str:
    share = run.law[np.isin(model.names.states, ends)].sum()
    who = "every unit ends" if share > 1 - 1e-9 else f"a share {share:.3g} of units ends"
    return f"{who} in {'the state' if len(ends) == 1 else 'one of the states'} {listed(ends, 5)} and stays there."


def _way_out(model: FiniteModel, ends: list[str]) -> str:
    inside = np.isin(model.names.states, ends[:1])
    if model.transition[:, inside][..., ~inside].any():
        return "If that is not meant, let the policy sometimes take an action that leaves it."
    entry = "" if model.given_names is None else f": add the last line 'T: * : {ends[0]} reset'"
    return f"No action leaves it, as at the end of an episode. To repeat episodes, lead it back to the start{entry}."


def _longest_period(run: LongRun) -> int:
    return max(period(run.chain, members) for members in run.reached)
