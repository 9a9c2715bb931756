"""The particle belief is sequential Monte Carlo for a constant shift, with resampling and Metropolis moves.

A shift does not move, so resampling alone would leave a few copies of a few particles, and a region far too small.
After each resampling the particles therefore take Metropolis steps on p₀(g)·∏ p(y | g), which replays all the evidence
so far (Chopin, 2002, "A sequential particle filter method for static models"). Evidence much sharper than the cloud is
tempered: its likelihood is raised to a power that grows to 1.

Evidence that comes at every step would make that replay ever longer. So the older steps go into a `LikelihoodTable`,
and only the anchors' readings are replayed for good.

If the shift may jump, there is a set of particles for each of the three likeliest times of the last jump, so an update
costs up to four times as much.
"""

from __future__ import annotations

import copy
import math
from typing import Any

import numpy as np

from leadline.core.arrays import Bools, Floats
from leadline.frames.beliefs.base import MISFIT, TIE, TermReader, after_jump, effective_share, normalized
from leadline.frames.beliefs.cloud import Cloud, is_flat, moments, unrolled
from leadline.frames.beliefs.drifting_particles import DriftingParticles
from leadline.frames.beliefs.likelihood_table import LikelihoodTable
from leadline.frames.evidence.likelihood import LikelihoodTerm
from leadline.frames.options import FilterOptions
from leadline.frames.saving import restored_array, restored_logs, saved_logs
from leadline.frames.shifts.families import ContinuousOffsets, wrapped

_SHARPEST = 15.0  # One reading may narrow an axis by e to this power. Past that it is an outlier, and not chased.
_MOST_STAGES = 100
_REPLAYED, _REPLAYED_IN_MANY_AXES = 32, 256  # Steps' terms, before they go into the table.
_PARTICLES, _MOST_RUNS, _PRUNED = 1000, 3, 1e-4


class Particles(Cloud):
    """`evidence` is each particle's log-likelihood over the terms in the `history`, and those in the `archive`.

    Random draws are seeded by `seed` and the number of terms, so a saved belief goes on as it would have.
    `log_marginal` is the sampler's estimate of log p(y) for the term that made this belief.
    """

    kind = "particles"
    log_marginal = 0.0

    def __init__(
        self,
        family: ContinuousOffsets,
        options: FilterOptions,
        seed: int,
        points: Floats,
        log_weights: Floats,
        evidence: Floats,
        history: tuple[LikelihoodTerm, ...],
        held: Floats,
        archive: LikelihoodTable | None = None,
    ) -> None:
        super().__init__(family, options, points, normalized(log_weights), (1e-9 * family.sd) ** 2, held)
        self.seed, self.points, self.log_weights = seed, points, log_weights
        self.evidence, self.history, self.archive = evidence, history, archive

    @classmethod
    def prior(cls, options: FilterOptions) -> Cloud:
        family, size = cls.box_and_size(options)
        # A map leaves many times of the last jump about as likely, and a few runs cannot stand for them all.
        if options.drifts or (options.jump_rate and any(source.suits_grid for source in options.evidence)):
            return DriftingParticles.start(options, family, size)
        points = family.sample(np.random.default_rng(options.seed), size or _PARTICLES)
        zeros = np.zeros(len(points))
        prior = Particles(family, options, options.seed, points, zeros, zeros, (), family.mean)
        return JumpingParticles((prior,), np.ones(1)) if options.jump_rate else prior

    def updated(self, term: LikelihoodTerm) -> Particles | None:
        rng = np.random.default_rng([self.seed, len(self.history) + 1 + (self.archive.count if self.archive else 0)])
        points, log_weights, evidence = self.points, self.log_weights, self.evidence
        score, power, surprise = term.score(points), 0.0, 0.0
        if (log_weights + score).max() == -np.inf:
            return None
        peak = term.peak
        if peak is None:  # The best fit anywhere in the family stands in for a perfect one.
            peak = max(score.max(), term.score(self.family.sample(rng, len(points))).max())
        flat = term.move and (self.history or self.archive) and is_flat(score, log_weights)
        if flat and score[log_weights.argmax()] > peak - MISFIT:
            same = copy.copy(self)  # Most steps' evidence moves no weight, and the mode is costly to find.
            same.evidence, same.history = evidence + score, (*self.history, term)
            same.log_marginal = score[log_weights.argmax()]
            return same._shortened(rng)
        for _ in range(_MOST_STAGES):
            step = _largest_step(log_weights, score, 1 - power)
            before, log_weights = log_weights, log_weights + step * score
            surprise += step * peak + np.logaddexp.reduce(before) - np.logaddexp.reduce(log_weights)
            if surprise > MISFIT + _SHARPEST * self.family.dimension:
                return None
            finished, power = step == 1 - power, power + step
            if not finished or effective_share(log_weights) < 0.5:
                points, evidence, score = self._renewed(points, log_weights, evidence, score, term, power, rng)
                log_weights = np.zeros(len(points))
            if finished:
                break
        evidence = evidence + score
        if not (finished and evidence.max() - self.evidence.max() > peak - MISFIT):
            return None
        past = (*self.history, term), self.estimate, self.archive
        after = Particles(self.family, self.options, self.seed, points, log_weights, evidence, *past)
        after.log_marginal = peak - surprise
        return after._shortened(rng) if term.move else after

    def _shortened(self, rng: np.random.Generator) -> Particles:
        """Called on a new belief: move its steps' terms into the table, if there are many."""
        steps = [term for term in self.history if term.move]
        if len(steps) >= (_REPLAYED if self.family.dimension <= 3 else _REPLAYED_IN_MANY_AXES):
            self.archive = LikelihoodTable.extended(self.archive, steps, self.family, self.points, rng)
            self.history = tuple(term for term in self.history if not term.move)
            self.evidence = self._replayed(self.points)
        return self

    def plateau(self) -> Bools:
        """Walls leave a plateau of shifts that fit equally well. If the robot touches them, the truth is a corner."""
        walls = self.family.bounded and (self.archive is not None or any(term.move for term in self.history))
        evidence = self.evidence[self.heavy]
        return (evidence >= evidence.max() - TIE) & walls  # type: ignore[no-any-return]

    def _replayed(self, points: Floats) -> Floats:
        older = self.archive.score(points) if self.archive else np.zeros(len(points))
        return sum((past.score(points) for past in self.history), older)

    def _renewed(
        self,
        points: Floats,
        log_weights: Floats,
        evidence: Floats,
        score: Floats,
        term: LikelihoodTerm,
        power: float,
        rng: np.random.Generator,
    ) -> tuple[Floats, Floats, Floats]:
        """Resample systematically, then move. The new evidence counts with this `power`."""
        family, size, weights = self.family, len(points), normalized(log_weights)
        spread = moments(unrolled(family, points, weights), weights)[1]
        if weights.max() > 0.1:  # Too few survivors to show a spread, as after a hard cut.
            spread += moments(points, np.ones(size))[1] / size ** (2 / family.dimension)
        values, vectors = np.linalg.eigh(spread)
        root = vectors * np.sqrt(np.maximum(values, 0) / family.dimension)
        sums = np.cumsum(weights)
        chosen = np.searchsorted(sums / sums[-1], (rng.random() + np.arange(size)) / size, side="right")
        points, evidence, score = points[chosen], evidence[chosen], score[chosen]
        for move in range(self.options.moves):
            if move % 3 == 0:
                jump = 1.7 * rng.standard_normal(points.shape) @ root.T
            else:  # The difference of two particles is a step of the right size within a peak, or a hop between two.
                jump = wrapped(points[rng.permutation(size)] - points[rng.permutation(size)], family.period)
                jump *= 1 if move % 3 == 1 else rng.random((size, 1))
            proposed = np.asfortranarray(family.normalized(points + jump))
            new_evidence = self._replayed(proposed)
            new_score = term.score(proposed)
            gain = (
                family.log_prior(proposed)
                - family.log_prior(points)
                + new_evidence
                - evidence
                + power * (new_score - score)
            )
            accept = -rng.standard_exponential(size) < gain
            points = np.where(accept[:, None], proposed, points)
            evidence, score = np.where(accept, new_evidence, evidence), np.where(accept, new_score, score)
        return points, evidence, score

    def saved(self) -> dict[str, Any]:
        return {
            "seed": self.seed,
            "points": self.points.tolist(),
            "log_weights": saved_logs(self.log_weights),
            "evidence": saved_logs(self.evidence),
            "history": [term.saved() for term in self.history],
            "held": self.estimate.tolist(),
            "archive": self.archive and self.archive.saved(),
        }

    def restored(self, saved: dict[str, Any], read_term: TermReader) -> Particles:
        points, held = (
            restored_array(saved["points"], self.points.shape),
            restored_array(saved["held"], self.estimate.shape),
        )
        log_weights, evidence = (restored_logs(saved[key], len(points)) for key in ("log_weights", "evidence"))
        archive = LikelihoodTable.restored(saved["archive"], self.family) if saved.get("archive") else None
        past = tuple(map(read_term, saved["history"])), held, archive
        return Particles(self.family, self.options, int(saved["seed"]), points, log_weights, evidence, *past)


class JumpingParticles(Cloud):
    """Particles for a shift that may jump: one set, or *run*, for each hypothesis about when it last did.

    Metropolis moves may replay only the evidence since the last jump, so each run has its own. A term multiplies a
    run's weight by its marginal likelihood, and a jump moves weight to the first run, which is always the prior. This
    is Adams and MacKay (2007), "Bayesian online changepoint detection", pruned to the heaviest few runs.
    """

    kind = "particles"

    def __init__(self, runs: tuple[Particles, ...], weights: Floats) -> None:
        self.runs, self.weights, leader = runs, weights, runs[min(len(runs) - 1, 1)]
        points, each = np.vstack([run.points for run in runs]), [normalized(run.log_weights) for run in runs]
        blur, shares = (1e-9 * leader.family.sd) ** 2, (weights[:, None] * each).ravel()
        super().__init__(leader.family, leader.options, points, shares, blur, leader.estimate, keeps=True)

    def predicted(self, observation: Floats) -> JumpingParticles:
        return JumpingParticles(self.runs, after_jump(self.weights, self.options.jump_rate))

    def updated(self, term: LikelihoodTerm) -> JumpingParticles | None:
        runs = [
            (weight, run.updated(term)) for weight, run in zip(self.weights.tolist(), self.runs, strict=True) if weight
        ]
        if not (fitting := [(math.log(weight) + run.log_marginal, run) for weight, run in runs if run]):
            return None
        log_weights, ranked = zip(*sorted(fitting, key=lambda pair: -pair[0]), strict=True)
        weights = normalized(np.array(log_weights))[:_MOST_RUNS]
        weights = weights[weights > _PRUNED]  # What is dropped goes to the prior.
        return JumpingParticles((self.runs[0], *ranked[: len(weights)]), np.append(max(1 - weights.sum(), 0), weights))

    def saved(self) -> dict[str, Any]:
        return {"runs": [run.saved() for run in self.runs], "weights": self.weights.tolist()}

    def restored(self, saved: dict[str, Any], read_term: TermReader) -> JumpingParticles:
        """A state that was saved without jumps becomes one run."""
        prior, saved = (
            self.runs[0],
            saved if "runs" in saved else {"runs": [self.runs[0].saved(), saved], "weights": [0, 1]},
        )
        runs = tuple(prior.restored(run, read_term) for run in saved["runs"])
        weights = restored_array(saved["weights"], (len(runs),))
        if not (weights.min() >= 0 and math.isclose(weights.sum(), 1)):
            raise ValueError("its runs' weights do not sum to 1")
        return JumpingParticles(runs, weights)


def _largest_step(log_weights: Floats, score: Floats, most: float) -> float:
    """The power of the new likelihood that keeps half of the effective size that its hard cuts leave."""
    floor = effective_share(np.where(score > -np.inf, log_weights, -np.inf)) / 2
    step = most
    while step > 1e-300 and effective_share(log_weights + step * score) < floor:
        step /= 2
    return step
