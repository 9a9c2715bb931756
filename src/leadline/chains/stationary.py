"""Long-run laws of finite chains."""

import numpy as np

from leadline.chains.model import FiniteModel
from leadline.core.arrays import Floats
from leadline.core.errors import InputError
from leadline.core.words import quoted


def long_run_law(model: FiniteModel, policy: Floats, start: Floats | None, role: str) -> Floats:
    """The share of time in each state. `start` decides between closed classes, where there are several."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    chain = model.chain(policy)
    count, component = connected_components(csr_array(np.sign(chain)), connection="strong")
    leaks = ((chain > 0) & (component[:, None] != component)).any(axis=1)
    classes = [component == label for label in range(count) if not leaks[component == label].any()]
    if len(classes) == 1:
        arrival = classes[0] / classes[0].sum()
    elif start is None:
        raise InputError(
            f"Under the {role} policy, {quoted(model.name)} has {len(classes)} closed classes of states, so the long "
            "run depends on the start.",
            "Add 'start', a law over the states, to the model.",
        )
    else:
        passing = ~np.logical_or.reduce(classes)
        visits = np.linalg.solve(np.eye(passing.sum()) - chain[np.ix_(passing, passing)].T, start[passing])
        arrival = start + visits @ chain[passing]
    law = np.zeros(len(chain))
    for members in classes:
        law[members] = arrival[members].sum() * _stationary(chain[np.ix_(members, members)])
    return law


def _stationary(chain: Floats) -> Floats:
    """Grassmann, Taksar and Heyman's elimination. It never subtracts, so rare states keep their relative accuracy."""
    chain = chain.copy()
    for last in range(len(chain) - 1, 0, -1):
        chain[:last, last] /= chain[last, :last].sum()
        entering = np.flatnonzero(chain[:last, last])
        chain[entering, :last] += np.outer(chain[entering, last], chain[last, :last])
    law = np.ones(len(chain))
    for state in range(1, len(chain)):
        law[state] = law[:state] @ chain[:state, state]
    return law / law.sum()  # type: ignore[no-any-return]


def contraction(chain: Floats) -> float:
    """Dobrushin's coefficient: the largest total variation between two rows."""
    from scipy.spatial.distance import pdist

    return min(float(pdist(chain, "cityblock").max(initial=0.0)) / 2, 1.0)
