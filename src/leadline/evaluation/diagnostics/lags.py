"""These checks use the lag sums to find a reach that is too short, curvature, and an effect that changes over time.

They also test the columns that were used to reduce noise. Each is a negative control outcome: the actions should have
no effect on it, so its own lagged effects should be 0.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from leadline.core import limits
from leadline.core.findings import Finding, Subject
from leadline.core.words import counted, listed, quoted
from leadline.evaluation import constants
from leadline.evaluation.diagnostics.windows import missed_past
from leadline.evaluation.inference.intervals import ConfidenceDistribution
from leadline.evaluation.inference.lag_curves import LagCurves
from leadline.evaluation.inference.long_run import LongRunEstimate
from leadline.evaluation.inference.reach import band_at, min_lags
from leadline.evaluation.inference.window_curves import Members
from leadline.evaluation.statistics.lag_plan import LagPlan, LagStatistics, longest_lag
from leadline.evaluation.statistics.sample import Sample
from leadline.logs.frequencies import LogMetadata
from leadline.logs.ratios import Target
from leadline.tables.casts.times import DAY

FALSE_ALARM = 0.002
_MATERIAL_CHANGE = 0.2  # A smaller change, as a share of the effect, is not worth a warning however sure it is.
_FAR = 1.4  # Ratios with a larger standard deviation come from an action that behavior takes in under a third of rows.
_NAMED_RHYTHMS = 3
_CLOSER = "Choose a target that is closer to the behavior policy"


class Limitation(NamedTuple):
    """A finding about one answer. If it means that the long run cannot be known, `cause` says why in a few words."""

    finding: Finding
    cause: str | None = None


def check_reach(plain: LongRunEstimate, run: LongRunEstimate, sample: Sample, given: int | None) -> list[Limitation]:
    """Whether the lags end too soon. `plain` is from the rewards' own lags, and `run` is the estimate in use."""
    lags, reach = run.curve.lags, run.reach
    longest, seen = int(lags[-1]), max(reach.effect_band, reach.acf_band)
    found = []
    if run is not plain and seen:
        message = f"The observed state is not the whole state, so the lags go on for {counted(run.lags, 'row')}."
        found.append(
            Limitation(Finding("hidden-state", "note", message, "More --state columns may narrow the interval."))
        )
    if given is not None and given > longest:
        message = f"--lags is {given:,}, but too few runs are that long, so the sum stops at {longest:,}."
        remedy = f"That takes several runs of over {given:,} rows. Check --unit and --max-gap."
        found.append(Limitation(Finding("short-runs", "warning", message, remedy)))
    if reach.is_truncated or (given is not None and seen > reach.band):
        what = "An action's effect" if reach.effect_band == seen else "The rewards' autocorrelation"
        later = " to ".join(f"{lag:,}" for lag in dict.fromkeys((lags[seen - 1] + 1, lags[seen])))
        message = (
            f"{what} is still seen at lag {later}, and the sum stops at {run.lags:,}. The interval does not cover an "
            "effect that lasts much longer."
        )
        remedy, cause = "Raise --lags, or leave it out.", f"--lags {run.lags} stops before the process forgets"
        if run.lags == longest:
            remedy = _more_lags(sample, 4 * longest)
            cause = f"the process remembers more than {counted(longest, 'row')}"
        if reach.effect_band < seen:
            remedy += " If something outside moves the rewards, give it as --exogenous; if a state does, as --state."
            remedy += _shorter_horizon(plain, sample)
        found.append(Limitation(Finding("slow-process", "warning", message, remedy), cause))
    elif given is None and longest < constants.MIN_LAGS and run is plain:
        remedy, cause = _more_lags(sample, constants.MIN_LAGS), f"the lags reach only {counted(longest, 'row')}"
        if longest_lag(math.inf, sample.layout.typical_run) < constants.MIN_LAGS:
            message = f"A typical run has {counted(sample.layout.typical_run, 'row')}, so {missed_past(longest)}."
            found.append(Limitation(Finding("short-runs", "warning", message, remedy), cause))
        else:
            found.append(
                Limitation(
                    Finding("shallow-depth", "warning", f"The log is small, so {missed_past(longest)}.", remedy), cause
                )
            )
    return found


def check_curvature(name: str, run: LongRunEstimate) -> list[Limitation]:
    """For an answer that is first order alone: whether the higher orders are, or may be, larger than its error."""
    size = math.hypot(run.curvature.value, run.curvature.allowance())
    if size <= run.first_order[1] and not run.curvature.still_moves:
        return []
    message = (
        f"For {name} the first order leaves out how actions interact. That may move the long run by about "
        f"{size:.2g}, which the interval does not allow for."
    )
    return [Limitation(Finding("still-moving", "warning", message, "Use method 'auto' without --lags, which does."))]


def check_convergence(name: str, run: LongRunEstimate) -> list[Limitation]:
    """For an answer that allows for the higher orders: whether they go on past measuring, or make most of it."""
    (first_order, se), curvature = run.first_order, run.curvature
    dominant = abs(curvature.value) > max(abs(first_order - run.curve.effects.values[0]), 2 * se)
    if curvature.still_moves:
        message = (
            f"For {name} exact windows still move at depth {len(run.curve.higher_orders.values) + 1}, in a way that "
            "lagged effects do not explain. Actions interact strongly, or the target sets off a cycle."
        )
    elif dominant and run.curve.distance > _FAR:
        message = (
            f"For {name} the way that actions interact adds {curvature.value:+.2g} to the first order. That is "
            "extrapolated far from the behavior policy, and overshoots if the effect of earlier actions levels off."
        )
    else:
        return []
    remedy = f"{_CLOSER}, or give --state the columns that it looks at. A trial nearer to the target would settle it."
    return [
        Limitation(Finding("still-moving", "warning", message, remedy), "actions interact further than can be measured")
    ]


def check_effect_changes(
    curves: LagCurves, answers: Sequence[Members], targets: Sequence[Target], sample: Sample
) -> list[Finding]:
    """Fit a line to each immediate effect, along the units and along the log's time, and report the clearest slope."""
    spans = ("the log", "") if sample.layout.units == 1 else ("a unit", "the log")
    found = []
    for members in answers:
        for clock, span in enumerate(filter(None, spans)):
            start, end, se = curves.trend(members, clock)
            if 0 < se < math.inf and abs(end - start) > _MATERIAL_CHANGE * abs(start + end) / 2:
                # Where all units span the log the two clocks are one, and rounding must not choose between them.
                p_value = ConfidenceDistribution(end - start, se, curves.df).p_value * (1 + clock / 100)
                found.append((p_value, [targets[index].name for index in members], span, start, end))
    if not found or min(found)[0] * 2 * len(answers) > FALSE_ALARM:
        return []
    _, names, span, start, end = min(found)
    name = " minus ".join(map(quoted, names)) + (" over behavior" if len(names) == 1 else "")
    message = (
        f"The immediate effect of {name} changes: along a straight "
        f"line it goes from {start:.2g} at the start of {span} to {end:.2g} at its end."
    )
    remedy = "The answer is its average over the logged period, and may not hold later. Compare periods with --by."
    return [Finding("effect-changes", "warning", message, remedy, Subject(target=" minus ".join(names)))]


def check_negative_controls(plan: LagPlan, sums: LagStatistics, targets: Sequence[Members]) -> list[Finding]:
    """Whether actions move a column that was taken off the rewards. What they move there is lost from the answer."""
    found = [
        Finding(
            "responds-to-action",
            "warning",
            f"The state column {quoted(name)} moves with its own row's action, so it was not known before that action.",
            "Shift it down by one row. Until then, no policy should look at it.",
        )
        for name in plan.responsive
    ]
    for position, control in enumerate(plan.negative_controls):
        if control.column and len(control.column.knots) < 2 and not control.column.labels:
            message = f"Column {quoted(control.name)} has no values that vary and recur, so it reduced no noise."
            remedy = f"Group its values, or leave it out of --{control.role}."
            found.append(Finding("unused-option", "warning", message, remedy))
        curves = LagCurves(sums.negative_controls[position], 0.0)
        if (lag := _first_response(curves, targets, len(plan.negative_controls))) is None:
            continue
        when = f"within {counted(lag, 'row')}" if lag else "in the same row"
        message = f"Column {quoted(control.name)} responds to the action {when}, so taking it out biases the answer."
        remedy = f"Leave it out of --{control.role}." + (" As --control it would be safe." if lag else "")
        if control.role == "time":
            message = (
                f"Actions change the {quoted(control.name)} of later rows, so taking out its effect biases the answer."
            )
            remedy = "Give --time a step number instead."
        found.append(Finding("responds-to-action", "severe", message, remedy))
    return found


def baseline_assumption(plan: LagPlan, log: LogMetadata) -> list[str]:
    """A sentence for `assumes` that names what the baseline removed, if it removed anything."""
    baseline, parts = plan.baseline, []
    if baseline.exogenous:
        parts.append(listed(column.name for column in baseline.exogenous.features.columns))
    if baseline.calendar:
        parts.append("the time of day" + " and week" * (len(baseline.calendar.features.columns) > 1))
    if baseline.time_effects:
        parts.append("other units' rewards at the same time")
    if len(baseline.frequencies):
        unit, size = ("hours", DAY / 24) if log.time_kind == "stamp" else ("steps", 1)
        periods = [f"{round(2 * np.pi / one / size, 1):g}" for one in baseline.frequencies]
        more = " (and others)" if len(periods) > _NAMED_RHYTHMS else ""
        parts.append(f"rhythms that repeat every {' or '.join(periods[:_NAMED_RHYTHMS])} {unit}{more}")
    return [f"No action moves what was taken out as noise: {'; '.join(parts)}."] if parts else []


def _first_response(curves: LagCurves, targets: Sequence[Members], columns: int) -> int | None:
    """The end of the earliest stretch of lags in which some target's effect is more than noise."""
    from scipy.special import stdtrit

    ends = []
    for members in targets if len(curves.lags) else ():
        sums, se = curves.effects(members).between()
        limit = -stdtrit(curves.df, FALSE_ALARM / (len(sums) * (len(sums) - 1) * len(targets) * columns))
        ends += np.flatnonzero((np.abs(np.triu(sums)) > limit * se + 1e-12).any(axis=0))[:1].tolist()
    return int(curves.lags[min(ends) - 1]) if ends else None


def _more_lags(sample: Sample, lags: int) -> str:
    """What it would take to reach so many lags."""
    layout, needs = sample.layout, []
    if lags > limits.LAGS:
        return f"No sum goes past {limits.LAGS:,} lags: make each row stand for a longer stretch of time."
    if longest_lag(math.inf, layout.typical_run) < lags and layout.runs > 1:
        needs.append(f"runs of {2 * lags + 1 if lags <= 16 else 4 * lags:,} rows")
    if longest_lag(sample.members, math.inf) < lags:
        needs.append(f"{25 * lags if lags <= 16 else 100 * lags:,} rows in all")
    return f"Reaching {lags:,} lags takes {' and '.join(needs) or 'more long runs'}. {layout.gap_remedy}".rstrip()


def _shorter_horizon(plain: LongRunEstimate, sample: Sample) -> str:
    """The lags that the action's own effect needs, for a reader who knows that the slow part is not its doing."""
    curve = plain.curve
    band = max(band_at(curve.lags, min_lags(sample.reward.count)), plain.reach.effect_band + 1)
    if band >= plain.reach.band:
        return ""
    return f" If you know that no action lasts over {curve.lags[band]:,} rows, give --lags {curve.lags[band]}."
