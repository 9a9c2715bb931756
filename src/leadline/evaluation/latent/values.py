"""What a fitted model says a policy earns, and each row's influence on that figure.

The value is θ = (1 − γ) d₀ (I − γP)⁻¹ r, for the target's chain P and reward r on (x, h), started from the log's own
law d₀. With γ next to 1 this is the long-run mean, and it also averages over types of unit as the log does.

A row moves the parameters by J⁻¹ times its score, where J is the curvature of the log-likelihood, and so moves θ by
its score along v = J⁻¹∇θ. Conjugate gradients find v with one forward–backward pass for each product with J, so J is
never formed. Summed by cluster, these influences give errors that do not take the model to be right.
"""

from dataclasses import dataclass

import numpy as np

from leadline.core.arrays import Floats
from leadline.evaluation.latent.fitting import TINY, Fit
from leadline.evaluation.latent.model import Tables

DISCOUNT = 1 - 1e-5
DAMPING = 0.003  # Directions in which the log holds less than this share of the complete information count as that.
_NUDGE = 1e-5
_MOST_PRODUCTS = 40


@dataclass(frozen=True, eq=False)
class Chain:
    """A policy's chain on the model's (x, h), with `start` the log's law and `settled` the policy's own."""

    transition: Floats
    reward: Floats
    start: Floats
    settled: Floats

    @property
    def value(self) -> float:
        return float(self.settled @ self.reward)

    def by_depth(self, depths: int) -> Floats:
        """What a window estimate should average to at each depth."""
        law, means = self.start, np.empty(depths)
        for depth in range(depths):
            means[depth], law = law @ self.reward, law @ self.transition
        return means


def chain_of(fit: Fit, policy: Floats) -> Chain:
    """`policy[x, a]` on the fitted model."""
    log, (_, emit, move) = fit.likelihood.log, fit.likelihood.tables(fit.parameters)
    start = fit.logged_law
    transition = np.einsum("xa,xayij->xiyj", policy, move).reshape(len(start), -1)
    reward = np.einsum("xa,xabh,xab->xh", policy, emit, log.bin_means).ravel()
    settled = np.linalg.solve(np.eye(len(start)) - DISCOUNT * transition.T, start)
    return Chain(transition, reward, start, settled / settled.sum())


def influence(fit: Fit, policy: Floats, chain: Chain) -> Floats:
    """Each row's share of the error in `chain.value`: through the fit, the mix of units, and the bins' means."""
    likelihood, log = fit.likelihood, fit.likelihood.log
    first, emit, move = likelihood.tables(fit.parameters)
    ahead = np.linalg.solve(np.eye(len(chain.start)) - DISCOUNT * chain.transition, chain.reward - chain.value).reshape(
        first.shape
    )
    visits = chain.settled.reshape(first.shape)[:, None, :] * policy[:, :, None]
    by_bin = visits[:, :, None, :] * emit
    by_move = DISCOUNT * visits[:, :, None, :, None] * move * ahead[:, None, :]
    slopes = likelihood.gathered(Tables(np.zeros(first.shape), by_bin * log.bin_means[..., None], by_move))
    direction = _solve(fit, slopes - fit.parameters * likelihood.totals(slopes))
    nudged, size = _nudged(fit, direction)
    through_fit = (likelihood.run(nudged).log_scale - fit.last.log_scale) / size
    through_mix = (1 - DISCOUNT) * (fit.last.posterior * ahead[log.states]).sum(axis=1) / len(log.states)
    per_row = np.append(by_bin.sum(axis=3).ravel(), 0) / np.maximum(
        np.bincount(log.emissions, minlength=log.bin_means.size + 1), 1
    )
    total = through_fit + through_mix + per_row[log.emissions] * log.residuals
    return total - total.mean()  # type: ignore[no-any-return]


def _nudged(fit: Fit, direction: Floats) -> tuple[Floats, float]:
    """The parameters after a small step in their logarithms, and that step's size."""
    size = _NUDGE / max(float(np.abs(direction).max()), 1e-100)
    return fit.likelihood.normalized(fit.parameters * np.exp(size * direction)), size


def _solve(fit: Fit, gradient: Floats) -> Floats:
    """J⁻¹ `gradient`, preconditioned by the information that seeing the hidden states would give."""
    likelihood = fit.likelihood

    def score(parameters: Floats, counts: Floats) -> Floats:
        return counts + likelihood.prior - parameters * likelihood.totals(counts + likelihood.prior)

    here = score(fit.parameters, fit.last.counts)
    complete = fit.parameters * likelihood.totals(fit.last.counts + likelihood.prior) + TINY
    solution, residual = np.zeros_like(gradient), gradient
    direction = residual / complete
    remaining = initial = residual @ direction
    for _ in range(_MOST_PRODUCTS):
        if remaining <= 1e-4 * initial:
            break
        nudged, size = _nudged(fit, direction)
        product = (here - score(nudged, likelihood.run(nudged).counts)) / size + DAMPING * complete * direction
        curvature = direction @ product
        if curvature <= DAMPING * (complete @ direction**2) / 2:  # The fit is not at a peak along this direction.
            break
        solution = solution + remaining / curvature * direction
        residual = residual - remaining / curvature * product
        before, remaining = remaining, residual @ (residual / complete)
        direction = residual / complete + remaining / before * direction
    return solution
