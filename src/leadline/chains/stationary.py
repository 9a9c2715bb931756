"""Long-run laws of finite chains."""

from dataclasses import dataclass

import numpy as np

from leadline.chains.model import FiniteModel
from leadline.core.arrays import Floats, Ints
from leadline.core.errors import InputError
from leadline.core.words import quoted


@dataclass(frozen=True, eq=False)
class LongRun:
    """Where a policy's chain ends up.

    A closed class is a set of states that lead to each other and to no other. `classes` lists the members of each,
    `laws` the share of time in each member, and `shares` the chance of ending in that class.
    """

    chain: Floats
    classes: list[Ints]
    laws: list[Floats]
    shares: Floats

    @property
    def law(self) -> Floats:
        """The share of time in each state, over all classes."""
        law = np.zeros(len(self.chain))
        for members, within, share in zip(self.classes, self.laws, self.shares, strict=True):
            law[members] = share * within
        return law

    @property
    def reached(self) -> list[Ints]:
        """The classes that have a share."""
        return [members for members, share in zip(self.classes, self.shares, strict=True) if share]

    def means(self, reward: Floats) -> Floats:
        """The long-run mean within each class."""
        return np.array([within @ reward[members] for members, within in zip(self.classes, self.laws, strict=True)])


def long_run(model: FiniteModel, policy: Floats, start: Floats | None, role: str) -> LongRun:
    """`start` decides between closed classes, where there are several."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    chain = model.chain(policy)
    count, component = connected_components(csr_array(np.sign(chain)), connection="strong")
    leaks = ((chain > 0) & (component[:, None] != component)).any(axis=1)
    classes = [np.flatnonzero(component == label) for label in range(count) if not leaks[component == label].any()]
    if len(classes) > 1 and start is None:
        raise InputError(
            f"Under the {role} policy, {quoted(model.name)} has {len(classes)} closed classes of states, so the long "
            "run depends on the start.",
            "Add 'start', a law over the states, to the model.",
        )
    laws = [_stationary(chain[np.ix_(members, members)]) for members in classes]
    return LongRun(chain, classes, laws, np.ones(1) if start is None else class_shares(chain, classes, start))


def class_shares(chain: Floats, classes: list[Ints], start: Floats) -> Floats:
    """The chance of ending in each class.

    It is read off a chain that goes back to the start whenever it enters a class. Unlike a linear solve, that stays
    accurate where states are left only rarely. Its states are the start, the passing states, and one for each class.
    """
    if len(classes) == 1:
        return np.ones(1)
    passing = np.setdiff1d(np.arange(len(chain)), np.concatenate(classes))
    rows = np.vstack([start, chain[passing]])
    renewing = np.zeros((len(rows) + len(classes),) * 2)
    renewing[: len(rows), 1:] = np.column_stack([rows[:, passing], *(rows[:, each].sum(axis=1) for each in classes)])
    renewing[len(rows) :, 0] = 1
    entries = _stationary(renewing)[len(rows) :]
    return entries / float(entries.sum())


def _stationary(chain: Floats) -> Floats:
    """Grassmann, Taksar and Heyman's elimination. It never subtracts, so rare states keep their relative accuracy."""
    chain, law = chain.copy(), np.ones(len(chain))
    with np.errstate(all="ignore"):
        for last in range(len(chain) - 1, 0, -1):
            chain[:last, last] /= chain[last, :last].sum()
            entering = np.flatnonzero(chain[:last, last])
            chain[entering, :last] += np.outer(chain[entering, last], chain[last, :last])
        for state in range(1, len(chain)):
            law[state] = law[:state] @ chain[:state, state]
            law[: state + 1] /= law[: state + 1].sum()
    if not np.isfinite(law).all():
        cause = "Some of the model's states are left so rarely (under once in 1e300 steps) that it cannot be solved."
        raise InputError(cause, "Set the smallest probabilities to 0, or raise them.")
    return law


def period(chain: Floats, members: Ints) -> int:
    """The number of groups that a closed class cycles through; 1 if it does not cycle."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import shortest_path

    moves = chain[np.ix_(members, members)] > 0
    distance = shortest_path(csr_array(moves), unweighted=True, indices=0).astype(np.int64)
    here, there = np.nonzero(moves)
    return int(np.gcd.reduce(distance[here] + 1 - distance[there]))


def contraction(chain: Floats) -> float:
    """Dobrushin's coefficient: the largest total variation between two rows."""
    from scipy.spatial.distance import pdist

    support = (chain > 0).astype(np.float32)
    if not (support @ support.T).all():
        return 1.0
    return min(float(pdist(chain, "cityblock").max(initial=0.0)) / 2, 1.0)
