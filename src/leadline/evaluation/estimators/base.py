"""What every estimator is given, and what it must give."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import combinations
from typing import Any, ClassVar

from leadline.core.findings import Finding
from leadline.core.words import quoted
from leadline.evaluation.inference.calibration import Constants
from leadline.evaluation.inference.depth import Choice, choose_depth
from leadline.evaluation.inference.depth_forecast import Expected
from leadline.evaluation.inference.intervals import UNBOUNDED
from leadline.evaluation.inference.lag_curves import LagCurves, Members
from leadline.evaluation.inference.scan import scan
from leadline.evaluation.inference.window_curves import Curve, Curves
from leadline.evaluation.results import Answer
from leadline.evaluation.statistics.lag_plan import LagPlan, LagStatistics
from leadline.evaluation.statistics.passes import Key, LogStatistics, Statistic

Forecaster = Callable[[float], Expected]  # The interval to expect from a log that is so many times as large.


@dataclass(frozen=True)
class Options:
    """Checked arguments. With `constants`, the intervals of windows are bias-aware."""

    level: float
    depth: int | None = None
    lags: int | None = None
    constants: Constants | None = None
    action_overlap: float | None = None
    reward_range: tuple[float, float] | None = None


class SampleStatistics:
    """The statistics of the whole log or of one subgroup, and the curves that follow from them.

    An answer is about some `members`: one target's index, or two for the first minus the second.
    """

    def __init__(self, log: LogStatistics, key: Key, options: Options, least_depth: int = 0) -> None:
        """The window sums are scanned to `least_depth` at least."""
        self.sample, self.targets, self.outline, self.options = log.sample(key), log.targets, log.outline, options
        self.model_rows = log.summaries[key].model_rows
        # The lag sums' baseline holds the covariates already, so adjusted rewards have no lag sums of their own.
        self._plan, logged = log.plans.get((key[0], False)), log.summaries[key[0], False]
        self._lags, self.baseline_rows = logged.lags, logged.baseline_rows
        sums = partial(log.window_sums, key)
        self.windows: Curves = scan(self.sample, sums, self.targets, least_depth, explore=options.depth is None)
        self.choices: list[Choice | None] = [
            choose_depth(self.windows.level(index), self.sample) for index in range(len(self.targets))
        ]

    @property
    def singles(self) -> list[Members]:
        return [(index,) for index in range(len(self.targets))]

    @property
    def pairs(self) -> list[Members]:
        return list(combinations(range(len(self.targets)), 2))

    @property
    def plan(self) -> LagPlan:
        assert self._plan, "The estimator does not say that it needs the lag sums."
        return self._plan

    @property
    def lag_sums(self) -> LagStatistics:
        assert self._lags, "The estimator does not say that it needs the lag sums."
        return self._lags

    @cached_property
    def lags(self) -> LagCurves:
        return LagCurves(self.lag_sums.rewards, self.sample.spread.mean)

    def by_depth(self, members: Members) -> Curve:
        return self.windows.level(*members) if len(members) == 1 else self.windows.difference(*members)

    def moving(self, members: Members) -> list[int]:
        """The members that differ from the behavior policy. Only they have a bias, or a say in how far to look back."""
        return [index for index in members if not self.targets[index].is_behavior]

    def is_estimable(self, members: Members) -> bool:
        """Whether each member matches enough of the logged actions for an error to mean something."""
        return all(self.targets[index].supported and self.choices[index] for index in members)

    def bounds(self, members: Members) -> tuple[float, float]:
        low, high = self.options.reward_range or UNBOUNDED
        return (low, high) if len(members) == 1 else (low - high, high - low)

    def name(self, members: Members) -> str:
        return " minus ".join(quoted(self.targets[index].name) for index in members)


class Estimator(ABC):
    """From one sample's statistics to an answer for each target and each pair.

    `needs` says which statistics the passes over the log must gather, beside the window sums.
    """

    needs: ClassVar[frozenset[Statistic]] = frozenset()

    def __init__(self, statistics: SampleStatistics) -> None:
        self.statistics = statistics

    @classmethod
    def least_depth(cls, log: LogStatistics, key: Key, options: Options) -> int:
        """How deep the windows must be scanned, however small their effective size."""
        return options.depth or 0

    @abstractmethod
    def answer(self, members: Members) -> tuple[Answer, list[Finding]]:
        """The answer, and what limits it."""

    def forecaster(self, members: Members) -> Forecaster | None:
        """For `plan`. None if this sample gives nothing to forecast from."""
        return None

    def details(self, target: int) -> dict[str, Any]:
        """The fields of `Estimate` that only this method fills."""
        return {}

    def findings(self) -> list[Finding]:
        """What holds for the sample as a whole."""
        return []

    def model(self) -> dict[str, Any] | None:
        """The fitted model, if there is one, in the form of a model file."""
        return None
