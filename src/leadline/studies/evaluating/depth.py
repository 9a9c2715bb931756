"""A deeper window has less bias and more variance.

The plain window estimate is measured at each depth, on single trajectories. Linear algebra on the model gives the
prediction. The bounds know only the model's mixing time, action overlap and occupancy.
"""

import math

import numpy as np
import polars as pl

from leadline import theory
from leadline.evaluation.inference.calibration import Constants
from leadline.studies.design import Figure, Job, Panel, Row, Section, Tables, claim, curves, grid
from leadline.studies.errors import TOLERANCE, excess, mean_and_error, mismatch
from leadline.studies.evaluating.exact import bias_and_variance
from leadline.studies.evaluating.trials import Trials

TITLE = "Bias and variance against depth"
_DEEPEST = 8


def jobs(quick: bool) -> list[Job]:
    models = ["fatigue", "marketplace", "random-a"]
    return grid(errors, model=models[:1] if quick else models, rows=20_000, draws=30 if quick else 600)


def errors(rng: np.random.Generator, model: str, rows: int, draws: int) -> list[Row]:
    trials = Trials(model)
    results = (trials.evaluate(trials.draw(rows, rng), method="window", depth=_DEEPEST) for _ in range(draws))
    plain = np.array([[row.plain for row in result.by_depth[: _DEEPEST + 1]] for result in results], np.float64)
    constants = trials.constants
    bias_bounds = Constants(constants["mixing_time"], constants["occupancy"], (-1, 1)).bias_bound(_DEEPEST + 1)
    table = []
    for depth, misses in enumerate(plain.T - trials.truth.value):
        bias, variance = bias_and_variance(model, rows, depth)
        bound = theory.mse_upper_bound(rows, depth=depth, **constants)
        table.append(
            {
                "depth": depth,
                **mean_and_error("bias", misses),
                **mean_and_error("variance", (misses - misses.mean()) ** 2 * draws / (draws - 1)),
                **mean_and_error("mse", misses**2),
                "bias_exact": bias,
                "variance_exact": variance,
                "mse_exact": bias**2 + variance,
                "bias_bound": bias_bounds[depth],
                "variance_bound": bound - bias_bounds[depth] ** 2,
                "mse_bound": bound,
            }
        )
    return table


def conclude(tables: Tables) -> list[Section]:
    table = tables["errors"]
    sizes = table.with_columns(pl.col("bias", "bias_exact").abs())
    panels = [
        Panel(
            title,
            "depth",
            label,
            curves(sizes, "model", "depth", part, predicted=f"{part}_exact", bounds=[f"{part}_bound"]),
            "y",
        )
        for part, title, label in (
            ("bias", "Bias", "size of the bias"),
            ("variance", "Variance", "variance"),
            ("mse", "Mean squared error", "MSE"),
        )
    ]
    draws = table["draws"][0]
    bias_miss = mismatch(table["bias"], table["bias_exact"], table["bias_se"])
    # A variance is judged by its logarithm, whose error does not depend on how the draws happened to fall.
    variance_miss = mismatch((table["variance"] / table["variance_exact"]).log(), 0, math.sqrt(2 / (draws - 1)))
    over = max(excess(sizes[part], sizes[f"{part}_bound"], sizes[f"{part}_se"]) for part in ("bias", "mse"))
    shares = (table["mse"] / table["mse_bound"]).to_numpy()
    best = table.filter(pl.col("mse") == pl.col("mse").min().over("model"))
    return [
        Section(
            Figure("errors", f"{draws} logs of {table['rows'][0]:,} rows from each model.", panels),
            [
                claim(
                    "At every depth, bias and variance are those that linear algebra predicts.",
                    f"The largest miss is {bias_miss:.1f} standard errors for a bias, and {variance_miss:.1f} for a "
                    f"variance ({TOLERANCE:g} are allowed).",
                    max(bias_miss, variance_miss) <= TOLERANCE,
                ),
                claim(
                    "At every depth, the bias and the MSE are under their bounds.",
                    f"The MSE is {shares.min():.2g} to {shares.max():.2g} of its bound.",
                    over <= TOLERANCE,
                ),
                claim(
                    "The least error lies between depth 0 and the deepest window.",
                    "It is at depth "
                    + ", ".join(f"{at} for {name}" for name, at in best["model", "depth"].rows())
                    + ".",
                    best["depth"].is_between(1, _DEEPEST - 1).all(),
                ),
            ],
        )
    ]
