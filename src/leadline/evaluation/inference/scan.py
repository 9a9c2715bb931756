"""Deciding how deep the window sums must go."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from leadline.core.arrays import first_true
from leadline.evaluation.inference.window_curves import Curves
from leadline.evaluation.statistics.sample import Sample
from leadline.evaluation.statistics.window_sums import WindowSums
from leadline.logs.ratios import Target

COLLAPSED = 10  # An effective size below this ends the table.
DEEPEST_SCAN = 256
BEYOND_GIVEN = 7  # Depths past a given one, enough to show whether the estimates still move.

Sums = Callable[[int], WindowSums]  # A sample's sums to at least this depth. Past those at hand, that takes a pass.


def first_depth(thinnings: Sequence[float], rows: int, given: int | None) -> int:
    """How deep to go before anything is known, so that a second pass is seldom needed.

    If ratios were independent, each depth would divide the effective size by their thinning.
    """
    room = math.log(max(rows / COLLAPSED, 1))
    collapse = max((2 + room / math.log(max(thinning, 1.001)) for thinning in thinnings), default=0)
    return max(given or 0, int(min(collapse, DEEPEST_SCAN if given is None else given + BEYOND_GIVEN)))


def scan(sample: Sample, sums: Sums, targets: Sequence[Target], needed: int, *, explore: bool) -> Curves:
    """Depths from 0 to at least `needed`, and on until every target's effective size collapses.

    Without `explore`, only a few depths past `needed` are scanned.
    """
    ceiling = min(max(DEEPEST_SCAN, needed) if explore else needed + BEYOND_GIVEN, sample.layout.longest_run - 1)
    ceiling, wanted = max(ceiling, needed), needed
    while True:
        curves = Curves(sums(wanted).up_to(ceiling), sample.spread.deviation)
        if (collapse := _collapse(curves, targets)) is not None:
            return Curves(curves.sums.up_to(max(needed, collapse)), curves.deviation)
        if curves.sums.deepest >= ceiling:
            return curves
        wanted = min(2 * curves.sums.deepest + 4, ceiling)


def deeper_scan(sample: Sample, sums: WindowSums, targets: Sequence[Target]) -> int:
    """A depth that is sure to satisfy `scan` when no depth is needed: that of the sums at hand, if they already do."""
    if _collapse(Curves(sums, sample.spread.deviation), targets) is not None:
        return sums.deepest
    return max(sums.deepest, min(DEEPEST_SCAN, sample.layout.longest_run - 1))


def _collapse(curves: Curves, targets: Sequence[Target]) -> int | None:
    """The first depth at which no target has enough effective windows left."""
    alive = np.zeros(curves.sums.deepest + 1, dtype=bool)
    for index, target in enumerate(targets):
        if target.supported and not target.is_behavior:
            alive |= curves.level(index).ess >= COLLAPSED
    return first_true(~alive)
