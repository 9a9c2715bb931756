"""Findings about the rewards, and about what limits an answer."""

import math

from leadline.core.findings import Finding, Severity
from leadline.core.words import counted, quoted
from leadline.evaluation.curves import FEWEST_WINDOWS, Curve
from leadline.evaluation.depth import Choice, deepest_for_blocks, deepest_for_runs, fewest_windows, moves_after
from leadline.evaluation.results import Estimate
from leadline.evaluation.sample import Sample
from leadline.logs.ratios import Target

MANY_MISSING = 0.05
_CLEAR_STEPS = 4  # Depths past the last visible movement, below which the answer carries a warning.
_AT_ONCE = "this is the immediate effect, not the long-run one"
_MORE_DATA = "Collect more rows, or choose a target that is closer to the behavior policy."


def check_rewards(sample: Sample) -> list[Finding]:
    """Rewards that are often missing, or never vary."""
    spread, findings = sample.spread, []
    missing = sample.members - spread.count
    if missing >= MANY_MISSING * sample.members:
        share = missing / sample.members
        message = f"{counted(missing, 'row')} of {sample.members:,} ({share:.0%}) lack a reward."
        remedy = "The answer is about the rows that have one. If actions or outcomes decide which do, fill in the rest."
        findings.append(Finding("missing-rewards", "severe" if share >= 0.5 else "warning", message, remedy))
    if spread.count and not spread.deviation:
        message = f"Every reward is {spread.low:g}, so the log cannot show how much they might vary."
        findings.append(Finding("constant-rewards", "severe", message, "Check --reward, or collect more rows."))
    return findings


def check_answer(
    sample: Sample, target: Target, estimate: Estimate, curve: Curve, choice: Choice | None
) -> list[Finding]:
    """What a reader must know about one target's value and interval."""
    findings = _check_size(sample, estimate, curve)
    if target.is_behavior or estimate.depth is None:
        return findings
    findings += _check_runs(sample, estimate, choice)
    if estimate.interval_kind == "bias-aware":
        return findings + _check_bounds(sample, estimate)
    return findings + (_check_depth(estimate, estimate.depth, curve, choice) if choice else [])


def _check_size(sample: Sample, estimate: Estimate, curve: Curve) -> list[Finding]:
    name, depth = quoted(estimate.name), estimate.depth
    if depth is None and curve.ess[0] >= fewest_windows(sample) and curve.freedom[0] >= 1:
        message = f"{name} cannot be estimated at the given depth: no complete window matches it."
        return [Finding("few-windows", "severe", message, "Choose a depth at which the table's ess is large.")]
    ess = curve.ess[depth or 0]
    fewest = FEWEST_WINDOWS if depth is not None else fewest_windows(sample)
    if round(ess, 6) < fewest:
        size = f"at depth {depth or 0} the effective size is {ess:.3g}, and {math.ceil(fewest)} are needed"
        verdict = "cannot be estimated" if depth is None else "rests on a handful of windows"
        severity: Severity = "severe" if estimate.interval_depth is None else "warning"
        remedy = _MORE_DATA if not depth or estimate.calibration else f"Choose a smaller --depth. {_MORE_DATA}"
        return [Finding("few-windows", severity, f"{name} {verdict}: {size}.", remedy)]
    if estimate.interval_depth is None and sample.spread.deviation:
        message = f"{name} has no interval: its weight lies in fewer than two units or blocks, in effect."
        return [Finding("few-clusters", "severe", message, _MORE_DATA)]
    return []


def _check_runs(sample: Sample, estimate: Estimate, choice: Choice | None) -> list[Finding]:
    layout, depth, deepest = sample.layout, estimate.depth or 0, deepest_for_runs(sample)
    if depth > deepest_for_blocks(sample):
        message = f"Depth {depth} is long beside the blocks of {sample.block_length} rows that give the errors."
        return [
            Finding("short-blocks", "warning", message, "The interval may be too narrow: choose a smaller --depth.")
        ]
    if depth > deepest:
        effect = f"so at depth {depth} only the ends of the longer runs count"
    elif depth == deepest and (choice is None or choice.wanted > deepest):
        missed = f"effects more than {counted(depth, 'row')} later are missed" if depth else _AT_ONCE
        effect = f"which limits the depth to {depth}: {missed}"
    else:
        return []
    remedy = "Long-run effects show only in longer runs. Check --unit."
    if layout.runs > 2 * layout.units:
        cut = f"Gaps in time cut {counted(layout.units, 'unit')} into {layout.runs:,} runs."
        remedy = f"{cut} If such steps in time are normal, raise --max-gap."
    return [Finding("short-runs", "warning", f"The median run's length is {layout.median_run:g}, {effect}.", remedy)]


def _check_depth(estimate: Estimate, depth: int, curve: Curve, choice: Choice) -> list[Finding]:
    name = quoted(estimate.name)
    if choice.deepest == depth == 0 and choice.obstacle != "runs":
        message = f"For {name} the log supports depth 0 only: {_AT_ONCE}."
        return [Finding("depth-zero-only", "warning", message, _MORE_DATA)]
    if depth < choice.deepest and (deeper := moves_after(curve, depth, choice.deepest)) is not None:
        message = (
            f"The estimate of {name} still moves: {curve.value[depth]:.3g} at depth {depth}, {curve.value[deeper]:.3g} "
            f"at depth {deeper}. Some bias remains, and the interval does not allow for it."
        )
        return [Finding("still-moving", "warning", message, "Choose a larger --depth, or leave it out.")]
    clear = min(choice.wanted, choice.settled + max(_CLEAR_STEPS, choice.settled))
    if choice.settled > 0 and depth == choice.deepest < clear:
        message = (
            f"The estimate of {name} moves until depth {choice.settled}, and the log supports only depth {depth}. "
            "Some bias may remain, which the interval does not allow for."
        )
        remedy = "Collect more rows, or declare --mixing-time for an interval that allows for the bias."
        return [Finding("still-moving", "warning", message, remedy)]
    return []


def _check_bounds(sample: Sample, estimate: Estimate) -> list[Finding]:
    """The declared constants may allow so much bias that the interval says little."""
    if estimate.interval_depth is None or estimate.interval().width < (sample.spread.high - sample.spread.low) / 2:
        return []
    message = f"Under the declared constants, the interval of {quoted(estimate.name)} spans much of the reward range."
    remedy = (
        "Declare tighter constants if you can defend them, or leave out --mixing-time to rest on the depth instead."
    )
    return [Finding("wide-bounds", "note", message, remedy)]
