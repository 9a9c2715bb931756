"""This module predicts a block's mean reward from what its own draw cannot move, so that it can be taken out as noise.

The blocks are treated as the rows of a short log, and get the `baseline` that rows would: exogenous columns, the
calendar, other units at the same time, and rhythms. Other units are left out if they may share the draw. The actions'
own effects are removed first, or they would be noise in other blocks' predictions.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from leadline.core.arrays import Floats, Ints, frozen, mixed
from leadline.evaluation.statistics.additive import FOLDS, feature_map_for, regression, splines_for
from leadline.evaluation.statistics.baseline import baseline_for
from leadline.evaluation.statistics.lag_plan import BASELINE_ROWS, responds
from leadline.evaluation.statistics.panel import SEGMENT_ROWS, SegmentPanel
from leadline.logs.designs.kinds import Design
from leadline.logs.frequencies import LogMetadata
from leadline.logs.layout import cut_evenly, spans
from leadline.logs.sampling import own_columns, piece_hashes

_LONG_SERIES = 20  # With fewer blocks in a unit, its past predicts too little to be worth the terms.
_MANY_DRAWS = 60  # Likewise in all.
_EARLIER = ((1, 1), (2, 4), (5, 16))  # The first and last of the earlier blocks whose residuals are averaged.


@dataclass(frozen=True, eq=False)
class BlockCovariates:
    """`blocks` is a frame from `BlockSums` in order of unit and time, and `ratios` has a row for each target."""

    blocks: pl.DataFrame
    ratios: Floats
    design: Design
    log: LogMetadata
    exogenous: tuple[str, ...]
    controls: tuple[str, ...]

    @cached_property
    def unit_edges(self) -> Ints:
        units = self.blocks["unit"].to_numpy()
        return np.concatenate([[0], np.flatnonzero(units[1:] != units[:-1]) + 1, [len(units)]])

    @cached_property
    def places(self) -> Ints:
        """For each block, the number of blocks before it in its unit."""
        return np.arange(len(self.blocks)) - np.repeat(self.unit_edges[:-1], np.diff(self.unit_edges))

    def neighbour(self, values: Floats, step: int) -> Floats:
        """For each block, the value of the block so many steps on in its unit, or 0 if there is none."""
        return np.where(np.roll(self.places, -step) == self.places + step, np.roll(values, -step), 0)

    @cached_property
    def responsive(self) -> list[str]:
        """The columns that move with their own block's action. They are left out."""
        if not (names := [*self.exogenous, *self.controls]):
            return []
        first, panel = pl.Series(self.design.draw_of(self.blocks)).is_first_distinct().to_numpy(), self._panel
        return [
            one.name for one in splines_for(panel, names) if responds(one.read(panel)[first], self.ratios[:, first])
        ]

    @cached_property
    def baseline(self) -> Floats:
        """In a switchback, the part of each block's mean reward that no action can move."""
        panel, names = self._panel, self._usable(self.exogenous)
        some, stamped = _some(panel), self.log.time_kind == "stamp"
        fitted = baseline_for(some, names, 1, stamped=stamped, other_units=not self.design.shared)
        # Blocks that do not line up are pooled over long stretches of time, which can blur a rhythm.
        if fitted.time_effects and not np.isin(some.clock, fitted.time_effects.starts).all():
            alone = baseline_for(some, names, 1, stamped=stamped, other_units=False)
            fitted = max(fitted, alone, key=lambda one: one.timed_share)
        baseline = np.nan_to_num(panel.rewards - fitted.residuals(panel)[0], nan=fitted.centre)
        # A flat baseline varies by rounding, which depends on the block's own reward, and a regression would find that.
        return baseline if np.ptp(baseline) > 1e-9 * np.nanmax(np.abs(panel.rewards)) else np.zeros(len(baseline))

    def known_at_draw(self) -> list[Floats]:
        """The predictors of a block's rewards that were known when its action was drawn."""
        panel, design, predictors = self._panel, self.design, []
        is_series = design.kind == "switchback"
        left = panel.rewards - self.baseline if is_series else panel.rewards
        if names := self._usable(self.controls if is_series else (*self.exogenous, *self.controls)):
            some = _some(replace(panel, rewards=left))
            features = feature_map_for(some, splines_for(some, names), 0)
            # A column may be the same in all of a draw's blocks, and then only other draws can say what it predicts.
            features = replace(features, folds=FOLDS) if design.design_effect > 1 else features
            predictors.append(regression(some, features, some.rewards - np.nanmean(left)).predict(panel))
        if is_series and len(left) >= _LONG_SERIES * (len(self.unit_edges) - 1) and (design.draws or 0) >= _MANY_DRAWS:
            levels, index = panel.levels(left), np.arange(len(left))
            totals = np.append(0, np.cumsum(self._without_draws(left - levels, 0)))
            for first, last in _EARLIER:
                nearest, farthest = (index - np.minimum(self.places, back) for back in (first - 1, last))
                predictors.append(totals[nearest] - totals[farthest])
            recent = self.blocks["before"].to_numpy() - np.roll(self.baseline, 1) - levels
            predictors.append(np.where(self.places > 0, self._without_draws(recent, -1), 0))
        return predictors

    def _without_draws(self, values: Floats, nearest: int) -> Floats:
        """The values less the effects of two draws, of which the later is `nearest` steps on, and with 0 for NaN.

        Where draws are balanced, earlier ones tell about this one, so their effects must not hide in a predictor.
        """
        draws = [self.neighbour(ratios - 1, step) for ratios in self.ratios for step in (nearest, nearest - 1)]
        matrix, known = np.array(draws) * np.isfinite(values), np.nan_to_num(values)
        return known - np.linalg.pinv(matrix @ matrix.T, 1e-10, hermitian=True) @ (matrix @ known) @ matrix

    def _usable(self, names: tuple[str, ...]) -> list[str]:
        return [name for name in dict.fromkeys(names) if name not in self.responsive]

    @cached_property
    def _panel(self) -> SegmentPanel:
        return replace(self._logged, rewards=self._logged.rewards - self.own_effects)

    @cached_property
    def own_effects(self) -> Floats:
        """Roughly what each block's action adds to its mean reward."""
        actions, means = self.blocks["action"].to_numpy() + 1, self._logged.rewards
        centred = means - (self._logged.levels(means) if self.design.kind == "switchback" else np.nanmean(means))
        effects = np.bincount(actions, np.nan_to_num(centred)) / np.maximum(np.bincount(actions, ~np.isnan(means)), 1)
        return np.asarray(effects[actions], np.float64)

    @cached_property
    def _logged(self) -> SegmentPanel:
        """The blocks' mean rewards. In a parallel design each block is a segment."""
        blocks, edges = self.blocks, self.unit_edges
        counts, totals = (blocks[name].arr.first().to_numpy() for name in ("counts", "totals"))
        means = np.divide(totals, counts, out=np.full(len(counts), np.nan), where=counts > 0)
        is_series = self.design.kind == "switchback"
        edges = cut_evenly(edges, -(-np.diff(edges) // SEGMENT_ROWS)) if is_series else np.arange(len(means) + 1)
        starts, edges = edges[:-1], frozen(np.asarray(edges, np.int64))
        units, places = blocks["unit"].to_numpy()[starts], self.places[starts]
        keys = piece_hashes(units, places) if is_series else mixed(blocks["key"].to_numpy())
        table = own_columns(blocks, self.log.decimal)
        return SegmentPanel(edges, edges, keys, places, blocks["time"].to_numpy(), means, table)


def _some(panel: SegmentPanel) -> SegmentPanel:
    """The first segments, which are in the order of their hashes, as far as a baseline needs them."""
    if len(panel.rewards) <= BASELINE_ROWS:
        return panel
    count = int(np.searchsorted(panel.segments, BASELINE_ROWS))
    edges, rows = panel.segments[: count + 1], spans(panel.segments[:1], panel.segments[count : count + 1])
    own = panel.keys[:count], panel.places[:count], panel.clock[rows], panel.rewards[rows], panel.table.take(rows)
    return SegmentPanel(edges, edges, *own)
