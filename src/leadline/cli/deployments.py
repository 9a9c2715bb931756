"""This module defines the commands that run a policy in a finite world: `rollout`, `audit` and `place`.

Each function's docstring is its command's help.
"""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter

import leadline as ll
from leadline.cli.output import JsonFlag, print_result, spinner
from leadline.core.folders import from_home

_WORLD = Parameter(group=Group("World", sort_key=1))
_LOCALIZER = Parameter(group=Group("Policy and localizer", sort_key=2))
_MULTIPLE = Parameter(consume_multiple=True)
_CAMERA = ("range", "field_of_view", "tag_noise")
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
        goals: Each episode draws one of these: a number of goals at random, or a file with the columns x and y, and
            perhaps weight, start_x and start_y.
        start: Where every episode starts. By default anywhere.
        max_shift: The largest offset on each axis, in cells. By default 3 on a map, and else the world's symmetries.
        cell_size: The side of a ROS map's cells, in metres. By default 0.25.
        slip: The probability that a step takes a random action instead.
        end_at_goal: End an episode when it reaches the goal.
        horizon: The steps in an episode.
        rate: The probability of an anchor's reading at each step.
        range: Makes the landmarks tags, which are read from so far if no wall is between. In metres on a ROS map, and
            else in cells.
        field_of_view: Narrows what a tag's camera sees to a cone of so many degrees along the last move.
        tag_noise: The standard deviation of a tag's position as it is read, in the unit of --range.
        evidence: What the localizer uses besides anchors: support, start, transition, reward, termination, or none.
            By default none on the torus and the maze, and otherwise support and transition.
        policy: planned, learned (offline, from unshifted data), or a file with columns x, y, action and probability.
        acting: What to do while the shift is uncertain: auto, best, lowest or resample:STEPS choose the shift to
            undo; seek, prelude:STEPS and gate:safest|ask|abstain:CONFIDENCE may overrule the policy.
        delta: The probability of a false lock that the localizer allows.
    """

    world: Annotated[str, _WORLD]
    goal: Annotated[list[float] | None, _WORLD, _MULTIPLE] = None
    goals: Annotated[str | None, _WORLD] = None
    start: Annotated[list[str] | None, _WORLD, _MULTIPLE] = None
    max_shift: Annotated[int | None, _WORLD] = None
    cell_size: Annotated[float | None, _WORLD] = None
    slip: Annotated[float, _WORLD] = 0.0
    end_at_goal: Annotated[bool, _WORLD, Parameter(show_default=False)] = False
    horizon: Annotated[int, _WORLD] = 400
    rate: Annotated[float | None, _LOCALIZER] = None
    range: Annotated[float | None, _LOCALIZER] = None
    field_of_view: Annotated[float | None, _LOCALIZER] = None
    tag_noise: Annotated[float | None, _LOCALIZER] = None
    evidence: Annotated[list[str] | None, _LOCALIZER, _MULTIPLE] = None
    policy: Annotated[str, _LOCALIZER] = "planned"
    acting: Annotated[str, _LOCALIZER] = "auto"
    delta: Annotated[float, _LOCALIZER] = 0.05

    def make_world(self) -> "ll.World":
        source: Any = self.world
        if self.world.startswith("gym:"):
            from leadline.gym.environments import registered

            source = registered(self.world.removeprefix("gym:"))
        names = ("goal", "start", "max_shift", "cell_size", "slip", "end_at_goal")
        return ll.make_world(source, **{name: getattr(self, name) for name in names})

    def options(self) -> dict[str, Any]:
        """The keywords of `rollout`, `audit` and `place`."""
        names = ("rate", "evidence", "policy", "acting", "horizon", "delta", *_CAMERA)
        is_count = self.goals is not None and self.goals.strip().lstrip("+-").isdecimal()
        return {name: getattr(self, name) for name in names} | {
            "goals": int(self.goals or 0) if is_count else self.goals
        }


def rollout(
    *,
    deployment: DeploymentFlags,
    anchor: AnchorFlag,
    true_shift: Annotated[str, Parameter(allow_leading_hyphen=True)] = "random",
    episodes: int = 1000,
    radius: float = 0.0,
    log: Path | None = None,
    explore: float | None = None,
    seed: int = 0,
    json: JsonFlag = False,
) -> None:
    """Run a frozen policy under a shifted frame, with the localizer and beside its baselines.

    Example: `leadline rollout --world torus:16x16 --anchor coordinate --rate 0.05`

    Args:
        true_shift: random for each episode, worst, or one offset in cells, such as 3,5.
        episodes: The number of episodes.
        radius: The error, in cells, that counts as a hit.
        log: A .csv or .parquet file for evaluate. It gets a second run of the localizer's episodes, with some actions
            drawn at random. The printed figures stay those without randomization.
        explore: With --log, the share of actions that are drawn at random. By default 0.1.
        seed: The same seed gives the same episodes.
    """
    result = ll.rollout(
        deployment.make_world(),
        anchor,
        **deployment.options(),
        true_shift=_numbers_or_word(true_shift),
        episodes=episodes,
        radius=radius,
        log=log or False,
        explore=explore,
        rng=seed,
        progress=sys.stderr.isatty(),
    )
    print_result(result, as_json=json)


def _numbers_or_word(text: str) -> Any:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        return text


def audit(
    *,
    deployment: DeploymentFlags,
    anchor: AnchorFlag,
    lock_within: int | None = None,
    episodes: int = 2000,
    seed: int = 0,
    report: Path | None = None,
    json: JsonFlag = False,
) -> None:
    """Say beforehand whether a deployment can work: what stays ambiguous, what deadlocks, and how soon it locks.

    Example: `leadline audit --world maze:4x4 --anchor coordinate:x --rate 0.05`

    Args:
        lock_within: Also find the rate, and the noise, that lock within so many steps with probability 1 minus --delta.
        episodes: The number of episodes to simulate, for the figures that cannot be computed.
        seed: The same seed gives the same episodes.
        report: An .html file to write: one self-contained page with the verdict and the map.
    """
    if report is not None:
        from leadline.report.page import check_page_path

        check_page_path(from_home(report), [])
    with spinner("Auditing"):
        options = deployment.options()
        result = ll.audit(
            deployment.make_world(), anchor, **options, lock_within=lock_within, episodes=episodes, rng=seed
        )
        if report is not None:
            result.save_report(report)
    print_result(result, as_json=json, note="" if report is None else f"Wrote the report to {report}.")


def place(
    *,
    deployment: DeploymentFlags,
    count: int,
    out: Path,
    anchor: str = "none",
    among: Path | None = None,
    method: Literal["regret", "eliminations"] = "regret",
    seed: int = 0,
    report: Path | None = None,
    json: JsonFlag = False,
) -> None:
    """Choose the best sites for landmarks or tags, and write them to a file that rollout and audit read.

    Example: `leadline place --world maze:4x4 --rate 0.3 --count 4 --out landmarks.csv`

    Args:
        count: How many landmarks to add. Each gets a label of its own.
        out: The .csv file to write.
        anchor: landmarks:FILE, for those that are there already. They are written out too.
        among: A file with the columns x and y of the allowed sites. By default all cells are, or for tags
            those beside a wall.
        method: regret compares the sites in simulated episodes; eliminations is a quicker score.
        seed: The same seed gives the same sites.
        report: An .html file to write: the map with what each tag sees, and the regret by their number.
    """
    from leadline.audits.placement import check_landmark_path
    from leadline.rollouts.parsing import named_files

    world = deployment.make_world()
    options = deployment.options()
    check_landmark_path(out, inputs := [*world.files, *named_files(anchor, deployment.policy, among, options["goals"])])
    if report is not None:
        from leadline.report.page import check_page_path

        check_page_path(from_home(report), inputs)
    result = ll.place(
        world, count, anchor=anchor, among=among, method=method, **options, rng=seed, progress=sys.stderr.isatty()
    )
    result.save(out)
    if report is not None:
        result.save_report(report)
    camera = "".join(f" --{name.replace('_', '-')} {options[name]:g}" for name in _CAMERA if options[name] is not None)
    also = "" if report is None else f", and the report to {report}"
    print_result(result, as_json=json, note=f"Wrote {out}{also}. To use it, give --anchor landmarks:{out}{camera}.")
