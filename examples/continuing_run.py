"""What a deployed policy would earn without its exploration, from the log of one run that never resets.

    python examples/continuing_run.py [--steps 20000] [--explore 0.1]

A robot walks to a dock and charges there. Two things are hidden from the log. Its frame jumps now and then, so the
corrected position is sometimes wrong. And the charger ramps up, so one stray step also costs the next few rewards.
"""

import argparse

import gymnasium as gym
import numpy as np

import leadline as ll
from leadline.gym import Realign, Record, Shift

JUMP_RATE, RAMP, BLOCKS = 0.005, 6, 40


class Charger(gym.RewardWrapper):
    """Pays in full only after `RAMP` steps in a row on the dock."""

    docked = 0

    def reward(self, reward):
        self.docked = min(self.docked + 1, RAMP) if reward else 0
        return self.docked / RAMP


def deployment():
    """The realigned environment, and the frozen policy."""
    env = Charger(gym.make("leadline/Torus-v0", shape=(6, 6), max_episode_steps=-1))
    world, anchor = env.unwrapped.world, ll.Coordinate(rate=0.25)
    env = Shift(env, world.shifts, anchor, jump_rate=JUMP_RATE)  # The real world does this for you.
    return Realign(env, ll.Localizer(world.shifts, anchor, jump_rate=JUMP_RATE)), world.planned_policy()


def run(env, policy, steps, seed):
    """The rewards of one run."""
    (observation, _), rewards = env.reset(seed=seed), np.zeros(steps)
    for step in range(steps):
        observation, rewards[step], *_ = env.step(policy(observation))
    return rewards


def mean_and_error(rewards):
    """Successive rewards are alike, so the error comes from the means of long blocks."""
    means = [block.mean() for block in np.array_split(rewards, BLOCKS)]
    return rewards.mean(), np.std(means, ddof=1) / np.sqrt(BLOCKS)


def from_log(steps, explore, seed):
    """The rewards of a run with exploration, and from its log alone the evaluation of the policy without."""
    env, policy = deployment()
    env = Record(env, explore)
    rewards = run(env, policy, steps, seed)
    log = ll.read_log(env.log, behavior="taken:probability")
    return rewards, ll.evaluate(log, "taken:policy_probability", method="window")


def compare(steps=20_000, explore=0.1, seed=0):
    """The evaluation, and four figures for the reward per step with their standard errors."""
    rewards, result = from_log(steps, explore, seed)
    first, chosen = result.by_depth[0], result.by_depth[result.depth]
    return result, {
        "as logged, with exploration": mean_and_error(rewards),
        "reweighted one step at a time": (first.normalized, first.se),
        "estimated without exploration": (result.value, chosen.se),
        "simulated without exploration": mean_and_error(run(*deployment(), steps, seed + 1)),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=20_000)
    parser.add_argument("--explore", type=float, default=0.1, help="the share of actions that are drawn at random")
    parser.add_argument("--seed", type=int, default=0)
    result, figures = compare(**vars(parser.parse_args()))
    print("Reward per step ± one standard error")
    for name, (value, error) in figures.items():
        print(f"  {name:32}{value:.3f} ± {error:.3f}")
    low, high = result.interval()
    print(f"The estimate is at depth {result.depth}, and its 95% interval is {low:.3f} to {high:.3f}.")
