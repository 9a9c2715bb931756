"""This module finds the symmetries of a world's dynamics, by colour refinement and individualization.

A symmetry is a permutation φ of the states with T(φs' | φs, ψa) = T(s' | s, a) for a permutation ψ of the actions, so
it is an automorphism of the transition graph. Refinement gives states and actions colours that any symmetry must keep.
Individualizing one vertex after another, each with a colour of its own, leaves a single candidate, which is then
checked. By the orbit-stabilizer theorem, the group's order is the product of those vertices' orbit sizes.

Unreachable states stay fixed, and it does not matter where a step that terminates an episode leads.

References:
    McKay and Piperno (2014), Practical graph isomorphism, II.
"""

import math
from dataclasses import dataclass

import numpy as np

from leadline.core.arrays import Hashes, Ints, mixed
from leadline.worlds.dynamics import Dynamics, components

_WORK = 200_000_000  # The outcomes that one search may visit. Past that it reports what it has.
_ROUND = 5_000  # What a round of refinement costs besides, in outcomes.
_DEEPEST = 200


@dataclass(frozen=True, eq=False)
class SymmetryGroup:
    """A group of permutations of the states.

    Attributes:
        count: The group's order. It is a lower bound unless `complete`.
        complete: Whether the search finished within its limit on work.
        generators: Permutations that generate the group, one in each row.
        orbits: The number of each state's orbit.
    """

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


def find_symmetries(dynamics: Dynamics, *, permute_actions: bool = False) -> SymmetryGroup:
    """The world's symmetry group. With `permute_actions`, it includes the rotations and reflections of a map."""
    return _AutomorphismSearch(dynamics, permute_actions).run()


class _WorkLimitError(Exception):
    pass


class _AutomorphismSearch:
    """The vertices are the states and then the actions. Actions with the same effect are one vertex."""

    def __init__(self, dynamics: Dynamics, permute_actions: bool) -> None:
        self.states, reached = len(dynamics.start), dynamics.reachable(dynamics.start > 0)
        probabilities = dynamics.probabilities * ~dynamics.ends * reached[:, None, None]
        random_values = np.random.default_rng(0).random((2, self.states))
        effects = np.einsum("sak,sak,s->a", probabilities, random_values[0, dynamics.successors], random_values[1])
        _, distinct, copies = np.unique(effects.round(9), return_index=True, return_counts=True)
        probabilities, successors = probabilities[:, distinct], dynamics.successors[:, distinct]
        state, action, _ = used = np.nonzero(probabilities)
        self.box = (self.states + len(distinct),) * 3
        self.keys, edge = np.unique(
            np.ravel_multi_index((state, self.states + action, successors[used]), self.box), return_inverse=True
        )
        self.probability = np.rint(1e9 * np.bincount(edge, probabilities[used], len(self.keys))).astype(np.uint64)
        self.ends, self.work = np.unravel_index(self.keys, self.box), 0
        initial = np.arange(1, self.states + 1) * ~reached, -copies if permute_actions else -1 - distinct
        self.first = _hashed(np.concatenate(initial).astype(np.uint64))

    def run(self) -> SymmetryGroup:
        generators, sizes, complete = [np.arange(len(self.first))], [], True
        try:
            colours = self._refined(self.first)
            while cell := self._target_cell(colours):
                fixed, own, orbit = self._individualized(colours, cell[0]), generators[:1], generators[0]
                sizes.append(1)
                for other in cell[1:]:
                    if orbit[other] == orbit[cell[0]]:
                        continue
                    if (found := self._matching(fixed, self._individualized(colours, other), 0)) is not None:
                        own.append(found)
                        generators.append(found)
                        orbit = components(np.array(own).T)
                        sizes[-1] = int(np.sum(orbit == orbit[cell[0]]))
                colours = fixed
        except _WorkLimitError:
            complete = False
        table = np.array(generators)[:, : self.states]
        return SymmetryGroup(math.prod(sizes), complete, table[1:], components(table.T))

    def _matching(self, own: Hashes, other: Hashes, depth: int) -> Ints | None:
        """A symmetry that takes each vertex to one of the same colour."""
        if depth > _DEEPEST:
            raise _WorkLimitError
        if not np.array_equal(np.sort(own), np.sort(other)):
            return None
        if not (cell := self._target_cell(own)):
            image = np.argsort(other)[np.argsort(np.argsort(own))]
            keys = np.ravel_multi_index(tuple(image[end] for end in self.ends), self.box)
            order = np.argsort(keys)
            holds = np.array_equal(keys[order], self.keys) and np.array_equal(self.probability[order], self.probability)
            return image if holds else None
        fixed = self._individualized(own, cell[0])
        for candidate in np.flatnonzero(other == own[cell[0]]).tolist():
            if (found := self._matching(fixed, self._individualized(other, candidate), depth + 1)) is not None:
                return found
        return None

    def _target_cell(self, colours: Hashes) -> list[int]:
        """The smallest class that has several vertices, if any. Actions come first, since they split most."""
        for part in (colours[self.states :], colours[: self.states]):
            values, counts = np.unique(part, return_counts=True)
            if counts.max() > 1:
                colour = values[np.where(counts > 1, counts, len(part) + 1).argmin()]
                return np.flatnonzero(colours == colour).tolist()
        return []

    def _individualized(self, colours: Hashes, vertex: int) -> Hashes:
        recoloured = colours.copy()
        recoloured[vertex] ^= np.uint64(0x5555)
        return self._refined(recoloured)

    def _refined(self, colours: Hashes) -> Hashes:
        """Recolour each vertex by the colours of its transitions, until no class splits."""
        (source, action, target), classes = self.ends, 0
        while classes < (classes := _classes(colours)):
            self.work += len(self.keys) + _ROUND
            if self.work > _WORK:
                raise _WorkLimitError
            edges = _hashed(3 * colours[source] + 5 * colours[target] + 7 * colours[action] + self.probability)
            colours = colours.copy()
            np.add.at(colours, source, edges)
            np.add.at(colours, target, edges >> np.uint64(7))
            np.add.at(colours, action, edges)
            colours = _hashed(colours)
        return colours


def _classes(colours: Hashes) -> int:
    return int(np.count_nonzero(np.diff(np.sort(colours)))) + 1


def _hashed(values: Hashes) -> Hashes:
    """SplitMix64, whose increment keeps 0 from hashing to itself."""
    return mixed(values + np.uint64(0x9E3779B97F4A7C15))
