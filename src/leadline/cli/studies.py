"""This module defines the commands that run leadline's own experiments: `study` and `demo`.

Each function's docstring is its command's help.
"""

import sys
import warnings
from pathlib import Path

import leadline as ll
from leadline.cli.output import JsonFlag, print_json, print_result, print_text, spinner


def study(
    names: list[str],
    /,
    *,
    out: Path,
    quick: bool = False,
    workers: int | None = None,
    cluster: str | None = None,
    seed: int = 0,
    json: JsonFlag = False,
) -> None:
    """Measure what the theory predicts, and say of each claim whether it held.

    Example: `leadline study depth --quick --out studies`

    Args:
        names: all, or any of depth, risk, lower-bound, unknown-occupancy, coverage, structure, impossibility, locking,
            noise, tails, landmarks, particles and richer-worlds.
        out: The folder for the tables, the figures and index.html. An interrupted run goes on from there.
        quick: Use few draws and small sizes. That shows that a study runs, and settles little.
        workers: The number of processes. By default one for each core. It does not change the numbers.
        cluster: The address of a Dask scheduler, whose workers take the place of those processes.
        seed: The same seed gives the same draws.
    """
    warnings.filterwarnings("ignore", "A worker was restarted")  # Loky renews one that has grown, and nothing is lost.
    result = ll.study(
        names, out=out, quick=quick, rng=seed, workers=workers, cluster=cluster, progress=sys.stderr.isatty()
    )
    print_result(result, as_json=json)


def demo(*, seed: int = 0, json: JsonFlag = False) -> None:
    """See a trial's usual analysis get the sign wrong, and a policy survive a shifted frame.

    Args:
        seed: The same seed gives the same draws.
    """
    from leadline.report.studies.demo import demo_object, demo_text
    from leadline.studies.demo import fatigue_trial, shifted_torus

    with spinner("Simulating (the first run also compiles, which takes a while)"):
        results = fatigue_trial(seed), shifted_torus(seed)
    if json:
        print_json(demo_object(*results))
    else:
        print_text(demo_text(*results))
