"""Switchbacks, A/B tests, totals, ratios, targets that look back and adaptive trials, beside pyfixest's regressions.

Each log of `design_logs.py` goes to the default method, with only its design and its estimand declared. The sound logs,
on which no check of the design should fire, are the eleven of `field_logs.py` and the eight built-in models. On the
ICU-Sepsis MDP, the clinicians' policy is compared with one that takes the best action one time in five.

The times are for reading and evaluating, as the best of three turns. The plain design is the same log with a draw in
each row, and the mean per row.
"""

import argparse
import multiprocessing
import os
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib.metadata import distribution

import numpy as np
import polars as pl
from design_logs import DESIGNS
from field_logs import CASES
from timing import best_times, machine, verdict
from trials import SIZES

import leadline as ll
from leadline.chains.catalog import BUILT_IN
from leadline.core.workers import thread_count

DESIGN_CHECKS = ("serial-actions", "informative-dropout", "frequency-mismatch", "shared-actions")
UNDECLARED = {"switchback": "serial-actions", "ab-by-event": "serial-actions", "dropout": "informative-dropout"}
PARTS = ("accuracy", "checks", "sepsis", "speed")


def peer(name: str, columns: dict) -> tuple[float, float]:
    """The estimate and the width of a regression that is given the right effects and burn-in, or of a t-test."""
    if name not in ("switchback", "ab-by-event"):
        return np.nan, np.nan
    import pandas as pd
    import pyfixest

    frame, minute = pl.DataFrame(columns), pl.col("time")
    if name == "switchback":
        cell = (pl.col("unit") * 24 + minute // 60 % 24) * 2 + (minute // 1440 % 7 >= 5)
        frame = frame.filter(minute % 60 >= 20).group_by("unit", "block")
        frame = frame.agg(pl.col("reward", "action").mean(), cell=cell.first())
        fit = pyfixest.feols(
            "reward ~ action | cell", pd.DataFrame(frame.to_dict(as_series=False)), vcov="hetero", fixef_rm="none"
        )
    else:
        fit = pyfixest.feols(
            "reward ~ action", pd.DataFrame(frame.group_by("unit").mean().to_dict(as_series=False)), vcov="iid"
        )
    return fit.coef()["action"], np.ptp(fit.confint().loc["action"].to_numpy())


def draw(name: str, seed: int) -> tuple[list[float], set[str]]:
    case = DESIGNS[name]
    columns = case.draw(seed)
    log = ll.read_log(columns, **{"behavior": "treat:0.5"} | case.reading)
    result = ll.evaluate(log, list(case.targets), **case.asking)
    pair, warnings = result.contrasts[0], {one.code for one in result.findings if one.severity != "note"}
    return [np.nan if pair.value is None else pair.value, *pair.interval(), *peer(name, columns)], warnings


def accuracy(pool: ProcessPoolExecutor, names: list[str], seeds: range) -> None:
    print("| Log | Truth | Coverage | Excludes 0 | Bias | RMSE | Median width | Warnings |\n|" + " --- |" * 8)
    beside = []
    for name in names:
        own = range(seeds.start, seeds.start + 10 * len(seeds)) if name == "ab-by-event" else seeds
        figures, codes = zip(*pool.map(draw, [name] * len(own), own, chunksize=5), strict=True)
        (value, low, high, other, width), truth = np.transpose(figures), DESIGNS[name].truth
        covered, rmse = (
            (low <= truth) & (truth <= high) & np.isfinite(high - low),
            np.sqrt(np.nanmean((value - truth) ** 2)),
        )
        said = Counter(code for one in codes for code in one).most_common()
        print(
            f"| {name} | {truth:.3g} | {covered.mean():.1%} | {np.mean(low * high > 0):.1%} | "
            f"{np.nanmean(value) - truth:.2g} | {rmse:.2g} | {np.median(high - low):.2g} | "
            f"{', '.join(f'`{code}` {times / len(own):.0%}' for code, times in said) or '-'} |",
            flush=True,
        )
        if name == "switchback":
            ratio = rmse / np.sqrt(np.mean((other - truth) ** 2))
            beside.append(f"{name}: RMSE over the regression's {ratio:.3f}, target 1.3: {verdict(ratio <= 1.3)}")
        elif name == "ab-by-event":
            ratio = np.mean((high - low) / width)
            beside.append(f"{name}: width over the t-test's {ratio:.3f}, target 1.05: {verdict(ratio <= 1.05)}")
    print(*beside, sep="\n")


def raised(name: str, seed: int) -> set[str]:
    if name in BUILT_IN:
        steps, units = SIZES.get(name, (10_000, 1))
        log = ll.read_log(ll.simulate(name, steps=steps, units=units, rng=seed), behavior="taken:probability")
    else:
        case = CASES.get(name) or DESIGNS[name]
        log = ll.read_log(case.draw(seed), behavior="treat:0.5", **getattr(case, "options", {}))
    return {one.code for one in log.findings}


def checks(pool: ProcessPoolExecutor, seeds: range) -> None:
    def shares(name: str) -> dict[str, float]:
        codes = list(pool.map(raised, [name] * len(seeds), seeds, chunksize=10))
        return {code: np.mean([code in one for one in codes]) for code in DESIGN_CHECKS}

    for name, code in UNDECLARED.items():
        share = shares(name)[code]
        print(f"{name}, undeclared: `{code}` in {share:.1%}, target 95%: {verdict(share >= 0.95)}", flush=True)
    sound = [shares(name) for name in (*CASES, *BUILT_IN)]
    for code in DESIGN_CHECKS:
        own = np.array([one[code] for one in sound])
        holds = verdict(own.mean() <= 0.01 and own.max() <= 0.03)
        print(f"`{code}` on {len(own)} sound logs: {own.mean():.2%} in all, {own.max():.1%} at most: {holds}")


def sepsis(patients: int, seeds: range) -> None:
    """The clinicians' policy, beside one that takes the best action one time in five, from a log of a third."""
    model = np.load(str(distribution("icu-sepsis").locate_file("icu_sepsis/envs/assets/dynamics.npz")))
    moves, start, expert, alive = model["tx_mat"][:713], model["d_0"][:713], model["expert_policy"][:713], slice(713)
    pay, values, running = (moves * model["r_mat"][alive]).sum(axis=2), np.zeros(713), moves.cumsum(axis=2)
    for _ in range(300):
        values = (by_action := pay + moves[:, :, alive] @ values).max(axis=1)
    best = np.eye(25)[by_action.argmax(axis=1)]
    policies = {"better": 0.2 * best + 0.8 * expert, "clinicians": expert}
    behavior = 0.1 * best + 0.7 * expert + 0.2 / 25
    for name, policy in policies.items():
        visits = np.linalg.solve(np.eye(713) - np.einsum("xa,xay->yx", policy, moves[:, :, alive]), start)
        total = visits @ (policy * pay).sum(axis=1)
        print(f"{name}: exact total {total:.4f}, and {total / visits.sum():.4f} per row")
    targets = {name: lambda columns, policy=policy: policy[columns["state"]] for name, policy in policies.items()}
    for seed in seeds:
        rng, rows = np.random.default_rng(seed), []
        unit, state = np.arange(patients), rng.choice(713, patients, p=start / start.sum())
        while len(unit):
            action = (behavior[state].cumsum(axis=1) < rng.random((len(unit), 1))).sum(axis=1).clip(max=24)
            after = (running[state, action] < rng.random((len(unit), 1))).sum(axis=1).clip(max=715)
            columns = {"unit": unit, "state": state, "action": action, "p": behavior[state, action]}
            rows.append(pl.DataFrame(columns | {"reward": model["r_mat"][state, action, after]}))
            unit, state = unit[after < 713], after[after < 713]
        log = ll.read_log(pl.concat(rows), behavior="taken:p")
        total, by_row = ll.evaluate(log, targets, estimand="total"), ll.evaluate(log, targets, depth=2)
        print(
            f"{patients:,} patients, {log.rows:,} rows: totals", *(f"{one.value:.4f}" for one in total.targets), end=""
        )
        for name, pair in (("difference", total.contrasts[0]), ("per row", by_row.contrasts[0])):
            print(f"; {name} {pair.value:+.4f} ({pair.interval().low:+.4f} to {pair.interval().high:+.4f})", end="")
        print(";", *(one.code for one in total.findings), flush=True)


def speed(rows: int) -> None:
    """Reading and evaluating one log, with each design, beside the same log with a draw in each row."""
    rng, index, both = np.random.default_rng(0), np.arange(rows), ["always:1", "always:0"]
    print(f"{machine()}. {rows:,} rows; the best of 3 turns.")
    for name, steps, block, asking in (
        ("switchback, blocks of 60", 100_000, 60, {}),
        ("switchback, blocks of 10", 100_000, 10, {}),
        ("A/B test, units of 20", 20, 20, {}),
        ("total, units of 50", 50, 1, {"estimand": "total"}),
        ("total by unit, units of 50", 50, 50, {"estimand": "total"}),
    ):
        columns = {"unit": index // steps, "time": index % steps, "block": index % steps // block}
        plain = columns | {"action": rng.integers(2, size=rows), "reward": rng.normal(size=rows)}
        held = plain | {"action": plain["action"][index - index % steps % block]}
        reading = {} if block == 1 else {"randomized_by": "block"}

        def run(columns: dict, reading: dict, asking: dict) -> object:
            return ll.evaluate(ll.read_log(columns, behavior="treat:0.5", **reading), both, **asking)

        times = best_times({"plain": partial(run, plain, {}, {}), "own": partial(run, held, reading, asking)}, 3)
        ratio = times["own"] / times["plain"]
        print(f"{name}: {times['own']:.2f} s, {ratio:.2f} of the plain design's, target 1.5: {verdict(ratio <= 1.5)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"only these of {', '.join(PARTS)}, or logs whose names begin so")
    parser.add_argument("--draws", type=int, default=200, help="ab-by-event gets ten times as many")
    parser.add_argument("--seed", type=int, default=0, help="the first draw's seed")
    arguments = parser.parse_args()
    parts, seeds = tuple(arguments.parts or PARTS), range(arguments.seed, arguments.seed + arguments.draws)
    if "speed" in parts:
        speed(10_000_000)
    if "sepsis" in parts:
        sepsis(100_000, seeds[:5])
    workers = thread_count()
    os.environ.update(NUMBA_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", POLARS_MAX_THREADS="1")
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        if names := [name for name in DESIGNS if "accuracy" in parts or name.startswith(parts)]:
            accuracy(pool, names, seeds)
        if "checks" in parts:
            checks(pool, seeds)


if __name__ == "__main__":
    main()
