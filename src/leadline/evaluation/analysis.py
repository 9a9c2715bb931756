"""All the answers for one sample: windows first, then a model where the method calls for one."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from typing import Any

from leadline.core.findings import Finding
from leadline.evaluation.estimators.window import Options, WindowAnalysis
from leadline.evaluation.inference.sensitivity import sensitivity
from leadline.evaluation.modelled import ModelAnalysis
from leadline.evaluation.results import Contrast, Estimate
from leadline.evaluation.statistics.passes import Key, Surveyed


@dataclass(frozen=True)
class Analysis:
    estimates: tuple[Estimate, ...]
    contrasts: tuple[Contrast, ...]
    findings: list[Finding]
    model: dict[str, Any] | None


def analyses(log: Surveyed, key: Key, options: Options) -> tuple[WindowAnalysis, ModelAnalysis | None]:
    digest = log.survey.digests[key]
    windows = WindowAnalysis(digest.sample, partial(log.sums, key), log.targets, options)
    modelled = is_modelled(options.method, options.depth, declared=options.constants is not None)
    return windows, ModelAnalysis(digest.excerpt, log.outline, windows, options.method) if modelled else None


def is_modelled(method: str, depth: int | None, *, declared: bool) -> bool:
    return method in ("markov", "latent") or (method == "auto" and depth is None and not declared)


def analyse(log: Surveyed, group: str | None, options: Options, *, adjusted: bool = False) -> Analysis:
    """Where the survey has adjusted rewards too, contrasts come from those, and values from the logged ones."""
    windows, models = analyses(log, (group, adjusted), options)
    answers, sample = models or windows, windows.sample
    low, high = options.reward_range or (sample.spread.low, sample.spread.high)
    contrasts = tuple(
        replace(
            pair,
            sensitivity=sensitivity(
                pair.value,
                windows.curves.difference(a, b),
                sample,
                (high - low) * len(windows.moving((a, b))),
                options.level,
            ),
        )
        for pair, (a, b) in zip(answers.contrasts, combinations(range(len(log.targets)), 2), strict=True)
    )
    if not adjusted and (group, True) in log.survey.digests:
        contrasts = analyse(log, group, options, adjusted=True).contrasts
    return Analysis(answers.estimates, contrasts, answers.findings(), models.model if models else None)
