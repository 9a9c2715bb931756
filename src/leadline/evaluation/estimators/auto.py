"""Method `auto`: what randomization alone shows, sharpened by a model as far as the model reproduces it.

The base is the sum of lagged effects with its curvature, by a value function or a deep exact window where that pays.
Hidden-state models are fitted if the rewards' own memory gives them something to learn from. Their answer then replaces
the base by degrees, as the probability that they misfit falls, so the answer moves smoothly with the target.

Without such memory, the model has no hidden state. It cannot see a faint one, so it moves the value only part of the
way, and never narrows the interval.
"""

import math
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from leadline.core.findings import Finding
from leadline.evaluation import constants
from leadline.evaluation.diagnostics.lags import check_settled
from leadline.evaluation.estimators.base import Estimator, Forecaster, SampleStatistics
from leadline.evaluation.estimators.lagged import Lagged
from leadline.evaluation.estimators.latent import Latent
from leadline.evaluation.estimators.models import Models, models_for, rows_without_baseline
from leadline.evaluation.inference.depth_forecast import Expected
from leadline.evaluation.inference.lag_curves import Members
from leadline.evaluation.inference.model_check import ModelCheck
from leadline.evaluation.inference.reach import counted_in, fewest_lags, in_question
from leadline.evaluation.results import Answer
from leadline.evaluation.statistics import subsample

_BY_LAGS = "Actions interact no more than exact windows show, or than a share of their carry-over."
_BY_MODEL = "Models with a few hidden states, which reproduce the effects by lag and the rewards' autocorrelation, hold"


class _Blend(NamedTuple):
    """`trust` is the models' share in the value."""

    value: float
    error: float
    trust: float


class Auto(Estimator):
    needs = Lagged.needs | Latent.needs

    def __init__(self, statistics: SampleStatistics, models: Models | None = None) -> None:
        """`models` may have been fitted already, to the same rows."""
        super().__init__(statistics)
        self.lagged, self.latent = Lagged(statistics), Latent(statistics)
        if self.latent.observed:
            models = models or models_for(statistics, self.latent.observed)
            if models.without_baseline:
                self.latent = Latent(statistics, rows_without_baseline(statistics))
            self.latent.ensemble = models.ensemble
        self._models, self._plain = models, not (models and models.hidden)
        self.check = cache(self._check)

    def answer(self, members: Members) -> tuple[Answer, list[Finding]]:
        statistics, runs = self.statistics, self.lagged.long_runs(members)
        if not runs or not statistics.moving(members):
            return self.lagged.answer(members)
        name, (value, error, trust) = statistics.name(members), self._blend(members)
        by_model, by_window = trust >= 0.5 and not self._plain, self._base(members).trust >= 0.5
        limits = self.lagged.limits(members) + ([] if by_model or by_window else check_settled(name, runs[1]))
        answer, findings = self.lagged.answer_from(members, value, error, _BY_LAGS, limits)
        checked = statistics.moving(members) if self.check(members) else []
        unchecked = [finding for index in checked for finding in self.latent.check_depth(index)]
        if by_model:
            answer = replace(
                answer,
                method="latent",
                depth=None,
                interval_kind="model-based",
                assumes=f"{_BY_MODEL} under the target too. {self.lagged.also_assumes()}",
                _rests_on="a hidden-state model that passed its checks",
                _unknown=answer._unknown or ("the log barely checks the model behind it" if unchecked else None),
            )
        elif misfit := self.misfit(members):
            message = f"The fitted models are set aside: they do not reproduce {misfit}."
            findings.append(Finding("model-misfit", "note", message, "Lagged effects answer instead."))
        return answer, findings + unchecked

    def misfit(self, members: Members) -> str | None:
        """What the hidden-state models fail to reproduce for this answer, if anything."""
        if self._plain or not (check := self.check(members)) or counted_in(check.misfit) <= 0.5:
            return None
        return max(check.misfits, key=check.misfits.__getitem__)

    def details(self, target: int) -> dict[str, Any]:
        return self.latent.details(target)

    def findings(self) -> list[Finding]:
        start = "No model is used, and lagged effects answer instead"
        unmodelled = [] if self.statistics.plan.value_function else self.latent.obstacles
        return [
            *self.lagged.findings(),
            *(Finding("no-model", "note", f"{start}: {one.reason}.", one.remedy) for one in unmodelled),
        ]

    def model(self) -> dict[str, Any] | None:
        return self.latent.model()

    def forecaster(self, members: Members) -> Forecaster | None:
        by_lags, runs = self.lagged.forecaster(members), self.lagged.long_runs(members)
        if by_lags is None or runs is None or (check := self.check(members)) is None:
            return by_lags
        rows, blend = self.statistics.sample.layout.rows, self._blend(members)

        def at(scale: float) -> Expected:
            base = by_lags(scale)
            if self._plain or self.misfit(members) or runs[1].reach.is_outlasted:
                return base._replace(error=base.error * min(blend.error / runs[1].whole[1], constants.WIDEST_BLEND))
            most = subsample.MODEL_ROWS
            # The fewest lags grow with the log, and the check's own noise with them.
            further = fewest_lags(rows * scale) / fewest_lags(rows)
            error = check.error(scale / further, min(rows * scale, most) / min(rows, most))
            share = _share_kept(base.error, error) if rows * scale > most else 1.0
            error = math.sqrt(share * error**2 + (1 - share) * base.error**2)
            return base._replace(error=error, method="latent" if share >= 0.5 else "lagged")

        return at

    def _check(self, members: Members) -> ModelCheck | None:
        """None where no model stands for the answer, or a value function has taken its place."""
        runs, latent, statistics = self.lagged.long_runs(members), self.latent, self.statistics
        if (
            not runs
            or runs[0] is not runs[1]
            or len(statistics.lags.lags) < 2
            or not (forecast := latent.forecast(members))
        ):
            return None
        assert self._models
        ensemble, lags = latent.ensemble, statistics.lags.lags
        first, *second = (ensemble.expected_lags(latent.policies[index], lags) for index in members)
        return ModelCheck(
            runs[0],
            first + second[0] * -1 if second else first,
            self._models.memory_misfit,
            ensemble.error(forecast),
            ensemble.disagreement(forecast),
            latent.is_subsample,
        )

    def _base(self, members: Members) -> _Blend:
        """What randomization alone shows. Here `trust` is the share of an exact window, which takes a steady log."""
        statistics, runs = self.statistics, self.lagged.long_runs(members)
        assert runs
        value, error = runs[1].whole
        if runs[0].reach.is_outlasted or statistics.plan.baseline.timed_share >= constants.TIMED_SHARE:
            return _Blend(value, error, 0.0)
        deepest = min(choice.deepest for index in members if (choice := statistics.choices[index]))
        exact, own = runs[0].with_window(statistics.by_depth(members), deepest)
        if not (share := 1 - _share_kept(own, error)):
            return _Blend(value, error, 0.0)
        return _Blend(value + share * (exact - value), math.sqrt(share * own**2 + (1 - share) * error**2), share)

    def _modelled(self, target: int) -> float:
        """A target's value by the models. A contrast's is the difference of two, so that the three agree."""
        check = self.check((target,))
        return check.value if check else self._blend((target,)).value

    def _blend(self, members: Members) -> _Blend:
        runs, check = self.lagged.long_runs(members), self.check(members)
        assert runs
        value, error, _ = self._base(members)
        if check is None:
            return _Blend(value, error, 0.0)
        modelled = self._modelled(members[0]) - sum(map(self._modelled, members[1:]))
        if self._plain:
            trust = constants.PLAIN_TRUST * (1 - float(in_question(check.misfit)))
            moved = trust * (modelled - value)
            return _Blend(value + moved, math.hypot(error, constants.PLAIN_WIDENING * moved), trust)
        # A model of a subsample stops gaining from rows, so on a large log the base overtakes it.
        share = _share_kept(error, check.error()) if self.latent.is_subsample else 1.0
        ramps = constants.COUNTED, constants.MISFIT_IN_QUESTION
        trust, kept = (share * float(np.interp(check.misfit, ramp, (1.0, 0.0))) for ramp in ramps)
        blended = value + trust * (modelled - value)
        by_model, by_lags = check.error() ** 2 + (modelled - blended) ** 2, error**2 + (value - blended) ** 2
        # Where memory outlasts the lags, nothing checks the models' slowest states, so they narrow no interval.
        least = error if runs[1].reach.is_outlasted else 0.0
        return _Blend(blended, max(math.sqrt(kept * by_model + (1 - kept) * by_lags), least), trust)


def _share_kept(rival: float, error: float) -> float:
    """An answer with this error gives way to a rival as the rival's error falls below it, and wholly at half of it."""
    return float(np.interp(rival, (error / 2, error), (0.0, 1.0))) if error else 1.0


ESTIMATOR = Auto
