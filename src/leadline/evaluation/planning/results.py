"""This module holds what `plan` returns, and the steps that both kinds of plan share in making it.

Both suggest a probability of action 1. Each step of depth divides a window's effective size by the mean squared ratio,
Σ_a e(a)²/b(a), here called the thinning. It is at most the overlap L. Every method's error grows with it, so the best
probability is taken to be the one at which the largest thinning among the targets is least.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from itertools import combinations
from typing import Any, Literal

from leadline.core.findings import Finding
from leadline.core.inputs import InputSummary
from leadline.core.schema import json_object
from leadline.evaluation.inference.calibration import Regime

EDGE = 0.05  # With a probability of action 1 nearer to 0 or 1, a log says next to nothing about any other policy.
_VAST = 10**9


@dataclass(frozen=True)
class PlanEntry:
    """The plan for one target or contrast. None marks what is unknown or does not apply.

    Attributes:
        name: The target's name, or `"a minus b"` for a contrast.
        rows: The size of the log, as given or as needed. It is None if no size gives the error asked for.
        error: The error at that size, of the plan's `error_kind`.
        method: The method that would give the answer.
        depth: The depth of its windows, if it uses windows.
        regime: `"parametric"` if the squared error falls as 1/rows from there, and otherwise `"slow"`.
        rate: The squared error falls as rows^(−`rate`) from there.
        pilot_error: From a pilot, half the width of the pilot's own interval.
        action_overlap: From declared constants, the bound L on the importance ratio.
        units: From a pilot, the units that make up those rows.
        units_range: From a pilot with `error` given, the range of units that it may take.
        error_range: From a pilot with a size given, the range in which the error may lie.
    """

    name: str
    rows: int | None = None
    error: float | None = None
    method: str | None = None
    depth: int | None = None
    regime: Regime | None = None
    rate: float | None = None
    pilot_error: float | None = None
    action_overlap: float | None = None
    units: int | None = None
    units_range: tuple[int, int | None] | None = None
    error_range: tuple[float, float] | None = None


@dataclass(frozen=True)
class Randomization:
    """The fixed probability of treatment that serves the targets best.

    Attributes:
        treat: The probability of action 1 at which the worst-served target's weights vary least.
        thinning: The factor by which each step of depth then divides that target's effective sample size.
        current_thinning: The same factor under the plan's own behavior policy.
        assumes: What the suggestion rests on, in sentences.
    """

    treat: float
    thinning: float
    current_thinning: float
    assumes: str


@dataclass(frozen=True)
class BlockLength:
    """What one length of block would give.

    Attributes:
        block_length: The rows in each block.
        steps: The duration, as rows for each unit.
        error: Half the width of the interval after that long, or None if there would be too few draws.
    """

    block_length: int
    steps: int
    error: float | None


@dataclass(frozen=True)
class SwitchbackPlan:
    """How to run a switchback.

    Attributes:
        block_length: The rows in each block.
        burn_in: The burn-in to evaluate it with, in rows.
        steps: The duration, as rows for each unit.
        row_seconds: The mean time from one row to the next, if the log has timestamps.
        by_block_length: The lengths that were tried.
    """

    block_length: int
    burn_in: int
    steps: int
    row_seconds: float | None
    by_block_length: tuple[BlockLength, ...]


@dataclass(frozen=True, repr=False, kw_only=True)
class Plan:
    """The error to expect from a log of some size, or the size that an error takes. Print it to read it.

    `rows`, `error`, `regime` and `rate` are those of the hardest target or contrast. None marks what is unknown or does
    not apply.

    Attributes:
        error_kind: `"half-width"` of the interval, from a pilot, or `"root-mse-bound"`, from declared constants. It
            is `"power"` for the test of an excursion effect, which has no error.
        rows: The size of the log, as given or as needed. It is None if no size gives the error asked for.
        error: The error at that size, in reward units.
        regime: `"parametric"` if the squared error falls as 1/rows from there, and otherwise `"slow"`.
        rate: The squared error falls as rows^(−`rate`) from there.
        wanted_error: The error that was asked for, if a size was not given.
        error_range: From a pilot with `rows` given, the range in which the error may lie.
        rows_range: From a pilot with `error` given, the range of sizes. Its upper end is None if no size is sure to do.
        pilot_rows: The number of rows in the pilot.
        level: From a pilot, the confidence level of the interval.
        behavior: The name of the behavior policy that the figures are for.
        targets: The plan for each target.
        contrasts: The plan for each pair of targets.
        randomization: The best fixed probability of action 1, if there are two actions.
        assumes: What the plan rests on, in sentences.
        findings: What limits the plan, with the most severe first.
        switchback: From a switchback pilot or a baseline series, the block length, burn-in and duration.
        units: The number of units, from a pilot or for a power.
        steps: The rows for each of them.
        days: How long that takes, if it is known.
        power: The power with that many participants.
        inputs: From a pilot, the files that were read, and how many of their rows were used and left out.
        mse_bound: From declared constants, the square of `error`.
    """

    error_kind: Literal["root-mse-bound", "half-width", "power"]
    rows: int | None
    error: float | None = None
    regime: Regime | None = None
    rate: float | None = None
    wanted_error: float | None = None
    error_range: tuple[float, float] | None = None
    rows_range: tuple[int, int | None] | None = None
    pilot_rows: int | None = None
    level: float | None
    behavior: str | None
    targets: tuple[PlanEntry, ...] = ()
    contrasts: tuple[PlanEntry, ...] = ()
    randomization: Randomization | None = None
    assumes: str
    findings: tuple[Finding, ...]
    switchback: SwitchbackPlan | None = None
    units: int | None = None
    steps: int | None = None
    days: float | None = None
    power: float | None = None
    inputs: tuple[InputSummary, ...] = field(default=(), compare=False)

    @property
    def mse_bound(self) -> float | None:
        """The bound on the mean squared error, as method `calibrated` reports it. A pilot gives none."""
        return None if self.error is None or self.error_kind == "half-width" else self.error * self.error

    def to_dict(self) -> dict[str, Any]:
        """What `leadline plan --json` prints."""
        body = {key: value for key, value in asdict(self).items() if key != "findings"}
        return json_object({**body, "mse_bound": self.mse_bound}, self.findings)

    def __repr__(self) -> str:
        from leadline.report.evaluation.planning import plan_text

        return plan_text(self)


def first_size(enough: Callable[[int], bool], least: int, most: int) -> int | None:
    """The first size that is `enough`, taking all larger ones to be so too. None if not even `most` is."""
    return bisect_left(range(most), True, least, key=enough) if enough(most) else None


def answers_about(names: Sequence[str]) -> list[tuple[str, tuple[int, ...]]]:
    """Each target's name and index, then each contrast's name and two indices, in the order of an evaluation."""
    pairs = [(f"{names[a]} minus {names[b]}", (a, b)) for a, b in combinations(range(len(names)), 2)]
    return [*((name, (index,)) for index, name in enumerate(names)), *pairs]


def hardest(entries: Sequence[PlanEntry]) -> PlanEntry:
    """The one that needs the most rows, or among equals has the largest error. Unknown counts as worst."""
    return max(entries, key=lambda one: (one.rows or math.inf, math.inf if one.error is None else one.error))


def check_size(rows: int | None, remedy: str) -> list[Finding]:
    """For a size that was searched for."""
    if rows is None or rows <= _VAST:
        return []
    return [Finding("vast-log", "warning", f"The error asked for takes {rows:.2g} rows, which few logs have.", remedy)]
