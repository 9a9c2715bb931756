"""This module gives the power of a micro-randomized trial's primary test, and the participants that a power takes.

The standardized effect on day k is d(k) = Z(k)·β, where Z is constant, linear or quadratic in the day, with q terms.
With n participants, availability τ and the treatment's probability p, the test of β = 0 has the F distribution with q
and n − q − 3 degrees of freedom, and the noncentrality

    n τ p (1 − p) Σ_t d(k_t)².

The 3 are the terms of the working model. This is the calculation of Liao, Klasnja, Tewari and Murphy (2016), "Sample
size calculations for micro-randomized trials in mHealth".
"""

from dataclasses import dataclass

import numpy as np

from leadline.core import limits
from leadline.core.arrays import Floats
from leadline.core.checks import real_number, whole_number
from leadline.core.errors import InputError
from leadline.core.findings import Finding
from leadline.core.words import counted, quoted
from leadline.evaluation.planning.results import Plan, first_size
from leadline.logs.policies.distribution import literal_probability
from leadline.logs.policies.spec import Policy, parse_spec, policy_name, spec_kind

_CONTROLS = 3
_MIN_UNITS = 10  # With fewer the F approximation is poor, and MRTSampleSize starts here too.


@dataclass(frozen=True)
class EffectCurve:
    """The `mean` standardized effect over the days, with the first day's, and the day of its peak."""

    mean: float
    initial: float | None
    peak_day: int | None

    @property
    def terms(self) -> int:
        return 3 if self.peak_day is not None else 1 if self.initial is None else 2

    def by_day(self, days: int) -> Floats:
        if self.terms == 1:
            return np.full(days, self.mean)
        day = np.arange(days, dtype=np.float64)
        shape = day if self.peak_day is None else day * (2 * (self.peak_day - 1) - day)
        if days < self.terms or (self.peak_day is not None and not shape.mean() > 0):
            cause = f"No such curve has that mean over {counted(days, 'day')}."
            raise InputError(cause, "Give more --days, or a --peak-day after the first third of them.")
        start = self.initial or 0.0
        return np.asarray(start + (self.mean - start) * shape / shape.mean(), np.float64)

    def in_words(self) -> str:
        start = f"starts at {self.initial or 0:g} standard deviations"
        return (
            f"is {self.mean:g} standard deviations throughout",
            f"{start}, and changes linearly with a mean of {self.mean:g}",
            f"{start}, and is quadratic with a mean of {self.mean:g} and its turn on day {self.peak_day}",
        )[self.terms - 1]


def plan_power(
    curve: EffectCurve,
    power: float | None,
    units: int | None,
    steps: int | None,
    days: float | None,
    behavior: Policy | None,
    availability: float | None,
    level: float,
) -> Plan:
    """Exactly one of `power` and `units` is given."""
    from scipy.special import fdtri, ncfdtr

    if steps is None or behavior is None:
        lacking = [("--steps", "the number of each participant's decisions")] * (steps is None)
        lacking += [("--behavior", "the policy that randomizes, such as treat:0.5")] * (behavior is None)
        flags, meanings = (" and ".join(part) for part in zip(*lacking, strict=True))
        raise InputError(f"Power needs {flags}.", f"Give {meanings}.")
    days = (
        steps
        if days is None
        else whole_number(int(days) if days % 1 == 0 else days, "--days", 1, min(steps, limits.HORIZON))
    )
    if days > limits.HORIZON:
        cause = f"Without --days each decision counts as a day, and the limit is {limits.HORIZON:,} days."
        raise InputError(cause, "Give --days that divide --steps.")
    if steps % days:
        raise InputError(f"{steps:,} decisions do not divide into {days:,} days.", "Give --days that divide --steps.")
    share, treat = 1.0 if availability is None else availability, _treatment_probability(behavior)
    if real_number(share, "--availability", above=0) > 1:
        raise InputError(f"--availability is {share:g}, and it is a share.", "Give a number above 0, and at most 1.")
    by_day = curve.by_day(days)
    information = float(share * treat * (1 - treat) * (by_day @ by_day) * steps / days)

    def power_at(count: int) -> float:
        df = curve.terms, count - curve.terms - _CONTROLS
        return float(np.nan_to_num(1 - ncfdtr(*df, count * information, float(fdtri(*df, level))), nan=1.0))

    findings = []
    if units is None:
        wanted = real_number(power, "--power", above=1 - level, below=1, hint="For 80%, give 0.8.")
        units = first_size(lambda count: power_at(count) >= wanted, _MIN_UNITS, 10**12)
        if units is None:
            raise InputError("No trial has that power for so small an effect.", "--effect is in standard deviations.")
    elif units < _MIN_UNITS:
        raise InputError(f"--units is {units}, and the test needs {_MIN_UNITS}.", "Give more participants.")
    if abs(curve.mean) >= 1 or by_day.min() * by_day.max() < 0:
        message = f"The effect runs from {by_day.min():.2g} to {by_day.max():.2g} standard deviations over the days."
        remedy = (
            "Check that this is meant. --effect is the effect over the outcome's standard deviation, often near 0.1."
        )
        findings.append(Finding("unusual-effect", "warning", message, remedy))
    return Plan(
        error_kind="power",
        rows=units * steps,
        level=level,
        behavior=policy_name(behavior),
        units=units,
        steps=steps,
        days=days if days < steps else None,
        power=power_at(units),
        assumes=f"The effect {curve.in_words()}, and is the same for all participants. They are available at "
        f"{share:.0%} of the decisions, and none leaves. The test is that of `effects`, with "
        f"{counted(curve.terms, 'term')} for the effect and {_CONTROLS} in the working model, at the level "
        f"{1 - level:.3g}. The outcome is continuous, with a constant variance. If the effect differs between "
        "participants, the power is lower.",
        findings=tuple(findings),
    )


def _treatment_probability(behavior: Policy) -> float:
    kind = spec_kind(behavior)
    treat = literal_probability(parse_spec(str(behavior))[1], str(behavior)) if kind == "treat" else None
    if kind != "uniform" and not (treat and treat < 1):
        cause = f"Power needs a fixed probability of treatment, and {quoted(policy_name(behavior))} gives none."
        raise InputError(cause, "Give --behavior treat:P, with a number between 0 and 1.")
    return treat or 0.5
