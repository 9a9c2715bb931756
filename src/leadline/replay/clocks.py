"""Matching two clocks: where readings fall among the poses, and which of them to use.

A pose between two recorded ones is interpolated. That is wrong across a long gap, so readings there are dropped. It is
needless where readings are denser than poses, and such readings share their errors, so each pose gets one at most.
"""

from dataclasses import dataclass

import numpy as np

from leadline.core.arrays import Bools, Floats, Ints
from leadline.core.errors import InputError
from leadline.core.findings import Finding
from leadline.core.words import counted
from leadline.replay.inputs import Poses, Readings

LONG_GAP = 10  # In usual steps.
_BESIDE = 0.1  # Within this share of a usual step from a row, interpolation cannot go far wrong.
_DENSE = 4  # Readings for each pose, from which a pose can expect one right beside it.
_MANY_DROPPED = 0.2
_OTHER_UNIT = 500
_SERIAL_GAP = (20_000, 50_000)  # A recent date in seconds since 1970, over the same in Excel's days.


@dataclass(frozen=True, eq=False)
class Located:
    """Where some times fall among the rows of a clock.

    Attributes:
        at: The row, with a fraction between two. `distance` is the time to the nearest row.
        outside: Before the first row or after the last. `in_gap`: well inside a long gap.
    """

    at: Floats
    distance: Floats
    outside: Bools
    in_gap: Bools


def usual_step(clock: Floats) -> float:
    """The median time between rows that differ."""
    steps = np.diff(clock)
    return float(np.median(steps[steps > 0])) if steps.any() else 0.0


def locate(times: Floats, clock: Floats, offset: float = 0.0) -> Located:
    """Place `times` + `offset` on a sorted clock. Times that differ only by rounding are the same."""
    slack = 4 * np.spacing(max(np.abs(clock).max(), abs(offset)))
    times, step = times + offset, usual_step(clock)
    after = np.minimum(np.searchsorted(clock, times - slack), len(clock) - 1)
    ahead, behind = clock[after] - times, times - clock[np.maximum(after - 1, 0)]
    outside = (times < clock[0] - slack) | (ahead < -slack)
    between = ~outside & (ahead > slack) & (after > 0)
    at = after - np.divide(ahead, ahead + behind, out=np.zeros(len(times)), where=between)
    distance = np.where(between, np.minimum(ahead, behind), 0.0)
    return Located(at, distance, outside, (ahead + behind > LONG_GAP * step) & (distance > _BESIDE * step))


def choose(poses: Poses, readings: Readings, offset: float, *, smooth: bool) -> tuple[Ints, Floats, list[Finding]]:
    """The readings to use, where each falls among the poses, and what became of the others."""
    place, total = locate(readings.times, poses.times, offset), len(readings.times)
    if place.outside.all():
        raise InputError(
            f"No reading falls within the poses' time: {spans(poses, readings.name, readings.times + offset)}.",
            _fitting_offset(poses, readings),
        )
    usable = np.flatnonzero(~place.outside & ~place.in_gap)
    if not len(usable):
        cause = f"The readings of {readings.name} fall only in long gaps between the poses of {poses.name}."
        raise InputError(cause, f"Record poses while there are readings. {_fitting_offset(poses, readings)}")
    groups = [usable[readings.source[usable] == source] for source in np.unique(readings.source[usable])]
    used = np.sort(np.concatenate([_thinned(rows, place, poses, readings, smooth) for rows in groups]))
    findings = []
    if dropped := total - len(usable):
        reasons = {"outside the poses' time": place.outside.sum(), "in long gaps between poses": place.in_gap.sum()}
        why = " and ".join(f"{count:,} {reason}" for reason, count in reasons.items() if count)
        message = f"Dropped {dropped:,} of {counted(total, 'reading')}: {why}."
        many = dropped > _MANY_DROPPED * total
        remedy = _fitting_offset(poses, readings) if many and place.outside.any() else "None, if the clocks agree."
        findings.append(Finding("readings-dropped", "warning" if many else "note", message, remedy))
    if len(used) < len(usable):
        message = (
            f"Readings come faster than poses, so {len(used):,} of {len(usable):,} were used: for each pose"
            f"{'' if readings.beacons is None else ' and beacon'}, the {'nearest' if smooth else 'latest before it'}."
        )
        findings.append(Finding("readings-thinned", "note", message, "None: readings so close share their errors."))
    return used, place.at[used], findings


def spans(poses: Poses, name: str, times: Floats) -> str:
    """The two stretches of time, for a message."""
    return " and ".join(
        f"{one} runs from {_plain(clock[0])} to {_plain(clock[-1])}"
        for one, clock in ((poses.name, poses.times), (name, times))
    )


def _thinned(rows: Ints, place: Located, poses: Poses, readings: Readings, smooth: bool) -> Ints:
    """One of a source's readings for each pose. Unless `smooth`, a reading never competes with one after that pose."""
    at = place.at[rows]
    pose = np.rint(at) if smooth else np.ceil(at)
    apart = place.distance[rows] if smooth else pose - at
    order = np.lexsort((apart, pose))
    best = rows[order[np.diff(pose[order], prepend=-1) > 0]]
    if len(rows) < _DENSE * len(poses.times):
        return best
    # A pose that dense readings miss lies in a gap of theirs. It goes without, rather than with a distant one.
    close = place.distance[best] <= max(2 * usual_step(readings.times[rows]), _BESIDE * usual_step(poses.times))
    return best[close] if close.any() else best


def _fitting_offset(poses: Poses, readings: Readings) -> str:
    lengths = sorted(float(np.ptp(clock)) for clock in (poses.times, readings.times))
    units = "Check that both count time in one unit. " * (0 < _OTHER_UNIT * lengths[0] < lengths[1])
    starts = sorted((poses.times[0], readings.times[0]))
    if 0 < starts[0] * _SERIAL_GAP[0] < starts[1] < starts[0] * _SERIAL_GAP[1]:
        units = "If one file has Excel's serial numbers for dates, give --dates excel. "
    offset = _plain(poses.times[0] - readings.times[0])
    return f"{units}If the clocks differ and both recordings began together, give --time-offset {offset}"


def _plain(time: float) -> str:
    return f"{time:z.6f}".rstrip("0").rstrip(".")
