"""Methods `window` and `calibrated` on one sample: a depth, a value and an interval for each target and each pair."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np

from leadline.core import limits
from leadline.core.arrays import Floats
from leadline.core.findings import Finding
from leadline.core.schema import known
from leadline.core.words import counted
from leadline.evaluation.diagnostics import windows as diagnostics
from leadline.evaluation.inference.calibration import Constants, calibrated_depth, calibration
from leadline.evaluation.inference.depth import choose_depth, common_depth, lepski_depth, shortest_depth
from leadline.evaluation.inference.intervals import UNBOUNDED, Basis, usable
from leadline.evaluation.inference.scan import Sums, scan
from leadline.evaluation.inference.window_curves import Curve
from leadline.evaluation.results import Contrast, DepthRow, Estimate, Lepski
from leadline.evaluation.statistics.sample import Sample
from leadline.logs.ratios import Target


@dataclass(frozen=True)
class Options:
    """Checked arguments. With `constants` intervals are bias-aware; `calibrated` needs them."""

    method: str
    depth: int | None
    level: float
    constants: Constants | None
    action_overlap: float | None
    reward_range: tuple[float, float] | None

    @property
    def calibrated(self) -> bool:
        return self.method == "calibrated"


class WindowAnalysis:
    """One scan of a sample, and the answers read from it.

    An answer is about some `members`: one target's index, or two for the first minus the second.
    """

    def __init__(self, sample: Sample, sums: Sums, targets: Sequence[Target], options: Options) -> None:
        self.sample, self.targets, self.options = sample, targets, options
        indices = range(len(targets))
        needed = max(self._fixed_depth((index,)) or 0 for index in indices)
        self.curves = scan(sample, sums, targets, needed, explore=options.depth is None)
        self.levels = [self.curves.level(index) for index in indices]
        self.choices = [choose_depth(curve, sample) for curve in self.levels]
        self.estimates = tuple(self._estimate(index) for index in indices)
        self.contrasts = tuple(
            Contrast(a=targets[a].name, b=targets[b].name, **self._answer((a, b), self.curves.difference(a, b)))
            for a, b in combinations(indices, 2)
        )

    def findings(self, in_use: Sequence[bool] | None = None, unless_used: Sequence[str] = ()) -> list[Finding]:
        """What limits each answer. Only the estimates, then contrasts, that are `in_use` keep `unless_used` codes."""
        cases = list(zip(self.estimates, self.levels, self.choices, strict=True))
        by_answer = [
            diagnostics.check_answer(self.sample, target, *case) if target.supported else []
            for target, case in zip(self.targets, cases, strict=True)
        ]
        for contrast, members in zip(self.contrasts, combinations(range(len(cases)), 2), strict=True):
            by_answer.append(
                [one for index in self.moving(members) for one in diagnostics.check_contrast(contrast, *cases[index])]
            )
        flagged = zip(by_answer, in_use or [True] * len(by_answer), strict=True)
        return [one for findings, used in flagged for one in findings if used or one.code not in unless_used]

    def _estimate(self, index: int) -> Estimate:
        curve, windows, constants = self.levels[index], self.curves.windows, self.options.constants
        columns = zip(
            windows.tolist(), self.curves.plain(index), curve.value, curve.se, curve.ess.tolist(), strict=True
        )
        by_depth = tuple(
            DepthRow(depth, count, known(plain), known(value), known(se), ess)
            for depth, (count, plain, value, se, ess) in enumerate(columns)
        )
        answer = self._answer((index,), curve)
        guarantee = None
        if self.options.calibrated and constants and (depth := answer["depth"]) is not None:
            guarantee = calibration(
                self.sample.layout.rows, int(windows[depth]), depth, self._overlap(index), constants
            )
        estimate = Estimate(name=self.targets[index].name, by_depth=by_depth, calibration=guarantee, **answer)
        choice = self.choices[index]
        if not choice or constants or self.options.depth is not None or estimate.interval_depth is None:
            return estimate
        depth = lepski_depth(curve, choice.depth) if self.moving((index,)) else 0
        value, (low, high) = float(curve.value[depth]), estimate.interval()
        return replace(estimate, lepski=Lepski(depth, value, (min(low, value), max(high, value))))

    def _answer(self, members: tuple[int, ...], curve: Curve) -> dict[str, Any]:
        options, constants = self.options, self.options.constants
        bias = constants.bias_bound(len(curve.value)) * len(self.moving(members)) if constants else 0 * curve.ess
        interval_depth = self._interval_depth(members, curve, bias)
        depth = self._fixed_depth(members) if options.calibrated else interval_depth
        value = None if depth is None else self._value(members, curve, depth)
        if value is None:
            depth = interval_depth = None
        if interval_depth is not None and not (usable(curve)[interval_depth] and self.sample.spread.deviation):
            interval_depth = None
        basis = Basis(bounds=self.bounds(members))
        if (at := interval_depth) is not None:
            basis = Basis(float(curve.value[at]), curve.error[at], curve.freedom[at], bias[at], basis.bounds, value)
        return {
            "method": "calibrated" if options.calibrated else "window",
            "depth": depth,
            "value": value,
            "interval_kind": "bias-aware" if constants else "deep-window",
            "interval_depth": interval_depth,
            "assumes": self._assumes(members, interval_depth),
            "level": options.level,
            "_basis": basis,
        }

    def moving(self, members: tuple[int, ...]) -> list[int]:
        """The members that differ from the behavior policy. Only they have a bias, or a say in the depth."""
        return [index for index in members if not self.targets[index].is_behavior]

    def _overlap(self, index: int) -> float:
        target = self.targets[index]
        return 1.0 if target.is_behavior else self.options.action_overlap or target.overlap

    def _fixed_depth(self, members: tuple[int, ...]) -> int | None:
        """The depth of the value, if it is known before the scan: the given one, or κ."""
        options, layout = self.options, self.sample.layout
        if options.depth is not None or not (options.calibrated and options.constants):
            return options.depth
        overlap = max(self._overlap(index) for index in members)
        return min(calibrated_depth(layout.rows, layout.median_run, overlap, options.constants), limits.DEPTH)

    def _interval_depth(self, members: tuple[int, ...], curve: Curve, bias: Floats) -> int | None:
        if self.options.depth is not None:
            return self.options.depth
        if not self.moving(members):
            return 0
        if self.options.constants:
            return shortest_depth(curve, self.sample, bias, self.options.level)
        choices = [choice for index in self.moving(members) if (choice := self.choices[index])]
        return common_depth(choices) if len(choices) == len(self.moving(members)) else None

    def _value(self, members: tuple[int, ...], curve: Curve, depth: int) -> float | None:
        if not all(self.targets[index].supported and self.levels[index].ess[0] for index in members):
            return None
        if not (self.options.calibrated and self.options.constants):
            return known(curve.value[depth])
        low, high = self.options.constants.reward_range
        first, *second = (np.clip(self.curves.plain(index, (low + high) / 2)[depth], low, high) for index in members)
        return known(first - sum(second))

    def bounds(self, members: tuple[int, ...]) -> tuple[float, float]:
        low, high = self.options.reward_range or UNBOUNDED
        return (low, high) if len(members) == 1 else (low - high, high - low)

    def _assumes(self, members: tuple[int, ...], depth: int | None) -> str:
        constants = self.options.constants
        if depth is None:
            bounded = math.isfinite(self.bounds(members)[0])
            return "Only that rewards stay in their range." if bounded else "Nothing: the log supports no interval."
        if not self.moving(members):
            return f"The log is in its steady state. {self.sample.independence}"
        if constants is None:
            reach = f"more than {counted(depth, 'row')} later" if depth else "of a later row"
            bias = f"The bias at depth {depth} is small: an action has next to no effect on rewards {reach}."
        else:
            low, high = constants.reward_range
            occupancy = (
                "" if constants.occupancy is None else f", the occupancy ratio is at most {constants.occupancy:g}"
            )
            bias = (
                f"The mixing time is at most {constants.mixing_time:g} (in rows){occupancy}, and rewards lie between "
                f"{low:g} and {high:g}. The log is large, and in its steady state."
            )
        return f"{bias} The stated probabilities are right. {self.sample.independence}"
