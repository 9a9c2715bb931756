"""How the interval of one answer would change if the pilot were larger, or smaller.

Scaling the pilot's width by 1/√rows promises too much, for three reasons. Windows go deeper as the log grows, and each
step costs effective size. Part of a model's error is a share of the effect itself, which no rows remove. And the fit
stops gaining at `MOST_ROWS`. So each part is scaled by its own law, and the choices of `auto` are then made again.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from leadline.core.arrays import Floats
from leadline.evaluation.estimators.window import WindowAnalysis
from leadline.evaluation.inference.depth import ESS_DROP, FEWEST_EXTRA, Choice, deepest_for_blocks, fewest_windows
from leadline.evaluation.inference.intervals import half_width
from leadline.evaluation.inference.scan import DEEPEST_SCAN
from leadline.evaluation.inference.window_curves import FEWEST_WINDOWS, Curve
from leadline.evaluation.latent.states import FEWEST_REWARDS
from leadline.evaluation.statistics.sample import Sample
from leadline.evaluation.statistics.subsample import MOST_ROWS
from leadline.evaluation.verdicts import ErrorParts, best_window

_LEAST_MEMORY = 2  # The mixing time is guessed as this many rows more than the depth at which the pilot settles.


class Expected(NamedTuple):
    """An interval's half-width, infinite if there would be none, and what would give it."""

    error: float
    method: str
    depth: int | None


def grows_longer(sample: Sample) -> bool:
    """Whether a larger log follows the pilot's few units for longer. Otherwise it has more units like them."""
    return sample.block_length is not None


@dataclass(frozen=True)
class _Depths:
    """The depth rule for one target, on a log `scale` times the pilot. Depths are real, so that errors fall evenly."""

    sample: Sample
    curve: Curve
    choice: Choice

    @property
    def cost(self) -> float:
        """The logarithm of the factor by which a step of depth divides the effective size."""
        ess, steps = self.curve.ess, self.choice.deepest
        return max(
            math.log(ess[0] / ess[steps]) / steps if steps else math.log(self.sample.spread.count / ess[0]), 1e-3
        )

    def later(self, scale: float) -> float:
        """How much deeper the estimates are seen to move: as for κ, to where a fading bias meets the smaller error."""
        return max(math.log(scale), 0) / (self.cost + 2 / (self.choice.settled + _LEAST_MEMORY))

    def wanted(self, scale: float) -> float:
        choice = self.choice
        # Where the pilot's table ends too soon to show the drop in effective size, the rule's own wish is too deep.
        thinned = choice.settled + max(math.ceil(math.log(ESS_DROP) / self.cost), FEWEST_EXTRA)
        return min(choice.wanted, max(thinned, choice.deepest + 1)) + self.later(scale)

    def deepest(self, scale: float) -> float:
        sample, choice, layout = self.sample, self.choice, self.sample.layout
        floor = max(FEWEST_WINDOWS, math.cbrt(sample.spread.count * scale))
        ess = fewest_windows(sample) if choice.obstacle == "weights" else self.curve.ess[choice.deepest]
        weights = choice.deepest + math.log(ess * scale / floor) / self.cost
        run = layout.median_run * (scale if grows_longer(sample) and layout.runs == layout.units else 1)
        return max(min(weights, math.ceil(run / 2) - 1, deepest_for_blocks(sample) * scale, DEEPEST_SCAN), 0)


class Forecast:
    """The half-width of one target's or contrast's interval, at any size. The pilot must give it an interval."""

    def __init__(self, windows: WindowAnalysis, members: tuple[int, ...], depth: int, parts: ErrorParts | None) -> None:
        """`depth` is that of the pilot's window interval, and `parts` the models' error if there are any."""
        self._sample, self._options, self._parts = windows.sample, windows.options, parts
        self._curve = windows.levels[members[0]] if len(members) == 1 else windows.curves.difference(*members)
        self._rules = [
            _Depths(windows.sample, windows.levels[index], choice)
            for index in windows.moving(members)
            if (choice := windows.choices[index])
        ]
        self._known = max(depth, min((rule.choice.deepest for rule in self._rules), default=0))
        self._cost = max((rule.cost for rule in self._rules), default=0.0)
        low, high = windows.bounds(members)
        self._widest = (high - low) / 2

    def at(self, rows: int) -> Expected:
        scale = rows / self._sample.layout.rows
        if self._curve.ess[0] * scale < FEWEST_WINDOWS * (1 - 1e-9):
            return Expected(math.inf, "window", None)
        best = self._choose(scale)
        return best._replace(error=min(best.error, self._widest))

    def _choose(self, scale: float) -> Expected:
        rules = self._rules
        if not rules:
            return self._window(scale, np.zeros(1))
        deepest = min(rule.deepest(scale) for rule in rules)
        if constants := self._options.constants:
            depths = np.arange(max(math.floor(deepest), self._known if scale >= 1 else 0) + 1.0)
            return self._window(scale, depths, constants.bias_bound(len(depths)) * len(rules))
        settled = max(rule.choice.settled + rule.later(scale) for rule in rules)
        wanted = max(min(rule.wanted(scale) for rule in rules), settled)
        window = self._window(scale, np.array([min(wanted, deepest)]))
        if self._parts is None or self._sample.spread.count * scale < FEWEST_REWARDS:
            return window
        model = self._model(self._parts, scale, math.floor(deepest))
        reached = all(rule.wanted(scale) <= rule.deepest(scale) for rule in rules)
        return window if reached and window.error <= model.error else model

    def _window(self, scale: float, depths: Floats, bias: Floats | None = None) -> Expected:
        """The shortest interval at these depths."""
        error, freedom = self._errors(scale, depths)
        widths = half_width(error, freedom, 0 * error if bias is None else bias, self._options.level)
        return Expected(float(widths.min()), "window", round(float(depths[widths.argmin()])))

    def _model(self, parts: ErrorParts, scale: float, deepest: int) -> Expected:
        rows, depths = self._sample.layout.rows, np.arange(deepest + 1.0)
        fitted = min(rows * scale, MOST_ROWS) / min(rows, MOST_ROWS)
        error, freedom = self._errors(scale, depths)
        last = len(parts.fading) - 1
        pace = min(parts.fading[last] / parts.fading[last - 1], 1.0) if last else 1.0
        fading = np.interp(depths, np.arange(last + 1), parts.fading) * pace ** np.maximum(depths - last, 0)
        misfit = None if parts.misfit is None else min(parts.misfit, deepest)
        # Structures that differ by more than noise may fit alike at any size. That excess gets half the usual rate.
        excess = max(parts.disagreement**2 - parts.own**2, 0)
        noise = parts.own**2 + parts.disagreement**2 - excess
        alone = noise / fitted + excess / math.sqrt(fitted) + parts.lasting**2
        depth, variance = best_window(error, fading, alone, misfit)
        total = np.sqrt([variance + parts.check**2 / scale])
        return Expected(
            float(half_width(total, freedom[[depth or 0]], 0 * total, self._options.level)[0]), "latent", depth
        )

    def _errors(self, scale: float, depths: Floats) -> tuple[Floats, Floats]:
        """The windows' errors and their degrees of freedom. Past the pilot's depths, each step costs the same."""
        curve, known = self._curve, np.arange(self._known + 1)
        thinning = np.exp(self._cost * np.maximum(depths - self._known, 0))
        error = np.interp(depths, known, curve.error[known]) * np.sqrt(thinning / scale)
        ess = np.interp(depths, known, curve.ess[known]) * scale / thinning
        clusters = (curve.freedom[0] + 1) * (1 if grows_longer(self._sample) else scale)
        return error, np.maximum(np.minimum(clusters - 1, ess / 3), 1)
