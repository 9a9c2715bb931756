"""Which models `auto` and `learn` fit, and to which rewards.

Hidden states take memory in the rewards to learn from. Bins of a continuous state would blur them, and an effect that
changes over time would pass for one. A fit would also mistake a trend, a rhythm or the units' own levels for hidden
states. So where the first two are large, the rewards are fitted without their baseline and levels; and so they are
where a fit to the logged rewards gets their memory wrong.
"""

from contextlib import suppress
from typing import NamedTuple

from leadline.evaluation import constants
from leadline.evaluation.diagnostics.lags import check_effect_changes
from leadline.evaluation.estimators.base import SampleStatistics
from leadline.evaluation.inference.model_check import memory_misfit
from leadline.evaluation.inference.reach import counted_in, fewest_lags, in_question, memory_lasting
from leadline.evaluation.latent.ensemble import Ensemble
from leadline.evaluation.latent.model import Structure
from leadline.evaluation.latent.states import NoModel, Observed, observe
from leadline.evaluation.statistics.subsample import Subsample


class Models(NamedTuple):
    """An ensemble, whether it was fitted to the rewards `without_baseline`, and whether it may have `hidden` states.

    `memory_misfit` is the probability that it does not reproduce the rewards' autocorrelation.
    """

    ensemble: Ensemble
    without_baseline: bool
    hidden: bool
    memory_misfit: float


def models_for(statistics: SampleStatistics, observed: Observed) -> Models:
    """`observed` holds the sample's own subsample."""
    sample, lags, run = statistics.sample, statistics.lags, statistics.sample.layout.typical_run
    has_lags = len(lags.lags) > 1
    remembers = has_lags and bool(in_question(memory_lasting(lags.memory, lags.lags, fewest_lags(lags.rewards), 0)[0]))
    moving = {statistics.name(one): one for one in statistics.singles if statistics.moving(one)}
    hidden = remembers and not observed.binned and not check_effect_changes(lags, moving, sample)

    def fitted(observed: Observed, *, without_baseline: bool, hidden: bool) -> Models:
        ensemble = Ensemble(observed, sample, None if hidden else [Structure(1)], quick=True)
        misfit = memory_misfit(lags, ensemble.expected_memory(lags.memory, lags.lags, run)) if has_lags else 1.0
        return Models(ensemble, without_baseline, hidden, misfit)

    timed = statistics.plan.baseline.timed_share >= constants.TIMED_SHARE
    logged = fitted(observed, without_baseline=False, hidden=hidden and not timed)
    by_levels = counted_in(logged.memory_misfit) > 0.5 and run >= constants.LEVEL_ROWS and not sample.block_length
    if hidden and (timed or by_levels):
        with suppress(NoModel):  # A smaller subsample of other rows may be too little.
            cleaned = observe(rows_without_baseline(statistics), statistics.outline, sample, statistics.targets)
            return fitted(cleaned, without_baseline=True, hidden=True)
    return logged


def rows_without_baseline(statistics: SampleStatistics) -> Subsample:
    rows, sample = statistics.baseline_rows, statistics.sample
    assert rows
    levels = sample.layout.typical_run >= constants.LEVEL_ROWS
    return statistics.plan.without_baseline(rows, sample, statistics.outline, levels=levels)
