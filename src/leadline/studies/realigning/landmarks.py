"""A landmark helps only where the policy goes, and a wrong shift decides where that is.

A look comes with chance p at each step, but tells two shifts apart only in the share q of the time that is spent where
they predict different labels. A wrong shift can park the policy at a false goal, where q is 0: a deadlock. Drawing
another shift cures that, and so does a prelude that walks to the landmarks first.
"""

import numpy as np
import polars as pl

from leadline.studies.design import Figure, Job, Panel, Section, Series, Tables, claim, grid
from leadline.studies.errors import TOLERANCE, excess, mismatch, slope, within
from leadline.studies.realigning.columns import curves_by, span
from leadline.studies.realigning.landmark_runs import HORIZON, RATE, cures, deadlocks, false_goals, preludes, rates

TITLE = "Landmarks where the policy seldom goes"
_FACTOR = 2.0  # 1/(pq) leaves out the walk from the start, and that visits come in runs.


def jobs(quick: bool) -> list[Job]:
    if quick:
        return [
            *grid(rates, rate=[0.1], distance=[0, 1, 2], episodes=100),
            *grid(false_goals, side=[6, 8], episodes=200),
            *grid(cures, world="maze:3x3", horizon=[200, 800], episodes=60),
            *grid(deadlocks, landmarks=8, layouts=4, episodes=50),
            *grid(preludes, world="maze:4x4", landmarks=4, layout=0, longest=160, episodes=60),
        ]
    layouts = list(range(8))
    return [
        *grid(rates, rate=[0.03, 0.06, 0.1], distance=[0, 1, 2, 3], episodes=400),
        *grid(false_goals, side=[6, 8, 12, 16], episodes=2000),
        *grid(cures, world="maze:3x3", horizon=[50, 100, 200, 400, 800, 1600, 3200], episodes=500),
        *grid(deadlocks, landmarks=[4, 10, 20, 40, 80], layouts=12, episodes=300),
        *grid(preludes, world="maze:4x4", landmarks=[4, 20], layout=layouts, longest=320, episodes=200),
        *grid(preludes, world="torus:16x16", landmarks=4, layout=layouts, longest=320, episodes=100),
    ]


def conclude(tables: Tables) -> list[Section]:
    return [
        _rates(tables["rates"], tables["false_goals"]),
        _deadlock(tables["cures"], tables["deadlocks"]),
        _preludes(tables["preludes"]),
    ]


def _rates(table: pl.DataFrame, goals: pl.DataFrame) -> Section:
    table = table.with_columns(
        label=pl.format("landmark at distance {}", "distance"), informative=pl.col("rate") * pl.col("separating_share")
    )
    time, error, informative = table["mean_lock_time"], table["mean_lock_time_se"], table["informative"]
    by_rate, by_informative = time * table["rate"], time * informative
    power, power_se = slope(informative, time, error)
    miss = mismatch(time, table["exact"], error)
    needed, shifts = goals["mean_lock_time"], goals["shifts"]
    closed, oracle = needed / goals["in_closed_loop"], needed / goals["by_oracle"]
    rate, informative = table["rate"].unique().sort(), informative.sort()
    panels = [
        Panel(
            "Against the rate of looks",
            "rate of looks p",
            "mean lock time, steps",
            [
                *curves_by(table, "label", "rate", "mean_lock_time", joined=False),
                Series("1/p", rate, 1 / rate, kind="bound"),
            ],
            "xy",
        ),
        Panel(
            "Against the informative rate",
            "informative rate pq",
            "mean lock time, steps",
            [
                *curves_by(table, "label", "informative", "mean_lock_time", joined=False),
                Series("1/(pq), in closed loop", informative, 1 / informative, kind="predicted"),
            ],
            "xy",
        ),
        Panel(
            "The goal is the only landmark",
            "shifts",
            "mean lock time, steps",
            [
                Series(f"only the goal, p = {RATE}", shifts, needed, goals["mean_lock_time_se"], "points"),
                Series("1/(pq), in closed loop", shifts, goals["in_closed_loop"], kind="predicted"),
                Series("1/(pq), from the oracle's visits", shifts, goals["by_oracle"], kind="predicted"),
            ],
            "xy",
        ),
    ]
    caption = (
        f"Left and middle: two shifts on a slippery torus, with one landmark {span(table['distance'], 'd')} cells from "
        "the goal; q is the share of time in cells that tell them apart. Right: every shift of a torus. The rule is "
        "to act on the lowest shift left."
    )
    claims = [
        claim(
            f"The lock time follows the informative rate: it is 1/(pq) within a factor of {_FACTOR:g}, q being the "
            "share of time in cells that tell the shifts apart.",
            f"It is {span(by_informative)} times 1/(pq), against {span(by_rate, '.0f')} times 1/p.",
            by_informative.is_between(1 / _FACTOR, _FACTOR).all(),
        ),
        claim(
            "The lock time falls with the first power of pq, within 0.15.",
            f"The power is {power:.2f} ± {power_se:.2f}.",
            within(power, -1, 0.15, power_se),
        ),
        claim(
            "The audit's exact chain predicts the lock time.",
            f"The largest miss is {miss:.1f} standard errors ({TOLERANCE:g} are allowed).",
            miss <= TOLERANCE,
        ),
        claim(
            "The informative rate must be taken in closed loop: the oracle's visits miss by more than that factor.",
            f"With {shifts[-1]} shifts a lock takes {needed[-1]:.0f} steps. The oracle's visits predict "
            f"{goals['by_oracle'][-1]:.1f}, and one look at each false goal {goals['in_closed_loop'][-1]:.0f}.",
            closed.is_between(1 / _FACTOR, _FACTOR).all() and (oracle > _FACTOR).all(),
        ),
    ]
    return Section(Figure("rates", caption, panels), claims)


def _deadlock(table: pl.DataFrame, layouts: pl.DataFrame) -> Section:
    plain = table.filter(rule="lowest")
    last = table.filter(pl.col("horizon") == pl.col("horizon").max())
    stuck, cured = last.row(0, named=True), last.filter(pl.col("rule") != "lowest")
    miss = mismatch(plain["lock_rate"], plain["exact"], plain["lock_rate_se"])
    clean, warned = layouts.filter(deadlock_share=0), layouts.filter(pl.col("deadlock_share") > 0)
    exact = Series("lowest", plain["horizon"], plain["exact"], kind="predicted")
    panels = [
        Panel(
            "Locks",
            "horizon, steps",
            "share of episodes that lock",
            [*curves_by(table, "rule", "horizon", "lock_rate"), exact],
            "x",
        ),
        Panel("Regret", "horizon, steps", "regret", curves_by(table, "rule", "horizon", "regret"), "xy"),
        Panel(
            "The audit's warning",
            "share of pairs with a deadlock",
            "share of episodes that end stuck",
            [Series("lowest", layouts["deadlock_share"], layouts["stuck"], layouts["stuck_se"], "points")],
        ),
    ]
    caption = (
        f"Left and middle: {stuck['world']} with four landmarks beside the goal, under each rule for acting. "
        f"Right: {len(layouts)} random layouts of {span(layouts['landmarks'], 'd')} landmarks. p = {RATE}."
    )
    claims = [
        claim(
            "Plain elimination deadlocks: most episodes never lock, just as the audit's exact chain says.",
            f"In {stuck['horizon']:,} steps {stuck['lock_rate']:.1%} lock, against {stuck['exact']:.1%}. The largest "
            f"miss is {miss:.1f} standard errors.",
            miss <= TOLERANCE and stuck["lock_rate"] < 0.5,
        ),
        claim(
            "Drawing another shift, or seeking, cures it: over 95% lock, and the regret falls by more than half.",
            f"In {stuck['horizon']:,} steps {span(cured['lock_rate'], '.1%')} lock. The regret is "
            + ", ".join(f"{regret:,.0f} for {rule}" for rule, regret in last["rule", "regret"].rows())
            + ".",
            (cured["lock_rate"] > 0.95).all() and (cured["regret"] < stuck["regret"] / 2).all(),
        ),
        claim(
            "Where the audit finds no deadlock, no episode ends stuck.",
            f"Some end stuck in {(clean['stuck'] > 0).sum()} of the {len(clean)} layouts without a deadlock, and in "
            f"{(warned['stuck'] > 0).sum()} of the {len(warned)} with one.",
            (clean["stuck"] == 0).all() if len(clean) else None,
        ),
    ]
    return Section(Figure("deadlock", caption, panels), claims)


def _preludes(runs: pl.DataFrame) -> Section:
    """The errors are those of the episodes, for these layouts."""
    table = (
        runs.with_columns(label=pl.format("{}, {} landmarks", "world", "landmarks"))
        .group_by("label", "length", maintain_order=True)
        .agg(pl.col("regret", "bound", "seek").mean(), (pl.col("^.*_se$") ** 2).sum().sqrt() / pl.len())
    )
    over = excess(table["regret"], table["bound"], np.hypot(table["regret_se"], table["bound_se"]))
    steps = table.with_columns(pl.col("regret", "regret_se").shift().over("label").name.prefix("last_")).drop_nulls()
    rise = excess(steps["regret"], steps["last_regret"], np.hypot(steps["regret_se"], steps["last_regret_se"]))
    panels, falls, gains = [], [], []
    for (label,), own in table.group_by("label", maintain_order=True):
        length, regret, error = own["length"], own["regret"], own["regret_se"]
        curves = [
            Series("a prelude, then auto", length, regret, error),
            Series("bound: seek, plus (H − L) · P(not locked by L)", length, own["bound"], kind="bound"),
            Series("seek", length, own["seek"], kind="predicted"),
        ]
        panels.append(Panel(label, "length of the prelude L, steps", "regret", curves, "y"))
        falls.append(f"{regret[0]:.0f} to {regret[-1]:.0f} ({label})")
        gains.append(excess(regret[0], regret[-1], np.hypot(error[0], error[-1])))
    claims = [
        claim(
            "A prelude lowers the regret, and a longer one never raises it, since it ends at the lock.",
            f"From no prelude to the longest, the regret goes from {', '.join(falls)}.",
            min(gains) > TOLERANCE >= rise,
        ),
        claim(
            "A prelude of L steps loses at most (H − L) · P(seeking takes more than L) beyond what seeking loses.",
            f"The regret is {span(table['regret'] / table['bound'])} of this bound, and at most {max(over, 0):.1f} "
            "standard errors above it.",
            over <= TOLERANCE,
        ),
    ]
    caption = f"Means over {runs['layout'].n_unique()} random layouts, with H = {HORIZON} and p = {RATE}."
    return Section(Figure("preludes", caption, panels), claims)
