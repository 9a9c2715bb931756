"""The compiled rules that overrule the policy: seeking information, and taking the safest action."""

import math
from typing import NamedTuple

import numpy as np

from leadline.core.arrays import Floats, Ints
from leadline.core.compiled import compiled
from leadline.worlds.tabulate import ShiftTables


class GuideTables(NamedTuple):
    """`sights` numbers the label at each point, up to `kinds`, and `wait` is the mean time between looks at labels.

    If `walls` are evidence, they are felt at once.

    `moves[state, action]` is an action's likeliest successor, or −1 if that ends the episode. `loss[state, action]` is
    what it gives up against the best action.
    """

    sights: Ints
    kinds: int
    wait: float
    walls: bool
    moves: Ints
    loss: Floats


@compiled
def seek(
    shifts: ShiftTables,
    guide: GuideTables,
    held: int,
    state: int,
    alive: Ints,
    evidence: Floats,
    left: int,
    entropies: Floats,
) -> int:
    """The first action towards the state with the most entropy for each step that it takes; −1 if none has any.

    The walk is on the map as the `held` shift has it. A state's entropy says how much the shifts in play disagree on
    its label, or on whether it is a wall. `entropies[state]` keeps both, and must be −1 after the belief changes.
    """
    (sights, kinds, wait, walls, moves, _), encode, decode = guide, shifts.encode[held], shifts.decode
    most, felt = math.log(min(kinds, left)), walls * math.log(2)
    if not ((most or felt) and entropies.any()):
        return -1
    weights, shares = np.exp(evidence[:left]), np.zeros(kinds)
    weights /= weights.sum()
    first, distance = np.full(len(entropies), -1, np.int32), np.zeros(len(entropies), np.int32)
    queue, size, best, choice = np.full(len(entropies) + 1, state, np.int32), 1, 1e-9, -1
    for place in range(len(queue)):
        here = queue[place]
        if place == size or most / (distance[here] + wait) + felt / (distance[here] + 1) < best:
            break
        for action in range(moves.shape[1]):
            there = moves[here, action]
            if there < 0 or first[there] >= 0:
                continue
            first[there] = action if place == 0 else first[here]
            distance[there] = 0 if there == state and place == 0 else distance[here] + 1
            if there != state:
                queue[size], size = there, size + 1
            if entropies[there, 0] < 0:
                entropies[there] = _entropies(sights, len(moves), decode[encode[there]], alive, weights, shares)
            score = entropies[there, 0] / (distance[there] + wait) + walls * entropies[there, 1] / (distance[there] + 1)
            if score > best * (1 + 1e-9):
                best, choice = score, first[there]
    if choice < 0:
        entropies[:] = 0
    return choice


@compiled
def _entropies(
    sights: Ints, states: int, decoded: Ints, alive: Ints, weights: Floats, shares: Floats
) -> tuple[float, float]:
    """Of the label, and of whether the place is open."""
    shares[:], walled = 0, 0.0
    for place in range(len(weights)):
        shares[sights[decoded[alive[place]]]] += weights[place]
        walled += weights[place] * (decoded[alive[place]] >= states)
    labels = 0.0
    for share in shares:
        labels += _surprise(share)
    return labels, _surprise(walled) + _surprise(1 - walled)


@compiled
def _surprise(share: float) -> float:
    return -share * math.log(share) if 1e-12 < share < 1 - 1e-12 else 0.0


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
