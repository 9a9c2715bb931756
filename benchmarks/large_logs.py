"""`leadline evaluate` on logs that stay on disk, beside a process that only calls `pl.read_parquet` on each file.

Each figure is a whole process, from its start to its end, and the best of a few turns up to 10⁸ rows.
A row takes 30 bytes of disk.
"""

import argparse
import compileall
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import distributed
import numpy as np
import polars as pl
from timing import machine, verdict

import leadline as ll

STEPS, DAYS, UNITS_AT_ONCE = 1000, 100, 5000
SORTED, BY_DAY, CLUSTER = "sorted", "by day", "by day, two Dask workers"
READ = "import polars as pl, sys\nfor file in sys.argv[1:]: pl.read_parquet(file)\nprint(0)"
OPTIONS = ("--behavior", "treat:0.5", "--target", "always:1", "--method", "window", "--depth", "16", "--json")


class Run(NamedTuple):
    seconds: float
    gigabytes: float
    printed: Any


def write(folder: Path, rows: int) -> None:
    """Files of 5 million rows, sorted by unit and time, and the same rows in one file a day, sorted by time."""
    folder.mkdir()
    for first in range(0, rows // STEPS, UNITS_AT_ONCE):
        frame = ll.simulate("fatigue", steps=STEPS, units=min(UNITS_AT_ONCE, rows // STEPS - first), rng=first)
        frame.with_columns(pl.col("unit") + first).write_parquet(folder / f"sorted-{first:09}.parquet")
    for start in range(0, DAYS, 10):
        days = pl.scan_parquet(folder / "sorted-*").with_columns(day=pl.col("time") * DAYS // STEPS)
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


@contextmanager
def two_workers() -> Iterator[str]:
    """Dask leaves its workers' `MALLOC_TRIM_THRESHOLD_` in this process's environment, which would slow later runs."""
    quiet = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0", "dashboard": False}}
    with (
        patch.dict(os.environ),
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", **quiet) as cluster,
    ):
        yield cluster.scheduler_address


def measure(folder: Path, rows: int, turns: int) -> dict[str, Run]:
    compileall.compile_dir(Path(ll.__file__).parent, quiet=1)  # As in any install, and as Polars' own files are.
    by_day = ("-m", "leadline", "evaluate", folder / "day-*", "--scratch", folder, *OPTIONS)
    commands = {"Polars reads": ("-c", READ, *sorted(folder.glob("sorted-*")))}
    commands |= {SORTED: ("-m", "leadline", "evaluate", folder / "sorted-*", *OPTIONS), BY_DAY: by_day}
    runs = [{name: run(*command) for name, command in commands.items()} for _ in range(turns)]
    with two_workers() as address:
        for turn in runs:
            turn[CLUSTER] = run(*by_day, "--cluster", address)
    return {name: min((turn[name] for turn in runs), key=lambda one: one.seconds) for name in runs[0]}


def table(result: dict[str, Any]) -> np.ndarray:
    (target,) = result["targets"]
    return np.array(
        [target["value"], *target["interval"], *(cell for row in target["by_depth"] for cell in row.values())]
    )


def difference(one: Run, other: Run) -> float:
    ours, theirs = table(one.printed), table(other.printed)
    return (np.abs(ours - theirs) / np.maximum(np.abs(ours), 1)).max()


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
            results.append(runs := measure(Path(folder, "log"), rows, arguments.turns if rows <= 10**8 else 1))
        for name, one in runs.items():
            ratio = f"{one.seconds / runs['Polars reads'].seconds:.2f}"
            memory = "" if name == CLUSTER else f"{one.gigabytes:.2f}"
            print(f"| {rows:.0e} | {name} | {one.seconds:.1f} | {ratio} | {memory} |", flush=True)
    small, large = results
    read = small if arguments.rows > 10**8 else large
    for name, figure, most in (
        ("Sorted: time over Polars' read", read[SORTED].seconds / read["Polars reads"].seconds, 3),
        ("Sorted: GB", large[SORTED].gigabytes, 1),
        ("By day: GB", large[BY_DAY].gigabytes, 2),
        *((f"Largest difference, {name}", difference(large[SORTED], large[name]), 1e-9) for name in (BY_DAY, CLUSTER)),
        *((f"Ten times the rows, {name}", large[name].seconds / small[name].seconds, 12) for name in (SORTED, BY_DAY)),
    ):
        print(f"{name}: {figure:.3g}, target {most:g}: {verdict(figure <= most)}")
    return None


if __name__ == "__main__":
    main()
