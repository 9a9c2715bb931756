"""The compiled rules that overrule the policy: seeking information, and taking the safest action."""

import math
from typing import NamedTuple

import numpy as np

from leadline.core.arrays import Floats, Ints
from leadline.core.compiled import compiled
from leadline.worlds.tabulate import ShiftTables


class GuideTables(NamedTuple):
    """`sights` numbers what can be seen at each point, and `wait` is the mean number of steps between looks.

    `moves[state, action]` is an action's likeliest successor, or −1 if that ends the episode. `loss[state, action]` is
    what it gives up against the best action.
    """

    sights: Ints
    wait: float
    moves: Ints
    loss: Floats


@compiled
def fill_entropies(
    shifts: ShiftTables, sights: Ints, held: int, alive: Ints, evidence: Floats, left: int, entropies: Floats
) -> None:
    """For each state, taking `held` as the shift, how much the shifts in play disagree on what is to be seen there."""
    if not sights.any():
        entropies[:] = 0
        return
    weights = np.exp(evidence[:left])
    weights /= weights.sum()
    shares = np.zeros(sights.max() + 1)
    for state in range(len(entropies)):
        decoded, entropy = shifts.decode[shifts.encode[held, state]], 0.0
        for place in range(left):
            shares[sights[decoded[alive[place]]]] += weights[place]
        for place in range(left):
            sight = sights[decoded[alive[place]]]
            if shares[sight] > 0:
                entropy -= shares[sight] * math.log(shares[sight])
                shares[sight] = 0
        entropies[state] = entropy


@compiled
def seek(moves: Ints, entropies: Floats, state: int, wait: float) -> int:
    """The first action towards the state with the most entropy for each step that it takes; −1 if none has any."""
    first, distance = np.full(len(entropies), -1), np.zeros(len(entropies))
    queue, size, most = np.empty(len(entropies) + 1, np.int64), 1, entropies.max()
    queue[0], best, choice = state, 1e-9, -1
    for place in range(len(queue)):
        if place == size or most / (distance[queue[place]] + wait) < best:
            break
        here = queue[place]
        for action in range(moves.shape[1]):
            there = moves[here, action]
            if there >= 0 and first[there] < 0:
                first[there] = action if place == 0 else first[here]
                distance[there] = 0 if there == state and place == 0 else distance[here] + 1
                if there != state:
                    queue[size], size = there, size + 1
                score = entropies[there] / (distance[there] + wait)
                if score > best * (1 + 1e-9):
                    best, choice = score, first[there]
    return choice


@compiled
def safest(shifts: ShiftTables, loss: Floats, seen: int, alive: Ints, evidence: Floats, left: int, floor: float) -> int:
    """The command whose worst loss is least, over the shifts whose evidence is above the floor."""
    worst = np.zeros(loss.shape[1])
    for place in range(left):
        if evidence[place] > floor:
            state = shifts.nearest[shifts.decode[seen, alive[place]]]
            for sent in range(len(worst)):
                worst[sent] = max(worst[sent], loss[state, shifts.executed[alive[place], sent]])
    return int(np.argmax(worst <= worst.min() * (1 + 1e-6)))
