"""The flags that `rollout`, `audit` and `place` share."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Group, Parameter

import leadline as ll

if TYPE_CHECKING:
    from leadline.worlds.world import World

_WORLD = Parameter(group=Group("World", sort_key=1))
_LOCALIZER = Parameter(group=Group("Policy and localizer", sort_key=2))
_SEVERAL = Parameter(consume_multiple=True)
AnchorFlag = Annotated[
    str,
    _LOCALIZER,
    Parameter(
        help="none; probe or probe:SD, which reads the shift; coordinate, coordinate:cyclic or coordinate:AXIS, "
        "which reads one true coordinate; or landmarks:FILE, with columns x, y and label."
    ),
]


@Parameter(name="*")
@dataclass(kw_only=True)
class DeploymentFlags:
    """A world, and how the policy is run in it.

    Args:
        world: torus:16x16, in up to 12 dimensions; maze:4x4, in tiles; a MovingAI .map, ROS .yaml or text grid; a
            table of transitions; or gym:ID, for a Gymnasium environment with a transition table.
        goal: The goal's column and row, from 0 at the top left; in metres on a ROS map.
        start: Where every episode starts. By default anywhere.
        max_shift: The largest offset on each axis, in cells. By default 3 on a map, and else the world's symmetries.
        cell_size: The side of a ROS map's cells, in metres. By default 0.25.
        slip: The chance that a step takes a random action instead.
        end_at_goal: End an episode when it reaches the goal.
        horizon: The steps in an episode.
        rate: The chance of an anchor's reading at each step.
        evidence: What the localizer uses besides anchors: support, start, transition, reward, termination, or none.
            By default none on the torus and the maze, and otherwise support and transition.
        policy: planned, learned (offline, from unshifted data), or a file with columns x, y, action and probability.
        acting: What to do while unsure: auto, best, lowest or resample:STEPS choose the shift to undo; seek,
            prelude:STEPS and gate:safest|ask|abstain:CONFIDENCE may overrule the policy.
        delta: The chance of a false lock that the localizer allows.
    """

    world: Annotated[str, _WORLD]
    goal: Annotated[list[float] | None, _WORLD, _SEVERAL] = None
    start: Annotated[list[str] | None, _WORLD, _SEVERAL] = None
    max_shift: Annotated[int | None, _WORLD] = None
    cell_size: Annotated[float | None, _WORLD] = None
    slip: Annotated[float, _WORLD] = 0.0
    end_at_goal: Annotated[bool, _WORLD, Parameter(show_default=False)] = False
    horizon: Annotated[int, _WORLD] = 400
    rate: Annotated[float | None, _LOCALIZER] = None
    evidence: Annotated[list[str] | None, _LOCALIZER, _SEVERAL] = None
    policy: Annotated[str, _LOCALIZER] = "planned"
    acting: Annotated[str, _LOCALIZER] = "auto"
    delta: Annotated[float, _LOCALIZER] = 0.05

    def built(self) -> "World":
        source: Any = self.world
        if self.world.startswith("gym:"):
            from leadline.gym.environments import registered

            source = registered(self.world.removeprefix("gym:"))
        names = ("goal", "start", "max_shift", "cell_size", "slip", "end_at_goal")
        return ll.make_world(source, **{name: getattr(self, name) for name in names})

    def options(self) -> dict[str, Any]:
        """The keywords of `rollout`, `audit` and `place`."""
        return {name: getattr(self, name) for name in ("rate", "evidence", "policy", "acting", "horizon", "delta")}
