"""This module places landmarks or tags greedily: one after another, each at the site where it lowers the regret most.

The candidates for each landmark are compared by successive halving. Many sites get a few simulated episodes each, and
only the best go on to rounds with more. The final figures come from fresh episodes, so the selection does not bias
them.

References:
    Karnin, Koren and Somekh (2013), Almost optimal exploration in multi-armed bandits.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from leadline.audits.sites import EliminationScores, Layouts, allowed_sites
from leadline.core import limits
from leadline.core.arrays import Ints
from leadline.core.checks import Seed, generator, whole_number
from leadline.core.errors import InputError
from leadline.core.files import refuse_overwrite
from leadline.core.findings import Finding
from leadline.core.folders import from_home
from leadline.core.progress import progress_bar
from leadline.core.schema import json_object
from leadline.core.words import counted
from leadline.core.workers import map_in_threads
from leadline.frames.anchors.landmarks import Landmarks
from leadline.frames.shifts.families import Shifts
from leadline.frames.tags import Tags
from leadline.rollouts.deployment import Deployment, deploy, single_anchor, tasks_for, world_and_shifts
from leadline.rollouts.goals import are_drawn, most_goals, open_states, read_goals
from leadline.rollouts.metrics import Performance, performance
from leadline.rollouts.parsing import BasePolicy, Camera, named_files
from leadline.rollouts.worst_goal import Goals, goals_of
from leadline.tables.sources import write_table
from leadline.worlds.world import World

_ROUNDS = ((240, 50), (48, 250), (8, 1500))  # The sites in each round, and the episodes that each gets.
_MORE_FOR_GOALS = 2  # With many goals a site matters in few of the episodes, so each gets so many times as many.
_TEST_EPISODES = 2000
_RANDOM_LAYOUTS = 20
_FRESH_GOALS = 100  # Drawn goals stand for all goals, so others measure the result.
_MOST_COUNTS = 12  # The numbers of landmarks at which the regret is measured.


@dataclass(frozen=True, repr=False, eq=False)
class Placement:
    """Chosen landmarks, and how they do in episodes that did not choose them. Print it to read it.

    Attributes:
        world: The world's name.
        method: `"regret"` or `"eliminations"`, as it was asked for.
        acting: The acting rule.
        added: The number of new landmarks.
        sites: A row for each landmark, with its coordinates and `label`. Those that were there come first.
        anchor: The same landmarks, for `rollout`, `audit` or a `Localizer`.
        regret: The regret with these landmarks.
        regret_before: The regret without the new ones.
        regret_at_random: The mean regret with as many new ones at random among the allowed cells.
        lock_probability: The share of episodes that lock with these landmarks.
        se: The Monte Carlo standard error of each of the last four, under its name.
        findings: What to know before using the sites.
        by_count: The `regret` and its `se` with the first `count` new landmarks, for up to 12 counts from 0 on.
        goals: The goals that the figures average over, and the worst of them with these landmarks.
    """

    world: str
    method: str
    acting: str
    added: int
    sites: pl.DataFrame
    anchor: Landmarks | Tags
    regret: float
    regret_before: float
    regret_at_random: float
    lock_probability: float
    se: Mapping[str, float | None]
    findings: tuple[Finding, ...]
    _inputs: tuple[Path, ...] = field(repr=False)
    by_count: tuple[Mapping[str, Any], ...] = ()
    goals: Goals | None = None
    _world: World | None = field(default=None, repr=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the CSV file that `landmarks:FILE` reads."""
        check_landmark_path(Path(path), self._inputs)
        write_table(self.sites, Path(path))

    def to_dict(self) -> dict[str, Any]:
        """What `leadline place --json` prints."""
        names = [own.name for own in fields(self) if own.repr and own.name not in ("anchor", "findings")]
        parts = {"sites": self.sites.to_dicts(), "goals": self.goals and asdict(self.goals)}
        return json_object({name: getattr(self, name) for name in names} | parts, self.findings)

    def save_report(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained HTML page: the map with what each tag sees, and the regret by their number."""
        from leadline.report.audit.placement_page import save_placement

        assert self._world is not None
        save_placement(self, self._world, from_home(path), self._inputs)

    def __repr__(self) -> str:
        from leadline.report.audit.placement import placement_text

        return placement_text(self)


def check_landmark_path(path: Path, inputs: Sequence[Path]) -> None:
    refuse_overwrite(path, inputs)
    if path.suffix.lower() != ".csv" or not from_home(path).resolve().parent.is_dir():
        raise InputError(f"Cannot write landmarks to {path}.", "Name a .csv file in a folder that exists.")


def place(
    world: World | str | Any,
    count: int,
    *,
    rate: float | None = None,
    range: float | None = None,
    field_of_view: float | None = None,
    tag_noise: float | None = None,
    goals: Any = None,
    anchor: Landmarks | Tags | str | None = None,
    among: str | os.PathLike[str] | ArrayLike | None = None,
    method: Literal["regret", "eliminations"] = "regret",
    shifts: Shifts | None = None,
    policy: BasePolicy = "planned",
    evidence: str | Sequence[str] | None = None,
    acting: str = "auto",
    horizon: int = 400,
    delta: float = 0.05,
    rng: Seed = 0,
    progress: bool = False,
) -> Placement:
    """Choose sites for `count` landmarks, or with a `range` for tags, each with a label of its own.

    The arguments are those of `rollout`, and:

    Args:
        rate: The probability of a reading at each step.
        anchor: Landmarks that are there already, and stay.
        among: The allowed sites: a file with their coordinates, or rows of `world.cells`. By default all cells, or
            for tags those beside a wall.
        method: `"regret"` compares the sites in simulated episodes. `"eliminations"` is quicker: it counts the
            wrong shifts that a site is expected to rule out while the policy follows them.
    """
    if method not in ("regret", "eliminations"):
        raise InputError(f"--method cannot be {method!r}.", "Give regret or eliminations.")
    world, family = world_and_shifts(world, shifts)
    anchor = None if isinstance(anchor, str) and anchor.strip() in ("none", "landmarks") else anchor
    existing, random = single_anchor(world, anchor, rate), generator(rng)
    layouts = Layouts(world, existing, rate, Camera(range, field_of_view, tag_noise))
    listed = read_goals(world, goals, random)
    # Deploying the kind that is placed tabulates the moves that its cone needs, also where none is there yet.
    base = deploy(world, family, layouts.kind, None, policy, evidence, acting, horizon, delta, listed)
    base = base.with_anchor(layouts.existing)
    allowed = np.setdiff1d(allowed_sites(world, among, mounted=isinstance(layouts.kind, Tags)), layouts.states)
    hint = f"--count, with {counted(len(allowed), 'free site')},"
    count = whole_number(count, hint, 1, min(len(allowed), limits.PLACED))
    chosen = _choose(base, layouts, allowed, count, method, random, progress=progress)
    counts = np.unique(np.linspace(0, count, _MOST_COUNTS).round().astype(int)).tolist()
    with progress_bar("Measuring", len(counts) + _RANDOM_LAYOUTS + 1, show=progress) as done:
        if listed and are_drawn(goals):
            fresh = min(max(len(listed), _FRESH_GOALS), len(open_states(world)), most_goals(world))
            base = replace(base, tasks=tasks_for(world, read_goals(world, fresh, random), policy, base.rule))
        done(1)

        def simulated(sites: list[int], episodes: int = _TEST_EPISODES) -> Performance:
            deployment = base.with_anchor(layouts.anchor(sites)) if sites else base
            return performance(deployment.run(episodes, random.spawn(1)[0], controllers=2))

        after, before = simulated(chosen), simulated([])
        draws = [random.choice(allowed, count, replace=False).tolist() for _ in np.arange(_RANDOM_LAYOUTS)]
        done(2)
        regrets, curve = [], [before]
        for sites in draws:
            regrets.append(simulated(sites, _TEST_EPISODES // 10).regret)
            done(1)
        for first in counts[1:-1]:
            curve.append(simulated(chosen[:first]))
            done(1)
    se = {
        "regret": after.se["regret"],
        "regret_before": before.se["regret"],
        "lock_probability": after.se["lock_rate"],
        "regret_at_random": float(np.std(regrets, ddof=1) / np.sqrt(len(regrets))),
    }
    placed = layouts.anchor(chosen)
    return Placement(
        world.name,
        method,
        acting,
        count,
        layouts.table(chosen),
        placed,
        after.regret,
        before.regret,
        float(np.mean(regrets)),
        after.lock_rate or 0.0,
        se,
        (*world.findings, *_assumed_goal(world, goals), *_findings(after, before)),
        (*world.files, *named_files(anchor, policy, among, goals)),
        tuple(
            {"count": first, "regret": one.regret, "se": one.se["regret"]}
            for first, one in zip(counts, [*curve, after], strict=True)
        ),
        goals_of(base.with_anchor(placed), goals, random),
        world,
    )


def _choose(
    base: Deployment,
    layouts: Layouts,
    allowed: Ints,
    count: int,
    method: str,
    random: np.random.Generator,
    *,
    progress: bool,
) -> list[int]:
    """So many of the allowed sites, each the best given those before it."""
    chosen: list[int] = []
    work = sum(min(kept, len(allowed)) * episodes for kept, episodes in _rounds(base)) if method == "regret" else 1
    with progress_bar("Choosing sites", count * work, show=progress) as done:
        scores = EliminationScores(base, layouts, allowed, random)
        while len(chosen) < count:
            free = np.setdiff1d(allowed, chosen)
            ranked = free[np.argsort(-scores.gains(free), kind="stable")]
            if method == "eliminations":
                done(1)
            else:
                ranked = _successive_halving(base, layouts, chosen, ranked, random, done)
            chosen.append(int(ranked[0]))
            scores.add(chosen[-1])
    return chosen


def _assumed_goal(world: World, goals: object) -> list[Finding]:
    if goals is not None or world.goal_source != "assumed":
        return []
    place = world.atlas.place_of(world.goal_state)
    message = f"The map names no goal, so {place} was assumed. The sites serve that goal, and may serve no other."
    return [
        Finding("assumed-goal", "warning", message, "Give --goals 30 for goals all over the map, or a file of yours.")
    ]


def _rounds(base: Deployment) -> list[tuple[int, int]]:
    return [(kept, episodes * (_MORE_FOR_GOALS if len(base.tasks) > 1 else 1)) for kept, episodes in _ROUNDS]


def _successive_halving(
    base: Deployment,
    layouts: Layouts,
    chosen: list[int],
    ranked: Ints,
    rng: np.random.Generator,
    done: Callable[[int], None],
) -> Ints:
    """The finalists, by their return. Half of the candidates are the first in `ranked`, and the rest are random.

    Within a round, all sites meet the same episodes.
    """
    half = _ROUNDS[0][0] // 2
    sites = np.concatenate([ranked[:half], rng.permutation(ranked[half:])])
    for kept, episodes in _rounds(base):
        sites, seed = sites[:kept], int(rng.integers(2**63))

        def mean_return(site: int, episodes: int = episodes, seed: int = seed) -> float:
            results = base.with_anchor(layouts.anchor([*chosen, site])).run(
                episodes, generator(seed), controllers=1, done=done
            )
            # Where returns tie, the sooner lock wins.
            return float(results.of_localizer("return").mean() - 1e-9 * results.of_localizer("searching_steps").mean())

        sites = sites[np.argsort(-np.array(map_in_threads(mean_return, sites.tolist())), kind="stable")]
    return sites


def _findings(after: Performance, before: Performance) -> tuple[Finding, ...]:
    findings = []
    if before.regret - after.regret <= 2 * np.hypot(before.se["regret"] or 0, after.se["regret"] or 0):
        message = "The new sites do not lower the regret by more than two standard errors."
        findings.append(
            Finding("no-gain", "warning", message, "Do without them, or allow other sites or a higher --rate.")
        )
    if (unlocked := 1 - (after.lock_rate or 0)) > 0.05:
        message = f"Even with these sites, {unlocked:.0%} of the episodes never lock."
        findings.append(Finding("seldom-locks", "warning", message, "Raise --count or --rate, or use --acting seek."))
    return tuple(findings)
