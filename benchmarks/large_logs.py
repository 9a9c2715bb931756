"""`leadline evaluate` on logs that stay on disk, beside the time Polars needs just to read the same columns.

Each figure is a whole process, from its start to its end, and the best of a few turns. The files take about 2 GB.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from timing import machine, verdict

import leadline as ll

STEPS, DAYS, UNITS_AT_ONCE = 1000, 100, 5000
READ = "import polars as pl, sys; pl.read_parquet(sys.argv[1], columns=['unit', 'time', 'action', 'reward']); print(0)"
OPTIONS = ("--behavior", "treat:0.5", "--target", "always:1", "--method", "window", "--depth", "16", "--json")


class Run(NamedTuple):
    seconds: float
    gigabytes: float
    printed: Any


def write(folder: Path, rows: int) -> None:
    """One file sorted by unit and time, and the same rows in one file a day, sorted by time."""
    folder.mkdir()
    for first in range(0, rows // STEPS, UNITS_AT_ONCE):
        frame = ll.simulate("fatigue", steps=STEPS, units=min(UNITS_AT_ONCE, rows // STEPS - first), rng=first)
        frame.with_columns(pl.col("unit") + first).write_parquet(folder / f"part-{first:09}")
    pl.scan_parquet(folder / "part-*").sink_parquet(folder / "sorted.parquet")
    for part in folder.glob("part-*"):
        part.unlink()
    for start in range(0, DAYS, 10):
        days = pl.scan_parquet(folder / "sorted.parquet").with_columns(day=pl.col("time") * DAYS // STEPS)
        some = days.filter(pl.col("day").is_between(start, start + 9)).collect()
        for (day,), frame in some.partition_by("day", as_dict=True, include_key=False).items():
            frame.sort("time", maintain_order=True).write_parquet(folder / f"day-{day}.parquet")


def run(*arguments: object) -> Run:
    began = time.perf_counter()
    child = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.PIPE)
    printed = child.stdout.read()
    usage = os.wait4(child.pid, 0)[2]
    return Run(
        time.perf_counter() - began, usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6), json.loads(printed)
    )


def measure(folder: Path, turns: int) -> dict[str, Run]:
    commands = {
        "Polars reads": ("-c", READ, folder / "sorted.parquet"),
        "sorted": ("-m", "leadline", "evaluate", folder / "sorted.parquet", *OPTIONS),
        "by day": ("-m", "leadline", "evaluate", folder / "day-*", "--scratch", folder, *OPTIONS),
    }
    runs = [{name: run(*command) for name, command in commands.items()} for _ in range(turns)]
    return {name: min((turn[name] for turn in runs), key=lambda one: one.seconds) for name in commands}


def table(result: dict[str, Any]) -> np.ndarray:
    (target,) = result["targets"]
    return np.array(
        [target["value"], *target["interval"], *(cell for row in target["by_depth"] for cell in row.values())]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10**8)
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--write", type=Path, help="only write the files, into this new folder")
    arguments = parser.parse_args()
    if arguments.write:
        return write(arguments.write, arguments.rows)
    print(f"{machine()}\n| Rows | What | Seconds | Over Polars' read | Peak GB |\n" + "| --- " * 5 + "|")
    results = []
    for rows in (arguments.rows // 10, arguments.rows):
        with tempfile.TemporaryDirectory() as folder:
            # A child's peak memory starts at its parent's, so the parent never holds the rows.
            subprocess.run([sys.executable, __file__, "--rows", str(rows), "--write", f"{folder}/log"], check=True)
            results.append(runs := measure(Path(folder, "log"), arguments.turns))
        for name, one in runs.items():
            ratio = one.seconds / runs["Polars reads"].seconds
            print(f"| {rows:.0e} | {name} | {one.seconds:.1f} | {ratio:.2f} | {one.gigabytes:.2f} |", flush=True)
    small, large = results
    ours, dealt = table(large["sorted"].printed), table(large["by day"].printed)
    for name, figure, most in (
        ("Sorted: time over Polars' read", large["sorted"].seconds / large["Polars reads"].seconds, 3),
        ("Sorted: GB", large["sorted"].gigabytes, 1),
        ("By day: GB", large["by day"].gigabytes, 2),
        ("By day: largest difference", (np.abs(ours - dealt) / np.maximum(np.abs(ours), 1)).max(), 1e-9),
        *(
            (f"Ten times the rows, {name}", large[name].seconds / small[name].seconds, 12)
            for name in ("sorted", "by day")
        ),
    ):
        print(f"{name}: {figure:.3g}, target {most:g}: {verdict(figure <= most)}")
    return None


if __name__ == "__main__":
    main()
