"""`plan` checks its arguments, and plans from a pilot log or from declared constants."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from leadline.core import limits
from leadline.core.checks import real_number, whole_number
from leadline.core.errors import InputError
from leadline.core.findings import Finding
from leadline.evaluation.accounting import log_input
from leadline.evaluation.analysis import Question
from leadline.evaluation.estimators.auto import Auto
from leadline.evaluation.estimators.base import EstimatorOptions
from leadline.evaluation.evaluate import named_targets
from leadline.evaluation.inference.calibration import check_constants, check_overlap, check_reward_range
from leadline.evaluation.inference.intervals import check_level
from leadline.evaluation.planning.declared import plan_from_constants
from leadline.evaluation.planning.pilot import PlannedSize, plan_from_pilot
from leadline.evaluation.planning.power import EffectCurve, plan_power
from leadline.evaluation.planning.results import Plan
from leadline.evaluation.planning.switchback import plan_switchback
from leadline.logs.log import Log, design_of, roles_of
from leadline.logs.policies.spec import Policy, spec_kind


def plan(
    pilot: Log | None = None,
    targets: Policy | Sequence[Policy] | Mapping[str, Policy] | None = None,
    *,
    rows: int | None = None,
    error: float | None = None,
    level: float = 0.95,
    behavior: Policy | None = None,
    steps: int | None = None,
    mixing_time: float | None = None,
    action_overlap: float | None = None,
    occupancy: float | None = None,
    reward_range: tuple[float, float] | None = None,
    burn_in: int | None = None,
    units: int | None = None,
    days: float | None = None,
    power: float | None = None,
    effect: float | None = None,
    initial_effect: float | None = None,
    peak_day: int | None = None,
    availability: float | None = None,
) -> Plan:
    """Find the error to expect from a log of some size, or the size that an error takes, and how best to randomize.

    With a pilot, an error is half the width of the interval that `evaluate` would give. Without one, it is the bound
    that declared constants put on the root of the mean squared error of method `calibrated`.

    With `effect`, it gives the participants that a micro-randomized trial needs for a `power`, or the power that
    `units` have.

    A pilot that is a switchback gives the block length, burn-in and duration of a larger one. So does a baseline
    series, which is a log with `behavior="always:0"` and needs no column of actions.

    Args:
        pilot: From `read_log`.
        targets: As for `evaluate`. Each pair also gets a contrast. Without a pilot, `action_overlap` can stand in.
        rows: The size of the planned log, in all.
        error: The error that every target and contrast must reach, in reward units. Give this or `rows`.
        level: The confidence level, with a pilot.
        behavior: Without a pilot: the planned behavior policy, such as `"treat:0.5"`. By default the best one.
        steps: The rows for each unit. By default they are the pilot's, and without one the log is one trajectory.
        mixing_time: A bound on the mixing time (t0), in rows. With a pilot it makes the intervals bias-aware.
        action_overlap: Without a pilot: a bound on target over behavior probabilities (L).
        occupancy: A bound on the target's stationary distribution over the behavior's (C). The default is none.
        reward_range: The lowest and highest possible reward. Without a pilot it is −1 to 1 by default.
        burn_in: For a pilot with blocks, or a baseline series: the rows that an action takes to settle.
        units: The number of units, in place of `rows` with a pilot, or of `power`.
        days: The days that each unit's `steps` take. A pilot with timestamps gives one from the other.
        power: The power to reach, such as 0.8.
        effect: The mean excursion effect over the days, in standard deviations of the outcome.
        initial_effect: The effect on the first day. With it the effect is linear in the day, and else constant.
        peak_day: The day on which the effect turns. With it the effect is quadratic, and by default starts at 0.
        availability: The share of the decisions at which a participant is available. By default all.

    Raises:
        InputError: An argument cannot be used, the pilot contradicts it, or a target is not identified.
    """
    level = check_level(level)
    steps = None if steps is None else whole_number(steps, "--steps", 1, limits.PLANNED_ROWS)
    units = None if units is None else whole_number(units, "--units", 1, 10**12)
    days = None if days is None else real_number(days, "--days", above=0)
    of_power = {
        "--power": power,
        "--initial-effect": initial_effect,
        "--peak-day": peak_day,
        "--availability": availability,
    }
    if effect is not None:
        others = {"A pilot": pilot, "--target": targets, "--rows": rows, "--error": error, "--burn-in": burn_in}
        others |= {"--mixing-time": mixing_time, "--action-overlap": action_overlap, "--occupancy": occupancy}
        _refuse(others | {"--reward-range": reward_range}, "plays no part in a power.", "Leave it out, or --effect.")
        if (power is None) == (units is None):
            raise InputError("--effect needs either --power or --units.", "Give one, to get the other.")
        curve = EffectCurve(
            real_number(effect, "--effect"),
            None if initial_effect is None else real_number(initial_effect, "--initial-effect"),
            None if peak_day is None else whole_number(peak_day, "--peak-day", 1),
        )
        return plan_power(curve, power, units, steps, days, behavior, availability, level)
    _refuse(of_power, "needs --effect.", "Give the mean effect in standard deviations, such as 0.1.")
    if pilot is None:
        _refuse({"--units": units, "--days": days}, "is for a pilot, or for a power.", "Give --rows and --steps.")
    elif units is not None and (rows is not None or error is not None):
        raise InputError("--units takes the place of --rows and --error.", "Give only one of them.")
    if units is None and (rows is None) == (error is None):
        cause = "A plan needs --rows or --error." if rows is None else "A plan takes --rows or --error, not both."
        raise InputError(cause, "Give --rows to get the error at that size, or --error to get the size that it takes.")
    rows = None if rows is None else whole_number(rows, "--rows", 1, limits.PLANNED_ROWS)
    error = None if error is None else real_number(error, "--error", above=0, hint="It is in the reward's units.")
    named = {} if targets is None else named_targets(targets)
    overlap = None if action_overlap is None else check_overlap(action_overlap)
    if pilot is not None:
        is_switchback = design_of(pilot).kind == "switchback" or spec_kind(roles_of(pilot).behavior) == "always"
        if not (named or is_switchback):
            raise InputError("A plan from a pilot needs a target.", "Give --target, such as always:1.")
        remedy = "Leave it out: the planned log has the pilot's policies and kind of unit."
        _refuse({"behavior=": behavior, "--action-overlap": overlap}, "is for a plan without a pilot.", remedy)
        burn_in = None if burn_in is None else whole_number(burn_in, "--burn-in", 0, limits.ROWS_AT_ONCE)
        declared = None if reward_range is None else check_reward_range(reward_range)
        options = EstimatorOptions(level, reward_range=declared, burn_in=burn_in)
        question = Question(pilot, named, Auto, options, mixing_time, occupancy)
        if is_switchback:
            remedy = "Give --rows or --error. The plan keeps the log's units, and finds the duration."
            _refuse({"--units": units, "--steps": steps, "--days": days}, "is not for a switchback.", remedy)
            return replace(plan_switchback(question, rows, error), inputs=(log_input(pilot),))
        return plan_from_pilot(question, PlannedSize(rows, units, steps, days), error)
    if burn_in is not None:
        raise InputError("--burn-in is for a switchback, which is planned from a log.", "Give a pilot or a baseline.")
    if mixing_time is None:
        remedy = "Give a pilot log, or --mixing-time: the rows in which the process forgets its past by a factor e."
        raise InputError("A plan needs a pilot or declared constants.", remedy)
    findings = []
    if reward_range is None:
        message = "No reward range was declared, so errors are for rewards between -1 and 1."
        findings.append(Finding("assumed-range", "warning", message, "Give --reward-range: the error grows with it."))
    ends = (-1.0, 1.0) if reward_range is None else check_reward_range(reward_range)
    constants = check_constants(mixing_time, occupancy, ends)
    return plan_from_constants(named, behavior, overlap, constants, steps, rows, error, findings)


def _refuse(options: Mapping[str, object], cause: str, remedy: str) -> None:
    """Raise about the first of these options that was given."""
    for name, value in options.items():
        if value is not None:
            raise InputError(f"{name} {cause}", remedy)
