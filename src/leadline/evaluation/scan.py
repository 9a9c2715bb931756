"""Deciding how deep to scan, and scanning."""

import math
from collections.abc import Sequence

import numpy as np

from leadline.core.arrays import Floats
from leadline.evaluation.curves import Curves
from leadline.evaluation.sample import Sample
from leadline.evaluation.sums import window_sums
from leadline.logs.ratios import Target

COLLAPSED = 10  # An effective size below this ends the table.
DEEPEST_SCAN = 256
BEYOND_GIVEN = 7  # Depths past a given one, enough to show whether the estimates still move.
_PILOT_ROWS = 100_000


def scan(sample: Sample, targets: Sequence[Target], needed: int, *, explore: bool) -> Curves:
    """Depths from 0 to at least `needed`, and on until every target's effective size collapses.

    Without `explore`, only a few depths past `needed` are scanned.
    """
    rows = [target.ratios if sample.rows is None else target.ratios[sample.rows] for target in targets]
    ratios = rows[0][None] if len(rows) == 1 else np.stack(rows)
    moving = [index for index, target in enumerate(targets) if target.supported and not target.is_behavior]
    ceiling = min(max(DEEPEST_SCAN, needed) if explore else needed + BEYOND_GIVEN, sample.layout.longest_run - 1)
    forecast = max((_collapse_depth(ratios[index], sample.spread.count) for index in moving), default=0)
    deepest = max(needed, int(min(forecast, ceiling)))
    while True:
        edges = sample.layout.run_edges, sample.cluster_edges
        curves = Curves(
            window_sums(ratios, sample.rewards, *edges, deepest, sample.spread.mean), sample.spread.deviation
        )
        alive = np.zeros(deepest + 1, dtype=bool)
        for index in moving:
            alive |= curves.level(index).ess >= COLLAPSED
        if not alive.all():
            return Curves(curves.sums.up_to(max(needed, int(alive.argmin()))), curves.deviation)
        if deepest >= ceiling:
            return curves
        deepest = min(2 * deepest + 4, ceiling)


def _collapse_depth(ratios: Floats, windows: int) -> float:
    """If ratios were independent, each depth would divide the effective size by E[ρ²]/E[ρ]². This spares a rescan."""
    pilot = ratios[:: len(ratios) // _PILOT_ROWS | 1]
    growth = np.mean(pilot**2) / np.mean(pilot) ** 2 if pilot.any() else math.inf
    return 2 + math.log(max(windows / COLLAPSED, 1)) / math.log(max(growth, 1.001))
