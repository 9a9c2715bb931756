"""The results outlast plain offsets, certain moves and exact symmetry.

Mirrors and gains replace the offset, and moves slip. Then the symmetry is broken in two ways. In the first the filter
knows of it, and learns the shift from the dynamics alone. In the second it does not: the shift is an offset in a
learned embedding of the maze, which moves one tile only roughly onto another.
"""

import numpy as np
import polars as pl

from leadline.studies.design import Figure, Job, Panel, Section, Series, Tables, claim, grid
from leadline.studies.errors import TOLERANCE, excess, mismatch, slope, within
from leadline.studies.realigning import embedded_maze
from leadline.studies.realigning.columns import curves_by, means_by, span
from leadline.studies.realigning.embedded_maze import embedded
from leadline.studies.realigning.richer_runs import (
    DELTA,
    FIX_NOISE,
    RATE,
    USUAL_SLIP,
    asymmetries,
    flips,
    gains,
    slips,
    wald_time,
)

TITLE = "Gains, slips and approximate symmetry"
_TIME = "mean lock time, steps"


def jobs(quick: bool) -> list[Job]:
    if quick:
        return [
            *grid(flips, commands=["sensor", "world"], axes=[1, 2], episodes=100),
            *grid(gains, fixes=16, batch=0, episodes=6),
            *grid(slips, world="torus:4x4", slip=[0.0, 0.4], episodes=200),
            *grid(asymmetries, asymmetry=[0.0, 0.08, 0.12], horizon=400, episodes=40),
            *grid(embedded, offline=[0, 4000], batch=0, episodes=4),
        ]
    return [
        *grid(flips, commands=["sensor", "world"], axes=[1, 2, 3, 4], episodes=2000),
        *grid(gains, fixes=64, batch=list(range(6)), episodes=25),
        *grid(slips, world="torus:8x8", slip=[0.0, 0.2, 0.4, 0.6], episodes=2000),
        *grid(asymmetries, asymmetry=0.0, horizon=6000, episodes=200),
        *grid(asymmetries, asymmetry=[0.03, 0.05, 0.08, 0.12], horizon=6000, episodes=500),
        *grid(embedded, offline=[0, 4000, 5500, 8000, 16_000], batch=[0, 1, 2], episodes=60),
    ]


def conclude(tables: Tables) -> list[Section]:
    return [
        _gains(tables["flips"], tables["gains"]),
        _slips(tables["slips"]),
        _asymmetries(tables["asymmetries"]),
        _embedded(tables["embedded"]),
    ]


def _gains(mirrors: pl.DataFrame, rows: pl.DataFrame) -> Section:
    mirrors = mirrors.with_columns(label=pl.format("flips, commands in the {}'s frame", "commands"))
    sensor, world = mirrors.filter(commands="sensor"), mirrors.filter(commands="world")
    misses = [mismatch(own["mean_lock_time"], own["predicted"], own["mean_lock_time_se"]) for own in (sensor, world)]
    table = means_by(rows, "method", "count")
    full, plain = table.filter(method="gains and offset"), table.filter(method="offset alone")
    count = full["count"]
    line = FIX_NOISE**2 * (1 / count + (1 + 1 / count) / (count - 3))
    miss = mismatch(full["square"], line, np.maximum(full["square_se"], line / (2 * full["draws"]).sqrt()))
    errors = [*curves_by(table, "method", "count", "square"), Series("gains and offset", count, line, kind="predicted")]
    panels = [
        Panel(
            "Sign flips",
            "axes d",
            _TIME,
            curves_by(mirrors, "label", "axes", "mean_lock_time", predicted="predicted"),
            "y",
        ),
        Panel("Gains of either sign", "fixes n", "MSE of the corrected state, per axis", errors, "xy"),
    ]
    claims = [
        claim(
            "If commands are mirrored with the sensor, moves tell nothing, and coordinates lock in "
            "d (1 + … + 1/d)/p − 1 steps.",
            f"Without anchors {span(sensor['locks_without_anchors'], '.0%')} lock. With them the largest miss is "
            f"{misses[0]:.1f} standard errors.",
            misses[0] <= TOLERANCE and (sensor["locks_without_anchors"] == 0).all(),
        ),
        claim(
            "If commands act in the world's frame, one move along each axis reveals the flips, with no anchor.",
            f"A random walk locks in {span(world['mean_lock_time'], '.1f')} steps. The largest miss against the "
            f"coupon collector's time is {misses[1]:.1f} standard errors.",
            misses[1] <= TOLERANCE,
        ),
        claim(
            "Under gains of unknown size and sign, the MSE is a least-squares line's, about 2σ²/n on each axis.",
            f"The MSE is {span(full['square'] / line)} times the line's. A model of the offset alone leaves "
            f"{plain['square'][-1]:.2g} against {full['square'][-1]:.2g}, and warns in "
            f"{plain['alarm'][-1]:.0%} of episodes.",
            miss <= TOLERANCE,
        ),
    ]
    caption = (
        f"Left: a random walk on a mirrored torus; in the sensor's frame it gets coordinates at the rate {RATE}. "
        f"Right: {full['draws'][0]} episodes with gains of size 0.5 to 2, and fixes of noise σ = {FIX_NOISE}."
    )
    return Section(Figure("gains", caption, panels), claims)


def _slips(table: pl.DataFrame) -> Section:
    table = table.with_columns(wait=1 / RATE - 1)
    late = mismatch(table["mean_lock_time"], table["wait"], table["mean_lock_time_se"])
    miss = mismatch(table["regret"], table["predicted"], table["regret_se"])
    panels = [
        Panel("Lock time", "slip", _TIME, curves_by(table, "world", "slip", "mean_lock_time", predicted="wait")),
        Panel("Regret", "slip", "regret", curves_by(table, "world", "slip", "regret", predicted="predicted")),
    ]
    claims = [
        claim(
            "Uniform slips keep the symmetry: transitions never lock, and a probe takes 1/p − 1 steps.",
            f"Without anchors {span(table['locks_without_anchors'], '.0%')} lock. With them it takes "
            f"{span(table['mean_lock_time'], '.1f')} steps, against {table['wait'][0]:g}.",
            late <= TOLERANCE and (table["locks_without_anchors"] == 0).all(),
        ),
        claim(
            "With slips the regret is (ρ − 1/|S|)(1 − p)/p, ρ being the oracle's long-run reward per step.",
            f"It is {span(table['regret'], '.1f')}. The largest miss is {miss:.1f} standard errors.",
            miss <= TOLERANCE,
        ),
    ]
    caption = f"Exact probes at the rate {RATE}. The slip is the chance that a step takes a random action."
    return Section(Figure("slips", caption, panels), claims)


def _asymmetries(table: pl.DataFrame) -> Section:
    exact, broken = table.row(0, named=True), table.filter(pl.col("asymmetry") > 0)
    size, time, error = broken["asymmetry"], broken["mean_lock_time"], broken["mean_lock_time_se"]
    wald, (power, power_se) = pl.Series(map(wald_time, size)), slope(size, time, error)
    farthest = int(np.argmax((time / wald - 1).abs()))
    false_locks = excess(broken["false_lock_rate"], DELTA, broken["false_lock_rate_se"])
    label, every = "transitions alone", table["asymmetry"]
    times = [Series(label, size, time, error, "points"), Series(label, size, wald, kind="predicted")]
    wrong = [
        Series(label, size, broken["false_lock_rate"], broken["false_lock_rate_se"]),
        Series(label, size, np.full(len(size), DELTA), kind="bound"),
    ]
    regrets = [
        Series(label, every, table["regret"], table["regret_se"]),
        Series("uncorrected", every, table["uncorrected_regret"], kind="curve"),
    ]
    panels = [
        Panel("Lock time", "asymmetry ε", _TIME, times, "xy"),
        Panel("False locks", "asymmetry ε", "share of episodes", wrong, "x"),
        Panel("Regret", "asymmetry ε", f"regret in {exact['horizon']:,} steps", regrets, "y"),
    ]
    claims = [
        claim(
            "Under exact symmetry the dynamics never lock, and under any asymmetry they do, as the audit says.",
            f"At ε = 0 the ambiguity is {exact['ambiguity']}, and {exact['lock_rate']:.0%} lock. Above it the "
            f"ambiguity is {span(broken['ambiguity'], 'd')}, and {span(broken['lock_rate'], '.0%')} lock.",
            (exact["ambiguity"], exact["lock_rate"]) == (2, 0)
            and (broken["ambiguity"] == 1).all()
            and (broken["lock_rate"] > 0.95).all(),
        ),
        claim(
            "The passage is gradual: within 20% a lock takes Wald's time, about log(2/δ)/KL, which grows as 1/ε².",
            f"It takes {span(time / wald)} times that, and goes as ε to the power {power:.2f} ± {power_se:.2f}.",
            within((time / wald)[farthest], 1, 0.2, (error / wald)[farthest]),
        ),
        claim(
            "However faint the asymmetry, a false lock has a chance of at most δ.",
            f"{span(broken['false_lock_rate'], '.1%')} of the episodes lock falsely, with δ = {DELTA:.0%}.",
            false_locks <= TOLERANCE,
        ),
    ]
    caption = f"Two shifts and no anchors, on a torus whose slip is {USUAL_SLIP} ± ε in a chequered pattern."
    return Section(Figure("asymmetry", caption, panels), claims)


def _embedded(rows: pl.DataFrame) -> Section:
    table = means_by(rows, "method", "offline").sort("method", "misplaced")
    hard, soft = table.filter(method="elimination"), table.filter(method="weights")
    exact, rough = hard.filter(offline=0), hard.filter(pl.col("offline") > 0)
    wait, share = 3 / embedded_maze.RATE - 1, soft["misplaced"]
    across = "share of cells that are misplaced"
    regrets = [
        *curves_by(table, "method", "misplaced", "regret"),
        Series("the exact maze's lock time, 3/p − 1", share, np.full(len(share), wait), kind="bound"),
    ]
    panels = [
        Panel("Right at the end", across, "share of episodes", curves_by(table, "method", "misplaced", "right")),
        Panel(
            "Ever contradicted", across, "share of episodes", curves_by(table, "method", "misplaced", "contradicted")
        ),
        Panel("Regret", across, "regret against knowing the shift", regrets),
    ]
    claims = [
        claim(
            "Elimination is never contradicted in the exact maze, but is in a learned embedding.",
            f"It is in {exact['contradicted'][0]:.0%} of the episodes there, and in "
            f"{span(rough['contradicted'], '.0%')} when {span(rough['misplaced'], '.1%')} of the cells are misplaced.",
            exact["contradicted"][0] == 0 and (rough["contradicted"] > 0).any(),
        ),
        claim(
            "Weights that allow for an error of one cell cope: they end on the true tile in 95% of episodes.",
            f"They do in {span(soft['right'], '.0%')}, and are contradicted in {span(soft['contradicted'], '.0%')}. "
            f"Elimination ends on it in {span(hard['right'], '.0%')}.",
            excess(0.95, soft["right"], np.sqrt(0.95 * 0.05 / soft["draws"].to_numpy())) <= TOLERANCE,
        ),
        claim(
            "Against knowing the shift, the weights lose no more than the steps that a lock takes in the exact maze.",
            f"They lose {span(soft['regret'], '.1f')}, against {wait:g}. Misplaced cells mislead the policy even "
            f"with the shift known: its return then goes from {soft['known'][0]:.0f} to {soft['known'][-1]:.0f}.",
            excess(soft["regret"], wait, soft["regret_se"]) <= TOLERANCE,
        ),
    ]
    caption = (
        f"The maze with a slip of {embedded_maze.SLIP}, and exact coordinates at the rate p = {embedded_maze.RATE}. "
        f"Each of {soft['draws'][0]} episodes has its own embedding, from {span(rough['offline'], ',d')} random steps; "
        "with fewer, the offset takes more cells to another than their exact image. The point at 0 is the exact maze."
    )
    return Section(Figure("embedded", caption, panels), claims)
