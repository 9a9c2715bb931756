"""Excursion effects, their tables and report, and the power of their test."""

import re
import shutil
import subprocess

import numpy as np
import polars as pl
import pytest
from designs import BOTH, dropout, read, switchback
from helpers import at_least, codes, finding, same_numbers, trial
from pages import page_of, text_of
from scipy import optimize, stats

import leadline as ll
from leadline.evaluation.excursion import equations


def mrt(seed=0, units=20, steps=30, actions=2, binary=False):
    """The probabilities follow x. Action a adds a (0.3 + 0.2 x), to the mean or to its logarithm."""
    rng, rows = np.random.default_rng(seed), units * steps
    x, place, available = rng.uniform(-1, 1, rows), rng.choice(["home", "gym", "work"], rows), rng.random(rows) < 0.8
    treat = 0.5 + 0.3 * x
    action = available * (rng.random(rows) < treat) * rng.integers(1, actions, rows)
    mean = x**2 / 2 + rng.uniform(-0.2, 0.2, units).repeat(steps) + action * (0.3 + 0.2 * x)
    reward = rng.random(rows) < 0.2 * np.exp(mean) if binary else rng.normal(mean)
    taken = np.where(action > 0, treat / (actions - 1), 1 - treat)
    columns = {"unit": np.arange(rows) // steps, "x": x, "place": place, "available": available, "treat": treat}
    return pl.DataFrame(columns | {"p": taken, "action": action, "reward": reward * 1.0, "z": rng.normal(size=rows)})


def fitted(frame, **options):
    return ll.effects(ll.read_log(frame, behavior="taken:p"), **options)


def by_the_papers(frame, ratio, numerator):
    """The equations as they are written, with a hat matrix for each unit. x moderates, and z controls."""
    frame = frame.filter("available")
    y, a, p, unit = (frame[name].to_numpy() for name in ("reward", "action", "p", "unit"))
    s, z = (np.column_stack([np.ones(len(y)), *map(frame.get_column, names)]) for names in ("x", "xz"))
    weights, design = np.where(a, numerator, 1 - numerator) / p, np.column_stack([z, (a - numerator)[:, None] * s])

    def means(theta):
        return np.exp(z @ theta[:3] + a * (s @ theta[3:])) if ratio else design @ theta

    def rows(theta):
        return design.T * weights * (np.exp(-a * (s @ theta[3:])) if ratio else 1)

    def slope(function):
        return np.column_stack([function(theta + step) - function(theta - step) for step in 1e-6 * np.eye(5)]) / 2e-6

    theta = optimize.root(lambda theta: rows(theta) @ (y - means(theta)), np.zeros(5), tol=1e-13).x
    bread, influences = np.linalg.inv(-slope(lambda theta: rows(theta) @ (y - means(theta)))), []
    for own in (unit == one for one in np.unique(unit)):
        hat = slope(means)[own] @ bread @ rows(theta)[:, own] * (ratio or unit.max() < 50)
        influences.append(
            bread @ rows(theta)[:, own] @ np.linalg.solve(np.eye(own.sum()) - hat, (y - means(theta))[own])
        )
    return theta[3:], (np.transpose(influences) @ influences)[3:, 3:]


@pytest.mark.parametrize("units", [20, 51])
@pytest.mark.parametrize("scale", ["difference", "ratio"])
def test_the_fit_is_that_of_the_papers(scale, units, monkeypatch):
    monkeypatch.setattr(equations, "_CELLS", 1)  # Units then span chunks.
    frame = mrt(units=units, binary=scale == "ratio")
    result = fitted(frame, moderator="x", control="z", scale=scale, numerator=0.4)
    values, covariance = by_the_papers(frame, scale == "ratio", 0.4)
    assert [one.value for one in result.coefficients] == pytest.approx(values, rel=1e-6)
    assert [one.se for one in result.coefficients] == pytest.approx(np.sqrt(np.diag(covariance)), rel=1e-6)
    assert (result["x"].df, result.small_sample) == (units - 5, scale == "ratio" or units <= 50)
    statistic = values @ np.linalg.solve(covariance, values) * (units - 5) / (2 * (units - 4))
    assert [one.p_value for one in result.tests] == pytest.approx(
        [result["x"].p_value, stats.f.sf(statistic, 2, units - 5)], rel=1e-4
    )


@pytest.mark.parametrize(("scale", "actions"), [("difference", 2), ("difference", 3), ("ratio", 3)])
def test_intervals_cover_with_a_wrong_working_model(scale, actions):
    results = [fitted(mrt(seed, 25, 40, actions, scale == "ratio"), moderator="x", scale=scale) for seed in range(200)]
    for position, truth in enumerate([0.3, 0.2, 0.6, 0.4][: 2 * actions - 2]):
        assert at_least(np.mean([truth in one.coefficients[position].interval() for one in results]), 200)


def test_every_way_to_state_the_same_fit_agrees():
    frame = mrt().with_columns(half=0.5, code=pl.col("place").rank("dense"), far=pl.col("z") * 1e6 + 1e12)
    expected = fitted(frame, moderator="place", control="z", numerator=0.5)
    assert [one.name for one in expected.coefficients] == ["intercept", "place=home", "place=work"]
    others = (
        fitted(frame, moderator="factor(code)", control=["far", "code"], numerator="half"),
        ll.effects(ll.read_log(frame, behavior="treat:treat", control="z"), moderator="place", numerator="50%"),
    )
    for other in others:
        same_numbers(*(one.to_frame().drop("name").select(pl.all().round(6)).rows() for one in (other, expected)))
    flipped = fitted(frame, moderator="place", control="z", numerator=0.5, reference=1)
    assert flipped["place=work"].value == pytest.approx(-expected["place=work"].value)
    assert fitted(frame).numerator == pytest.approx((frame.filter("available")["treat"].mean(),))


def test_a_lag_takes_the_later_reward_of_the_same_run():
    frame = mrt().with_columns(time=pl.int_range(pl.len()).over("unit")).filter(pl.col("time") != 10)
    later = pl.when(pl.col("time").shift(-2).over("unit") == pl.col("time") + 2).then(pl.col("reward").shift(-2))
    lagged, by_hand = fitted(frame, lag=2), fitted(frame.with_columns(reward=later))
    assert lagged.to_frame().equals(by_hand.to_frame())
    assert "short-runs" in codes(lagged, "note")


def test_rows_that_are_left_out_are_counted_and_named():
    frame, row = mrt().with_columns(available=True), pl.int_range(pl.len())
    frame = frame.with_columns(
        pl.when(row > 3).then("reward"), pl.when(row % 10 != 9).then("z"), p=pl.when(row == 50).then(1).otherwise("p")
    )
    result = fitted(frame, control="z")
    assert result.rows_left_out == {"unavailable": 0, "not_randomized": 1, "no_outcome": 4, "no_covariate": 60}
    assert result.rows_used == 535
    assert "row 1 (index 0); Input, row 2" in finding(result, "missing-rewards").message
    assert "'z' is empty in 60" in finding(result, "missing-covariates").message


def test_absence_is_flagged_if_the_action_causes_it_and_not_if_its_probability_goes_with_it():
    frame = mrt(units=100).with_columns(coin=np.random.default_rng(1).random(3000))
    by_action, by_x = (
        pl.when((pl.col("coin") > 0.3) | ~cause).then("reward") for cause in (pl.col("action") == 1, pl.col("x") > 0)
    )
    assert "missing-by-action" in codes(fitted(frame.with_columns(by_action)))
    assert "missing-by-action" not in codes(fitted(frame.with_columns(by_x)))
    assert "missing-by-action" in codes(ll.effects(read(dropout()), lag=1))


def test_the_design_and_the_covariates_are_checked():
    assert "serial-actions" in codes(ll.effects(read(switchback(units=10))), "severe")
    frame = mrt().with_columns(after=pl.col("action") + pl.col("z"), site=pl.col("unit") == 3)
    assert "'after'" in finding(fitted(frame, control="after"), "responds-to-action").message
    assert "few-clusters" in codes(fitted(frame, moderator="factor(site)"), "severe")
    assert not codes(fitted(frame, moderator="x", control=["place", "site"]))


@pytest.mark.parametrize(
    ("change", "options", "phrase"),
    [
        ({"w": 2 * pl.col("x") - pl.col("z")}, {"control": ["x", "z", "w"]}, "'w' is a linear function of 'x', 'z'"),
        ({"w": 1}, {"moderator": "w"}, "'w' has the same value"),
        ({"w": (pl.col("action") == 1) & (pl.col("z") > 1)}, {"moderator": "w"}, "by 'w' cannot be estimated"),
        (
            {
                "w": pl.when(pl.int_range(pl.len()) == pl.col("available").arg_max())
                .then(pl.lit("Home"))
                .otherwise(pl.lit("home"))
            },
            {"moderator": "w"},
            "rarest is 'Home', in 1 row",
        ),
        ({"reward": pl.col("reward") * (pl.col("place") != "work")}, {"control": "place"}, "0 where 'place' is 'work'"),
        ({"reward": pl.col("reward") * (pl.col("place") != "gym")}, {"control": "place"}, "0 where 'place' is 'gym'"),
        ({"reward": pl.col("reward") * pl.col("action")}, {}, "'reward' is always 0 under action '0'"),
        ({"reward": pl.col("reward") * (1 - pl.col("action"))}, {}, "'reward' is always 0 under action '1'"),
        ({"reward": pl.col("z")}, {}, "is negative"),
        ({"reward": 0}, {}, "Every outcome is 0"),
        (
            {"w": pl.when(pl.col("z") < 2).then(pl.col("z").cast(str)).otherwise(pl.lit("high"))},
            {"control": "w"},
            "'high'",
        ),
        ({}, {"control": "factor(unit)"}, "21 coefficients to fit, and 20 units"),
        ({}, {"control": "factor(z)"}, "the limit is 200"),
        ({}, {"control": "reward"}, "holds the action or the reward"),
        ({}, {"lag": 40}, "No randomized row has both"),
        ({}, {"numerator": 1}, "numerator"),
        ({}, {"reference": "none"}, "which is no action"),
    ],
)
def test_a_fit_that_cannot_be_made_names_the_cause(change, options, phrase):
    with pytest.raises(ll.InputError, match=phrase):
        fitted(mrt(binary=True).with_columns(**change), scale="ratio", **options)


@pytest.mark.parametrize("action", [0, 1, 2])
@pytest.mark.parametrize("place", ["gym", "work"])
def test_a_subgroup_without_events_is_named(action, place, tmp_path):
    frame, there = mrt(units=40, actions=3, binary=True), pl.col("place") == place
    frame = frame.with_columns(pl.col("reward") * ~(there & (pl.col("action") == action)), there=there * 1)
    with pytest.raises(ll.InputError, match=f"under action '{action}' where 'place' is '{place}'"):
        fitted(frame, moderator=["x", "place"], scale="ratio")
    with pytest.raises(ll.InputError, match="'there' grows"):
        fitted(frame, moderator=["there", "x"], scale="ratio")
    assert fitted(frame, control="place", scale="ratio").coefficients


def test_a_report_goes_without_subgroups_that_have_no_events(tmp_path):
    late = (pl.int_range(pl.len()).over("unit") > 20) & (pl.col("action") == 1)
    result = fitted(mrt(binary=True).with_columns(pl.col("reward") * ~late), scale="ratio")
    assert "No subgroups by time are shown" in text_of(page_of(result, tmp_path))


def test_the_headline_gives_the_test_of_moderation(tmp_path):
    page = page_of(fitted(mrt(units=200), moderator=["place", "x"]), tmp_path)
    assert text_of(re.search("<h1>.*</h1>", page)[0]).strip() == "The effect on 'reward' varies with 'x' (p < 0.001)."
    assert "no clear sign that the effect on 'reward' varies with 'place' (p = 0." in text_of(page)
    axes = [text_of(one).split() for one in re.findall(r'<div class="axis".*?</b>', page, re.DOTALL)]
    assert axes[:2] == [["gym", "home", "work", "place"], ["x"]]


def test_no_headline_claims_an_effect_if_one_action_loses_its_outcomes():
    frame = mrt(units=60)
    lossy = frame.with_columns(pl.when((pl.col("action") == 0) | (pl.col("reward") > 0)).then("reward"))
    log = ll.read_log(lossy, behavior="taken:p")
    results = [ll.effects(log), ll.effects(log, moderator="x")]
    results += [ll.evaluate(log, targets, depth=0) for targets in (BOTH, "always:1", [*BOTH, "uniform"])]
    for said in (" ".join(str(result).split()) for result in results):
        assert "One action loses more of its outcomes" in said
        assert not re.search("raises|varies with|earns|excludes 0", said)
    assert "raises 'reward'. This" in " ".join(str(fitted(frame)).split())


def test_the_immediate_contrast_is_the_effect_times_the_availability():
    log = ll.read_log(mrt(units=2000), behavior="treat:treat")
    result, pair = ll.effects(log), ll.evaluate(log, BOTH, method="lagged").contrasts[0]
    assert pair.immediate.value == pytest.approx(0.8 * result["intercept"].value, abs=0.01)
    assert "unavailable rows as having no effect" in " ".join(str(result).split())


def test_a_phone_shows_all_of_each_chart(browse, tmp_path):
    """The page allows no scripts, so a frame around it measures it."""
    fitted(mrt(), moderator=["x", "place"]).save_report(tmp_path / "effects.html")
    ll.evaluate(read(trial()), BOTH, method="lagged").save_report(tmp_path / "values.html")
    widths = "[...this.contentDocument.querySelectorAll('svg')].map(one => one.getBoundingClientRect().right)"
    frame = f'<iframe src="{{}}.html" width="390" onload="this.title = Math.max(...{widths})"></iframe>'
    (tmp_path / "phone.html").write_text(frame.format("effects") + frame.format("values"))
    assert [300 < float(one) <= 390 for one in re.findall(r'title="(.*?)"', browse("phone.html")[0])] == [True] * 2


@pytest.mark.parametrize("scale", ["difference", "ratio"])
def test_a_log_on_disk_gives_the_same_result(tmp_path, on_disk, scale):
    frame, options = mrt(actions=3, units=40, binary=True), {"moderator": ["x", "place"], "scale": scale, "lag": 1}
    expected = fitted(frame, **options).to_dict()
    on_disk(100)
    frame.write_parquet(tmp_path / "log.parquet")
    same_numbers(fitted(tmp_path / "log.parquet", **options).to_dict(), expected)


HOSTILE = ["=1+1", r"\input{/etc/passwd} 100% & $x_1$ #~^", "<b>a|b</b> [c](d) *e*", "Zürich"]


def hostile():
    frame = mrt(units=30).with_columns(pl.Series("=site_", np.random.default_rng(0).choice(HOSTILE, 900)))
    log = ll.read_log(frame, behavior="taken:p")
    return ll.effects(log, moderator="=site_"), ll.evaluate(
        log, {"[a] <1": "always:1", "b": "always:0"}, by="=site_", depth=0
    )


def test_tables_keep_the_users_text_as_text(tmp_path):
    for result in hostile():
        for ending in ("csv", "md", "tex"):
            result.save_table(tmp_path / f"table.{ending}")
        saved, frame = pl.read_csv(tmp_path / "table.csv"), result.to_frame()
        assert saved["value"].to_list() == frame["value"].to_list()
        assert not any(str(cell).startswith("=") for row in saved.rows() for cell in row)
        lines = (tmp_path / "table.md").read_text().split("\n\n")[0].splitlines()
        assert len(lines) == len(frame) + 2
        assert len({len(re.findall(r"(?<!\\)\|", line)) for line in lines}) == 1
        assert not re.search(r"(?<!\\)[<\[*]", "".join(lines))
        assert r"\textbackslash{}input\{/etc/passwd\} 100\% \& \$x\_1\$" in (tmp_path / "table.tex").read_text()
    assert "group-varies (warning)" in saved["findings"][0]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="LaTeX is not installed")
def test_the_latex_compiles(tmp_path):
    frame = mrt(units=40, actions=3, binary=True).rename({"place": "the place of the decision"})
    results = [*hostile(), fitted(frame, moderator=["the place of the decision", "x"], scale="ratio")]
    for number, result in enumerate(results):
        result.save_table(tmp_path / f"t{number}.tex")
    body = r"\input{t0}\input{t1}\input{t2}"
    (tmp_path / "paper.tex").write_text(rf"\documentclass{{article}}\begin{{document}}{body}\end{{document}}")
    done = subprocess.run(["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, capture_output=True, check=False)
    assert done.returncode == 0, done.stdout
    assert b"Overfull" not in done.stdout


def test_a_table_for_a_paper_says_what_it_compares(tmp_path):
    log = ll.read_log(mrt(binary=True).rename({"action": "send"}), action="send", behavior="taken:p")
    ll.effects(log, control="z").save_table(tmp_path / "primary.md")
    ll.effects(log, moderator=["place", "x"], scale="ratio").save_table(tmp_path / "ratio.tex")
    primary, ratio = ((tmp_path / name).read_text(encoding="utf-8") for name in ("primary.md", "ratio.tex"))
    for phrase in ("| send: 1 vs 0 |", "(WCLS), adjusted for 'z'", "reference action is '0'", "17 degrees"):
        assert phrase in primary
    for phrase in ("`send' on `reward'", "at place = gym, x = 0", "place: work vs gym", "EMEE", "ratio of ratios"):
        assert phrase in ratio
    assert "intercept" not in primary + ratio


def test_a_frame_has_every_answer():
    result = ll.evaluate(read(trial()), BOTH, by="state", depth=0)
    frame, pair = result.to_frame(), result.groups[2].contrasts[0]
    assert frame.row(-1)[:9] == (
        "2",
        "always:1 minus always:0",
        "contrast",
        pair.value,
        pair.se,
        pair.df,
        *pair.interval(),
        pair.p_value,
    )
    assert (len(frame), len(result.groups[0].to_frame())) == (12, 3)


def test_the_report_shows_subgroups_time_and_methods(tmp_path):
    frame = mrt(units=60).with_columns(place=pl.col("place").replace("gym", "<script>gym"))
    result = fitted(frame, moderator=["x", "place"])
    page, home = page_of(result, tmp_path), fitted(frame, moderator="place", control="x")
    for phrase in ("The effect against x", "The effect over the study", "Journal of the American", result.methods):
        assert phrase in text_of(page)
    assert f"place: home {home['intercept'].value + home['place=home'].value:.2f}" in text_of(page)
    assert "<script" not in page
    assert "Mancl" not in page


def test_the_command_writes_its_table_and_report(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mrt().write_csv("trial.csv")
    command = ("effects", "trial.csv", "--behavior", "taken:p", "--control", "z", "factor(place)")
    done = cli(*command, "--table", "t.md", "--report", "r.html", "--json")
    assert done.json["coefficients"][0]["value"] == pytest.approx(
        fitted(mrt(), control=["z", "place"])["intercept"].value
    )
    assert "leadline effects trial.csv --behavior taken:p --control z" in (tmp_path / "r.html").read_text()
    for table, phrase in (("trial.csv", "trial.csv"), ("t.docx", ".csv, .md or .tex")):
        assert (done := cli(*command, "--table", table)).status == 2
        assert phrase in done.err


@pytest.mark.parametrize(
    ("steps", "treat", "effect", "share", "power", "curve", "units"),
    [
        (210, 0.4, 0.1, 0.5, 0.8, {}, 34),
        (30, 0.6, 0.1, 1, 0.9, {}, 148),
        (210, 0.6, 0.05, 0.8, 0.8, {}, 80),
        (210, 0.4, 0.1, 0.5, 0.8, {"days": 42, "peak_day": 29}, 42),
    ],
)
def test_the_participants_for_a_power(steps, treat, effect, share, power, curve, units):
    given = {"steps": steps, "behavior": f"treat:{treat}", "effect": effect, "availability": share, **curve}
    assert ll.plan(power=power, **given).units == units
    assert ll.plan(units=units - 1, **given).power < power <= ll.plan(units=units, **given).power


def test_a_linear_effect_has_the_noncentral_f_power():
    plan = ll.plan(units=30, effect=0.1, initial_effect=0.2, steps=60, days=20, behavior="uniform")
    centrality = 30 * 3 * 0.25 * np.square(np.linspace(0.2, 0, 20)).sum()
    assert plan.power == pytest.approx(stats.ncf.sf(stats.f.isf(0.05, 2, 25), 2, 25, centrality))


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        ({"power": 80}, "For 80%, give 0.8"),
        ({"units": 30}, "either"),
        ({"effect": 0}, "No trial has that power"),
        ({"effect": None}, "needs `effect`"),
        ({"behavior": None}, "needs `behavior`. Give the policy"),
        ({"steps": None}, "needs `steps`. Give the number"),
        ({"steps": None, "behavior": None}, "needs `steps` and `behavior`"),
        ({"days": 11}, "do not divide"),
        ({"peak_day": 2}, "No such curve"),
        ({"availability": 50}, "it is a share"),
        ({"behavior": "treat:p"}, "fixed probability"),
        ({"mixing_time": 2}, "plays no part"),
    ],
)
def test_a_bad_power_is_refused(options, phrase):
    with pytest.raises(ll.InputError, match=phrase):
        ll.plan(**{"power": 0.8, "effect": 0.1, "steps": 60, "behavior": "treat:0.5"} | options)


def test_a_pilot_plans_in_units_and_days():
    pilot = read(
        pl.DataFrame(trial()).with_columns(time=pl.datetime(2026, 1, 1) + pl.duration(hours=6 * pl.col("time")))
    )
    given = ll.plan(pilot, BOTH, units=90)
    assert (given.units, given.steps, given.days) == (90, 100, 25)
    assert given.contrasts[0].error == ll.plan(pilot, BOTH, rows=9000).contrasts[0].error
    assert "90 units with 100 decisions each over 25 days give about" in " ".join(str(given).split())
    wanted = ll.plan(pilot, BOTH, error=0.1, days=50)
    pair = wanted.contrasts[0]
    assert pair.units_range[0] < pair.units == pytest.approx(pair.rows / 200, abs=1)
    assert (wanted.steps, "far-from-pilot" in codes(wanted)) == (200, True)
    assert ll.plan(pilot, BOTH, error=0.5, steps=50_000).units == 1
    with pytest.raises(ll.InputError, match="no timestamps"):
        ll.plan(read(trial()), BOTH, units=90, days=7)
