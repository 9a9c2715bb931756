"""The symmetries of a world's dynamics, found by colour refinement and individualization.

A symmetry is a permutation φ of the states with T(φs' | φs, ψa) = T(s' | s, a) for a permutation ψ of the actions.
States and actions get colours that any symmetry must keep. Fixing one state after another, each with a colour of its
own, leaves a single candidate, which is then checked. The group's size is the product of the fixed states' orbits.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from leadline.core.arrays import Ints
from leadline.worlds.dynamics import Dynamics, regions

_Hashes = NDArray[np.uint64]
_Colours = tuple[_Hashes, _Hashes]
_WORK = 200_000_000  # The outcomes that one search may visit. Past that it reports what it has.
_ROUND = 5_000  # What a round of refinement costs besides, in outcomes.
_DEEPEST = 200


@dataclass(frozen=True, eq=False)
class Symmetries:
    """`count` includes the identity, and is a lower bound unless `complete`. `orbits` has a number for each state."""

    count: int
    complete: bool
    generators: Ints
    orbits: Ints

    def members(self) -> Ints:
        """Every symmetry, with the identity first."""
        found = [np.arange(len(self.orbits))]
        known = {found[0].tobytes()}
        for member in found:
            for product in self.generators[:, member]:
                if (key := product.tobytes()) not in known:
                    known.add(key)
                    found.append(product)
        return np.array(found)


def find_symmetries(dynamics: Dynamics, *, turning: bool = False) -> Symmetries:
    """With `turning`, the actions may be permuted too, as they are when a map is turned or mirrored."""
    return _Search(dynamics, turning).run()


class _OutOfWorkError(Exception):
    pass


class _Search:
    def __init__(self, dynamics: Dynamics, turning: bool) -> None:
        self.states, actions, _ = dynamics.chances.shape
        state, action, outcome = np.nonzero(dynamics.chances)
        keys = (state * actions + action) * self.states + dynamics.successors[state, action, outcome]
        keys, edge = np.unique(keys, return_inverse=True)
        self.chance = np.rint(1e9 * np.bincount(edge, dynamics.chances[state, action, outcome])).astype(np.uint64)
        self.source, self.action, self.target = np.unravel_index(keys, (self.states, actions, self.states))
        self.keys, self.work = keys, 0
        self.first = np.zeros(self.states, np.uint64), _mixed(np.arange(actions, dtype=np.uint64) * (not turning))

    def run(self) -> Symmetries:
        generators, sizes, complete = [np.arange(self.states)], [], True
        try:
            colours = self._refined(self.first)
            while len(cell := _smallest_cell(colours[0])):
                fixed, own = self._fixing(colours, cell[0]), [generators[0]]
                sizes.append(1)
                orbit = generators[0]
                for other in cell[1:].tolist():
                    if orbit[other] != orbit[cell[0]]:
                        found = self._matching(fixed, self._fixing(colours, other), 0)
                        if found is not None:
                            own.append(found)
                            generators.append(found)
                            orbit = regions(np.array(own).T)
                            sizes[-1] = int(np.sum(orbit == orbit[cell[0]]))
                colours = fixed
        except _OutOfWorkError:
            complete = False
        table = np.array(generators)
        return Symmetries(int(np.prod(sizes, dtype=object)), complete, table[1:], regions(table.T))

    def _matching(self, own: _Colours, other: _Colours, depth: int) -> Ints | None:
        """A symmetry that takes each state to one of the same colour."""
        if depth > _DEEPEST:
            raise _OutOfWorkError
        if not all(np.array_equal(np.sort(one), np.sort(two)) for one, two in zip(own, other, strict=True)):
            return None
        if not len(cell := _smallest_cell(own[0])):
            state, action = (np.argsort(two)[np.argsort(np.argsort(one))] for one, two in zip(own, other, strict=True))
            keys = (state[self.source] * len(action) + action[self.action]) * self.states + state[self.target]
            order = np.argsort(keys)
            holds = np.array_equal(keys[order], self.keys) and np.array_equal(self.chance[order], self.chance)
            return state if holds else None
        fixed = self._fixing(own, cell[0])
        for candidate in np.flatnonzero(other[0] == own[0][cell[0]]).tolist():
            if (found := self._matching(fixed, self._fixing(other, candidate), depth + 1)) is not None:
                return found
        return None

    def _fixing(self, colours: _Colours, state: int) -> _Colours:
        marked = colours[0].copy()
        marked[state] ^= np.uint64(0x5555)
        return self._refined((marked, colours[1]))

    def _refined(self, colours: _Colours) -> _Colours:
        """Recolour each state and action by the colours of its transitions, until no class splits."""
        (states, actions), classes = colours, 0
        while classes < (classes := _classes(states) + _classes(actions)):
            self.work += len(self.keys) + _ROUND
            if self.work > _WORK:
                raise _OutOfWorkError
            edges = _mixed(3 * states[self.source] + 5 * states[self.target] + 7 * actions[self.action] + self.chance)
            states, actions = states.copy(), actions.copy()
            np.add.at(states, self.source, edges)
            np.add.at(states, self.target, _mixed(edges))
            np.add.at(actions, self.action, edges)
            states, actions = _mixed(states), _mixed(actions)
        return states, actions


def _classes(colours: _Hashes) -> int:
    return int(np.count_nonzero(np.diff(np.sort(colours)))) + 1


def _smallest_cell(colours: _Hashes) -> Ints:
    """The states of the smallest class that has several; none if each state has a colour of its own."""
    values, counts = np.unique(colours, return_counts=True)
    if counts.max() == 1:
        return np.zeros(0, np.intp)
    return np.flatnonzero(colours == values[np.where(counts > 1, counts, len(colours) + 1).argmin()])


def _mixed(values: _Hashes) -> _Hashes:
    """The finalizer of SplitMix64."""
    values = values + np.uint64(0x9E3779B97F4A7C15)
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))
