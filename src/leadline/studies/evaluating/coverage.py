"""Without declared constants no interval is valid for every model. How often does each one cover, and how wide is it?

The trap is to choose the depth for the least error, by Lepski's rule, and then to print ± 1.96 standard errors. The
bias that is left is as large as the error by design. leadline never prints that interval; it is measured here as a
warning.
"""

import math
from collections.abc import Iterable

import numpy as np
import polars as pl

from leadline.studies.design import Figure, Job, Panel, Row, Section, Series, Tables, claim, curves, grid
from leadline.studies.errors import TOLERANCE, mean_and_error, share_and_error
from leadline.studies.evaluating.trials import Trials

TITLE = "Coverage of each interval"
_LEVEL, _FEWEST_DRAWS = 0.95, 50
_TRAP = "Lepski ± 1.96 se"
_OFFERED = {
    "bias-aware": "The bias-aware interval, given the true constants,",
    "deep-window": "Method window's interval",
    "model-based": "Method auto's interval",
    "Lepski, stretched": "The interval that leadline gives with Lepski's estimate",
}


def jobs(quick: bool) -> list[Job]:
    if quick:
        return grid(intervals, model="fatigue", rows=2000, part=0, draws=6)
    models = ["fatigue", "marketplace", "random-a", "random-b", "random-c", "depth-sign"]
    return grid(intervals, model=models, rows=10_000, part=list(range(5)), draws=20)


def intervals(rng: np.random.Generator, model: str, rows: int, part: int, draws: int) -> list[Row]:
    trials, table = Trials(model), []
    for draw in range(part * draws, (part + 1) * draws):
        log = trials.draw(rows, rng)
        window = trials.evaluate(log, method="window").targets[0]
        found: dict[str, Iterable[float]] = {
            "bias-aware": trials.evaluate(log, method="window", reward_range=(-1, 1), **trials.constants).interval(),
            "deep-window": window.interval(),
            "model-based": trials.evaluate(log).interval(),
        }
        if lepski := window.lepski:
            half = 1.96 * (window.by_depth[lepski.depth].se or 0)
            found |= {"Lepski, stretched": lepski.interval, _TRAP: (lepski.value - half, lepski.value + half)}
        table += [
            {"draw": draw, "interval": name, "low": low, "high": high, "value": trials.truth.value}
            for name, (low, high) in found.items()
        ]
    return table


def conclude(tables: Tables) -> list[Section]:
    summary = pl.DataFrame(
        {"model": model, "interval": name, "draws": len(own)}
        | share_and_error("coverage", (own["low"] <= own["value"]) & (own["value"] <= own["high"]))
        | mean_and_error("width", own["high"] - own["low"])
        for (model, name), own in tables["intervals"].group_by("model", "interval", maintain_order=True)
    )
    models = summary["model"].unique(maintain_order=True)
    nominal = Series("95%", models, [_LEVEL] * len(models), kind="predicted")
    panels = [
        Panel("Coverage", "model", "share that covers", [*curves(summary, "interval", "model", "coverage"), nominal]),
        Panel("Width", "model", "mean width", curves(summary, "interval", "model", "width"), "y"),
    ]
    draws = summary["draws"][0]
    least = _LEVEL - TOLERANCE * math.sqrt(_LEVEL * (1 - _LEVEL) / draws)

    def judged(name: str) -> tuple[str, bool | None]:
        covered, width = summary.filter(interval=name)["coverage", "width"].to_numpy().T
        measured = (
            f"It covers {covered.min():.0%} to {covered.max():.0%}, and {covered.mean():.1%} on average, at a mean "
            f"width of {width.mean():.2f}. Chance explains down to {least:.0%} on one model."
        )
        return measured, covered.min() >= least if draws >= _FEWEST_DRAWS else None

    trap, trap_covers = judged(_TRAP)
    claims = [claim(f"{subject} covers 95% on each model.", *judged(name)) for name, subject in _OFFERED.items()]
    claims.append(
        claim(
            "Lepski's estimate ± 1.96 standard errors falls short of 95%.",
            trap,
            trap_covers if trap_covers is None else not trap_covers,
        )
    )
    caption = f"{draws} logs of {tables['intervals']['rows'][0]:,} rows from each model. Rewards lie between −1 and 1."
    return [Section(Figure("intervals", caption, panels), claims)]
