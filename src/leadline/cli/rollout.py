"""`leadline rollout`."""

import sys
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter

import leadline as ll
from leadline.cli.output import JsonFlag, print_json, print_text

_DEPLOYMENT = Parameter(group=Group("Deployment", sort_key=1))


def rollout(
    *,
    world: Annotated[str, _DEPLOYMENT],
    anchor: Annotated[str, _DEPLOYMENT],
    rate: Annotated[float | None, _DEPLOYMENT] = None,
    horizon: Annotated[int, _DEPLOYMENT] = 400,
    goal: Annotated[list[int] | None, _DEPLOYMENT, Parameter(consume_multiple=True)] = None,
    slip: Annotated[float, _DEPLOYMENT] = 0.0,
    evidence: Annotated[list[Literal["transition"]] | None, _DEPLOYMENT, Parameter(consume_multiple=True)] = None,
    policy: Annotated[str, _DEPLOYMENT] = "planned",
    true_shift: Annotated[str, Parameter(allow_leading_hyphen=True)] = "random",
    episodes: int = 1000,
    delta: float = 0.05,
    radius: float = 0.0,
    seed: int = 0,
    json: JsonFlag = False,
) -> None:
    """Run a frozen policy under a shifted frame, with the localizer and beside its baselines.

    Example: `leadline rollout --world torus:16x16 --anchor coordinate --rate 0.05`

    Args:
        world: torus:16x16, in any number of dimensions, or maze:4x4, in tiles.
        anchor: none; probe or probe:SD, which reads the shift; coordinate, coordinate:cyclic or coordinate:AXIS,
            which reads one true coordinate; or landmarks:FILE, with columns x, y and label.
        rate: The chance of an anchor's reading at each step.
        horizon: The steps in an episode.
        goal: The goal's column and row, from 0 at the top left.
        slip: The chance that a step takes a random action instead.
        evidence: What the localizer may use besides anchors.
        policy: planned, learned (offline, from unshifted data), or a file with columns x, y, action and probability.
        true_shift: random for each episode, worst, or one offset such as 3,5.
        episodes: The number of episodes.
        delta: The chance of a false lock that the localizer allows.
        radius: The error, in cells, that counts as a hit.
        seed: The same seed gives the same episodes.
    """
    from leadline.worlds.deployment import parse_anchor

    built = ll.make_world(world, goal=goal, slip=slip)
    result = ll.rollout(
        built,
        parse_anchor(anchor, rate, built),
        policy=policy,
        evidence=evidence or (),
        true_shift=_numbers_or_word(true_shift),
        episodes=episodes,
        horizon=horizon,
        delta=delta,
        radius=radius,
        rng=seed,
        progress=sys.stderr.isatty(),
    )
    if json:
        print_json(result.to_dict())
    else:
        print_text(str(result))


def _numbers_or_word(text: str) -> Any:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        return text
