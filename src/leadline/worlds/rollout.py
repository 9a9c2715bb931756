"""Running many episodes of a frozen policy under a shifted frame, with the localizer and beside its baselines."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import polars as pl

from leadline.core import limits
from leadline.core.arrays import Floats, Ints
from leadline.core.checks import Seed, generator, real_number, whole_number
from leadline.core.errors import InputError
from leadline.core.findings import Finding
from leadline.core.progress import progress_bar
from leadline.core.schema import json_object
from leadline.core.threads import map_in_threads
from leadline.frames.anchors import Anchor
from leadline.frames.sensor import TrueShift, check_true_shift
from leadline.frames.shifts import Shifts
from leadline.worlds.deployment import deploy, world_and_shifts
from leadline.worlds.metrics import CONTROLLERS, FEWEST_IN_TAIL, FIELDS, Performance, performance
from leadline.worlds.parsing import BasePolicy
from leadline.worlds.world import World

_PILOT = 100  # Episodes for each shift, in the search for the worst.


@dataclass(frozen=True, repr=False, eq=False)
class Rollout:
    """The figures for each of the `controllers`. Print it to read it.

    `localizer` corrects the policy's input from the anchors. `oracle` is given the true state, and `uncorrected` the
    shifted one. `integration` adds up the observation's changes from an arbitrary first cell. `no_anchors` is the
    localizer without anchors. `true_shift` is None if it was drawn anew for each episode.
    """

    world: str
    shifts: int
    evidence: tuple[str, ...]
    acting: str
    episodes: int
    horizon: int
    true_shift: tuple[float, ...] | None
    controllers: Mapping[str, Performance]
    findings: tuple[Finding, ...]
    _records: Floats = field(repr=False)
    _shift_of: Ints = field(repr=False)

    def by_episode(self, controller: str = "localizer") -> pl.DataFrame:
        """A row for each episode. `shift` is the true one's place in the family; a time that never came is null."""
        if controller not in CONTROLLERS:
            raise InputError(f"No controller is called {controller!r}.", f"They are {', '.join(CONTROLLERS)}.")
        columns = dict(zip(FIELDS, self._records[:, CONTROLLERS.index(controller)].T, strict=True))
        frame = pl.DataFrame({"shift": self._shift_of, **columns}, nan_to_null=True).drop(FIELDS[-4:])
        return frame.with_columns(
            pl.col("^.*_time$", "anchors_to_lock", "unsure_steps").cast(pl.Int64), pl.col("false_lock") > 0
        )

    def to_dict(self) -> dict[str, Any]:
        """What `leadline rollout --json` prints."""
        names = ("world", "shifts", "evidence", "acting", "episodes", "horizon", "true_shift")
        about = {name: getattr(self, name) for name in names}
        return json_object(
            {**about, "controllers": {name: asdict(one) for name, one in self.controllers.items()}}, self.findings
        )

    def __repr__(self) -> str:
        from leadline.report.rollout import rollout_text

        return rollout_text(self)


def rollout(
    world: World | str | Any,
    anchor: Anchor | str | None,
    *,
    rate: float | None = None,
    shifts: Shifts | None = None,
    policy: BasePolicy = "planned",
    evidence: str | Sequence[str] | None = None,
    acting: str = "auto",
    true_shift: TrueShift = "random",
    episodes: int = 1000,
    horizon: int = 400,
    delta: float = 0.05,
    radius: float = 0.0,
    rng: Seed = None,
    progress: bool = False,
) -> Rollout:
    """Measure how a frozen policy fares under a shifted frame, with and without the localizer.

    Args:
        world: From `make_world`, or anything that it takes, such as `"torus:16x16"`.
        anchor: A built-in anchor, its text such as `"landmarks:marks.csv"`, or None.
        rate: For an anchor given as text, the chance of a reading at each step.
        shifts: A finite family. By default the world's own.
        policy: `"planned"`, `"learned"`, a policy table's path, an array with an action or probabilities for each of
            `world.cells`, or a function from one state to the same.
        evidence: What the localizer uses besides anchors, as in `World.evidence`; `"none"` for nothing.
        acting: What to do while unsure, as in `Localizer`.
        true_shift: `"random"` for each episode, one shift, or `"worst"`: the one under which the localizer does worst
            in a pilot of 100 episodes each. The figures then come from fresh episodes.
        episodes: The number of episodes.
        horizon: The steps in each.
        delta: The chance of a false lock that the localizer allows.
        radius: The error, in cells, that counts as a hit.
        rng: A seed or generator. The first 250 episodes are those of the Gymnasium wrappers under the same seed.
        progress: Whether to show a progress bar.
    """
    deployment = deploy(*world_and_shifts(world, shifts), anchor, rate, policy, evidence, acting, horizon, delta)
    episodes, radius = (
        whole_number(episodes, "--episodes", 1, limits.EPISODES),
        real_number(radius, "--radius", least=0),
    )
    family, random = deployment.family, generator(rng)
    choice = check_true_shift(family, true_shift)
    searches = isinstance(choice, str) and choice == "worst"
    index = -1 if isinstance(choice, str) else family.index(choice)
    with progress_bar("Episodes", episodes + searches * _PILOT * len(family), show=progress) as done:
        if searches:
            seed = int(copy.deepcopy(random).integers(2**63))  # Every shift meets the same starts and noise.

            def pilot(shift: int) -> float:
                played = deployment.run(_PILOT, generator(seed), controllers=1, true_shift=shift, done=done)
                return float(played.of_localizer("return").mean())

            index = int(np.argmin(map_in_threads(pilot, range(len(family)))))
        records, shift_of, by_step = deployment.run(episodes, random, true_shift=index, radius=radius, done=done)
    controllers = {
        name: performance(records, name, rewards) for name, rewards in zip(CONTROLLERS, by_step, strict=True)
    }
    return Rollout(
        deployment.world.name,
        len(family),
        deployment.evidence,
        acting,
        episodes,
        deployment.horizon,
        None if index < 0 else tuple(family.members[index].tolist()),
        controllers,
        _findings(controllers, deployment.horizon),
        records,
        shift_of,
    )


def _findings(controllers: Mapping[str, Performance], horizon: int) -> tuple[Finding, ...]:
    findings, unlocked = [], 1 - (controllers["localizer"].lock_rate or 0)
    if unlocked > 0.05:
        message = f"{unlocked:.0%} of the episodes never lock within {horizon:,} steps. The lock time leaves them out."
        remedy = "Run audit with the same options to see why, and what would cure it."
        findings.append(Finding("seldom-locks", "warning", message, remedy))
    if controllers["localizer"].se["cvar_05"] is None:
        message = "The worst 5% holds too few episodes to give its error, and its mean is likely too high."
        findings.append(Finding("few-episodes", "warning", message, f"Run at least {20 * FEWEST_IN_TAIL} episodes."))
    if not controllers["oracle"].mean_return:
        message = "The policy earns nothing even with the true state, so the regrets say nothing."
        findings.append(Finding("policy-earns-nothing", "warning", message, "Check --policy, --goal and --horizon."))
    return tuple(findings)
