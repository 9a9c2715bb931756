"""Methods `markov`, `latent` and `auto`: answers from fitted models, as far as the window estimates bear them out."""

import math
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from leadline.core.arrays import Floats
from leadline.core.findings import Finding
from leadline.core.words import counted, quoted
from leadline.evaluation.estimators.window import WindowAnalysis
from leadline.evaluation.inference.window_curves import FEWEST_WINDOWS, Curve
from leadline.evaluation.latent.ensemble import Ensemble, Forecast
from leadline.evaluation.latent.model import Structure
from leadline.evaluation.latent.states import NoModel, observe
from leadline.evaluation.results import Contrast, Estimate, Implied
from leadline.evaluation.statistics.subsample import Excerpt
from leadline.evaluation.verdicts import ErrorParts, Judge
from leadline.logs.randomization import Outline

_FADED = 0.5
_BARELY_CHECKED = 2
_RARE = 0.1
_DEPTH_FINDINGS = ("still-moving", "shallow-depth", "short-blocks")


class ModelAnalysis:
    """The window analysis of a sample, with each answer replaced where a model can give a better one."""

    def __init__(self, excerpt: Excerpt | None, log: Outline, windows: WindowAnalysis, method: str) -> None:
        self.windows, self.method = windows, method
        self.estimates, self.contrasts = windows.estimates, windows.contrasts
        self.model: dict[str, Any] | None = None
        self.parts: dict[tuple[int, ...], ErrorParts] = {}
        self._findings: list[Finding] = []
        targets = windows.targets
        wanted = [index for index, target in enumerate(targets) if target.supported and windows.choices[index]]
        if all(targets[index].is_behavior for index in wanted):
            return
        try:
            observed = observe(excerpt, log, windows.sample, targets)
        except NoModel as obstacle:
            self._fall_back(obstacle)
            return
        policies: dict[int, Floats] = {}
        for index in wanted:
            try:
                policies[index] = observed.policy_of(targets[index])
            except NoModel as obstacle:
                self._fall_back(obstacle)
        if all(targets[index].is_behavior for index in policies):
            return
        self._ensemble = ensemble = Ensemble(
            observed, windows.sample, [Structure(1), Structure(2)] if method == "markov" else None
        )
        if method == "markov":
            self._check_markov()
        self.model = ensemble.as_model()
        self._judge = Judge(ensemble, windows, policies, method, self.parts)
        forecasts = {
            index: ensemble.forecast(policy, len(windows.curves.windows)) for index, policy in policies.items()
        }
        estimates = list(self.estimates)
        for index, forecast in forecasts.items():
            constants = ensemble.constants(policies[index])
            implied = Implied(forecast.value, ensemble.error(forecast), tuple(forecast.means.tolist()), *constants)
            changes = (
                {}
                if targets[index].is_behavior
                else self._changes((index,), forecast, windows.levels[index], estimates[index])
            )
            estimates[index] = replace(estimates[index], model=implied, **changes)
        self.estimates = tuple(estimates)
        self.contrasts = tuple(
            replace(pair, **self._changes((a, b), forecasts[a] - forecasts[b], windows.curves.difference(a, b), pair))
            if a in forecasts and b in forecasts and windows.moving((a, b))
            else pair
            for pair, (a, b) in zip(self.contrasts, combinations(range(len(targets)), 2), strict=True)
        )

    def findings(self) -> list[Finding]:
        """Its own, and the windows' except those about the depth of an answer that a model has replaced."""
        return self._findings + self.windows.findings(
            [answer.method == "window" for answer in (*self.estimates, *self.contrasts)], _DEPTH_FINDINGS
        )

    def _fall_back(self, obstacle: NoModel) -> None:
        message = f"No model is used, and windows answer instead: {obstacle.reason}."
        self._findings.append(
            Finding("no-model", "note" if self.method == "auto" else "warning", message, obstacle.remedy)
        )

    def _check_markov(self) -> None:
        """Schwarz's criterion, between no hidden state and two."""
        ensemble = self._ensemble
        plain, hidden = ensemble.fits
        gain, rows = hidden.log_likelihood - plain.log_likelihood, len(ensemble.observed.rows)
        if gain > (hidden.free_parameters - plain.free_parameters) * math.log(rows) / 2:
            message = (
                f"The observed state is not the whole state: a hidden one raises the log-likelihood by {gain:,.0f}."
            )
            self._findings.append(
                Finding("hidden-state", "severe", message, "Method 'markov' is biased here: use 'auto'.")
            )
        ensemble.only(0)

    def _changes(
        self, members: tuple[int, ...], forecast: Forecast, curve: Curve, window: Estimate | Contrast
    ) -> dict[str, Any]:
        """The fields of an answer that the model replaces. None, if `auto` is better served by the windows."""
        verdict, sample = self._judge.verdict(members, forecast, curve), self.windows.sample
        low, high = bounds = self.windows.bounds(members)
        name = " minus ".join(quoted(self.windows.targets[index].name) for index in members)
        if verdict.misfit is not None and len(members) == 1:
            message = (
                f"The model does not fit {name}: at depth {verdict.misfit} it expects "
                f"{forecast.means[verdict.misfit]:.3g}, and the windows show {curve.value[verdict.misfit]:.3g}."
            )
            alone = verdict.depth is None
            remedy = (
                "Use method 'auto'."
                if alone
                else "The answer rests on the windows up to that depth, and on the model beyond."
            )
            self._findings.append(Finding("model-misfit", "severe" if alone else "warning", message, remedy))
        # Windows that look flat have not settled if the model finds the state still far from its long run there.
        settled = forecast.fading[window.depth or 0] <= _FADED and all(
            (choice := self.windows.choices[i]) and choice.wanted <= choice.deepest
            for i in self.windows.moving(members)
        )
        if verdict.freedom < 1:
            return {}
        width = verdict.basis(bounds).interval(window.level).width
        if self.method == "auto" and settled and window.interval().width <= width:
            if not (steadier := self._judge.without_luck(members, forecast, curve, window.interval_depth)):
                return {}
            verdict = steadier
        if len(members) == 1 and (choice := self.windows.choices[members[0]]):
            self._check_reach(name, curve, choice.deepest)
        if self.method == "markov":
            rests_on = "The observed state is the whole state."
        elif verdict.depth is None:
            rests_on = (
                "Models with a few hidden states, which the windows can check only a few rows deep, also hold beyond."
            )
        else:
            rests_on = f"Models with a few hidden states get effects after {counted(verdict.depth, 'row')} about right."
        return {
            "method": "markov" if self.method == "markov" else "latent",
            "depth": verdict.depth,
            "value": min(max(verdict.value, low), high),
            "interval_kind": "model-based",
            "interval_depth": verdict.depth,
            "assumes": f"{rests_on} The stated probabilities are right. {sample.independence}",
            "_basis": replace(verdict.basis(bounds), centre=min(max(verdict.value, low), high)),
        }

    def _check_reach(self, name: str, curve: Curve, deepest: int) -> None:
        """Where nearly all rewards are the same, only the windows that end in another one can check the model."""
        rewards = self._ensemble.observed.rewards
        rewards = rewards[np.isfinite(rewards)]
        unusual = float(np.mean(rewards != np.median(rewards)))
        if deepest <= _BARELY_CHECKED:
            cause = f"For {name} the windows reach only depth {deepest}, so they barely check the model."
        elif unusual < _RARE and unusual * curve.ess[_BARELY_CHECKED + 1] < FEWEST_WINDOWS:
            cause = (
                f"Only {unusual:.2%} of the rewards differ from the rest, so for {name} the windows past depth "
                f"{_BARELY_CHECKED} barely check the model, and a slow effect can lie outside the interval."
            )
        else:
            return
        remedy = "Collect more rows, or choose a target that is closer to the behavior policy."
        self._findings.append(Finding("unchecked-model", "warning", cause, remedy))
