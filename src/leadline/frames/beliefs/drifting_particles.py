"""These particles follow a shift that drifts, or that jumps on a map, in more dimensions than a grid can cover.

Old evidence is about an old shift, so it cannot be replayed as in `particles.py`. Each particle has a speed
(`drift.py`) and takes its own random walk, as in the bootstrap filter of Gordon, Salmond and Smith (1993), "Novel
approach to nonlinear/non-Gaussian Bayesian state estimation". After resampling, the copies are spread by a kernel,
which is the regularized filter of Musso, Oudjane and Le Gland (2001), "Improving regularised particle filters".
Without drift every particle keeps the lowest speed, which only stops the copies from coinciding.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from leadline.core.arrays import Floats, Ints
from leadline.core.checks import whole_number
from leadline.frames.beliefs import drift
from leadline.frames.beliefs.base import MISFIT, TermReader, effective_share, normalized
from leadline.frames.beliefs.cloud import Cloud, is_flat, moments, unrolled
from leadline.frames.beliefs.regions import Ellipsoid
from leadline.frames.evidence.likelihood import LikelihoodTerm
from leadline.frames.options import FilterOptions
from leadline.frames.saving import restored_array, restored_logs, saved_logs
from leadline.frames.shifts.families import ContinuousOffsets

_PARTICLES, _MOST_STAGES = 2000, 30
_CORNERS = 1.25  # Few particles reach the corners of what a map allows, so the region's axes are so much longer.
_BANDWIDTH = 0.2  # The kernel's width, as a share of the cloud's.


class DriftingParticles(Cloud):
    """`speeds` indexes `drift.SPEEDS`. The `draws` are a seed and a counter, so a saved belief goes on as it would."""

    kind = "particles"

    def __init__(
        self,
        family: ContinuousOffsets,
        options: FilterOptions,
        points: Floats,
        speeds: Ints,
        log_weights: Floats,
        draws: tuple[int, int],
        held: Floats,
        *,
        keeps: bool = False,
    ) -> None:
        blur = (drift.SPEEDS[0] * family.sd) ** 2
        super().__init__(family, options, points, normalized(log_weights), blur, held, keeps=keeps)
        self.points, self.speeds, self.log_weights, self._draws = points, speeds, log_weights, draws
        self.needs_prediction = True

    @staticmethod
    def start(options: FilterOptions, box: ContinuousOffsets, size: int | None) -> DriftingParticles:
        """The prior."""
        points = box.sample(np.random.default_rng(options.seed), size := size or _PARTICLES)
        speeds = np.arange(size) % (len(drift.SPEEDS) if options.drifts else 1)
        draws = options.seed, 1
        return DriftingParticles(box, drift.widened(options), points, speeds, np.zeros(size), draws, box.mean)

    def _next(self, points: Floats, speeds: Ints, log_weights: Floats, *, keeps: bool) -> DriftingParticles:
        draws = self._draws[0], self._draws[1] + 1
        return DriftingParticles(
            self.family, self.options, points, speeds, log_weights, draws, self.estimate, keeps=keeps
        )

    def _confined(self, points: Floats) -> Floats:
        margin, (low, high) = drift.margin(self.options, self.family), self.family.extent
        return np.clip(self.family.normalized(points), low - margin, high + margin)

    def predicted(self, observation: Floats) -> DriftingParticles:
        rng, size = np.random.default_rng(self._draws), len(self.points)
        switches = rng.random(size) < drift.SWITCH_RATE * self.options.drifts
        speeds = np.where(switches, rng.integers(len(drift.SPEEDS), size=size), self.speeds)
        points = self.points + drift.SPEEDS[speeds, None] * self.family.sd * rng.standard_normal(self.points.shape)
        jumps = rng.random(size) < self.options.jump_rate
        points[jumps] = self.family.sample(rng, int(jumps.sum()))
        return self._next(self._confined(points), speeds, self.log_weights, keeps=True)

    def updated(self, term: LikelihoodTerm) -> DriftingParticles | None:
        """Evidence that is much sharper than the cloud is taken in stages, each with a part of its exponent."""
        rng, points, speeds, log_weights = (
            np.random.default_rng(self._draws),
            self.points,
            self.speeds,
            self.log_weights,
        )
        score, left = term.score(points), 1.0
        if (log_weights + score).max() == -np.inf:
            return None
        peak = term.peak
        if peak is None:  # The best fit anywhere in the family stands in for a perfect one.
            peak = max(score.max(), term.score(self.family.sample(rng, len(points) // 4)).max())
        if is_flat(score, log_weights) and score[log_weights.argmax()] > peak - MISFIT:
            return self._next(points, speeds, log_weights, keeps=True)
        surprise = 0.0
        for _ in range(_MOST_STAGES):
            step, floor = left, effective_share(np.where(score > -np.inf, log_weights, -np.inf)) / 4
            while step > 1e-300 and effective_share(log_weights + step * score) < floor:
                step /= 2
            before, log_weights, left = log_weights, log_weights + step * score, left - step
            surprise += step * peak + np.logaddexp.reduce(before) - np.logaddexp.reduce(log_weights)
            if surprise > MISFIT + 3 * self.family.dimension:
                return None
            if left or effective_share(log_weights) < 0.5:
                points, speeds, score = self._resampled(points, speeds, normalized(log_weights), score, term, rng)
                log_weights = np.zeros(len(points))
            if not left:
                return self._next(points, speeds, log_weights - log_weights.max(), keeps=False)
        return None

    def _resampled(
        self, points: Floats, speeds: Ints, weights: Floats, score: Floats, term: LikelihoodTerm, rng: Any
    ) -> tuple[Floats, Ints, Floats]:
        """Resample systematically and spread the copies. One that the term would then rule out stays where it was."""
        size, sums = len(points), np.cumsum(weights)
        values, vectors = np.linalg.eigh(moments(unrolled(self.family, points, weights), weights)[1])
        chosen = np.searchsorted(sums / sums[-1], (rng.random() + np.arange(size)) / size, side="right")
        steps = _BANDWIDTH * rng.standard_normal(points.shape) @ (vectors * np.sqrt(np.maximum(values, 0))).T
        spread = self._confined(points[chosen] + steps)
        new_score = term.score(spread)
        moves = new_score > -np.inf
        points = np.where(moves[:, None], spread, points[chosen])
        return points, speeds[chosen], np.where(moves, new_score, score[chosen])

    @cached_property
    def region(self) -> Ellipsoid:
        region = super().region
        return replace(region, shape=_CORNERS**2 * region.shape) if self.options.evidence else region

    @property
    def drift_rate(self) -> float:
        shares = normalized(self.log_weights) @ np.eye(len(drift.SPEEDS))[self.speeds]
        return drift.stale_rate(shares) if self.options.drifts else 0.0

    def saved(self) -> dict[str, Any]:
        return {
            "points": self.points.tolist(),
            "speeds": self.speeds.tolist(),
            "log_weights": saved_logs(self.log_weights),
            "draws": list(self._draws),
            "held": self.estimate.tolist(),
        }

    def restored(self, saved: dict[str, Any], read_term: TermReader) -> DriftingParticles:
        if "speeds" not in saved:
            return self._from_runs(saved.get("runs", [saved]), saved.get("weights", [1]))
        points, speeds = restored_array(saved["points"], self.points.shape), saved["speeds"]
        if not np.isin(restored_array(speeds, self.speeds.shape), np.arange(len(drift.SPEEDS))).all():
            raise ValueError("a particle has an unknown speed of drift")
        seed, count = (whole_number(one, "A seed", 0) for one in saved["draws"])
        log_weights = restored_logs(saved["log_weights"], len(points))
        parts = points, np.array(speeds, dtype=np.intp), log_weights, (seed, count)
        held = restored_array(saved["held"], self.estimate.shape)
        return DriftingParticles(self.family, self.options, *parts, held, keeps=True)

    def _from_runs(self, runs: list[dict[str, Any]], shares: list[float]) -> DriftingParticles:
        """A sample of the state that `particles.py` saves, which has a set of particles for each time of a jump."""
        size, rng = len(runs[0]["points"]), np.random.default_rng(self._draws)
        points = np.vstack([restored_array(run["points"], (size, self.family.dimension)) for run in runs])
        within = [normalized(restored_logs(run["log_weights"], size)) for run in runs]
        weights = (restored_array(shares, (len(runs),))[:, None] * within).ravel()
        chosen = rng.choice(len(points), len(self.points), p=weights / weights.sum())
        return self._next(points[chosen], self.speeds, self.log_weights, keeps=False)
