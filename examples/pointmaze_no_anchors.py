"""PointMaze with its position off by up to 2 cells, and no anchor at all.

    python examples/pointmaze_no_anchors.py [--episodes 20]

One localizer has the map, and feels the walls. The other has only a prior, learned from unshifted episodes.
"""

import argparse

import gymnasium as gym
import numpy as np
from pointmaze import MAZES, WaypointController, success_rate

import leadline as ll
from leadline.gym import Realign, Shift

SHIFTS = ll.ContinuousOffsets([-2, -2], [2, 2])


def offline_episodes(env, policy, steps=50_000, noise=0.5, seed=1_000_000):
    """Unshifted episodes of the policy, with noise on its actions. A Minari dataset would do in their place."""
    rng, episodes = np.random.default_rng(seed), []
    while steps > 0:
        observation, _ = env.reset(seed=seed + len(episodes))
        positions, actions, over = [observation["achieved_goal"]], [], False
        while not over:
            actions.append(np.clip(policy(observation) + rng.normal(0, noise, 2), -1, 1))
            observation, _, terminated, truncated, _ = env.step(actions[-1])
            positions.append(observation["achieved_goal"])
            over = terminated or truncated
        episodes.append({"observations": positions, "actions": actions})
        steps -= len(actions)
    return episodes


def at_goal(step):
    x, y = (step.states - step.context["desired_goal"]).T
    return x * x + y * y <= 0.45**2


def map_evidence(maze, states, actions):
    """Free space, wall contact, and "not ended, so not at the goal"."""
    free = np.array([[kind != 1 for kind in line] for line in maze.maze_map])
    space = ll.FreeSpace(free[::-1].T, origin=maze.cell_rowcol_to_xy(np.array([len(free) - 1, 0])))
    return [space, ll.Contact.fit(space, states, actions, reach=0.2), ll.Ending(at_goal)]  # The ball's radius is 0.1.


def compare(maze, episodes=20, seed=0, steps=50_000):
    """The share of episodes that reach the goal."""
    with gym.make(f"PointMaze_{maze}-v3", continuing_task=False) as env:
        policy = WaypointController(env.unwrapped.maze)
        states, actions = ll.read_episodes(offline_episodes(env, policy, steps))
        evidence = {"map": map_evidence(env.unwrapped.maze, states, actions), "prior": ll.Prior.fit(states, actions)}

        shifted = Shift(env, SHIFTS)  # The real world does this for you.
        versions = {name: Realign(shifted, ll.Localizer(SHIFTS, evidence=terms)) for name, terms in evidence.items()}
        versions = {"uncorrected": shifted, **versions}
        return {name: success_rate(version, policy, episodes, seed) for name, version in versions.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--episodes", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    arguments = vars(parser.parse_args())
    print(f"Success in {arguments['episodes']} episodes")
    for maze in MAZES:
        rates = compare(maze, **arguments)
        print(f"{maze:8}" + "".join(f"   {name} {share:4.0%}" for name, share in rates.items()), flush=True)
