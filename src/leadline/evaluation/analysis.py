"""All the answers for one sample, from whichever estimator the method names."""

from dataclasses import dataclass, replace
from typing import Any

from leadline.core.findings import Finding
from leadline.core.schema import known
from leadline.evaluation.estimators.base import Estimator, Options, SampleStatistics
from leadline.evaluation.inference.lag_curves import Members
from leadline.evaluation.inference.sensitivity import sensitivity
from leadline.evaluation.results import Answer, Contrast, DepthRow, Estimate
from leadline.evaluation.statistics.passes import Key, LogStatistics


@dataclass(frozen=True)
class Analysis:
    estimates: tuple[Estimate, ...]
    contrasts: tuple[Contrast, ...]
    findings: list[Finding]
    model: dict[str, Any] | None


def estimator_on(log: LogStatistics, key: Key, kind: type[Estimator], options: Options) -> Estimator:
    return kind(SampleStatistics(log, key, options, kind.least_depth(log, key, options)))


def analyse(log: LogStatistics, group: str | None, kind: type[Estimator], options: Options) -> Analysis:
    """Where there are adjusted rewards too, contrasts come from those, and values from the logged ones."""
    analysis = analysis_by(estimator_on(log, (group, False), kind, options))
    if (group, True) not in log.summaries:
        return analysis
    return replace(analysis, contrasts=analysis_by(estimator_on(log, (group, True), kind, options)).contrasts)


def analysis_by(estimator: Estimator) -> Analysis:
    statistics = estimator.statistics
    targets = range(len(statistics.targets))
    answers = {members: estimator.answer(members) for members in statistics.singles + statistics.pairs}
    return Analysis(
        tuple(_estimate(estimator, index, answers[index,][0]) for index in targets),
        tuple(_contrast(statistics, pair, answers[pair][0]) for pair in statistics.pairs),
        [*estimator.findings(), *(finding for _, findings in answers.values() for finding in findings)],
        estimator.model(),
    )


def _estimate(estimator: Estimator, target: int, answer: Answer) -> Estimate:
    statistics, windows = estimator.statistics, estimator.statistics.windows
    curve = windows.level(target)
    columns = zip(
        windows.windows.tolist(), windows.plain(target), curve.value, curve.se, curve.ess.tolist(), strict=True
    )
    by_depth = tuple(
        DepthRow(depth, count, known(plain), known(value), known(se), ess)
        for depth, (count, plain, value, se, ess) in enumerate(columns)
    )
    return Estimate(
        **vars(answer), name=statistics.targets[target].name, by_depth=by_depth, **estimator.details(target)
    )


def _contrast(statistics: SampleStatistics, pair: Members, answer: Answer) -> Contrast:
    sample, options = statistics.sample, statistics.options
    low, high = options.reward_range or (sample.spread.low, sample.spread.high)
    span = (high - low) * len(statistics.moving(pair))
    a, b = (statistics.targets[index].name for index in pair)
    return Contrast(
        **vars(answer),
        a=a,
        b=b,
        sensitivity=sensitivity(answer.value, statistics.by_depth(pair), sample, span, options.level),
    )
