"""The pass over a log's rows. Each part of whole units is reduced to a `Survey`, and surveys add.

A log in memory is a single part. Everything after this pass sees sums and the excerpt, and never the rows.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from leadline.core.arrays import Ints, first_true
from leadline.core.merging import Mergeable
from leadline.evaluation.diagnostics.drift import Drift, drift_of
from leadline.evaluation.diagnostics.windows import missing_by_action
from leadline.evaluation.inference.scan import first_depth
from leadline.evaluation.latent.states import too_little
from leadline.evaluation.statistics.covariates import Adjustment
from leadline.evaluation.statistics.profile import Sketch, sketch_of
from leadline.evaluation.statistics.rows import Rows, check_group_count, subgroups, whole_log
from leadline.evaluation.statistics.sample import Sample
from leadline.evaluation.statistics.subsample import Excerpt, excerpt_of
from leadline.evaluation.statistics.window_sums import WindowSums, window_sums
from leadline.logs.contents import Contents
from leadline.logs.log import Log, contents_of, outline_of, stream_of
from leadline.logs.policies import Policy, anchored
from leadline.logs.ratios import Weighing, weigh

Key = tuple[str | None, bool]  # A subgroup, or None for the whole log; and whether the rewards are adjusted.
WHOLE: Key = (None, False)


@dataclass(frozen=True, eq=False)
class Question:
    """What is asked of every part. `depth` is the user's, and `modelled` says whether a model will be fitted."""

    targets: Mapping[str, Policy]
    depth: int | None
    modelled: bool
    reward_range: tuple[float, float] | None = None
    by: str | None = None
    adjustment: Adjustment | None = None


@dataclass(frozen=True)
class _Pass:
    """`rows` counts all parts. `deepest` asks for the sums alone, and `blocks` has the samples that need blocks."""

    rows: int
    deepest: int | None = None
    blocks: Mapping[Key, int] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Digest(Mergeable):
    sample: Sample
    sums: WindowSums
    excerpt: Excerpt | None


@dataclass(frozen=True, eq=False)
class Survey(Mergeable):
    """`missing` counts, for each action, its rows and those of them without a reward."""

    digests: dict[Key, Digest]
    weighings: dict[str, Weighing]
    missing: Ints
    drift: Drift
    sketch: Sketch


class Surveyed:
    """A whole log's survey, and the means to go deeper."""

    def __init__(self, log: Log, question: Question) -> None:
        self._run: Callable[[_Pass], Survey]
        if stream := stream_of(log):
            sent = replace(question, targets={name: anchored(policy) for name, policy in question.targets.items()})
            covariates = question.adjustment.columns if question.adjustment else ()
            mentions = [*(policy for policy in sent.targets.values() if isinstance(policy, str)), *covariates]
            self._run = lambda asked: stream.fold(partial(_survey, sent, asked), [*mentions, question.by or ""])
        else:
            self._run = _Part(contents_of(log), question).survey
        self._asked = _Pass(log.rows)
        self.survey = self._run(self._asked)
        check_group_count(len({group for group, _ in self.survey.digests}) - 2, question.by or "")
        blocks = {key: length for key, one in self.survey.digests.items() if (length := one.sample.block_length)}
        if stream and blocks:  # Only now is it known that the units are too few to be the clusters.
            self._asked = _Pass(log.rows, blocks=blocks)
            self.survey = self._run(self._asked)
        self._sums = {key: digest.sums for key, digest in self.survey.digests.items()}
        self.outline = outline_of(log)
        self.targets = [weighing.target(name, self.outline) for name, weighing in self.survey.weighings.items()]

    def sums(self, key: Key, deepest: int) -> WindowSums:
        """Another pass deepens every sample, since the others are likely to ask next."""
        if self._sums[key].deepest < deepest:
            for other, digest in self._run(replace(self._asked, deepest=deepest)).digests.items():
                self._sums[other] = max(self._sums[other], digest.sums, key=lambda sums: sums.deepest)
        return self._sums[key]


def _survey(question: Question, asked: _Pass, log: Contents) -> Survey:
    return _Part(log, question).survey(asked)


class _Part:
    def __init__(self, log: Contents, question: Question) -> None:
        self.log, self.question = log, question
        self.samples: dict[Key, Rows] = {WHOLE: whole_log(log)}
        if question.reward_range:
            self._refuse_rewards_outside(*question.reward_range)
        weighed = {name: weigh(log, policy, name) for name, policy in question.targets.items()}
        self.ratios = {name: ratios for name, (ratios, _) in weighed.items()}
        self.weighings = {name: weighing for name, (_, weighing) in weighed.items()}
        if question.by is not None:
            self.samples |= {(name, False): rows for name, rows in subgroups(log, question.by).items()}
        if question.adjustment and len(weighed) > 1:
            offsets = question.adjustment.offsets(log)
            for (group, _), rows in list(self.samples.items()):
                own = offsets if rows.picked is None else offsets[rows.picked]
                self.samples[group, True] = replace(rows, rewards=rows.rewards - own)

    def survey(self, asked: _Pass) -> Survey:
        log, whole = self.log, self.samples[WHOLE]
        digests = {key: self._digest(key, asked) for key in self.samples}
        share = log.layout.rows / asked.rows
        drift = drift_of(whole, self._block_length(WHOLE, asked), share)
        return Survey(digests, self.weighings, missing_by_action(log), drift, sketch_of(log, whole, self.ratios, share))

    def _block_length(self, key: Key, asked: _Pass) -> int | None:
        return self.samples[key].sample.block_length if self.log.setting.table.is_whole else asked.blocks.get(key)

    def _digest(self, key: Key, asked: _Pass) -> Digest:
        rows, question, whole = self.samples[key], self.question, self.log.setting.table.is_whole
        sample, clusters = rows.sample, rows.cluster_edges(self._block_length(key, asked))
        deepest = asked.deepest
        if deepest is None:
            thinnings = [weighing.thinning for weighing in self.weighings.values() if not weighing.is_behavior]
            deepest = first_depth(thinnings, asked.rows, question.depth)
            deepest = min(deepest, max(sample.layout.longest_run - 1, question.depth or 0)) if whole else deepest
        own = [ratios if rows.picked is None else ratios[rows.picked] for ratios in self.ratios.values()]
        ratios = own[0][None] if len(own) == 1 else np.stack(own)
        sums = window_sums(ratios, rows.rewards, rows.layout.run_edges, clusters, deepest, sample.spread.mean)
        if not question.modelled or asked.deepest is not None or (whole and too_little(sample)):
            return Digest(sample, sums, None)
        total = asked.rows if key[0] is None else 0
        return Digest(sample, sums, excerpt_of(self.log, rows, clusters, self.ratios, total))

    def _refuse_rewards_outside(self, low: float, high: float) -> None:
        log, spread = self.log, self.samples[WHOLE].sample.spread
        if spread.count and (spread.low < low or spread.high > high):
            row = first_true((log.rewards < low) | (log.rewards > high)) or 0
            cause = f"{{value}} is outside the declared range, {low:g} to {high:g}."
            seen = f"{'the log' if log.setting.table.is_whole else 'this part of the log'} has"
            remedy = f"Correct it, or widen --reward-range: {seen} {spread.low:g} to {spread.high:g}."
            raise log.setting.table.error(row, log.roles.reward, cause, remedy)
