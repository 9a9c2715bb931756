"""Drawing a randomized log from a model."""

from itertools import islice

import numpy as np
import polars as pl

from leadline.chains.catalog import ModelSource, load_model, policy_matrix
from leadline.chains.glucose import WARM_UP, Glucose
from leadline.chains.model import FiniteModel
from leadline.chains.stationary import long_run_law
from leadline.core import limits
from leadline.core.arrays import Floats, Ints, frozen
from leadline.core.checks import Seed, generator, whole_number
from leadline.core.errors import InputError
from leadline.logs.policies import Policy


def simulate(
    model: ModelSource, *, steps: int, units: int = 1, behavior: Policy | None = None, rng: Seed = None
) -> pl.DataFrame:
    """A log with columns `unit`, `time`, `state`, `action`, `reward` and `probability` (of the action taken).

    Each unit starts in the behavior policy's steady state. The hidden state is left out.

    Args:
        model: A built-in name such as `"fatigue"`, a JSON file, or a dict of that file's fields.
        steps: Rows for each unit.
        units: The number of independent units.
        behavior: The logging policy, on the column `state`. By default the model's own.
        rng: A seed or generator.
    """
    loaded, random = load_model(model), generator(rng)
    steps, units = whole_number(steps, "--steps", 1), whole_number(units, "--units", 1)
    if steps * units > limits.SIMULATED_ROWS:
        cause = f"That is {steps * units:,} rows; the limit is {limits.SIMULATED_ROWS:,}."
        raise InputError(cause, "Lower --steps or --units.")
    policy = policy_matrix(loaded, behavior, "behavior")
    if isinstance(loaded, Glucose):
        by_step = islice(loaded.run([policy] * (WARM_UP + steps), units, random), WARM_UP, None)
        state, action, reward = (np.column_stack(column).ravel() for column in zip(*by_step, strict=True))
    else:
        state, action, reward = _walk(loaded, policy, units, steps, random)
    unit, time = np.repeat(np.arange(units), steps), np.tile(np.arange(steps), units)
    columns = {"unit": unit, "time": time, "state": state, "action": action, "reward": reward}
    return pl.DataFrame({**columns, "probability": policy[state, action]})


def _walk(
    model: FiniteModel, policy: Floats, units: int, steps: int, rng: np.random.Generator
) -> tuple[Ints, Ints, Floats]:
    from leadline.chains.kernels import walk

    laws = long_run_law(model, policy, model.start, "behavior"), policy[model.observed], model.transition
    states, actions = np.empty((units, steps), np.int64), np.empty((units, steps), np.int64)
    start, choice, transition = map(_cumulative, laws)
    walk(start, choice, transition, rng.random((units, steps, 2)), states, actions)
    reward = model.reward_mean[states, actions].ravel()
    if model.noise == "coin":
        reward = np.where(rng.uniform(-1, 1, len(reward)) < reward, 1.0, -1.0)
    elif model.noise == "uniform":
        reward += rng.uniform(-model.noise_size, model.noise_size, len(reward))
    elif model.noise == "normal":
        reward += rng.normal(0, model.noise_size, len(reward))
    return model.observed[states.ravel()], actions.ravel(), reward


def _cumulative(laws: Floats) -> Floats:
    """Ends at exactly 1, so that no draw falls past the last possible outcome."""
    sums = np.cumsum(laws, axis=-1)
    return frozen(sums / sums[..., -1:])
