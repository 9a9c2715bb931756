"""This module plans a switchback of two arms, from a pilot or from a baseline series in which nothing was tried.

The noise of a switchback depends on how the rewards wander, and on how much of that can be predicted. So it is measured
by A/A tests: the logged rewards, less the pilot's own effects, are cut into blocks of each length, given random arms,
and evaluated as the real experiment would be. The error is then scaled by the square root of the duration. Of the
lengths that are nearly the best, the longest is chosen, since it suffers least if the burn-in is too short.
"""

import math
from dataclasses import replace

import numpy as np
import polars as pl

from leadline.core.arrays import Floats
from leadline.core.errors import InputError
from leadline.core.findings import Finding, sort_by_severity
from leadline.core.words import counted
from leadline.evaluation import constants
from leadline.evaluation.analysis import Question, answers_by, estimator_on, prepare
from leadline.evaluation.estimators.base import EstimatorOptions, SampleStatistics
from leadline.evaluation.evaluate import evaluate
from leadline.evaluation.inference.depth import ExpectedInterval
from leadline.evaluation.planning.pilot import check_distance, check_pilot
from leadline.evaluation.planning.results import BlockLength, Plan, PlanEntry, SwitchbackPlan, check_size, first_size
from leadline.evaluation.planning.series import RewardSeries, first_rows
from leadline.evaluation.statistics.passes import WHOLE, LogStatistics, Request
from leadline.evaluation.statistics.sample import summarize_layout
from leadline.logs.log import Log, design_of, read_log
from leadline.logs.policies.spec import spec_kind

# These block lengths fit a clock, whether a row is a minute or an hour. The first few past the burn-in are tried.
_LENGTHS, _TRIED = (1, 2, 4, 8, 12, 24, 60, 120, 240, 480, *(720 << power for power in range(20))), 4
_TESTS, _TESTED_ROWS = 6, 500_000  # A/A tests for each length, on at most so many rows.
_MIN_DRAWS, _MIN_BLOCKS = 20, 4  # In all, and for each unit.
_NEARLY = 1.05
_FACTOR = 1.3  # How far the error may be off at the pilot's size.
_FADED = 0.15  # The share of its first lag at which the rewards' autocorrelation counts as over.
_ARMS = ["always:1", "always:0"]


def plan_switchback(question: Question, rows: int | None, wanted: float | None) -> Plan:
    """Exactly one of `rows` and `wanted` is given."""
    pilot, level, design = question.log, question.options.level, design_of(question.log)
    if question.mixing_time is not None or question.occupancy is not None or question.options.reward_range:
        cause = "A plan for a switchback takes no declared constants."
        raise InputError(cause, "Leave them out. --burn-in says how many rows an action takes to settle.")
    if len(question.targets) > 2 or any(spec_kind(one) != "always" for one in question.targets.values()):
        raise InputError("A plan for a switchback compares two arms.", "Give two always: targets, or none.")
    burn_in, findings = _from_pilot(question) if design.kind == "switchback" else _from_baseline(question)
    lengths = {*[one for one in _LENGTHS if one >= burn_in][:_TRIED], max(design.block_length, burn_in)}
    units, log = pilot.units, _tested_rows(pilot, max(lengths), shared=design.shared)
    rewards = _without_effects(log)
    streams = 1 if design.shared else units  # The series of draws that run side by side.
    tested_steps = log.layout.rows / (log.layout.units if design.shared else 1)  # Of all the series together.
    longest = min(tested_steps / _MIN_DRAWS, np.diff(log.layout.unit_edges).max() / _MIN_BLOCKS)
    errors = {
        one: _tested(log, rewards, one, burn_in, shared=design.shared) for one in sorted(lengths) if one <= longest
    }
    if not (errors := {length: se for length, se in errors.items() if se > 0}):
        cause = f"The log is too short or too even to try blocks of {counted(max(burn_in, 1), 'row')}."
        raise InputError(cause, f"It needs rewards that vary, and room for {_MIN_DRAWS} draws. Give a longer series.")

    def error(length: int, steps: int) -> float:
        if steps < _MIN_BLOCKS * length or (draws := steps // length * streams) < _MIN_DRAWS:
            return math.inf
        by_unit = not design.shared and units >= 10
        se = errors[length] * math.sqrt(tested_steps / (steps * streams))
        return ExpectedInterval(se, (units if by_unit else min(draws, 80)) - 2, "", None).half_width(level)

    def option(length: int, factor: float = 1.0) -> BlockLength:
        blocks = wanted and first_size(lambda count: factor * error(length, count * length) <= wanted, 1, 10**12)
        steps = int(blocks or 10**12) * length if rows is None else max(rows // units, 1)
        return BlockLength(length, steps, one if math.isfinite(one := error(length, steps)) else None)

    options = [option(length) for length in errors]
    costs = [(one.error or math.inf) if rows else math.sqrt(one.steps) for one in options]
    best = [one for one, cost in zip(options, costs, strict=True) if cost <= _NEARLY * min(costs)][-1]
    entry = PlanEntry("treatment minus control", best.steps * units, best.error, "burn-in", None, "parametric", 1.0)
    findings += check_pilot(findings) + check_distance(entry, pilot.rows)
    if summarize_layout(log.layout).has_events:
        message = "The units' rows come at different paces, and these blocks are counted in rows."
        findings.append(Finding("unequal-units", "warning", message, "Sum the rewards over equal steps of time first."))
    if design.shared and log.layout.units < units:
        message = (
            f"The noise was measured in {log.layout.units:,} of the {units:,} units. The others may share it, so they "
            "are not counted on to reduce it, and the error may be overstated."
        )
        remedy = "Average the rewards over the units at each time, and plan from that one series."
        findings.append(Finding("some-units", "warning", message, remedy))
    if wanted and best.error and best.error > wanted:
        cause = (
            f"No switchback reaches that error: after {best.steps:.0e} rows in each unit it is still {best.error:.2g}."
        )
        raise InputError(cause, "Accept a larger --error. It is in the reward's units.")
    findings += check_size(
        entry.rows if wanted else None, "Accept a larger error, or reduce the noise with --exogenous."
    )
    if best.error is None:
        message = f"A log of that size has room for fewer than {_MIN_DRAWS} draws, or {_MIN_BLOCKS} blocks in a unit."
        findings.append(Finding("no-forecast", "severe", message, "Raise --rows."))
    low, high = (option(best.block_length, factor).steps * units for factor in (1 / _FACTOR, _FACTOR))
    arms = "All units share each draw" if design.shared else "Each unit has its own draws"
    tested = ""
    if log.layout.rows < pilot.rows:
        tested = (
            f" The noise was measured on {log.layout.rows:,} of the log's {pilot.rows:,} rows, in "
            f"{counted(log.layout.units, 'unit')}."
        )
    return Plan(
        error_kind="half-width",
        rows=entry.rows,
        error=best.error,
        regime=entry.regime,
        rate=entry.rate,
        wanted_error=wanted,
        error_range=(best.error / _FACTOR, best.error * _FACTOR) if rows and best.error else None,
        rows_range=None if rows else (low, high),
        pilot_rows=pilot.rows,
        level=level,
        behavior="treat:0.5",
        contrasts=(entry,),
        assumes=f"The experiment runs in the same {counted(units, 'unit')}, whose rewards vary as they do in this log. "
        f"{arms}, with equal probabilities. An action has next to no effect more than {counted(burn_in, 'row')} after "
        f"its block.{tested} The forecast is of the interval's width, not of whether it covers.",
        findings=sort_by_severity(findings),
        units=units,
        steps=best.steps,
        switchback=SwitchbackPlan(best.block_length, burn_in, best.steps, _row_seconds(log), tuple(options)),
    )


def _tested_rows(pilot: Log, longest: int, *, shared: bool) -> RewardSeries:
    """Units that share their draws may share their noise too, so a long log gives up time before it gives up units."""
    if not shared or pilot.rows <= _TESTED_ROWS:
        return first_rows(pilot, _TESTED_ROWS, pilot.rows)
    return first_rows(pilot, _TESTED_ROWS, max(_TESTED_ROWS // pilot.units, 2 * _MIN_DRAWS * longest))


def _from_pilot(question: Question) -> tuple[int, list[Finding]]:
    """The burn-in that `evaluate` takes on the pilot, and the pilot's findings."""
    arms = {f"always:{action}": f"always:{action}" for action in question.log.actions[1::-1]}
    log, kind, options, findings = prepare(replace(question, targets=question.targets or arms))
    answers, own = answers_by(estimator_on(log, WHOLE, kind, options))
    if (reach := list(answers.values())[-1].reach) is None:
        raise InputError("The pilot has too few draws to show a burn-in.", "Run it for longer.")
    return reach, findings + own


def _from_baseline(question: Question) -> tuple[int, list[Finding]]:
    """The burn-in that was given, or else twice the lag by which the rewards' autocorrelation has faded."""
    findings = list(question.log.findings)
    if (burn_in := question.options.burn_in) is not None:
        return burn_in, findings
    log = LogStatistics(question.log, Request({"behavior": "behavior"}, frozenset(["lag sums"])))
    curves, burn_in = SampleStatistics(log, WHOLE, EstimatorOptions(0.95)).lags, constants.MIN_LAGS
    if len(curves.lags) > 1:
        excess, widths = curves.acf.excess, np.diff(curves.lags)
        lasts = np.abs(excess.values) > np.maximum(_FADED * abs(excess.values[0]) * widths, 3 * excess.se)
        burn_in = max(burn_in, 2 * int(curves.lags[np.append(lasts, False).argmin()]))
    message = (
        f"A baseline cannot show how long an action lasts. The burn-in of {counted(burn_in, 'row')} is a guess from "
        "how long the rewards remember themselves."
    )
    remedy = "Give --burn-in, such as the time that a trip or an order takes, or run a pilot."
    return burn_in, [*findings, Finding("assumed-burn-in", "warning", message, remedy)]


def _without_effects(log: RewardSeries) -> Floats:
    present, edges, actions = ~np.isnan(log.rewards), log.layout.unit_edges, log.actions.astype(np.intp) + 1
    values = np.where(present, log.rewards, 0)
    levels = np.add.reduceat(values, edges[:-1]) / np.maximum(np.add.reduceat(present, edges[:-1], dtype=float), 1)
    deviations = (values - np.repeat(levels, np.diff(edges))) * present
    return log.rewards - (np.bincount(actions, deviations) / np.maximum(np.bincount(actions, present), 1))[actions]


def _tested(log: RewardSeries, rewards: Floats, length: int, burn_in: int, *, shared: bool) -> float:
    """The root mean square of the contrast's standard error, over A/A tests with blocks of this length."""
    edges, times, rng = log.layout.unit_edges, log.layout.times, np.random.default_rng(length)
    units = np.repeat(np.arange(log.layout.units), np.diff(edges))
    places = np.arange(len(units)) - edges[units]
    columns = log.exogenous.to_dict()
    frame = pl.DataFrame({"unit": units, "reward": rewards, **columns})
    if times is not None:
        clock = pl.Series("time", times.values)
        frame = frame.with_columns(clock.cast(pl.Datetime("us")) if times.kind == "stamp" else clock)
        if shared:  # A block holds so many of a typical unit's steps.
            steps = np.diff(times.values)[np.diff(units) == 0]
            places = ((times.values - times.values.min()) // steps.mean()).astype(np.int64)
    blocks = places // length + (0 if shared else units * (places.max() + 1))
    _, draws = np.unique(blocks, return_inverse=True)

    def aa_test() -> Log:
        arms = rng.permutation(draws.max() + 1)[draws] % 2
        options = {"max_gap": log.max_gap, "exogenous": list(columns), "randomized_by": "block"}
        return read_log(frame.with_columns(block=blocks, action=arms), behavior="treat:0.5", **options)  # type: ignore[arg-type]

    errors = [evaluate(aa_test(), _ARMS, burn_in=burn_in).contrasts[0].se or 0.0 for _ in range(_TESTS)]
    return math.sqrt(np.square(errors).mean())


def _row_seconds(log: RewardSeries) -> float | None:
    """The mean time from one row to the next, if the log has timestamps."""
    times, edges = log.layout.times, log.layout.unit_edges
    if times is None or times.kind != "stamp":
        return None
    return float((times.values[edges[1:] - 1] - times.values[edges[:-1]]).sum() / (edges[-1] - len(edges) + 1) / 1e6)
