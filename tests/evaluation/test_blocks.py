"""Switchbacks, A/B tests and cluster-randomized trials."""

import numpy as np
import polars as pl
import pytest
from designs import BOTH, by_unit, panel, read, run, stock, switchback
from helpers import at_least, codes, finding
from pages import page_of, text_of
from scipy import stats

import leadline as ll


@pytest.mark.parametrize("draws", ["coins", "pairs", "shared", "unequal"])
def test_a_switchback_covers_where_whole_blocks_do_not(draws):
    pairs = [run(switchback(seed, draws=draws), "block").contrasts[0] for seed in range(80)]
    assert at_least(np.mean([-0.5 in pair.interval() for pair in pairs]), 80)
    assert np.median([pair.interval().width for pair in pairs]) < 0.6
    assert np.mean([pair.immediate.value for pair in pairs]) > -0.35


def test_a_burn_in_that_holds_all_the_carry_over_is_exact():
    """The effect varies within the block, so leaving out each block's first rows would give another mean."""
    action = np.random.default_rng(0).integers(2, size=(3, 400)).repeat(6, axis=1)
    block, before = np.indices(action.shape)[1] // 6, np.pad(action, ((0, 0), (2, 0)), mode="edge")[:, :-2]
    reward = action * (np.arange(2400) % 6) - 3 * before + action * before
    result = run(panel(action=action, block=block, reward=reward), "block", burn_in=2)
    assert [one.value for one in result.targets] == pytest.approx([2.5 - 3 + 1, 0], abs=0.02)
    assert (result.contrasts[0].reach, result.contrasts[0].method) == (2, "burn-in")


def test_lags_and_depth_are_the_burn_in():
    found = [run(switchback(), "block", **{name: 5}).contrasts[0].value for name in ("burn_in", "lags", "depth")]
    assert found == [found[0]] * 3 != [run(switchback(), "block", burn_in=0).contrasts[0].value] * 3


def test_a_burn_in_that_is_too_short_is_named():
    result = run(switchback(noise=0.2), "block", burn_in=1)
    assert "Raise --burn-in" in finding(result, "slow-process").remedy
    assert "NOT KNOWN" in str(result)
    assert "short-runs" in codes(run(switchback(), "block", burn_in=5000))


def test_the_default_burn_in_follows_carry_over_past_several_blocks():
    action = np.random.default_rng(0).integers(2, size=(1, 3000)).repeat(5, axis=1)
    reward = 0.5 * action - stock(action, 0.95) + np.random.default_rng(1).normal(0, 0.3, action.shape)
    pair = run(panel(action=action, block=np.arange(15_000)[None] // 5, reward=reward), "block").contrasts[0]
    assert pair.reach >= 64
    assert -0.5 in pair.interval()


def test_the_output_says_whether_units_share_their_draws():
    own, shared = (run(switchback(draws=draws), "block") for draws in ("coins", "shared"))
    assert (own.design, own.draws, shared.design, shared.draws) == ("switchback", 400, "switchback", 100)
    assert "Each unit has its own draw" in " ".join(str(own).split())
    assert "that is one draw, and errors are clustered by it" in " ".join(str(shared).split())
    assert not codes(own, "severe") | codes(shared, "severe")


def test_blocks_may_be_named_by_several_columns_or_by_timestamps():
    frame = pl.DataFrame(switchback()).with_columns(day=pl.col("block") // 10, hour=pl.col("block") % 10)
    frame = frame.with_columns(start=pl.datetime(2026, 1, 1) + pl.duration(hours="block"))
    values = [run(frame, columns).contrasts[0].value for columns in ("block", ["day", "hour"], "start")]
    assert values == pytest.approx([values[0]] * 3)
    with pytest.raises(ll.InputError, match=r"where 'hour' is '\d': it is '\d' at Input, row \d+.*such as the day"):
        read(frame, "hour")


def test_an_action_that_changes_within_a_block_is_refused_with_its_rows():
    columns = switchback()
    columns["action"][30] ^= 1
    with pytest.raises(ll.InputError, match=r"'block' is '2'.*row 25 .*row 31 "):
        read(columns, "block")
    columns["available"] = np.arange(len(columns["action"])) != 30
    assert run(columns, "block").draws == 400


def test_an_ab_test_is_the_comparison_of_the_units_means():
    columns = by_unit()
    means, arm = columns["reward"].reshape(200, -1).mean(axis=1), columns["action"][::10] == 1
    test, pair = stats.ttest_ind(means[arm], means[~arm]), run(columns, "unit").contrasts[0]
    assert pair.value == pytest.approx(means[arm].mean() - means[~arm].mean())
    assert list(pair.interval()) == pytest.approx(test.confidence_interval(), abs=0.005)
    assert (pair.df, pair.method) == (pytest.approx(198), "means")
    late = columns["reward"].reshape(200, -1)[:, 3:].mean(axis=1)
    assert run(columns, "unit", burn_in=3).contrasts[0].value == pytest.approx(late[arm].mean() - late[~arm].mean())


def test_events_in_time_order_need_no_unit():
    events = pl.DataFrame(by_unit()).rename({"unit": "user"}).sort("time").drop("time")
    result, expected = run(events, "user"), run(by_unit(), "unit").contrasts[0]
    assert (result.contrasts[0].value, result.contrasts[0].se) == pytest.approx((expected.value, expected.se))
    assert "give it as --unit" in finding(result, "short-runs").remedy


def test_a_trial_by_store_covers_with_few_stores():
    results = [run(by_unit(seed, 120, 3, stores=12), "store") for seed in range(150)]
    assert at_least(np.mean([0.5 in one.contrasts[0].interval() for one in results]), 150)
    assert (results[0].design, results[0].draws) == ("parallel", 12)
    assert not any(codes(one, "severe") for one in results)


def test_one_store_in_each_arm_gives_no_answer():
    result = run(by_unit(stores=2), "store")
    assert result.contrasts[0].value is None
    assert "few-clusters" in codes(result, "severe")


@pytest.mark.parametrize("role", ["adjust", "control", "exogenous"])
def test_a_covariate_narrows_an_ab_test(role):
    columns = by_unit()
    columns["before"] = np.random.default_rng(1).normal(0, 5, 200).repeat(10)
    columns["reward"] += columns["before"]
    log = read(columns, "unit", **{} if role == "adjust" else {role: "before"})
    pair = ll.evaluate(log, BOTH, **{"adjust": "before"} if role == "adjust" else {}).contrasts[0]
    assert 0.5 in pair.interval()
    assert pair.se < 0.3 * run(columns, "unit").contrasts[0].se


def test_a_covariate_that_the_action_moves_is_left_out():
    columns = by_unit()
    columns["after"] = columns["action"] + np.random.default_rng(1).normal(0, 0.3, 2000)
    result = ll.evaluate(read(columns, "unit", exogenous="after"), BOTH)
    assert "responds-to-action" in codes(result)
    assert result.contrasts[0].value == pytest.approx(run(columns, "unit").contrasts[0].value)


def test_novelty_and_unequal_units_are_pointed_out():
    columns = by_unit()
    assert not codes(run(columns, "unit"))
    assert "effect-changes" in codes(
        run(columns | {"reward": columns["reward"] + columns["action"] * (columns["time"] < 3)}, "unit")
    )
    ragged = pl.DataFrame(columns).filter(pl.col("time") <= pl.col("unit") % 10)
    means = ragged.group_by("unit").mean().group_by("action").mean().sort("action")["reward"]
    assert f"is {means[1] - means[0]:.3g} (" in finding(run(ragged, "unit"), "unequal-units").message


def test_groups_three_actions_and_rules():
    rng = np.random.default_rng(0)
    action, kind = rng.integers(3, size=(600, 1)).repeat(4, axis=1), np.arange(600)[:, None].repeat(4, axis=1) % 2
    log = read(panel(action=action, kind=kind, reward=action * (1 + kind)), "unit", behavior="uniform")
    result = ll.evaluate(log, ["always:2", "always:1"], by="kind")
    assert [group.contrasts[0].value for group in result.groups] == pytest.approx([1, 2])
    assert "target-held" in codes(run(by_unit(), "unit", "rule:time > 3"))
    assert "target-held" not in codes(run(by_unit(), "unit", "rule:store > 3"))


@pytest.mark.parametrize(
    ("design", "options", "phrase"),
    [
        ("block", {"method": "latent"}, "cannot serve a switchback. Use method 'auto'"),
        ("block", {"depth": 50}, "cannot serve a switchback"),
        ("block", {"mixing_time": 2}, "cannot serve a switchback"),
        ("block", {"estimand": "total"}, "this log is a switchback"),
        ("block", {"targets": "rule:lag(action, 1) == 0"}, "looks at earlier actions"),
        ("block", {"burn_in": 2, "lags": 2}, "takes the place of"),
        ("action", {}, "holds the action or the reward"),
        (None, {"burn_in": 2}, "Name the blocks with"),
    ],
)
def test_what_cannot_serve_a_design_says_what_can(design, options, phrase):
    with pytest.raises(ll.InputError, match=phrase):
        run(switchback(), design, **options)


def test_learn_names_what_can_serve_blocks():
    with pytest.raises(ll.InputError, match=r"cannot serve a switchback.*Use `evaluate`"):
        ll.learn(read(switchback(), "block"))


def test_the_report_names_the_design_and_draws_the_assignment(tmp_path):
    for columns, design, name in ((switchback(), "block", "A switchback"), (by_unit(), "unit", "An A/B test")):
        page = page_of(run(columns, design), tmp_path)
        assert name in text_of(page)
        assert "by burn-in" in text_of(page)
        assert 'id="assignment-0"' in page


def test_a_planned_switchback_has_the_planned_width():
    pilot = switchback(blocks=150)
    baseline = switchback(blocks=150, cost=0)
    baseline["reward"] -= 0.5 * baseline.pop("action")
    for log in (read(pilot, "block"), ll.read_log(baseline, behavior="always:0")):
        plan = ll.plan(log, error=0.06, burn_in=8)
        length, steps = plan.switchback.block_length, plan.switchback.steps
        runs = [run(switchback(seed, 4, steps // length, length), "block", burn_in=8) for seed in range(5)]
        assert np.mean([one.contrasts[0].interval().width / 2 for one in runs]) == pytest.approx(0.06, rel=0.2)
        assert plan.rows == 4 * steps
        assert f"Draw an arm for every {length} rows" in str(plan)
    assert "assumed-burn-in" in codes(ll.plan(log, rows=50_000))


@pytest.mark.parametrize(("most", "is_whole"), [(30_000, True), (6000, False)])
def test_a_plan_from_some_rows_keeps_the_noise_that_all_units_share(monkeypatch, most, is_whole):
    rng, (unit, time) = np.random.default_rng(0), np.divmod(np.arange(40 * 2000), 2000)
    action, reward = rng.integers(2, size=200)[time // 10], rng.normal(size=2000)[time] + rng.normal(size=len(time))
    log = read({"unit": unit, "time": time, "block": time // 10, "action": action, "reward": reward}, "block")
    expected = ll.plan(log, rows=400_000, burn_in=1).error
    monkeypatch.setattr("leadline.evaluation.planning.switchback._TESTED_ROWS", most)
    plan = ll.plan(log, rows=400_000, burn_in=1)
    assert plan.error == pytest.approx(expected, rel=0.25)
    assert ("some-units" not in codes(plan)) == is_whole


def test_a_switchback_is_not_planned_for_an_error_out_of_reach():
    pilot = read(switchback(blocks=150), "block")
    assert "vast-log" in codes(ll.plan(pilot, error=1e-5, burn_in=8))
    with pytest.raises(ll.InputError, match="No switchback reaches"):
        ll.plan(pilot, error=1e-9, burn_in=8)


def test_a_plan_for_an_ab_test_scales_with_the_units():
    plan = ll.plan(read(by_unit(), "unit"), BOTH, rows=8000)
    assert plan.error == pytest.approx(run(by_unit(1, 800), "unit").contrasts[0].interval().width / 2, rel=0.15)


@pytest.mark.parametrize("others", [0.1, 0.9])
def test_lopsided_probabilities_invent_no_carry_over(others):
    """Hardly any two neighbouring blocks are both treated, so their interaction cannot be measured."""
    treat, covered = np.array([0.1, others] * 3)[:, None], []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        action = (rng.random((6, 60)) < treat).astype(int).repeat(20, axis=1)
        columns = {"block": np.indices(action.shape)[1] // 20, "p": treat + 0 * action}
        log = read(panel(action=action, reward=rng.normal(action), **columns), "block", behavior="treat:p")
        pair = ll.evaluate(log, BOTH).contrasts[0]
        covered.append(1 in pair.interval() and abs(pair.value - 1) < 0.5)
    assert at_least(np.mean(covered), 60)


def test_a_small_arm_without_a_rare_reward_wins_nothing():
    covered = []
    for seed in range(150):
        rng = np.random.default_rng(seed)
        columns = panel(action=rng.random((1000, 1)) < 0.1, reward=rng.random(1000) < 0.01)
        covered.append(0 in ll.evaluate(read(columns, "unit", behavior="treat:0.1"), BOTH).contrasts[0].interval())
    assert at_least(np.mean(covered), 150)


def test_equal_targets_differ_by_nothing_and_events_may_share_a_timestamp():
    result = run(by_unit(), "unit", ["always:0", "rule:time < 0"])
    assert (result.contrasts[0].value, codes(result)) == (0, set())
    tied = pl.DataFrame(switchback()).with_columns(
        time=pl.datetime(2026, 1, 1) + pl.duration(seconds=pl.col("time") // 2)
    )
    assert -0.5 in run(tied, "block").contrasts[0].interval()
