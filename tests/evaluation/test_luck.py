"""Taking the luck of the draws off a window: exactly on enumerated logs, and through `auto`."""

import math
from itertools import product
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from helpers import at_least, run

import leadline as ll
from leadline.evaluation.latent.coding import coded
from leadline.evaluation.latent.luck import Expectations, luck_of
from leadline.evaluation.latent.model import Likelihood, Structure

POLICY = np.array([[0.2, 0.8], [0.7, 0.3]])
PAY = np.array([[0.0, 1.0], [3.0, -2.0]])

# The state is the last action, and pays 1 when the action repeats it. So all noise comes from the draws.
ECHO = {
    "transition": [[[1, 0], [1, 0]], [[0, 1], [0, 1]]],
    "reward_mean": [[0.0, 0.3], [0.6, 1.0]],
    "reward_noise": {"kind": "normal", "sd": 0.05},
    "observed": [0, 1],
    "behavior": [[0.5, 0.5]] * 2,
}


def every_run(length, extra=0):
    """Each sequence of fair actions as a run, then `extra` runs of one row. The state is the last action."""
    actions = np.array(list(product((0, 1), repeat=length)))
    states = np.pad(actions[:, :-1], ((0, 0), (1, 0)))
    sizes = [length] * len(actions) + [1] * extra
    states, actions = (np.pad(rows.ravel(), (0, extra)) for rows in (states, actions))
    log = SimpleNamespace(states=states, actions=actions, rewards=PAY[states, actions])
    log.run_edges, log.clusters = np.cumsum([0, *sizes]), np.repeat(np.arange(len(sizes)), sizes)
    return log, 2 * POLICY[states, actions]


@pytest.mark.parametrize("depth", [0, 1, 4])
def test_the_luck_has_mean_zero_however_wrong_the_model(depth):
    (log, ratios), rng = every_run(depth + 1, extra=3 * bool(depth)), np.random.default_rng(depth)
    belief = rng.dirichlet(np.ones(3), 2)[log.states]
    model = Expectations(rng.normal(size=(2, 2, 3)), rng.random((2, 2, 2, 3, 3)), belief)
    log.rewards[depth] = np.nan  # The actions alone decide that this reward is missing.
    luck = luck_of(log, model, POLICY, ratios, depth)
    assert (luck.amount, luck.windows) == (pytest.approx(0, abs=1e-12), 2 ** (depth + 1) - 1)
    assert not np.allclose(luck.before, luck.after)


def test_the_right_model_removes_all_noise_that_the_draws_cause():
    log, ratios = every_run(4)
    move = np.broadcast_to(np.eye(2)[:, :, None, None], (2, 2, 2, 1, 1))
    model = Expectations(PAY[..., None], move, np.ones((len(ratios), 1)))
    luck = luck_of(log, model, POLICY, ratios, 3)
    assert luck.among(16) == pytest.approx((0, 0), abs=1e-12)
    assert luck.among(64)[1] == pytest.approx(0.75)  # The other windows keep theirs.
    assert luck_of(log, model, POLICY, ratios, 4) is None


def test_beliefs_use_only_the_earlier_rows_of_their_run():
    seen, actions, rewards = np.array([0, 1, 1, 0, 1]), np.array([1, 0, 1, 1, 0]), np.array([0, np.nan, 1, 1, 0])
    likelihood = Likelihood(coded(seen, actions, rewards, np.array([0, 4, 5]), (2, 2)), Structure(2, coupled=True))
    drawn = np.random.default_rng(0).uniform(0.2, 1, len(likelihood.prior))
    parameters = likelihood.normalized(likelihood.prior * drawn)
    first, emit, move = likelihood.tables(parameters)
    expected = np.zeros((5, 2))
    expected[4] = first[1]
    for row in range(4):
        for path in product(range(2), repeat=row + 1):
            moves = [move[seen[t], actions[t], seen[t + 1], path[t], path[t + 1]] for t in range(row)]
            paid = [emit[seen[t], actions[t], int(rewards[t]), path[t]] for t in range(row) if t != 1]
            expected[row, path[-1]] += first[0, path[0]] * math.prod(moves + paid)
    np.testing.assert_allclose(likelihood.beliefs(parameters), expected / expected.sum(axis=1, keepdims=True))


def test_auto_narrows_a_window_whose_noise_comes_from_the_draws_and_still_covers():
    rng, targets = np.random.default_rng(0), ["treat:0.6", "treat:0.4"]
    first, second = (ll.truth(ECHO, target).value for target in targets)
    covered, widths = [], []
    for _ in range(10):
        log = ll.simulate(ECHO, steps=2000, rng=rng)
        auto, plain = run(log, targets, method="auto"), run(log, targets)
        covered += [first in auto.targets[0].interval(), first - second in auto.contrasts[0].interval()]
        widths.append(auto.contrasts[0].interval().width / plain.contrasts[0].interval().width)
    assert at_least(np.mean(covered), 10)
    assert np.median(widths) < 0.3
    moved = run(log.with_columns(reward=100 + 7 * pl.col("reward")), targets, method="auto").targets[0]
    assert (moved.method, moved.depth) == ("latent", plain.targets[0].interval_depth)
    assert moved.value == pytest.approx(100 + 7 * auto.targets[0].value, abs=1e-4)
