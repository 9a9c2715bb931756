"""All the answers for one sample: windows first, then a model where the method calls for one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

from leadline.core.arrays import Floats
from leadline.core.findings import Finding
from leadline.evaluation.modelled import ModelAnalysis
from leadline.evaluation.results import Contrast, Estimate
from leadline.evaluation.sample import Sample
from leadline.evaluation.sensitivity import sensitivity
from leadline.evaluation.windows import Options, WindowAnalysis
from leadline.logs.log import Contents
from leadline.logs.ratios import Target


@dataclass(frozen=True)
class Analysis:
    estimates: tuple[Estimate, ...]
    contrasts: tuple[Contrast, ...]
    findings: list[Finding]
    model: dict[str, Any] | None


def analyse(
    log: Contents, sample: Sample, targets: Sequence[Target], options: Options, adjusted: Floats | None = None
) -> Analysis:
    """With `adjusted` rewards for the whole log, contrasts come from those, and values from the sample's own."""
    windows = WindowAnalysis(sample, targets, options)
    modelled = options.method in ("markov", "latent") or (
        options.method == "auto" and options.depth is None and not options.constants
    )
    answers = ModelAnalysis(log, windows, options.method) if modelled else windows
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
        for pair, (a, b) in zip(answers.contrasts, combinations(range(len(targets)), 2), strict=True)
    )
    if adjusted is not None and contrasts:
        own = adjusted if sample.rows is None else adjusted[sample.rows]
        other = replace(sample, rewards=own + 0 * sample.rewards)  # A reward that the sample leaves out stays out.
        contrasts = analyse(log, other, targets, options).contrasts
    return Analysis(answers.estimates, contrasts, answers.findings(), getattr(answers, "model", None))
