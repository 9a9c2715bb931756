"""The compiled episodes.

The filter is that of `Localizer` with equal prior weights. It keeps a list of the shifts still alive and touches them
only when evidence arrives, so most steps cost a few table look-ups. The simulated world follows the filter's own model,
so evidence always fits, and the filter needs no recovery. Draws are taken in the order in which the Gymnasium
environments and `Sensor` take them.
"""

import math
from typing import NamedTuple

import numpy as np

from leadline.core.arrays import Floats, Ints
from leadline.core.compiled import compiled
from leadline.frames.beliefs.base import TIE
from leadline.frames.noise import EXACT
from leadline.worlds.metrics import CONTROLLERS, FIELDS
from leadline.worlds.tabulate import AnchorTables, ShiftTables, WorldTables

_LOCALIZER, _ORACLE, _UNCORRECTED, _INTEGRATION, _NO_ANCHORS = range(len(CONTROLLERS))
_RETURN, _ERROR, _ORBIT_ERROR, _FIRST_HIT, _SETTLED, _LOCK_TIME, _FALSE_LOCK, _GAP_SUM, _GAP_COUNT = range(len(FIELDS))


class Settings(NamedTuple):
    """A `true_shift` below 0 is drawn for each episode. Only the first `controllers` are run."""

    true_shift: int
    transition: bool
    log_delta: float
    radius: float
    controllers: int


@compiled
def run_episodes(
    world: WorldTables,
    shifts: ShiftTables,
    anchor: AnchorTables,
    settings: Settings,
    world_rng: np.random.Generator,
    sensor_rng: np.random.Generator,
    policy_rng: np.random.Generator,
    records: Floats,
    shift_of: Ints,
    reward_by_step: Floats,
) -> None:
    """Fill `records[episode, controller, field]` and `shift_of[episode]`, and add to `reward_by_step[controller]`.

    All controllers of an episode share its start, its shift and its noise.
    """
    cells, shape, nearest, successors, chances, rewards, policy, randomized = world
    encode, decode, command, executed, orbit, by_orbit, orbit_edges = shifts
    horizon, count, axes = reward_by_step.shape[1], len(encode), len(shape)
    slips = successors.shape[2] > 1
    move_draws, policy_draws = np.zeros(horizon), np.zeros(horizon)
    alive, evidence, value = np.empty(count, np.int32), np.empty(count), np.empty(anchor.values.shape[1])
    for episode in range(len(records)):
        start = int(world_rng.random() * len(cells))
        truth = settings.true_shift if settings.true_shift >= 0 else int(sensor_rng.random() * count)
        shift_of[episode] = truth
        for step in range(horizon):
            move_draws[step] = world_rng.random() if slips else 0.0
            policy_draws[step] = policy_rng.random() if randomized else 0.0
        for who in range(settings.controllers):
            listens = who == _LOCALIZER and anchor.rate >= 0
            infers = settings.transition and (who == _LOCALIZER or who == _NO_ANCHORS)  # noqa: SIM109
            if listens or infers:
                for shift in range(count):
                    alive[shift], evidence[shift] = shift, 0.0
            left, held, runner_up, readings = count, 0, 0.0 if count > 1 else -np.inf, 0
            state, before, sent, changed = start, 0, 0, True
            total = error_sum = orbit_sum = gap_sum = gap_count = 0.0
            first_hit, last_miss, lock_time, false_lock = -1, -1, -1, False
            for step in range(horizon + 1):
                seen = encode[truth, state]
                if infers and 0 < step < horizon and left > 1:
                    _weigh_step(successors, chances, decode, executed, before, sent, seen, alive, evidence, left)
                    left, held, runner_up = _settle(alive, evidence, left, held)
                    changed = True
                if listens and sensor_rng.random() < anchor.rate:
                    channel = _read(anchor, truth if anchor.reads_shift else state, readings, sensor_rng, value)
                    readings += 1
                    if step < horizon and left > 1:
                        _weigh_reading(anchor, decode[seen], channel, value, alive, evidence, left)
                        left, held, runner_up = _settle(alive, evidence, left, held)
                        changed = True
                        if left > 1:
                            gap_sum, gap_count = gap_sum - runner_up, gap_count + 1
                if step == horizon:  # The last observation has its draws, but no action follows it.
                    break
                if changed and lock_time < 0 and _is_locked(evidence, left, runner_up, count, settings.log_delta):
                    lock_time, false_lock = step, held != truth
                changed = False

                if who == _ORACLE:
                    believed = state
                elif who == _UNCORRECTED:
                    believed = seen
                elif who == _INTEGRATION:
                    flat, origin = 0, encode[truth, start]
                    for axis in range(axes):
                        at = cells[0, axis] + cells[seen, axis] - cells[origin, axis]
                        at += shape[axis] * ((at < 0) - (at >= shape[axis]))
                        flat = flat * shape[axis] + at
                    believed = nearest[flat]
                else:
                    believed = decode[seen, held]
                error = 0 if believed == state else _distance(cells, shape, state, believed)
                error_sum += error
                if orbit[believed] != orbit[state]:
                    closest = error
                    for place in range(orbit_edges[orbit[believed]], orbit_edges[orbit[believed] + 1]):
                        closest = min(closest, _distance(cells, shape, state, by_orbit[place]))
                    orbit_sum += closest
                if error > settings.radius:
                    last_miss = step
                elif first_hit < 0:
                    first_hit = step

                action = 0
                while policy[believed, action] <= policy_draws[step]:
                    action += 1
                if who != _ORACLE:
                    sent = action if who == _UNCORRECTED or who == _INTEGRATION else command[held, action]  # noqa: SIM109
                    action = executed[truth, sent]
                outcome, passed = 0, chances[state, action, 0]
                while outcome < successors.shape[2] - 1 and passed <= move_draws[step]:
                    outcome += 1
                    passed += chances[state, action, outcome]
                before, state = seen, successors[state, action, outcome]
                total += rewards[state]
                reward_by_step[who, step] += rewards[state]
            record = records[episode, who]
            record[_RETURN], record[_ERROR], record[_ORBIT_ERROR] = total, error_sum / horizon, orbit_sum / horizon
            record[_FIRST_HIT] = first_hit if first_hit >= 0 else np.nan
            record[_SETTLED] = last_miss + 1 if last_miss + 1 < horizon else np.nan
            record[_LOCK_TIME] = lock_time if lock_time >= 0 else np.nan
            record[_FALSE_LOCK], record[_GAP_SUM], record[_GAP_COUNT] = false_lock, gap_sum, gap_count


@compiled
def _distance(cells: Ints, shape: Ints, a: int, b: int) -> int:
    """Steps along the axes, by the shorter way round."""
    total = 0
    for axis in range(len(shape)):
        apart = abs(cells[a, axis] - cells[b, axis])
        total += min(apart, shape[axis] - apart)
    return total


@compiled
def _read(anchor: AnchorTables, subject: int, readings: int, rng: np.random.Generator, value: Floats) -> int:
    """Put a reading in `value`, and return its channel."""
    channel = readings % len(anchor.values)
    if len(anchor.schedule):
        channel = int(np.searchsorted(anchor.schedule, rng.random(), side="right"))
    noisy = anchor.deviations.any()
    for entry in range(len(value)):
        value[entry] = anchor.values[channel, entry, subject]
        if noisy:
            value[entry] += anchor.deviations[entry] * rng.standard_normal()
    if len(anchor.confusion):
        sums = np.cumsum(anchor.confusion[int(value[0])])
        value[0] = np.searchsorted(sums / sums[-1], rng.random(), side="right")
    return channel


@compiled
def _weigh_reading(
    anchor: AnchorTables, decoded: Ints, channel: int, value: Floats, alive: Ints, evidence: Floats, left: int
) -> None:
    """`evidence[i]` belongs to the shift `alive[i]`. Each kind of reading has its own loop, which vectorizes."""
    scores, miss = evidence[:left], np.empty(left)
    for entry in range(len(value)):
        predicted, deviation = anchor.values[channel, entry], anchor.deviations[entry]
        if anchor.reads_shift:
            for place in range(left):
                miss[place] = predicted[np.uint32(alive[place])]
        else:
            for place in range(left):
                miss[place] = predicted[np.uint32(decoded[np.uint32(alive[place])])]
        if len(anchor.confusion):
            by_label = np.log(anchor.confusion[:, int(value[0])])
            for place in range(left):
                scores[place] += by_label[int(miss[place])]
            return
        read, period, turns = value[entry], anchor.periods[channel, entry], anchor.turns[channel, entry]
        inverse, scale = 1 / period if period else 0.0, -0.5 / deviation**2
        for place in range(left):
            miss[place] -= read + period * np.rint((miss[place] - read) * inverse)
        if not deviation:
            for place in range(left):
                scores[place] += 0.0 if abs(miss[place]) <= EXACT else -np.inf
        elif not turns:
            for place in range(left):
                scores[place] += scale * miss[place] * miss[place]
        else:
            for place in range(left):
                density = 0.0
                for turn in range(-turns, turns + 1):
                    density += math.exp(scale * (miss[place] + turn * period) ** 2)
                scores[place] += math.log(density)


@compiled
def _weigh_step(
    successors: Ints,
    chances: Floats,
    decode: Ints,
    executed: Ints,
    before: int,
    sent: int,
    seen: int,
    alive: Ints,
    evidence: Floats,
    left: int,
) -> None:
    for place in range(left):
        shift, chance = alive[place], 0.0
        here, action, there = decode[before, shift], executed[shift, sent], decode[seen, shift]
        for outcome in range(successors.shape[2]):
            chance += chances[here, action, outcome] * (successors[here, action, outcome] == there)
        evidence[place] += 0.0 if chance == 1 else np.log(chance)


@compiled
def _settle(alive: Ints, evidence: Floats, left: int, held: int) -> tuple[int, int, float]:
    """Drop impossible shifts and put the best at 0. Returns how many are left, the one to hold, and the next best."""
    impossible = 0
    for place in range(left):
        impossible += evidence[place] == -np.inf
    if impossible:
        kept = 0
        for place in range(left):
            score = evidence[place]
            alive[kept], evidence[kept] = alive[place], score
            kept += score > -np.inf
        left = kept
    best = second = -np.inf
    for place in range(left):
        if evidence[place] > second:
            best, second = max(best, evidence[place]), min(best, evidence[place])
    for place in range(left):
        evidence[place] -= best
    place = int(np.searchsorted(alive[:left], held))
    if place == left or alive[place] != held or evidence[place] < -TIE:
        place = 0
        while evidence[place] < -TIE and place < left - 1:
            place += 1
    return left, int(alive[place]), second - best


@compiled
def _is_locked(evidence: Floats, left: int, runner_up: float, count: int, log_delta: float) -> bool:
    """Whether the anytime-valid set holds the best shift alone."""
    if left == 1 or runner_up > log_delta:
        return left == 1
    return runner_up <= log_delta + math.log(np.exp(evidence[:left]).sum() / count)
