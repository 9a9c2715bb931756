"""The compiled reachability pass: for each pair of shifts, where evidence tells them apart, and who can get there."""

from typing import NamedTuple

import numpy as np

from leadline.core.arrays import Bools, Floats, Ints
from leadline.core.compiled import compiled
from leadline.worlds.evidence import OF_STEPS, START, SUPPORT
from leadline.worlds.filtering import step_chance
from leadline.worlds.tabulate import DynamicsTables, ShiftTables


class Graph(NamedTuple):
    """The steps into state s that end no episode are `edges[s]` to `edges[s + 1]` of `sources` and `actions`.

    `takes[s, a]` says whether the policy may take an action, and `reached` whether any policy can come to a state.
    """

    edges: Ints
    sources: Ints
    actions: Ints
    takes: Bools
    reached: Bools


class Outputs(NamedTuple):
    """For each pair: `hidden[pair, start]` from every policy and `hidden_from_policy` from the frozen one, the mean
    `steps` to separation, the share of states that look `alike`, and a state of a `deadlock` or −1.
    """

    hidden: Bools
    hidden_from_policy: Bools
    steps: Floats
    alike: Floats
    deadlock: Ints


@compiled
def separate(
    world: DynamicsTables,
    shifts: ShiftTables,
    graph: Graph,
    sights: Ints,
    mask: int,
    truths: Ints,
    rivals: Ints,
    out: Outputs,
) -> Ints:
    """Fill `out` for these pairs, and return each state's most steps to separation.

    `sights` numbers the anchor's law at each point.
    """
    successors, chances, rewards, ends, start = world
    encode, decode, command, executed, _, nearest, _, _, _ = shifts
    (states, actions, outcomes), takes = successors.shape, graph.takes
    own = np.zeros(successors.shape)
    for s in range(states if mask & OF_STEPS else 0):
        for a in range(actions):
            for k in range(outcomes):
                own[s, a, k] = step_chance(
                    successors, chances, rewards, ends, mask, s, a, successors[s, a, k], rewards[s, a, k]
                )
    rival, distance, queue = np.empty(states, np.int32), np.empty(states, np.int32), np.empty(states, np.int32)
    here, by_action, slowest = (
        np.empty(states, np.bool_),
        np.zeros((states, actions), np.bool_),
        np.zeros(states, np.int32),
    )
    everything, policy, misled = np.ones_like(by_action), takes.copy(), np.empty_like(by_action)
    for pair in range(len(truths)):
        truth, other = truths[pair], rivals[pair]
        as_rival = executed[other][command[truth]]  # What the rival takes each action to have been.
        for s in range(states):
            rival[s] = decode[encode[truth, s], other]
            here[s] = sights[s] != sights[rival[s]] or (mask & SUPPORT and rival[s] >= states)
        for s in range(states if mask & OF_STEPS else 0):
            for a in range(0 if here[s] else actions):
                differs = False
                for k in range(outcomes):
                    if chances[s, a, k] > 0 and not ends[s, a, k]:
                        there, paid = rival[successors[s, a, k]], rewards[s, a, k]
                        chance = step_chance(
                            successors, chances, rewards, ends, mask, rival[s], as_rival[a], there, paid
                        )
                        differs |= abs(chance - own[s, a, k]) > 1e-9
                by_action[s, a] = differs

        for which in range(2):
            _seed(here, by_action, policy if which else everything, distance)
            if not which:
                out.alike[pair] = ((distance < 0) & graph.reached).sum() / graph.reached.sum()
            _spread(graph, policy if which else everything, distance, queue)
            hidden, total, weight = out.hidden_from_policy[pair] if which else out.hidden[pair], 0.0, 0.0
            for s in range(states):
                at_once = mask & START and (rival[s] >= states or abs(start[rival[s]] - start[s]) > 1e-12)
                hidden[s] = start[s] > 0 and distance[s] < 0 and not at_once
                if not which and (at_once or distance[s] >= 0):
                    total, weight = total + (0.0 if at_once else start[s] * distance[s]), weight + start[s]
                    slowest[s] = max(slowest[s], distance[s])
            if not which:
                out.steps[pair] = total / weight

        for s in range(states):
            for a in range(actions):
                misled[s, a] = takes[nearest[rival[s]], as_rival[a]]
        _seed(here, by_action, misled, distance)
        out.deadlock[pair] = _deadlock(world, graph, misled, distance, queue)
    return slowest


@compiled
def _seed(here: Bools, by_action: Bools, allowed: Bools, distance: Ints) -> None:
    """0 where a state separates, 1 where an allowed action does, and −1 elsewhere."""
    for s in range(len(here)):
        found = False
        for a in range(allowed.shape[1]):
            found |= by_action[s, a] & allowed[s, a]
        distance[s] = 0 if here[s] else 1 if found else -1


@compiled
def _spread(graph: Graph, allowed: Bools, distance: Ints, queue: Ints) -> int:
    """Breadth first, backwards, from the states that have a distance. Returns how many have one then."""
    edges, sources, actions, _, _ = graph
    size = 0
    for far in (False, True):
        for s in range(len(distance)):
            if distance[s] >= 0 and (distance[s] > 0) == far:
                queue[size], size = s, size + 1
    for place in range(len(queue)):
        if place == size or size == len(queue):
            break
        s = queue[place]
        for edge in range(edges[s], edges[s + 1]):
            source = sources[edge]
            if distance[source] < 0 and allowed[source, actions[edge]]:
                distance[source], queue[size], size = distance[s] + 1, source, size + 1
    return size


@compiled
def _deadlock(world: DynamicsTables, graph: Graph, misled: Bools, distance: Ints, queue: Ints) -> int:
    """A state that the misled policy comes back to for ever, with no separation, and acting wrongly on the way."""
    successors, chances, _, ends, _ = world
    states, actions, outcomes = successors.shape
    wrong, takes = np.zeros(states, np.bool_), graph.takes
    for s in range(states):
        for a in range(actions):
            wrong[s] |= misled[s, a] and not takes[s, a]
            for k in range(outcomes if misled[s, a] else 0):
                if ends[s, a, k] and chances[s, a, k] > 0:
                    distance[s] = 0
    if _spread(graph, misled, distance, queue) == states:
        return -1
    # Of the states that never separate, leave out those that can settle where every action is right.
    stuck = (distance < 0) & graph.reached
    distance[:] = np.where(stuck & wrong, 0, -1)
    _spread(graph, misled, distance, queue)
    distance[:] = np.where(stuck & (distance < 0), 0, -1)
    _spread(graph, misled, distance, queue)
    stuck &= distance < 0
    if not stuck.any():
        return -1
    s = int(np.argmax(stuck))
    while distance[s] < 0:
        distance[s], a = 0, int(np.argmax(misled[s]))
        s = successors[s, a, np.argmax(chances[s, a])]
    return s
