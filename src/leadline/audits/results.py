"""This module defines the result of an audit, and the records that it holds."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from leadline.core.arrays import Ints
from leadline.core.findings import Finding
from leadline.core.folders import from_home
from leadline.core.schema import json_object
from leadline.rollouts.worst_goal import Goals
from leadline.worlds.world import World

MOST_PLACES = 100

Shift = tuple[float, ...]
Place = tuple[Any, ...]


@dataclass(frozen=True)
class NearSymmetry:
    """Two shifts that can be told apart, but slowly.

    Attributes:
        shift: The difference between the two, for offsets. For maps, the two indices.
        steps: The fewest steps to where the evidence tells them apart, on average over the starts.
        alike: The share of the states in which no evidence does.
    """

    shift: Shift
    steps: float
    alike: float


@dataclass(frozen=True)
class Deadlock:
    """An example of a wrong shift that traps the policy where no evidence corrects it.

    Attributes:
        truth: The true shift.
        rival: The wrong shift that the localizer acts on.
        place: Where the agent stays, or a place on the cycle that it repeats.
        believed: The place that the agent takes it for.
    """

    truth: Shift
    rival: Shift
    place: Place
    believed: Place


@dataclass(frozen=True)
class Symmetry:
    """The world's own symmetries, and how the shifts fit them.

    Attributes:
        equivariant: How many of the shifts leave the dynamics as they are.
        reward_invariant: How many of those also leave the rewards as they are.
        start_invariant: How many of the equivariant shifts leave the start distribution as it is.
        found: How many permutations of the states leave the dynamics as they are, the identity included.
        found_with_turns: The same, where the actions may be permuted too.
        complete: If false, the search was cut short, and there may be more.
        orbits: The number of classes of states that the `found` symmetries map onto each other.
        largest_orbit: The number of states in the largest such class.
        view_equivariant: In an aliased world, how many of the `equivariant` shifts move the view by a mere offset.
    """

    equivariant: int
    reward_invariant: int
    start_invariant: int
    found: int
    found_with_turns: int
    complete: bool
    orbits: int
    largest_orbit: int
    view_equivariant: int | None = None


@dataclass(frozen=True)
class Budget:
    """What the anchor needs in order to lock on the true shift in time.

    Attributes:
        steps: The number of steps within which to lock.
        probability: The probability with which to do so.
        rate: The lowest rate that will do at the anchor's own noise, or None if none will.
        noise: The highest noise that will do at its own rate. None if none will, or if noise plays no part.
    """

    steps: int
    probability: float
    rate: float | None
    noise: float | None


@dataclass(frozen=True, eq=False)
class AuditMap:
    """What a report needs in order to draw an audit's map.

    Attributes:
        world: The world to draw.
        landmarks: The states that have a landmark.
        confusable: The states that one observation could stand for.
        deadlocks: A state for each class of pairs that deadlocks.
        slowest: For each state, the most steps that telling two shifts apart takes from there.
        inputs: The files that were read, which the report may not replace.
        additive: Whether the shifts are offsets, which can be drawn as arrows.
        goals: The states that are goals, if there are several.
    """

    world: World
    landmarks: Ints
    confusable: Ints
    deadlocks: Ints
    slowest: Ints
    inputs: tuple[Path, ...]
    additive: bool
    goals: Ints | None = None


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Audit:
    """Whether a deployment can work, and what it costs. Print it to read it. None marks what is unknown.

    Attributes:
        verdict: The answer in a sentence.
        remedy: What to do about it, or an empty string.
        world: The name of the world or the environment.
        states: The number of states.
        shifts: The number of shifts, or None if they are continuous.
        evidence: The kinds of evidence that the localizer uses besides anchors.
        acting: The acting rule.
        horizon: The most steps in an episode.
        method: `"structural"`, or `"sampled"` if ambiguity and deadlocks were estimated from a black box's episodes.
        ambiguity: The size of the largest set of shifts that no policy can tell apart. 1 is identifiable.
        confusable: The places that one observation could then stand for, up to 100.
        ambiguity_under_policy: As `ambiguity`, for the policy given the true state, from its worst start.
        minimax_error: The least mean error, in cells along the axes, of any estimate of the state within that set.
        value_gap: The least return that any controller loses to that set, within the horizon.
        near_symmetries: Up to 10 pairs of shifts that can be told apart only slowly, the slowest first.
        deadlock_share: The share of the pairs of true and wrong shift in which acting on the wrong one can trap the
            policy for good.
        deadlocks: Up to 10 examples of that.
        symmetry: The world's own symmetries, and how the shifts fit them.
        lock_probability: The probability of a lock within the horizon, under the acting rule.
        mean_lock_time: The mean number of actions before the lock, in the episodes that have one.
        exact: Whether `lock_probability`, `mean_lock_time` and `false_lock_rate` were computed, not simulated.
        false_lock_rate: The share of all episodes whose first lock is on a wrong shift.
        mean_anchors_to_lock: The mean number of readings up to a lock.
        informative_rate: The share of the steps up to a lock whose evidence changes the odds between shifts.
        regret: The return lost against the same policy with the true state.
        oracle_return: The mean return of the policy with the true state.
        episodes: The number of simulated episodes.
        se: The Monte Carlo standard error of each simulated figure, under its name.
        budget: With `lock_within`, the rate and the noise that lock in time.
        goals: The goals that the figures average over, and the worst of them; or None if the world has no goal.
        findings: Everything that the audit found, the most severe first.
    """

    verdict: str = ""
    remedy: str = ""
    world: str
    states: int | None = None
    shifts: int | None = None
    evidence: tuple[str, ...]
    acting: str
    horizon: int
    method: str
    ambiguity: int | None = None
    confusable: tuple[Place, ...] = ()
    ambiguity_under_policy: int | None = None
    minimax_error: float | None = None
    value_gap: float | None = None
    near_symmetries: tuple[NearSymmetry, ...] = ()
    deadlock_share: float | None = None
    deadlocks: tuple[Deadlock, ...] = ()
    symmetry: Symmetry | None = None
    lock_probability: float
    mean_lock_time: float | None = None
    exact: bool = False
    false_lock_rate: float
    mean_anchors_to_lock: float | None = None
    informative_rate: float | None = None
    regret: float
    oracle_return: float
    episodes: int
    se: Mapping[str, float | None]
    budget: Budget | None = None
    goals: Goals | None = None
    findings: tuple[Finding, ...] = ()
    _map: AuditMap | None = field(default=None, repr=False)

    def to_dict(self) -> dict[str, Any]:
        """What `leadline audit --json` prints."""
        body = asdict(replace(self, _map=None))
        return json_object({name: body[name] for name in body if name not in ("findings", "_map")}, self.findings)

    def save_report(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained HTML page, with the map if the world has one."""
        from leadline.report.audit.page import save_audit

        save_audit(self, self._map, from_home(path))

    def __repr__(self) -> str:
        from leadline.report.audit.text import audit_text

        return audit_text(self, self._map)


def with_map(audit: Audit, data: AuditMap) -> Audit:
    """The same audit, with what its report needs to draw the world."""
    return replace(audit, _map=data)


def is_aliased(audit: Audit) -> bool:
    """Whether the audit is of a world that is seen through a many-to-one view."""
    return audit.symmetry is not None and audit.symmetry.view_equivariant is not None
