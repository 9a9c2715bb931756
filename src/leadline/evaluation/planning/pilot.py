"""This module plans from a pilot log, by forecasting the interval that `evaluate` would give on a larger one.

The pilot is evaluated, and the estimator's `forecaster` scales each part of its standard error to the planned size.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from statistics import median
from typing import NamedTuple, cast

import numpy as np

from leadline.core.arrays import Floats
from leadline.core.errors import InputError
from leadline.core.findings import Finding, sort_by_severity
from leadline.core.schema import finite_or_none
from leadline.core.words import counted, listed
from leadline.evaluation.accounting import answered_input
from leadline.evaluation.analysis import Question, answers_by, estimator_on, prepare
from leadline.evaluation.constants import MIN_WINDOWS
from leadline.evaluation.estimators.base import Forecaster, SampleStatistics
from leadline.evaluation.inference.calibration import Regime
from leadline.evaluation.inference.window_curves import Members
from leadline.evaluation.planning.results import (
    EDGE,
    Plan,
    PlanEntry,
    Randomization,
    answers_about,
    check_size,
    first_size,
    hardest,
)
from leadline.evaluation.statistics import subsample
from leadline.evaluation.statistics.passes import WHOLE
from leadline.evaluation.statistics.sample import Sample
from leadline.logs.arrays import LogArrays
from leadline.logs.log import Log, metadata_of, sum_over
from leadline.logs.policies.spec import Policy, with_absolute_path
from leadline.logs.ratios import Target, importance_ratios
from leadline.tables.casts.times import DAY

_SIZES = [digits * 10**power for power in range(1, 11) for digits in range(10, 100)] + [10**12]  # Two digits each.
# The factor by which a forecast may be off: at the pilot's size, and at 10 times that.
_FACTOR, _FACTOR_AT_TENFOLD = 1.5, 2.0
_LONGER = 1.25  # Units that are this many times longer or shorter than the pilot's get a warning.
_FAR = 30  # Times the pilot's size, or its inverse.
_PARAMETRIC = 0.9  # The least rate that counts as 1/T.
_MIN_ESS, _MIN_DRAWS = MIN_WINDOWS * (1 - 1e-9), 4  # A smaller log gets no interval.
_STEPS = 7  # In a tenfold, for the rate.
_CHOICES = np.arange(round(100 * EDGE), 101 - round(100 * EDGE)) / 100  # The probabilities of action 1 that are tried.
_EASIER = "Accept a larger error, or choose targets that are closer to the behavior policy."


@dataclass(frozen=True, eq=False)
class _HalfWidths:
    """One answer's half-width at any size: what its estimator forecasts, within what the log's size and range allow."""

    statistics: SampleStatistics
    members: Members
    forecaster: Forecaster

    def at(self, rows: int) -> PlanEntry:
        """The error is infinite if there would be no interval."""
        statistics, scale = self.statistics, rows / self.statistics.sample.layout.rows
        draws = statistics.options.design.draws
        if draws * scale < _MIN_DRAWS if draws else statistics.by_depth(self.members).ess[0] * scale < _MIN_ESS:
            return PlanEntry("", rows, math.inf)
        expected, (low, high) = self.forecaster(scale), statistics.bounds(self.members)
        error = min(expected.half_width(statistics.options.level), (high - low) / 2)
        return PlanEntry("", rows, error, expected.method, expected.depth)

    def error(self, rows: int) -> float:
        return cast("float", self.at(rows).error)


class PlannedSize(NamedTuple):
    """What the user said of the planned log's size, as the arguments of `plan`."""

    rows: int | None
    units: int | None
    steps: int | None
    days: float | None


def _follow_up(size: PlannedSize, sample: Sample, *, stamped: bool) -> tuple[float, float | None, list[Finding]]:
    """The planned rows for each unit, the days that they take if that is known, and a warning if they are new."""
    layout = sample.layout
    if sample.grows_longer and any(size[1:]):
        cause = "The pilot has too few units to plan for more of them, so it can only be followed for longer."
        raise InputError(cause, "Give --rows or --error, without --units, --steps and --days.")
    row_days, own = stamped and layout.duration / DAY / max(layout.rows - layout.units, 1), layout.rows / layout.units
    if size.days and not (row_days or size.steps):
        raise InputError("The pilot has no timestamps, so --days does not say how many rows they take.", "Add --steps.")
    steps, findings = size.steps or (max(size.days / row_days, 1) if size.days and row_days else own), []
    if not 1 / _LONGER <= steps / own <= _LONGER:
        message = (
            f"Units are to have {steps:,.0f} rows, and the pilot's have {own:,.0f}. The forecast counts rows "
            "alike, but longer follow-up does not average out differences between them, and shorter shows fewer lags."
        )
        findings.append(Finding("far-from-pilot", "warning", message, "Take this as a rough guide."))
    return steps, size.days or steps * row_days or None, findings


def _in_units(entry: PlanEntry, forecast: _HalfWidths, wanted: float | None, steps: float | None) -> PlanEntry:
    """The entry with its own range, and with its size in units if `steps` gives their length."""
    pilot_rows = forecast.statistics.sample.layout.rows
    if not entry.rows or entry.error is None:
        return entry
    if wanted is None:
        factor = _uncertainty_factor(entry.rows, pilot_rows)
        entry = replace(entry, error_range=(entry.error / factor, entry.error * factor))
    elif steps:
        low, high = _rows_range([forecast], wanted, pilot_rows, entry.rows or 0)
        entry = replace(entry, units_range=(math.ceil(low / steps), high and math.ceil(high / steps)))
    return replace(entry, units=max(math.ceil(round((entry.rows or 0) / steps, 1)), 1)) if steps else entry


def plan_from_pilot(question: Question, size: PlannedSize, wanted: float | None) -> Plan:
    """Either `wanted` is given, or the size's rows or units."""
    pilot, named, level = question.log, question.targets, question.options.level
    log, kind, options, findings = prepare(question)
    estimator = estimator_on(log, WHOLE, kind, options)
    sample, targets, constants = log.sample(WHOLE), log.targets[: len(named)], options.constants
    answers, own_findings = answers_by(estimator)
    findings += [replace(one, message=f"In the pilot: {one.message}") for one in own_findings]
    findings += check_pilot(findings)

    steps, days, of_steps = _follow_up(size, sample, stamped=log.metadata.time_kind == "stamp")
    rows, findings = round(size.units * steps) if size.units else size.rows, findings + of_steps
    forecasts, entries = {}, []
    for name, members in answers_about(list(named)):
        if (forecaster := estimator.forecaster(members)) is None:
            entries.append(PlanEntry(name, rows))
            continue
        forecasts[name] = forecast = _HalfWidths(estimator.statistics, members, forecaster)
        entry = _entry(name, forecast, rows if wanted is None else _rows_for(forecast, wanted, pilot.rows))
        entry = _in_units(entry, forecast, wanted, None if sample.grows_longer else steps)
        entries.append(replace(entry, pilot_error=finite_or_none(answers[members].interval().width / 2)))

    worst = hardest(entries)
    findings += _check_entries(entries, forecasts) + check_distance(worst, pilot.rows)
    rows_range = None
    if worst.rows and worst.error is not None and wanted is not None:
        rows_range = _rows_range(list(forecasts.values()), wanted, pilot.rows, worst.rows)
        findings += check_size(worst.rows, _EASIER)
    return Plan(
        error_kind="half-width",
        rows=worst.rows,
        error=worst.error,
        regime=worst.regime,
        rate=worst.rate,
        wanted_error=wanted,
        error_range=worst.error_range,
        rows_range=rows_range,
        pilot_rows=pilot.rows,
        level=level,
        behavior=log.metadata.behavior_name,
        targets=tuple(entries[: len(targets)]),
        contrasts=tuple(entries[len(targets) :]),
        randomization=_best_randomization(pilot, targets, named),
        assumes=_assumes(sample, entries, bias_aware=constants is not None),
        findings=sort_by_severity(findings),
        units=pilot.units if sample.grows_longer else worst.units,
        steps=worst.rows and math.ceil(worst.rows / pilot.units) if sample.grows_longer else round(steps),
        days=None if sample.grows_longer else days,
        inputs=(answered_input(pilot, log, list(answers.values())),),
    )


def _entry(name: str, forecast: _HalfWidths, rows: int | None) -> PlanEntry:
    """The rate is the median one over the next tenfold, which leaves out the drop where `auto` changes method."""
    if rows is None or math.isinf(forecast.error(rows)):
        return PlanEntry(name, rows)
    errors = [forecast.error(round(rows * 10 ** (step / _STEPS))) for step in range(_STEPS + 1)]
    rates = [2 * _STEPS * math.log10(before / after) if after else 1.0 for before, after in pairwise(errors)]
    rate = min(max(median(rates), 0.0), 1.0)
    regime: Regime = "parametric" if rate >= _PARAMETRIC else "slow"
    return replace(forecast.at(rows), name=name, regime=regime, rate=rate)


def _uncertainty_factor(rows: int, pilot_rows: int) -> float:
    """The factor by which a forecast may be off. It grows with the distance from the pilot's size."""
    return float(_FACTOR * (_FACTOR_AT_TENFOLD / _FACTOR) ** abs(math.log10(rows / pilot_rows)))


def _rows_for(forecast: _HalfWidths, wanted: float, pilot_rows: int, direction: int = 0) -> int | None:
    """`direction` is 1 for the high end of the forecast's range, and −1 for the low end."""

    def enough(index: int) -> bool:
        return forecast.error(_SIZES[index]) * _uncertainty_factor(_SIZES[index], pilot_rows) ** direction <= wanted

    # The uncertainty can grow faster than the error falls, so the tenfolds are tried in turn.
    most = next((index for index in range(0, len(_SIZES), 90) if enough(index)), None)
    index = None if most is None else first_size(enough, max(most - 90, 0), most)
    return None if index is None else _SIZES[index]


def _rows_range(forecasts: list[_HalfWidths], wanted: float, pilot_rows: int, rows: int) -> tuple[int, int | None]:
    low = max(_rows_for(one, wanted, pilot_rows, -1) or rows for one in forecasts)
    high = max(_rows_for(one, wanted, pilot_rows, 1) or math.inf for one in forecasts)
    return min(low, rows), None if math.isinf(high) else max(int(high), rows)


def check_pilot(findings: list[Finding]) -> list[Finding]:
    if not (codes := dict.fromkeys(one.code for one in findings if one.severity == "severe")):
        return []
    message = f"The pilot has severe findings ({', '.join(codes)}), and the forecast inherits them."
    return [Finding("unsound-pilot", "severe", message, "Resolve those first.")]


def _check_entries(entries: list[PlanEntry], forecasts: dict[str, _HalfWidths]) -> list[Finding]:
    findings = []
    if without_interval := [one.name for one in entries if one.name not in forecasts]:
        message = (
            f"The pilot gives no interval for {listed(without_interval, 3)}, so there is nothing to forecast from."
        )
        remedy = "Run a larger pilot, or plan from declared constants."
        findings.append(Finding("no-forecast", "severe", message, remedy))
    lacking = [one for one in entries if one.name in forecasts and one.error is None]
    if small := [one.name for one in lacking if one.rows]:
        message = f"A log of that size is too small to give an interval for {listed(small, 3)}."
        findings.append(Finding("no-forecast", "severe", message, "Raise --rows."))
    if beyond := [one.name for one in lacking if not one.rows]:
        least = max(forecasts[name].error(_SIZES[-1]) for name in beyond)
        message = (
            f"No log like the pilot gives {listed(beyond, 3)} the error asked for: at {_SIZES[-1]:.0e} rows the "
            f"forecast is still ± {least:.2g}. No number of rows removes the allowance for a model, for a declared "
            "bias, or for how actions interact."
        )
        findings.append(Finding("out-of-reach", "severe", message, _EASIER))
    return findings


def check_distance(worst: PlanEntry, pilot_rows: int) -> list[Finding]:
    if worst.rows is None or worst.error is None or 1 / _FAR <= worst.rows / pilot_rows <= _FAR:
        return []
    if worst.rows < pilot_rows:
        message = f"The planned log is under 1/{_FAR} of the pilot. One so small may miss effects that the pilot shows."
        return [Finding("far-from-pilot", "warning", message, "Evaluate that many of the pilot's rows to see.")]
    message = (
        f"The planned log is {worst.rows / pilot_rows:,.0f} times the pilot. It may show slow effects that the pilot "
        "cannot, and they would widen the interval."
    )
    return [
        Finding("far-from-pilot", "warning", message, "Take this as a rough guide, and plan again as rows come in.")
    ]


def _assumes(sample: Sample, entries: list[PlanEntry], *, bias_aware: bool) -> str:
    units = sample.layout.units
    if sample.grows_longer:
        shape = "is one trajectory" if units == 1 else f"follows the same {counted(units, 'unit')}"
    else:
        shape = "has units like the pilot's"
    parts = [f"The log {shape}, with the pilot's process, behavior policy and share of missing rewards."]
    methods = {one.method for one in entries}
    if bias_aware:
        parts.append("The interval is the bias-aware one, for the declared constants.")
    elif "window" in methods:
        parts.append("Windows go deeper as the log grows, at a pace guessed from the depth at which the pilot settles.")
    if "lagged" in methods:
        parts.append("The lags go a little further as the log grows, and part of the allowance for curvature stays.")
    if "latent" in methods:
        parts.append("The models fit it as well as they fit the pilot, and find an effect of the same size.")
    if not bias_aware and sample.layout.rows > subsample.MODEL_ROWS:
        parts.append(f"Any models were fitted to a subsample of at most {subsample.MODEL_ROWS:,} of the pilot's rows.")
    return " ".join([*parts, "The forecast is of the interval's width, not of whether it covers."])


def _best_randomization(pilot: Log, targets: Sequence[Target], named: Mapping[str, Policy]) -> Randomization | None:
    """None unless there are two actions, one of them is the treatment, and the pilot supports a target of its own.

    Under a new policy p the mean squared ratio is the pilot's mean of ρ² b(A)/p(A), which needs only the
    probabilities of logged actions. Dividing by the mean of ρ self-normalizes that mean, which lowers its noise.
    """
    log, supported = metadata_of(pilot), [target for target in targets if target.supported]
    if len(log.actions) != 2 or log.treatment is None or all(target.is_behavior for target in supported):
        return None
    policies = {target.name: with_absolute_path(named[target.name]) for target in supported}
    columns = [name for target in supported for name in target.columns]
    sums = sum_over(pilot, partial(_ratio_sums, policies), columns)
    draws, available, total, squares, treated, untreated = sums.T[:, :, None]
    # At each choice, and last under the pilot's own policy. An unavailable row has ratio 1.
    by_choice, share = np.hstack([treated / _CHOICES + untreated / (1 - _CHOICES), squares]), available / draws
    worst = np.maximum(1 - share + share * by_choice / total, 1).max(axis=0)
    best = int(worst[:-1].argmin())
    assumes = (
        "This rests on the variance of the weights alone, with the states as frequent as in the pilot. It leaves out "
        "that another probability changes which states are visited, and that rewards may vary more under one action."
    )
    return Randomization(float(_CHOICES[best]), float(worst[best]), float(worst[-1]), assumes)


def _ratio_sums(policies: Mapping[str, Policy], whole: LogArrays) -> Floats:
    """For each policy: the draws, the available ones, and over those Σ ρ, Σ ρ², and Σ ρ² b(A) if treated and if not."""
    log = whole.draws
    available = log.actions >= 0
    logged, treated = log.behavior.taken(log.actions)[available], (log.actions == log.setting.treatment)[available]
    sums = []
    for name, policy in policies.items():
        ratios = importance_ratios(whole, policy, name)[0][available]
        squares = ratios**2
        by_action = np.bincount(treated, squares * logged, 2)[::-1]
        sums.append([len(available), len(ratios), ratios.sum(), squares.sum(), *by_action])
    return np.array(sums)
