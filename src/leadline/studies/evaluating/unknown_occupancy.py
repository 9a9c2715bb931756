"""The calibrated depth needs the occupancy bound C, which users seldom know. What does it cost to do without?

The model is depth-and-sign with Q = 2. At C = 1 there is no bias, and depth 0 is best. Whether any rule can adapt to C
at no cost in the rate is open; these figures are for one model, not for the worst.
"""

from typing import Any

import numpy as np
import polars as pl

from leadline import theory
from leadline.studies.design import Figure, Job, Panel, Row, Section, Tables, claim, curves, grid
from leadline.studies.errors import mean_and_error, slope, within
from leadline.studies.evaluating.exact import bias_and_variance
from leadline.studies.evaluating.trials import FAST, Trials, sized

TITLE = "The price of not knowing C"
_KNOWS, _IGNORES, _LEPSKI = "knows C", "ignores C", "Lepski's rule"


def jobs(quick: bool) -> list[Job]:
    sizes = [round(10**power) for power in np.arange(3, 4.1 if quick else 6.1, 0.5)]
    return sized(grid(errors, **FAST, occupancy=[1.0, 2.0], rows=sizes), 10 if quick else 200)


def errors(rng: np.random.Generator, rows: int, draws: int, **constants: Any) -> list[Row]:
    trials = Trials(theory.depth_sign(2, **constants))
    declared = {_KNOWS: constants, _IGNORES: constants | {"occupancy": None}}
    values: dict[str, list[float]] = {_KNOWS: [], _IGNORES: [], _LEPSKI: []}
    for _ in range(draws):
        log = trials.draw(rows, rng)
        for name, known in declared.items():
            values[name].append(trials.calibrated(log, **known))
        lepski = trials.evaluate(log, method="window").targets[0].lepski
        values[_LEPSKI].append(lepski.value if lepski else 0.0)
    exact = {}
    for name, known in declared.items():
        bias, variance = bias_and_variance(trials.model, rows, theory.calibrated_depth(rows, **known))
        exact[name] = bias**2 + variance
    return [
        {"estimator": name, **mean_and_error("mse", (np.array(some) - trials.truth.value) ** 2)}
        | {"mse_exact": exact.get(name)}
        for name, some in values.items()
    ]


def conclude(tables: Tables) -> list[Section]:
    table, rate = tables["errors"], theory.minimax_rate(**FAST)
    panels = [
        Panel(f"C = {bound:g}", "rows, T", "MSE", curves(own, "estimator", "rows", "mse", predicted="mse_exact"), "xy")
        for (bound,), own in table.group_by("occupancy", maintain_order=True)
    ]

    def fitted(estimator: str) -> tuple[float, float]:
        return slope(*table.filter(estimator=estimator, occupancy=1.0)["rows", "mse", "mse_se"])

    def price(estimator: str, occupancy: float, against: str = _KNOWS) -> pl.Series:
        own = table.filter(occupancy=occupancy)
        return own.filter(estimator=estimator)["mse"] / own.filter(estimator=against)["mse"]

    (blind, blind_se), (adaptive, adaptive_se) = fitted(_IGNORES), fitted(_LEPSKI)
    constant = float(np.exp(np.log(price(_IGNORES, 2.0).to_numpy()).mean()))
    gain = [float(np.exp(np.log(price(_LEPSKI, bound, _IGNORES).to_numpy()).mean())) for bound in (1.0, 2.0)]
    return [
        Section(
            Figure("price", "The same logs, analysed with the true C, with no bound, and with no constants.", panels),
            [
                claim(
                    "At C = 1, ignoring C costs the rate: T^(−β) in place of 1/T.",
                    f"The slope is {blind:.2f} ± {blind_se:.2f}, against {-rate:.2f} (0.1 is allowed). On the longest "
                    f"log the MSE is {price(_IGNORES, 1.0)[-1]:,.0f} times as large.",
                    within(blind, -rate, 0.1, blind_se),
                ),
                claim(
                    "At C = 2, ignoring C costs at most one step of depth, which is the factor L.",
                    f"The MSE is {constant:.2f} times as large, as a geometric mean over the sizes, and L is 2.",
                    within(constant, 1, FAST["action_overlap"] - 1, constant * _error_of_ratio(table, 2.0)),
                ),
                claim(
                    "Lepski's rule, which is told nothing, errs less than the depth that ignores C.",
                    f"Its MSE is {gain[0]:.2f} times as large at C = 1, and {gain[1]:.2f} at C = 2.",
                    max(gain) < 1,
                ),
                claim(
                    "Lepski's rule regains the rate 1/T at C = 1.",
                    f"The slope is {adaptive:.2f} ± {adaptive_se:.2f}, against -1 (0.1 is allowed). On the longest "
                    f"log the MSE is {price(_LEPSKI, 1.0)[-1]:,.0f} times that of knowing C.",
                    within(adaptive, -1, 0.1, adaptive_se),
                ),
            ],
        )
    ]


def _error_of_ratio(table: pl.DataFrame, occupancy: float) -> float:
    """The relative error of the geometric mean of the two calibrated estimators' ratio."""
    own = table.filter(pl.col("estimator") != _LEPSKI, occupancy=occupancy)
    return float(np.linalg.norm(own["mse_se"] / own["mse"])) / (len(own) / 2)
