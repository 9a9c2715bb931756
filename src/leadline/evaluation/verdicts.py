"""The value and the error of an answer, from the fitted models and the windows that check them.

A model's own standard error is too small a measure of its error. The interval adds three more parts in quadrature:

- the disagreement between the structures that the log cannot rule out;
- a share of how far the model extrapolates, from the immediate effect to the long run;
- the error of the window estimate a few steps deep, since the windows check the model no more finely than that.
"""

import math
import operator
from dataclasses import dataclass
from functools import reduce

import numpy as np

from leadline.core.arrays import Floats, first_true
from leadline.evaluation.estimators.window import WindowAnalysis
from leadline.evaluation.inference.intervals import Basis
from leadline.evaluation.inference.window_curves import Curve
from leadline.evaluation.latent.ensemble import Ensemble, Forecast
from leadline.evaluation.latent.luck import luck_of
from leadline.evaluation.statistics.subsample import ratio_column

OWN_ERROR, DISAGREEMENT, EXTRAPOLATION, CHECK = 1.2, 1.4, 0.1, 1.5
_CHECK_DROP = 3.6  # The check is at the depth where the effective size has fallen by this factor.
_MISFIT = 3.3  # Standard errors between a window estimate and the model's figure for it.
_FASTEST_FADING = 0.8  # The model's error is never taken to fade faster than this with depth.
_WINDOW_GAIN = 6  # A corrected window replaces the model if its variance is this many times smaller.
_LUCK_GAIN = 0.8  # A window less its luck replaces the plain one if it has at most this share of the variance.


@dataclass(frozen=True)
class Verdict:
    """`depth` is that of the window which the model corrects, or None if the model stands alone."""

    value: float
    error: float
    freedom: float
    depth: int | None
    misfit: int | None

    def basis(self, bounds: tuple[float, float]) -> Basis:
        return Basis(self.value, self.error, self.freedom, 0.0, bounds)


@dataclass(frozen=True, eq=False)
class ErrorParts:
    """A model's error, sorted by what more rows do to it.

    `own` and `disagreement` shrink with the rows that are fitted, `check` with all rows, and `lasting` not at all.
    `fading` is the share of the model's error that is left in a corrected window at each depth.
    """

    own: float
    disagreement: float
    check: float
    lasting: float
    fading: Floats
    misfit: int | None

    @property
    def variance(self) -> float:
        """Of the model alone, before the check."""
        return self.own**2 + self.disagreement**2 + self.lasting**2


def best_window(error: Floats, fading: Floats, variance: float, misfit: int | None) -> tuple[int | None, float]:
    """The depth of the window that `auto` lets the model correct, or None for the model alone; and the variance."""
    corrected = error**2 + fading**2 * variance
    corrected[: misfit or 0] = np.inf
    depth = int(corrected.argmin())
    if misfit is not None or corrected[depth] * _WINDOW_GAIN < variance:
        return depth, float(corrected[depth])
    return None, variance


@dataclass(frozen=True, eq=False)
class Judge:
    """An answer's `members` are the index of its target, or the two of a contrast. `policies` are by that index.

    Each verdict leaves the parts of its error in `parts`.
    """

    ensemble: Ensemble
    windows: WindowAnalysis
    policies: dict[int, Floats]
    method: str
    parts: dict[tuple[int, ...], ErrorParts]

    def verdict(self, members: tuple[int, ...], forecast: Forecast, curve: Curve) -> Verdict:
        from scipy.special import ndtr, stdtrit

        ensemble, windows = self.ensemble, self.windows
        choices = [choice for index in windows.moving(members) if (choice := windows.choices[index])]
        depths = slice(min(choice.deepest for choice in choices) + 1)
        own, freedom, error = ensemble.error(forecast), ensemble.clusters - 1, curve.error[depths]
        sampled = len(ensemble.observed.rows) < windows.sample.layout.rows
        gap = np.abs(curve.value - forecast.means)[depths]
        # A model of all rows shares the windows' noise. One of a sample has noise of its own.
        misfits = np.flatnonzero(gap > np.hypot(error, own * sampled) * stdtrit(curve.freedom[depths], ndtr(_MISFIT)))
        misfit = int(misfits[-1]) if len(misfits) else None
        if self.method == "markov":
            return Verdict(forecast.value, own, freedom, None, misfit)
        thinned = first_true(curve.ess[depths] <= curve.ess[0] / _CHECK_DROP)
        check = (
            CHECK * error[min(len(error) - 1 if thinned is None else thinned, *(choice.depth for choice in choices))]
        )
        fading = np.maximum(forecast.fading[depths], _FASTEST_FADING ** np.arange(len(error)))
        lasting = math.hypot(EXTRAPOLATION * (forecast.value - forecast.means[0]), gap[misfits].max(initial=0))
        disagreement = DISAGREEMENT * ensemble.disagreement(forecast)
        parts = self.parts[members] = ErrorParts(OWN_ERROR * own, disagreement, check, lasting, fading, misfit)
        depth, corrected = best_window(error, fading, parts.variance, misfit)
        if self.method == "auto" and depth is not None:
            value = curve.value[depth] + forecast.value - forecast.means[depth]
            return Verdict(
                float(value), math.sqrt(corrected + check**2), min(freedom, curve.freedom[depth]), depth, misfit
            )
        return Verdict(forecast.value, math.sqrt(parts.variance + check**2), freedom, None, misfit)

    def without_luck(
        self, members: tuple[int, ...], forecast: Forecast, curve: Curve, depth: int | None
    ) -> Verdict | None:
        """The window less the luck of its draws, and less the bias that the models find. None if it gains little."""
        if depth is None:
            return None
        observed, model, parts = self.ensemble.observed, self.ensemble.expectations, self.parts[members]
        lucks = []
        for index in members:
            ratios = observed.rows[ratio_column(self.windows.targets[index].name)].to_numpy()
            if not (luck := luck_of(observed, model, self.policies[index], ratios, depth)):
                return None
            lucks.append(luck)
        amount, left = reduce(operator.sub, lucks).among(self.windows.curves.windows[depth])
        # The model was fitted to these very rows, so what it leaves of their noise looks smaller than it is.
        variance = left * (OWN_ERROR * curve.error[depth]) ** 2 + parts.fading[depth] ** 2 * parts.variance
        if variance > _LUCK_GAIN * curve.error[depth] ** 2:
            return None
        value = curve.value[depth] - amount + forecast.value - forecast.means[depth]
        return Verdict(float(value), math.sqrt(variance), curve.freedom[depth], depth, parts.misfit)
