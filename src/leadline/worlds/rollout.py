"""Running many episodes of a frozen policy under a shifted frame, with the localizer and beside its baselines."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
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
from leadline.frames.anchors import Anchor, as_anchors
from leadline.frames.sensor import TrueShift, check_true_shift
from leadline.frames.shifts import Shifts
from leadline.worlds.deployment import BasePolicy, policy_table
from leadline.worlds.metrics import CONTROLLERS, FEWEST_IN_TAIL, FIELDS, Performance, performance
from leadline.worlds.tabulate import anchor_tables, check_shifts, shift_tables, world_tables
from leadline.worlds.world import World, make_world

BATCH = 250  # Episodes that share one stream of draws. Batches do not depend on the number of cores.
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
        frame = pl.DataFrame({"shift": self._shift_of, **columns}, nan_to_null=True).drop("gap_sum", "gap_count")
        return frame.with_columns(pl.col("^.*_time$").cast(pl.Int64), pl.col("false_lock") > 0)

    def to_dict(self) -> dict[str, Any]:
        """What `leadline rollout --json` prints."""
        about = {name: getattr(self, name) for name in ("world", "shifts", "episodes", "horizon", "true_shift")}
        return json_object(
            {**about, "controllers": {name: asdict(one) for name, one in self.controllers.items()}}, self.findings
        )

    def __repr__(self) -> str:
        from leadline.report.rollout import rollout_text

        return rollout_text(self)


def rollout(
    world: World | str,
    anchor: Anchor | None,
    *,
    shifts: Shifts | None = None,
    policy: BasePolicy = "planned",
    evidence: str | Sequence[str] = (),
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
        world: From `make_world`, or its name, such as `"torus:16x16"`.
        anchor: A built-in anchor with its `rate`, or None.
        shifts: A finite family that turns open cells into open cells. By default the world's own offsets.
        policy: `"planned"`, `"learned"`, a policy table's path, an array with an action or probabilities for each of
            `world.cells`, or a function from one state to the same.
        evidence: `"transition"` lets the localizer use the dynamics too.
        true_shift: `"random"` for each episode, one shift, or `"worst"`: the one under which the localizer does worst
            in a pilot of 100 episodes each. The figures then come from fresh episodes.
        episodes: The number of episodes.
        horizon: The steps in each.
        delta: The chance of a false lock that the localizer allows.
        radius: The error, in cells, that counts as a hit.
        rng: A seed or generator. The first 250 episodes are those of the Gymnasium wrappers under the same seed.
        progress: Whether to show a progress bar.
    """
    from leadline.worlds.kernels import Settings, run_episodes

    world = world if isinstance(world, World) else make_world(world)
    family = check_shifts(world, world.shifts if shifts is None else shifts)
    if len(anchors := as_anchors(anchor, family)) > 1:
        raise InputError("rollout takes one anchor.", "For several, use the Gymnasium wrappers.")
    episodes, horizon = (
        whole_number(episodes, "--episodes", 1, limits.EPISODES),
        whole_number(horizon, "--horizon", 1, limits.HORIZON),
    )
    kinds = [evidence] if isinstance(evidence, str) else list(evidence)
    if any(kind != "transition" for kind in kinds):
        raise InputError(f"--evidence cannot be {evidence!r}.", "Give 'transition', or leave it out.")
    log_delta = math.log(real_number(delta, "--delta", above=0, below=1))
    settings = Settings(-1, bool(kinds), log_delta, real_number(radius, "--radius", least=0), len(CONTROLLERS))
    choice, random = check_true_shift(family, true_shift), generator(rng)
    sensor = anchor_tables(world, family, anchors[0] if anchors else None)
    tables = world_tables(world, policy_table(policy, world)), shift_tables(world, family), sensor

    def run(
        settings: Settings, rngs: list[np.random.Generator], size: int, done: Callable[[int], None]
    ) -> tuple[Floats, Ints, Floats]:
        out = (
            np.zeros((size, len(CONTROLLERS), len(FIELDS))),
            np.zeros(size, np.int64),
            np.zeros((len(CONTROLLERS), horizon)),
        )
        run_episodes(*tables, settings, rngs[0], rngs[1], rngs[2], *out)
        done(size)
        return out

    starts = range(0, episodes, BATCH)
    streams = [_streams(random), *map(_streams, random.spawn(len(starts) - 1))]
    searches = isinstance(choice, str) and choice == "worst"
    with progress_bar("Episodes", episodes + searches * _PILOT * len(family), show=progress) as done:
        if searches:
            seed = int(random.spawn(1)[0].integers(2**63))  # Every shift meets the same starts and noise.

            def pilot(shift: int) -> float:
                alone = settings._replace(true_shift=shift, controllers=1)
                return float(run(alone, _streams(generator(seed)), _PILOT, done)[0][:, 0, 0].mean())

            settings = settings._replace(true_shift=int(np.argmin(map_in_threads(pilot, range(len(family))))))
        elif not isinstance(choice, str):
            settings = settings._replace(true_shift=family.index(choice))
        batches = map_in_threads(
            lambda at: run(settings, streams[at // BATCH], min(BATCH, episodes - at), done), starts
        )
    records, shift_of = np.concatenate([batch[0] for batch in batches]), np.concatenate([batch[1] for batch in batches])
    by_step = np.sum([batch[2] for batch in batches], axis=0) / episodes
    controllers = {
        name: performance(records, name, rewards) for name, rewards in zip(CONTROLLERS, by_step, strict=True)
    }
    fixed = None if settings.true_shift < 0 else tuple(family.members[settings.true_shift].tolist())
    return Rollout(
        world.name,
        len(family),
        episodes,
        horizon,
        fixed,
        controllers,
        _findings(controllers, horizon),
        records,
        shift_of,
    )


def _streams(rng: np.random.Generator) -> list[np.random.Generator]:
    """The world's, the sensor's and the policy's. `Shift` also takes its environment's first child."""
    return [rng, *rng.spawn(2)]


def _findings(controllers: Mapping[str, Performance], horizon: int) -> tuple[Finding, ...]:
    findings, unlocked = [], 1 - (controllers["localizer"].lock_rate or 0)
    if unlocked > 0.05:
        message = f"{unlocked:.0%} of the episodes never lock within {horizon:,} steps. The lock time leaves them out."
        remedy = "Use more anchors, or ones that tell every shift apart in the places where the policy goes."
        findings.append(Finding("seldom-locks", "warning", message, remedy))
    if controllers["localizer"].se["cvar_05"] is None:
        message = "The worst 5% holds too few episodes to give its error, and its mean is likely too high."
        findings.append(Finding("few-episodes", "warning", message, f"Run at least {20 * FEWEST_IN_TAIL} episodes."))
    if not controllers["oracle"].mean_return:
        message = "The policy earns nothing even with the true state, so the regrets say nothing."
        findings.append(Finding("policy-earns-nothing", "warning", message, "Check --policy, --goal and --horizon."))
    return tuple(findings)
