"""The field's standard models."""

import numpy as np
import pytest
from helpers import codes

import leadline as ll


@pytest.mark.parametrize(
    ("name", "target", "value", "warnings"),
    [
        ("tiger.original.pomdp", "always:listen", -1, set()),
        ("tiger.original.pomdp", "always:open-left", -45, set()),
        ("concert.pomdp", "always:radio", -4 * 0.4, set()),  # Bored 0.2 / (0.2 + 0.3) of the time.
        ("1d.pomdp", "always:e0", 0, set()),
        ("network.POMDP", "always:reboot", -40, {"absorbing-state"}),  # In this copy, no reboot mends a crash.
        ("paint.POMDP", "always:ship", 0, {"absorbing-state", "replaced-row"}),
    ],
)
def test_values_that_can_be_worked_out(shared, name, target, value, warnings):
    truth = ll.truth(shared / "data" / "pomdp" / name, target)
    assert (truth.value, codes(truth, "warning")) == (pytest.approx(value), warnings)


@pytest.mark.parametrize("name", ["1d.pomdp", "4x3_nonterminating.POMDP", "hallway.original.pomdp"])
def test_a_log_of_a_maze_earns_the_value(shared, name):
    path = shared / "data" / "pomdp" / name
    rewards = ll.simulate(path, steps=100, units=4000, rng=0)["reward"].to_numpy().reshape(4000, 100).mean(axis=1)
    assert rewards.mean() == pytest.approx(ll.truth(path, "behavior").value, abs=4 * rewards.std() / np.sqrt(4000))
