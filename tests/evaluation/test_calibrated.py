import math

import numpy as np
import pytest
from helpers import FAST_MIXING, run, trial

import leadline as ll


def calibrated(columns, **options):
    return run(columns, **{"method": "calibrated", "reward_range": (-6, 8), **options}).targets[0]


@pytest.mark.parametrize("rows", [100, 20_000])
@pytest.mark.parametrize("mixing_time", [0.5, 3, 40])
@pytest.mark.parametrize("overlap", [2, 5])
@pytest.mark.parametrize("occupancy", [None, 1, 1.05, 3])
def test_depth_bound_and_value_equal_their_formulas(rows, mixing_time, overlap, occupancy):
    columns = trial(1, rows)
    estimate = calibrated(columns, mixing_time=mixing_time, action_overlap=overlap, occupancy=occupancy)
    q, alpha = 1 if occupancy is None else (occupancy - 1) / occupancy, math.exp(-1 / mixing_time)
    slow = rows * q**2 > 1
    k = min(rows // 2, int(math.log(rows * q**2) / (2 * math.log(1 / alpha) + math.log(overlap)))) if slow else 0
    bound = 4 * q**2 * alpha ** (2 * k) + 2 / rows * (overlap ** (k + 1) * (1 + 4 / (overlap - 1)) + 4 / (1 - alpha))
    weights = np.lib.stride_tricks.sliding_window_view(2.0 * columns["action"], k + 1).prod(axis=1)
    assert estimate.depth == k
    assert estimate.calibration.mse_bound == pytest.approx(bound * 7**2)
    assert estimate.calibration.regime == ("slow" if slow else "parametric")
    assert estimate.calibration.rate == pytest.approx(2 / (2 + mixing_time * math.log(overlap)) if slow else 1)
    assert estimate.value == pytest.approx(1 + 7 * np.clip(np.mean(weights * (columns["reward"][k:] - 1) / 7), -1, 1))
    assert estimate.value in estimate.interval()


@pytest.mark.parametrize(
    ("model", "depth"),
    [("fatigue", 10), ("marketplace", 8), ("random-a", 7), ("random-b", 6), ("random-c", 5), ("depth-sign", 3)],
)
def test_depth_on_the_reference_models(model, depth):
    truth = ll.truth(model)
    constants = {name: getattr(truth, name) for name in ("mixing_time", "action_overlap", "occupancy")}
    assert calibrated(trial(1, 10_000), **constants).depth == depth


def test_depth_is_capped_at_half_the_typical_run():
    assert calibrated(trial(2000, 7), mixing_time=50).depth == 3


def test_value_is_clipped_to_the_range():
    assert calibrated({"action": [1] * 9, "reward": [8] * 8 + [7]}, mixing_time=1).value == 8


def test_missing_rewards_weaken_the_bound():
    columns = trial(1, 1000)
    full = calibrated(columns, mixing_time=1, occupancy=1).calibration.mse_bound
    columns["reward"][100:] = np.nan
    assert calibrated(columns, mixing_time=1, occupancy=1).calibration.mse_bound == pytest.approx(5 * full)


@pytest.mark.parametrize("target", ["always:1", "behavior"])
def test_the_measured_error_is_under_a_bound_that_says_something(target):
    value, rng = ll.truth(FAST_MIXING, target).value, np.random.default_rng(0)
    options = {"target": target, "mixing_time": 0.84, "occupancy": 1.3, "reward_range": (-1, 1)}
    estimates = [calibrated(ll.simulate(FAST_MIXING, steps=5000, rng=rng), **options) for _ in range(50)]
    assert np.mean([(one.value - value) ** 2 for one in estimates]) < estimates[0].calibration.mse_bound < 0.05
