"""This module matches two clocks: it places the readings among the poses, and tests for a lag between them.

A pose between two recorded ones is interpolated. That is wrong across a long gap, so readings there are dropped. It is
needless where readings are denser than poses, and such readings share their errors, so each pose gets one at most.
"""

from dataclasses import dataclass, replace

import numpy as np

from leadline.core.arrays import Bools, Floats, Ints
from leadline.core.errors import InputError
from leadline.core.findings import Finding, Subject
from leadline.core.words import counted
from leadline.replay.inputs import Poses, Readings
from leadline.replay.recording import Recording
from leadline.replay.units import TableClock, divisors, unit_note

LONG_GAP = 10  # In median steps.
BESIDE = 0.1  # Within this share of a median step from a row, interpolation cannot go far wrong.
_DENSE = 4  # Readings for each pose, from which a pose can expect one right beside it.
_MANY_DROPPED = 0.2  # Dropping more than this share of the readings is a warning, not a note.
_OTHER_UNIT = 500  # Durations in a larger ratio than this suggest different units.
_RECENT, _ZONE_STEP, _FARTHEST_ZONE = 1e9, 1800, 14 * 3600  # In seconds; the first is since 1970.
_SERIAL_GAP = (20_000, 50_000)  # A recent date in seconds since 1970, over the same in Excel's days.

_FEWEST_PAIRS, _MOST_PAIRS = 10, 2_000  # Of fixes, in the test for a lag.
_PAIR_DISTANCE = 8.0  # The least median distance within a pair, in standard deviations of the noise.
_LAGS = np.geomspace(0.25, 100, 60)  # The lags to try either way, in poses.
_SIGNIFICANT = 30.0  # A fall in χ². Each fix is in two pairs, so this is about 4 standard errors.
_FAR, _FAR_GAIN = (
    6,
    1.5,
)  # Distant pairs lie so many times as far apart, and a lag must divide their squares by so much.
_LEAST_ERROR = 0.5  # The least error that the lag must cause, in standard deviations of the noise.


@dataclass(frozen=True, eq=False)
class ClockPositions:
    """Where some times fall among the rows of a clock.

    Attributes:
        at: The row of each time, with a fraction if it lies between two.
        distance: The time to the nearest row.
        outside: Whether it is before the first row or after the last.
        in_gap: Whether it is well inside a long gap between rows.
    """

    at: Floats
    distance: Floats
    outside: Bools
    in_gap: Bools


def median_step(clock: Floats) -> float:
    """The median time between rows that differ."""
    steps = np.diff(clock)
    return float(np.median(steps[steps > 0])) if steps.any() else 0.0


def locate(times: Floats, clock: Floats, offset: float = 0.0) -> ClockPositions:
    """Place `times` + `offset` on a sorted clock. Times that differ only by rounding are the same."""
    slack = 4 * np.spacing(max(np.abs(clock).max(), abs(offset)))
    times, step = times + offset, median_step(clock)
    after = np.minimum(np.searchsorted(clock, times - slack), len(clock) - 1)
    ahead, behind = clock[after] - times, times - clock[np.maximum(after - 1, 0)]
    outside = (times < clock[0] - slack) | (ahead < -slack)
    between = ~outside & (ahead > slack) & (after > 0)
    at = after - np.divide(ahead, ahead + behind, out=np.zeros(len(times)), where=between)
    distance = np.where(between, np.minimum(ahead, behind), 0.0)
    return ClockPositions(at, distance, outside, (ahead + behind > LONG_GAP * step) & (distance > BESIDE * step))


def in_one_unit(poses: Poses, readings: Readings, offset: float) -> tuple[Poses, Readings]:
    """Both, with their times in one unit. If they differ, that is the longer unit, or seconds for times since 1970."""
    ours, theirs = (TableClock(one.name, one.times, one.in_seconds) for one in (poses, readings))
    own, other = divisors(ours, theirs, offset)
    if own > 1:
        notes = (*poses.findings, unit_note(ours, theirs, own))
        poses = replace(poses, times=poses.times / own, findings=notes, in_seconds=readings.in_seconds)
    if other > 1:
        notes = (*readings.findings, unit_note(theirs, ours, other))
        readings = replace(readings, times=readings.times / other, findings=notes, in_seconds=poses.in_seconds)
    return poses, readings


def match_readings(
    poses: Poses, readings: Readings, offset: float, *, smooth: bool
) -> tuple[Ints, Floats, list[Finding]]:
    """The indices of the readings to use, where each falls among the poses, and findings about the others."""
    located, total = locate(readings.times, poses.times, offset), len(readings.times)
    if located.outside.all():
        raise InputError(
            f"No reading falls within the poses' time: {time_spans(poses, readings.name, readings.times + offset)}.",
            _clock_remedy(poses, readings),
        )
    usable = np.flatnonzero(~located.outside & ~located.in_gap)
    if not len(usable):
        cause = f"The readings of {readings.name} fall only in long gaps between the poses of {poses.name}."
        raise InputError(cause, f"Record poses while there are readings. {_clock_remedy(poses, readings)}")
    groups = [usable[readings.source[usable] == source] for source in np.unique(readings.source[usable])]
    used = np.sort(np.concatenate([_one_per_pose(rows, located, poses, readings, smooth) for rows in groups]))
    findings, subject = [], Subject(file=readings.name)
    if dropped := total - len(usable):
        reasons = {"outside the poses' time": located.outside.sum(), "in long gaps between poses": located.in_gap.sum()}
        why = " and ".join(f"{count:,} {reason}" for reason, count in reasons.items() if count)
        message = f"Dropped {dropped:,} of {counted(total, 'reading')}: {why}."
        many = dropped > _MANY_DROPPED * total
        remedy = (
            _clock_remedy(poses, readings) if many and located.outside.any() else "Nothing to do if the clocks agree."
        )
        findings.append(Finding("readings-dropped", "warning" if many else "note", message, remedy, subject))
    if len(used) < len(usable):
        message = (
            f"Readings repeat a time or come faster than poses, so {len(used):,} of {len(usable):,} were used: "
            "for each pose"
            f"{'' if readings.beacons is None else ' and beacon'}, the {'nearest' if smooth else 'latest before it'}."
        )
        findings.append(
            Finding("readings-thinned", "note", message, "Nothing to do: such readings share errors.", subject)
        )
    return used, located.at[used], findings


def time_spans(poses: Poses, name: str, times: Floats) -> str:
    """The two stretches of time, for a message."""
    return " and ".join(
        f"{one} runs from {_time_text(clock[0])} to {_time_text(clock[-1])}"
        for one, clock in ((poses.name, poses.times), (name, times))
    )


def _one_per_pose(rows: Ints, located: ClockPositions, poses: Poses, readings: Readings, smooth: bool) -> Ints:
    """One of a source's readings for each pose. Unless `smooth`, a reading never competes with one after that pose."""
    at = located.at[rows]
    pose = np.rint(at) if smooth else np.ceil(at)
    apart = located.distance[rows] if smooth else pose - at
    order = np.lexsort((apart, pose))
    best = rows[order[np.diff(pose[order], prepend=-1) > 0]]
    if len(rows) < _DENSE * len(poses.times):
        return best
    # A pose that dense readings miss lies in a gap of theirs. It goes without, rather than with a distant one.
    close = located.distance[best] <= max(2 * median_step(readings.times[rows]), BESIDE * median_step(poses.times))
    return best[close] if close.any() else best


def _clock_remedy(poses: Poses, readings: Readings) -> str:
    """Suggest the offset that lines up the two starts, and another unit if the times point to one."""
    lengths = sorted(float(np.ptp(clock)) for clock in (poses.times, readings.times))
    units = "Check that both count time in one unit. " * (0 < _OTHER_UNIT * lengths[0] < lengths[1])
    starts = sorted((poses.times[0], readings.times[0]))
    if 0 < starts[0] * _SERIAL_GAP[0] < starts[1] < starts[0] * _SERIAL_GAP[1]:
        units = "If one file has Excel's serial numbers for dates, give --dates excel. "
    offset = poses.times[0] - readings.times[0]
    zone = _ZONE_STEP * round(offset / _ZONE_STEP)
    if poses.times[0] > _RECENT and 0 < abs(zone) <= _FARTHEST_ZONE and 0 < abs(offset - zone) < _ZONE_STEP / 10:
        units += f"If the clocks are in different time zones, give --time-offset {zone}. "
    return f"{units}If the first reading was taken at the first pose, give --time-offset {_time_text(offset)}"


def _time_text(time: float) -> str:
    return f"{time:z.6f}".rstrip("0").rstrip(".")


def check_lag(recording: Recording, times: Floats, offset: float, name: str, error: float = 0.0) -> list[Finding]:
    """Test whether the fixes z fit the poses p better with a lag τ, which a drifting frame would absorb unnoticed.

    The distance between two fixes depends on no rotation or offset. It does depend on when they were taken, wherever
    the speed or the curvature changes. So this minimizes, over a grid of lags and with a fitted scale c,

        Σ (|z_j − z_i| − c |p(t_j + τ) − p(t_i + τ)|)²,

    and reports τ if the sum falls significantly and the lag moves the poses by a material distance. At a steady
    speed only distant pairs show a lag, so those are tried next. Drift enters their distances, so they must gain more.

    Args:
        times: The poses' times.
        offset: What has already been added to the times of the fixes.
        name: The name of the table of fixes.
        error: The size of any error that the path has anyway, beside which a small lag does not matter.
    """
    fixes, noise = recording.values, float(np.median(recording.noise))
    stride = 1
    while stride < len(fixes) and np.median(_distances(fixes, stride)) < _PAIR_DISTANCE * noise:
        stride *= 2
    count = min(len(fixes), _MOST_PAIRS + stride)
    if count - stride < _FEWEST_PAIRS:
        return []
    lags = np.concatenate([[0], _LAGS, -_LAGS])
    positions = recording.observed((recording.at[:count, None] + lags).ravel()).reshape(count, len(lags), -1)
    best = _best_lag(fixes[:count], positions, stride, noise, error)
    if best is None:
        best = _best_lag(fixes[:count:stride], positions[::stride], _FAR, noise, error, least_gain=_FAR_GAIN)
    if best is None:
        return []
    seconds = float(lags[best] * np.median(np.diff(times)))
    moved_by = f"{abs(seconds):.2g} {'later' if seconds > 0 else 'earlier'}"
    message = f"The clocks seem to differ: the fixes fit the poses better if their times are {moved_by}."
    remedy = f"Try --time-offset {offset + float(f'{seconds:.2g}'):.15g}."
    return [Finding("clocks-differ", "severe", message, remedy, Subject(file=name))]


def _best_lag(
    fixes: Floats, positions: Floats, stride: int, noise: float, error: float, least_gain: float = 1.0
) -> int | None:
    """The column of `positions` whose distances fit those of the fixes far better than the first's do, if one does."""
    if len(fixes) - stride < _FEWEST_PAIRS:
        return None
    measured, predicted = _distances(fixes, stride), _distances(positions, stride)
    scales = measured.sum() / np.maximum(predicted.sum(axis=0), 1e-300)
    residuals = measured[:, None] - scales * predicted
    cap = 9 * max(np.square(residuals[:, 0]).mean(), 2 * noise**2)  # Outliers are clipped at this square.
    squares = np.minimum(np.square(residuals), cap).mean(axis=0)
    best = int(squares.argmin())
    moved = scales[best] * np.sqrt(np.square(positions[:, best] - positions[:, 0]).sum(axis=1).mean())
    # A receiver's errors last, so its pairs count as fewer independent ones.
    left = residuals[:, best].clip(-np.sqrt(cap), np.sqrt(cap))
    correlation = max(left[1:] @ left[:-1] / max(left @ left, 1e-300), 0)
    pairs, noise = len(left) * (1 - correlation) / (1 + correlation), max(noise, np.sqrt(squares[best] / 2))
    is_clear = pairs * (squares[0] - squares[best]) >= _SIGNIFICANT * max(squares[best], noise**2)
    is_material = moved >= _LEAST_ERROR * max(noise, error) and squares[0] >= least_gain * squares[best]
    return best if is_clear and is_material else None


def _distances(points: Floats, stride: int) -> Floats:
    apart = points[stride:] - points[:-stride]
    return np.asarray(np.sqrt(np.einsum("...a,...a->...", apart, apart)))
