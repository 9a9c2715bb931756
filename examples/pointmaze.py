"""A frozen controller in PointMaze, with its position off by up to 2 cells in each episode.

    python examples/pointmaze.py [--episodes 100] [--rate 0.1] [--noise 0.5]

It needs gymnasium-robotics, which `make install` sets up.
"""

import argparse
from collections import deque
from functools import cache

import gymnasium as gym
import gymnasium_robotics
import numpy as np

import leadline as ll
from leadline.gym import Realign, Shift

gym.register_envs(gymnasium_robotics)
MAZES = ("UMaze", "Medium", "Large")


class WaypointController:
    """Steers to the next cell on a shortest path to the goal. It knows the map, and trusts the position it is given."""

    def __init__(self, maze):
        self.cells = [
            (row, column) for row, line in enumerate(maze.maze_map) for column, kind in enumerate(line) if kind != 1
        ]
        self.centres = np.array([maze.cell_rowcol_to_xy(np.array(cell)) for cell in self.cells])
        self.routes = cache(self._routes)

    def _routes(self, goal):
        """For each cell, the next one toward the goal."""
        following, queue = {goal: goal}, deque([goal])
        while queue:
            row, column = here = queue.popleft()
            for cell in ((row + 1, column), (row - 1, column), (row, column + 1), (row, column - 1)):
                if cell in self.cells and cell not in following:
                    following[cell] = here
                    queue.append(cell)
        return following

    def _cell(self, point):
        return self.cells[np.square(self.centres - point).sum(axis=1).argmin()]

    def __call__(self, observation):
        position, velocity, goal = (
            observation["observation"][:2],
            observation["observation"][2:],
            observation["desired_goal"],
        )
        cell, last = self._cell(position), self._cell(goal)
        waypoint = goal if cell == last else self.centres[self.cells.index(self.routes(last)[cell])]
        return np.clip(10 * (waypoint - position) - velocity, -1, 1).astype(np.float32)


def success_rate(env, policy, episodes, seed):
    successes = 0
    for episode in range(episodes):
        observation, info = env.reset(seed=seed + episode)
        terminated = truncated = False
        while not (terminated or truncated):
            observation, _, terminated, truncated, info = env.step(policy(observation))
        successes += info["success"]
    return successes / episodes


def compare(maze, episodes=100, rate=0.1, noise=0.5, seed=0):
    """The share of episodes that reach the goal: without a shift, with one, and with it corrected."""
    env = gym.make(f"PointMaze_{maze}-v3", continuing_task=False)
    policy = WaypointController(env.unwrapped.maze)
    shifts, anchors = ll.ContinuousOffsets([-2, -2], [2, 2]), ll.Probe(noise, rate=rate)

    shifted = Shift(env, shifts, anchors)  # The real world does this for you.
    realigned = Realign(shifted, ll.Localizer(shifts, anchors))

    with env:
        versions = {"no shift": env, "uncorrected": shifted, "realigned": realigned}
        return {name: success_rate(version, policy, episodes, seed) for name, version in versions.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--episodes", type=int, default=100)
    parser.add_argument("--rate", type=float, default=0.1, help="the chance of a probe at each step")
    parser.add_argument("--noise", type=float, default=0.5, help="a probe's standard deviation, in cells")
    parser.add_argument("--seed", type=int, default=0)
    arguments = vars(parser.parse_args())
    print(f"Success in {arguments['episodes']} episodes")
    for maze in MAZES:
        rates = compare(maze, **arguments)
        print(f"{maze:8}" + "".join(f"   {name} {share:4.0%}" for name, share in rates.items()), flush=True)
