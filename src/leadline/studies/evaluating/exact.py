"""The exact bias and variance of the plain window estimate on a finite model, by linear algebra."""

from functools import partial

import numpy as np
from numpy.linalg import matrix_power

from leadline.chains.catalog import ModelSource, load_model, policy_matrix
from leadline.chains.model import FiniteModel
from leadline.chains.stationary import long_run
from leadline.core.arrays import Floats

_NEGLIGIBLE = 1e-14


def with_policies(source: ModelSource) -> tuple[FiniteModel, Floats, Floats]:
    """A finite model, its own behavior policy and its own target."""
    model = load_model(source)
    assert isinstance(model, FiniteModel)
    return model, policy_matrix(model, None, "behavior")[0], policy_matrix(model, None, "target")[0]


def steady_state(model: FiniteModel, policy: Floats) -> Floats:
    return long_run(model, policy, None, "study's").law


def bias_and_variance(source: ModelSource, rows: int, depth: int) -> tuple[float, float]:
    """For one trajectory in its steady state, and the model's own policies.

    A step under the ratio ρ moves by the target's chain. Where two windows overlap the step carries ρ², and moves by
    the chain of e²/b. So each covariance between windows is a product of matrices.
    """
    model, behavior, target = with_policies(source)
    twice = np.divide(target**2, behavior, out=np.zeros_like(target), where=behavior > 0)
    logged, once, both = model.chain(behavior), model.chain(target), model.chain(twice)
    paying = partial(np.einsum, "sa,sa,ast->st")
    paid_once, paid_both = (paying(law[model.observed], model.reward_mean, model.transition) for law in (target, twice))
    start, reward = steady_state(model, behavior), model.reward(target)

    noise = {"uniform": model.noise_size**2 / 3, "normal": model.noise_size**2}.get(model.noise, 0.0)
    squares = np.ones_like(model.reward_mean) if model.noise == "coin" else model.reward_mean**2 + noise
    window = matrix_power(once, depth)
    mean, windows = start @ window @ reward, rows - depth
    total = start @ matrix_power(both, depth) @ (twice[model.observed] * squares).sum(axis=1) - mean**2
    after = start @ window @ paid_once - mean * start  # Centred, so that it fades to 0.
    for lag in range(1, windows):
        if lag <= depth:
            before = start @ matrix_power(once, lag) @ matrix_power(both, depth - lag)
            covariance = before @ paid_both @ matrix_power(once, lag - 1) @ reward - mean**2
        elif np.abs(after).sum() < _NEGLIGIBLE:
            break
        else:
            covariance, after = after @ window @ reward, after @ logged
        total += 2 * (1 - lag / windows) * covariance
    return float(mean - steady_state(model, target) @ reward), float(total / windows)
