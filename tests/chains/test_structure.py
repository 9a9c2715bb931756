"""Chains that split, end or cycle: the value, what is said about it, and whether a log agrees."""

import numpy as np
import polars as pl
import pytest
from helpers import codes, finding
from pomdps import MACHINE, written

import leadline as ll

# From the hall, `left` leads to the poor room and `right` mostly to the rich one. Neither is ever left.
ROOMS = """
states: hall poor rich  actions: left right  observations: dark  start: hall
T: * identity  T: left : hall 0 1 0  T: right : hall 0.5 0.1 0.4
O: * uniform  R: * : hall : * : * 9  R: * : rich : * : * 1
"""
# `turn` goes round three states, of which one pays.
WHEEL = """
states: 3  actions: turn drop  observations: 1  start: 0
T: turn 0 1 0  0 0 1  1 0 0  T: drop reset  O: * uniform  R: * : 0 : * : * 1
"""


def unit_means(model, **options):
    log = ll.simulate(model, steps=6, units=4000, rng=0, **options)
    return log.group_by("unit").agg(pl.col("reward").mean())["reward"].to_numpy()


def test_each_unit_sees_one_class_and_their_average_is_the_value(tmp_path):
    model = written(tmp_path, ROOMS)
    truth, means = ll.truth(model, "behavior"), unit_means(model)
    assert truth.value == pytest.approx(0.2 / 0.75)
    assert set(means) == {0, 1}
    assert means.mean() == pytest.approx(truth.value, abs=0.025)
    assert codes(truth, "warning") == {"closed-classes", "absorbing-state"}
    assert "One trajectory shows one class only" in finding(truth, "closed-classes").message


def test_a_target_that_would_have_gone_elsewhere_is_explained(tmp_path):
    model = written(tmp_path, ROOMS)
    truth = ll.truth(model, "always:right", behavior="always:left")
    said = " ".join(each.message for each in truth.findings)
    assert truth.value == 0
    assert "The start leads to one of them" in said
    assert "They earn from 0 to 1 a step" in said
    assert "from the model's start instead, the target earns 0.8 " in said
    assert unit_means(model, behavior="always:right").mean() == pytest.approx(0.8, abs=0.025)


def test_classes_that_earn_alike_are_only_a_note(tmp_path):
    text = "states: 2 actions: stay mix T: stay identity T: mix uniform R: stay : * : * -1"
    truth = ll.truth(written(tmp_path, text), "always:stay")
    assert (truth.value, codes(truth, "note"), codes(truth, "warning")) == (
        -1,
        {"closed-classes", "no-contraction"},
        set(),
    )


def test_the_remedy_for_an_ending_works(cli, tmp_path):
    text = "states: alive done actions: 1 start: alive T: 0 0.75 0.25 0 1 R: * : alive : * 1\n"
    ending = ll.truth(written(tmp_path, text), "uniform")
    assert ending.value == 0
    assert (
        "[absorbing-state]" in cli("simulate", written(tmp_path, text), "--steps", 5, "--out", tmp_path / "log.csv").out
    )
    repeated = ll.truth(written(tmp_path, text + finding(ending, "absorbing-state").remedy.split("'")[1]), "uniform")
    assert (repeated.value, repeated.findings) == (pytest.approx(0.8), ())


def test_a_target_can_get_stuck_where_the_behavior_policy_does_not(tmp_path):
    stuck = finding(ll.truth(written(tmp_path, MACHINE), "always:run"), "absorbing-state")
    assert (stuck.severity, "'worn'" in stuck.message, "an action that leaves it" in stuck.remedy) == (
        "note",
        True,
        True,
    )


def test_a_cycle_is_averaged(tmp_path):
    model = written(tmp_path, WHEEL)
    truth = ll.truth(model, "always:turn", depth=5)
    assert truth.value == pytest.approx(1 / 3)
    assert truth.mean_by_depth == pytest.approx([4 / 7, 1 / 7, 2 / 7] * 2)
    assert "period 3" in finding(truth, "periodic-chain").message
    assert "need not fade" in finding(truth, "no-contraction").message
    np.testing.assert_allclose(unit_means(model, behavior="always:turn"), 1 / 3)
    assert "random point" in finding(ll.truth(model, "uniform", behavior="always:turn"), "periodic-chain").message


def test_alpha_of_1_can_still_mix(tmp_path):
    text = "states: 4 actions: 1 T: 0  .5 .5 0 0  0 .5 .5 0  0 0 .5 .5  .5 0 0 .5"
    truth = ll.truth(written(tmp_path, text), "uniform")
    assert (truth.alpha, truth.mixing_time, codes(truth)) == (1, None, {"no-contraction"})
    assert "still forget their start" in finding(truth, "no-contraction").message


def test_rare_exits_keep_their_odds(tmp_path):
    text = "states: 4 actions: 1 start: 0 T: 0  0 1 1e-30 0  1 0 0 3e-30  0 0 1 0  0 0 0 1  R: 0 : 3 : * 1"
    assert ll.truth(written(tmp_path, text), "uniform").value == pytest.approx(0.75)
    with pytest.raises(ll.InputError, match="so rarely"):
        ll.truth(written(tmp_path, "states: 2 actions: 1 T: 0  0 1  1e-320 1"), "uniform")
