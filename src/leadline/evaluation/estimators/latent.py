"""Method `latent`: the value of the chain that a target would drive, in fitted models with a few hidden states.

A model's own standard error is too small a measure of its error. The interval adds four more parts in quadrature:

- the disagreement between the structures that the log cannot rule out;
- a share of how far the model extrapolates, from the immediate effect to the long run;
- the error of the window estimate a few steps deep, since the windows check the model no more finely than that;
- the largest gap between a window estimate and the model's figure for it, if it is more than noise.

Windows answer instead where no model can stand for the log or for a target.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from leadline.core.arrays import Floats, first_true
from leadline.core.findings import Finding
from leadline.evaluation import constants
from leadline.evaluation.estimators.base import Estimator, SampleStatistics
from leadline.evaluation.estimators.window import Window
from leadline.evaluation.inference.intervals import Basis
from leadline.evaluation.inference.lag_curves import Members
from leadline.evaluation.latent.ensemble import Ensemble, Forecast
from leadline.evaluation.latent.model import Structure
from leadline.evaluation.latent.states import NoModel, Observed, observe
from leadline.evaluation.results import Answer, Implied
from leadline.evaluation.statistics.subsample import Subsample

_BARELY_CHECKED = 2
_RARE = 0.1
_DEPTH_FINDINGS = ("still-moving", "shallow-depth", "short-blocks")


class Latent(Estimator):
    """`policies` has the table of each target that a model can stand for, and `obstacles` the reasons for the rest.

    Nothing is fitted until `ensemble` is first asked for.
    """

    needs = frozenset(["model subsample"])
    method: ClassVar[str] = "latent"
    structures: Sequence[Structure] | None = None
    rests_on: ClassVar[str] = (
        "Models with a few hidden states, which the windows can check only a few rows deep, also hold beyond."
    )

    def __init__(self, statistics: SampleStatistics, rows: Subsample | None = None) -> None:
        """Models are fitted to `rows`, or else to the sample's own subsample."""
        super().__init__(statistics)
        self.window, self.observed = Window(statistics), None
        self.policies: dict[int, Floats] = {}
        self.obstacles: list[NoModel] = []
        targets = statistics.targets
        wanted = tuple(index for index in range(len(targets)) if statistics.is_estimable((index,)))
        if not statistics.moving(wanted):
            return
        try:
            observed: Observed = observe(rows or statistics.model_rows, statistics.outline, statistics.sample, targets)
        except NoModel as obstacle:
            self.obstacles.append(obstacle)
            return
        for index in wanted:
            try:
                self.policies[index] = observed.policy_of(targets[index])
            except NoModel as obstacle:
                self.obstacles.append(obstacle)
        if statistics.moving(tuple(self.policies)):
            self.observed = observed
        else:
            self.policies = {}

    @cached_property
    def ensemble(self) -> Ensemble:
        assert self.observed
        return Ensemble(self.observed, self.statistics.sample, self.structures)

    @cached_property
    def _forecasts(self) -> dict[int, Forecast]:
        depths = len(self.statistics.windows.windows)
        return {index: self.ensemble.forecast(policy, depths) for index, policy in self.policies.items()}

    def forecast(self, members: Members) -> Forecast | None:
        """What the models say of an answer, if they stand for it and have clusters enough for an error."""
        if not (self.statistics.moving(members) and set(members) <= self.policies.keys()) or self.ensemble.clusters < 2:
            return None
        first, *second = (self._forecasts[index] for index in members)
        return first - second[0] if second else first

    @property
    def is_subsample(self) -> bool:
        return len(self.ensemble.observed.rows) < self.statistics.sample.layout.rows

    def answer(self, members: Members) -> tuple[Answer, list[Finding]]:
        statistics, (window, findings) = self.statistics, self.window.answer(members)
        if (forecast := self.forecast(members)) is None:
            return window, findings
        gaps, findings = self._misfits(members, forecast), [one for one in findings if one.code not in _DEPTH_FINDINGS]
        if len(members) == 1:
            findings = [*self._check_fit(members, forecast, gaps), *self.check_depth(members[0]), *findings]
        low, high = bounds = statistics.bounds(members)
        value, error = min(max(forecast.value, low), high), self._error(members, forecast, gaps.max(initial=0))
        answer = replace(
            window,
            method=self.method,
            depth=None,
            value=value,
            interval_kind="model-based",
            interval_depth=None,
            assumes=f"{self.rests_on} The stated probabilities are right. {statistics.sample.independence}",
            _basis=Basis(value, error, self.ensemble.clusters - 1, 0.0, bounds),
        )
        return answer, findings

    def details(self, target: int) -> dict[str, Any]:
        if target not in self.policies:
            return self.window.details(target)
        forecast, implied = self._forecasts[target], self.ensemble.constants(self.policies[target])
        model = Implied(forecast.value, self.ensemble.error(forecast), tuple(forecast.means.tolist()), *implied)
        return self.window.details(target) | {"model": model}

    def findings(self) -> list[Finding]:
        start = "No model is used, and windows answer instead"
        return [Finding("no-model", "warning", f"{start}: {one.reason}.", one.remedy) for one in self.obstacles]

    def model(self) -> dict[str, Any] | None:
        return self.ensemble.as_model() if self.policies else None

    def check_depth(self, target: int) -> list[Finding]:
        """Where nearly all rewards are the same, only the windows that end in another one can check the model."""
        name, choice = self.statistics.name((target,)), self.statistics.choices[target]
        assert choice
        rewards = self.ensemble.observed.rewards
        rewards = rewards[np.isfinite(rewards)]
        unusual, ess = float(np.mean(rewards != np.median(rewards))), self.statistics.by_depth((target,)).ess
        if choice.deepest <= _BARELY_CHECKED:
            cause = f"For {name} the windows reach only depth {choice.deepest}, so they barely check the answer."
        elif unusual < _RARE and unusual * ess[_BARELY_CHECKED + 1] < constants.FEWEST_WINDOWS:
            cause = (
                f"Only {unusual:.2%} of the rewards differ from the rest, so for {name} the windows past depth "
                f"{_BARELY_CHECKED} barely check the answer, and a slow effect can lie outside the interval."
            )
        else:
            return []
        remedy = "Collect more rows, or choose a target that is closer to the behavior policy."
        return [Finding("unchecked-model", "warning", cause, remedy)]

    def _misfits(self, members: Members, forecast: Forecast) -> Floats:
        """By depth, the gap between the window estimate and the model's figure for it, or 0 if noise explains it."""
        from scipy.special import ndtr, stdtrit

        statistics, curve = self.statistics, self.statistics.by_depth(members)
        depths = slice(
            min(choice.deepest for index in statistics.moving(members) if (choice := statistics.choices[index])) + 1
        )
        gaps = np.abs(curve.value - forecast.means)[depths]
        # A model of all rows shares the windows' noise. One of a subsample has noise of its own.
        noise = np.hypot(curve.error[depths], self.ensemble.error(forecast) * self.is_subsample)
        return np.where(gaps > noise * stdtrit(curve.freedom[depths], ndtr(constants.MISFIT)), gaps, 0.0)

    def _check_fit(self, members: Members, forecast: Forecast, gaps: Floats) -> list[Finding]:
        if not gaps.any():
            return []
        depth = int(np.flatnonzero(gaps)[-1])
        message = (
            f"The model does not fit {self.statistics.name(members)}: at depth {depth} it expects "
            f"{forecast.means[depth]:.3g}, and the windows show {self.statistics.by_depth(members).value[depth]:.3g}."
        )
        return [Finding("model-misfit", "severe", message, "Use method 'auto'.")]

    def _error(self, members: Members, forecast: Forecast, gap: float) -> float:
        statistics, curve = self.statistics, self.statistics.by_depth(members)
        depth = min(choice.depth for index in statistics.moving(members) if (choice := statistics.choices[index]))
        thinned = first_true(curve.ess[:depth] <= curve.ess[0] / constants.CHECK_DROP)
        return math.hypot(
            constants.OWN_ERROR * self.ensemble.error(forecast),
            constants.DISAGREEMENT * self.ensemble.disagreement(forecast),
            constants.EXTRAPOLATION * (forecast.value - forecast.means[0]),
            constants.CHECK * curve.error[depth if thinned is None else thinned],
            gap,
        )


ESTIMATOR = Latent
