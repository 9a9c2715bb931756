"""Method `lagged`: the first-order effect of moving from the behavior policy to the target, summed over K lags.

With u = ρ − 1 for the target's ratio ρ, the value is

    θ_K = E[Y] + Σ_{l=0..K} E[u_{t−l} Y_t].

Each term is unbiased by randomization alone, and the variance grows as K, where a window's grows geometrically. This is
the truncated policy gradient of Johari, Peng and Xing (2025). It leaves out lags past K, and the higher orders.
"""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from leadline.core.findings import Finding
from leadline.core.words import counted
from leadline.evaluation.diagnostics import lags as checks
from leadline.evaluation.estimators.base import Estimator, Forecaster, SampleStatistics
from leadline.evaluation.estimators.doubly_robust import DoublyRobust
from leadline.evaluation.estimators.window import Window
from leadline.evaluation.inference.depth_forecast import Expected, grows_longer
from leadline.evaluation.inference.intervals import Basis
from leadline.evaluation.inference.lag_curves import Members
from leadline.evaluation.inference.long_run import LongRun
from leadline.evaluation.inference.reach import fewest_lags, reach_of
from leadline.evaluation.results import Answer, LagRow, immediate_of
from leadline.evaluation.statistics.lag_plan import longest_lag


class Lagged(Estimator):
    """Windows answer for the behavior policy, whose value is the sample mean, and say why where nothing can be said."""

    needs = frozenset(["lag sums"])

    def __init__(self, statistics: SampleStatistics) -> None:
        super().__init__(statistics)
        self.window, self._by_state = Window(statistics), DoublyRobust(statistics)
        self.long_runs = cache(self._long_runs)

    def _long_runs(self, members: Members) -> tuple[LongRun, LongRun] | None:
        """By the rewards' own lags; and the one to use, which may be by a value function."""
        statistics, given = self.statistics, self.statistics.options.lags
        if not (statistics.is_estimable(members) and statistics.sample.spread.deviation and len(statistics.lags.lags)):
            return None
        curve = statistics.lags.curve(members)
        reach = reach_of(curve, statistics.lags.memory, fewest_lags(statistics.lags.rewards))
        if given is not None:
            reach = replace(reach, needed=np.where(curve.lags <= given, 1.0, 0.0))
        plain = LongRun(curve, reach)
        return plain, self._by_state.improve(members, plain)

    def answer(self, members: Members) -> tuple[Answer, list[Finding]]:
        if not (runs := self.long_runs(members)) or not self.statistics.moving(members):
            window, findings = self.window.answer(members)
            return replace(window, **self._by_lag(members, runs[0])) if runs else window, findings
        name, run = self.statistics.name(members), runs[1]
        limits = self.limits(members) + checks.check_curvature(name, run)
        return self.answer_from(members, *run.first_order, "The effects of separate actions add up.", limits)

    def answer_from(
        self, members: Members, value: float, error: float, on_curvature: str, limits: list[checks.Limit]
    ) -> tuple[Answer, list[Finding]]:
        """The answer with this value and error. `on_curvature` is what it assumes of the higher orders."""
        statistics, runs = self.statistics, self.long_runs(members)
        assert runs
        (plain, run), (low, high) = runs, statistics.bounds(members)
        later = f"more than {counted(run.lags, 'row')} later" if run.lags else "in later rows"
        fades, rests_on = f"An action has next to no effect on rewards {later}.", f"no effect {later}"
        if run is not plain:
            fades = f"An action affects rewards {later} only through the observed state."
            rests_on = "a value function of the observed state"
        value = min(max(value, low), high)
        answer = Answer(
            method="lagged",
            depth=min(run.lags, statistics.windows.sums.deepest),  # Released programs index `by_depth` with it.
            value=value,
            interval_kind="first-order",
            interval_depth=None,
            assumes=f"{fades} {on_curvature} {self.also_assumes()}",
            level=statistics.options.level,
            _basis=Basis(value, error, run.curve.df, 0.0, (low, high)),
            _rests_on=rests_on,
            _unknown=next((limit.cause for limit in limits if limit.cause), None),
            **self._by_lag(members, plain),
        )
        return answer, [limit.finding for limit in limits]

    def also_assumes(self) -> str:
        """What every answer from the lag sums takes for granted."""
        statistics = self.statistics
        taken_out = checks.taken_out(statistics.plan, statistics.outline)
        return f"{taken_out}The stated probabilities are right. {statistics.sample.independence}"

    def limits(self, members: Members) -> list[checks.Limit]:
        """Why the lags may end too soon."""
        statistics, runs = self.statistics, self.long_runs(members)
        assert runs
        return checks.check_reach(*runs, statistics.sample, statistics.options.lags)

    def details(self, target: int) -> dict[str, Any]:
        return self.window.details(target)

    def findings(self) -> list[Finding]:
        statistics = self.statistics
        pairs, targets = (
            {statistics.name(one): one for one in some if statistics.moving(one) and self.long_runs(one)}
            for some in (statistics.pairs, statistics.singles)
        )
        return [
            *checks.check_effect_changes(statistics.lags, pairs or targets, statistics.sample),
            *checks.check_watched(statistics.plan, statistics.lag_sums, list(targets.values())),
        ]

    def forecaster(self, members: Members) -> Forecaster | None:
        statistics = self.statistics
        if not (runs := self.long_runs(members)) or not statistics.moving(members):
            return self.window.forecaster(members)
        (plain, run), layout = runs, statistics.sample.layout
        longer = grows_longer(statistics.sample) and layout.runs == layout.units

        def at(scale: float) -> Expected:
            rewards = statistics.lags.rewards * scale
            fewest = fewest_lags(rewards) if run is plain else DoublyRobust.fewest_lags(plain.lags, rewards)
            longest = longest_lag(statistics.sample.members * scale, layout.typical_run * (scale if longer else 1))
            df = run.curve.df if grows_longer(statistics.sample) else max((run.curve.df + 1) * scale - 1, 1)
            return Expected(run.error_with(scale, fewest, longest), df, "lagged", None)

        return at

    def _by_lag(self, members: Members, plain: LongRun) -> dict[str, Any]:
        """The fields of an answer that rest on randomization alone."""
        curve, level = plain.curve, self.statistics.options.level
        rows = tuple(LagRow(int(lags), *curve.through(band)) for band, lags in enumerate(curve.lags))
        at_once = Basis(rows[0].value, rows[0].se, curve.df, bounds=self.statistics.bounds(members))
        return {"immediate": immediate_of(at_once, level), "by_lag": rows, "reach": plain.lags}


ESTIMATOR = Lagged
