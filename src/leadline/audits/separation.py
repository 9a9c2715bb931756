"""Which shifts the evidence can tell apart, by any policy and by the frozen one.

For a true and a rival shift, a state separates if the law of some evidence differs there. Some policy can tell the two
apart if and only if it can reach such a state.
"""

from dataclasses import dataclass

import numpy as np

from leadline.audits.pairs import Pairs, plain
from leadline.audits.results import Deadlock, NearSymmetry
from leadline.core.arrays import Bools, Ints
from leadline.core.threads import map_in_threads
from leadline.frames.acting import ASK
from leadline.frames.shifts import in_period
from leadline.worlds.deployment import Deployment
from leadline.worlds.tabulate import typed

_TASK = 500_000  # Pairs of state and class in one thread's task.
_MOST_LISTED = 10
_SLOW = 2.0  # The mean steps to separation from which two shifts are a near symmetry, if half the states look alike.


@dataclass(frozen=True, eq=False)
class Ambiguous:
    """The `shifts` that look like the `truth` from each of the `starts`. They include it."""

    truth: int
    shifts: Ints
    starts: Bools


@dataclass(frozen=True, eq=False)
class Separation:
    """`hidden[pair, start]` is for every policy. `deadlocked` has a state for each pair that has a deadlock."""

    hidden: Bools
    ambiguous: Ambiguous
    under_policy: Ambiguous
    near_symmetries: tuple[NearSymmetry, ...]
    deadlock_share: float
    deadlocks: tuple[Deadlock, ...]
    deadlocked: Ints
    slowest: Ints


def separation(deployment: Deployment, pairs: Pairs) -> Separation:
    from leadline.audits.kernels import Graph, Outputs, separate

    dynamics, states = deployment.world.dynamics, len(deployment.world.cells)
    source, action, outcome = np.nonzero((dynamics.chances > 0) & ~dynamics.ends)
    keys = np.unique((dynamics.successors[source, action, outcome] * states + source) * dynamics.actions + action)
    target, source, action = np.unravel_index(keys, (states, states, dynamics.actions))
    edges = np.searchsorted(target, np.arange(states + 1))
    graph = Graph(*typed(edges, source, action, deployment.policy > 0, dynamics.reachable(dynamics.start > 0)))
    sights, count = sights_of(deployment), len(pairs)
    if deployment.sensor.reads_shift:
        open_pairs, sights = np.flatnonzero(sights[pairs.truths] == sights[pairs.rivals]), np.zeros(0, int)
    else:
        open_pairs = np.arange(count)
    (sights,) = typed(sights if len(sights) else np.zeros(len(deployment.shifts.points), int))
    hidden, from_policy = np.zeros((2, count, states), bool)
    out = Outputs(hidden, from_policy, np.zeros(count), np.zeros(count), np.full(count, -1))

    def task(chosen: Ints) -> Ints:
        own = Outputs._make(whole[chosen] for whole in out)
        truths, rivals = typed(pairs.truths[chosen], pairs.rivals[chosen])
        slowest = separate(deployment.dynamics, deployment.shifts, graph, sights, deployment.mask, truths, rivals, own)
        for whole, part in zip(out, own, strict=True):
            whole[chosen] = part
        return slowest

    # Neighbouring rivals share lines of the cache in `decode`.
    ordered = open_pairs[np.lexsort((pairs.rivals[open_pairs], pairs.truths[open_pairs]))]
    tasks = np.array_split(ordered, min(len(ordered), 64, 1 + len(ordered) * states // _TASK))
    slowest = np.max(map_in_threads(task, tasks), axis=0)
    stuck = np.flatnonzero(out.deadlock >= 0)
    return Separation(
        out.hidden,
        _largest_set(pairs, out.hidden),
        _largest_set(pairs, out.hidden_from_policy),
        _near_symmetries(pairs, out.steps, out.alike),
        float(pairs.sizes[stuck].sum() / max(pairs.shifts * (pairs.shifts - 1), 1)),
        _witnesses(deployment, pairs, stuck[np.argsort(-pairs.sizes[stuck], kind="stable")], out.deadlock),
        out.deadlock[stuck],
        slowest,
    )


def sights_of(deployment: Deployment) -> Ints:
    """For each point, or each shift if the anchor reads those, a number that is the same where the readings' law is."""
    sensor = deployment.sensor
    if sensor.rate < 0 or (not sensor.rate and deployment.rule.kind != ASK):
        return np.zeros(sensor.values.shape[2], int)
    if len(sensor.confusion):
        laws = np.unique(sensor.confusion.round(9), axis=0, return_inverse=True)[1].ravel()
        return laws.take(sensor.values[0, 0].astype(np.intp))  # type: ignore[no-any-return]
    used = np.diff(sensor.schedule, prepend=0) > 0 if len(sensor.schedule) else slice(None)
    values = sensor.values[used].reshape(-1, sensor.values.shape[2]).T.round(6)
    return np.unique(in_period(values, sensor.periods[used].ravel()).round(6), axis=0, return_inverse=True)[1].ravel()


def _largest_set(pairs: Pairs, hidden: Bools) -> Ambiguous:
    """No start's set is larger than its number of hidden classes, so the search can stop early."""
    patterns = np.ascontiguousarray(np.packbits(hidden[hidden.any(axis=1)], axis=0).T)
    _, starts, alike = np.unique(patterns.view(f"V{patterns.shape[1]}")[:, 0], return_index=True, return_inverse=True)
    bounds = np.bitwise_count(patterns[starts]).sum(axis=1)
    order, best, done = np.argsort(bounds, kind="stable")[::-1], (0, 0, 0), 0
    while done < len(order) and best[0] < (bound := min(bounds[order[done]], pairs.shifts)):
        tried = order[done : done + min(4 * done + 1, 512)]
        columns, done = np.ascontiguousarray(hidden[:, starts[tried]]), done + len(tried)
        for truth in range(pairs.shifts):
            sizes = columns[pairs.with_truth(truth)].sum(axis=0, dtype=np.int32)
            best = (int(sizes.max()), truth, int(tried[sizes.argmax()])) if sizes.max() > best[0] else best
            if best[0] == bound:
                break
    _, truth, pattern = best
    return Ambiguous(truth, np.flatnonzero(hidden[pairs.with_truth(truth), starts[pattern]]), alike == pattern)


def _near_symmetries(pairs: Pairs, steps: np.ndarray, alike: np.ndarray) -> tuple[NearSymmetry, ...]:
    """The slowest first, and each pair in its slower direction."""
    slow, found = np.flatnonzero((steps >= _SLOW) & (alike >= 0.5)), dict[object, NearSymmetry]()
    for pair in slow[np.argsort(-steps[slow].round(9), kind="stable")][: 2 * _MOST_LISTED].tolist():
        found.setdefault(
            min(pair, pairs.mirror(pair)), NearSymmetry(pairs.name(pair), float(steps[pair]), float(alike[pair]))
        )
    return tuple(found.values())[:_MOST_LISTED]


def _witnesses(deployment: Deployment, pairs: Pairs, stuck: Ints, states: Ints) -> tuple[Deadlock, ...]:
    members, atlas, tables, witnesses = deployment.family.members, deployment.world.atlas, deployment.shifts, []
    for pair in stuck[:_MOST_LISTED]:
        truth, rival, state = pairs.truths[pair], pairs.rivals[pair], states[pair]
        believed = tables.nearest[tables.decode[tables.encode[truth, state], rival]]
        witnesses.append(
            Deadlock(plain(members[truth]), plain(members[rival]), atlas.place_of(state), atlas.place_of(believed))
        )
    return tuple(witnesses)
