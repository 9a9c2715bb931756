"""This module provides `Tracker`, which runs the filter of `align` on poses and fixes as they arrive.

It checks them, hands them to a `timeline`, and reads the corrected pose off that. One pose is worked on as plain
numbers, since NumPy's and SciPy's calls would cost more than the filter does.
"""

from __future__ import annotations

import json
import math
import os
import warnings
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from leadline.core import limits
from leadline.core.arrays import Floats
from leadline.core.checks import finite_array, real_number, whole_number
from leadline.core.errors import InputError
from leadline.core.files import atomic_write
from leadline.core.folders import from_home
from leadline.frames.checkpoint import opened
from leadline.frames.receiver import settings as s
from leadline.frames.receiver import summary
from leadline.replay.columns import LARGEST
from leadline.replay.fixes import learned, receiver_model, undetermined
from leadline.replay.inputs import LEAST_NOISE
from leadline.replay.receiver import ReceiverFilter, restored_count
from leadline.replay.recording import Receiver
from leadline.replay.timeline import Timeline

_FORMAT = "leadline-tracker/1"
_UNIT_LENGTH = 0.05  # How far a quaternion's length may be from 1.
_FLOATS = (float, np.float64)


class TrackedPose(NamedTuple):
    """The latest pose, in the frame of the fixes.

    Attributes:
        time: Its time.
        position: The corrected position. Before the first fix it is as it was given.
        heading: The corrected heading in the form that was given, or None. An angle is between −π and π.
        covariance: The position's covariance, which is infinite while it is unknown.
        matrix: With `offset`, the correction that ROS calls map → odom: position = matrix @ given position + offset.
        offset: See `matrix`.
    """

    time: float
    position: Floats
    heading: float | Floats | None
    covariance: Floats
    matrix: Floats
    offset: Floats


class Tracker:
    """Correct odometry with position fixes while the robot runs. It gives the path of a causal `align`.

    Making one compiles the filter, or loads it from the last time. Do that before the robot's loop begins.

    Args:
        dimension: The number of axes, 2 or 3.
        shift: How the poses' frame differs from the fixes': offset, rigid or similarity.
        noise: A fix's standard deviation, on all axes or on each. Without it, and without one for each fix, it is
            learned.
        lever_arm: Where the antenna is on the body's axes, or `"auto"` to learn that. The poses then need headings.
        max_delay: How many seconds behind the latest pose a fix or a pose may arrive.
    """

    def __init__(
        self,
        dimension: int = 2,
        *,
        shift: Literal["offset", "rigid", "similarity"] = "rigid",
        noise: ArrayLike | None = None,
        lever_arm: str | ArrayLike | None = None,
        max_delay: float = 2.0,
    ) -> None:
        self._space = whole_number(dimension, "dimension", 2, 3)
        if not isinstance(shift, str) or shift not in ("offset", "rigid", "similarity"):
            raise InputError(f"shift cannot be {shift!r}.", "Give offset, rigid or similarity.")
        self._noise = None if noise is None else self._checked_noise(noise)
        delay = real_number(max_delay, "max_delay", least=0, most=LARGEST)
        model = receiver_model(self._space, shift, lever_arm, stated=noise is not None)
        self._timeline = Timeline(ReceiverFilter(model, keeps_nodes=False), delay)
        self._has_fixes, self._dropped = False, 0
        self._timeline.filter.compile()

    def add_pose(self, time: float, position: ArrayLike, heading: ArrayLike | None = None) -> TrackedPose:
        """Take a pose of the odometry, and give the latest corrected one.

        Args:
            time: In seconds.
            position: In the odometry's frame.
            heading: An angle in radians in 2-D, or a quaternion (x, y, z, w) in 3-D. Give it always or never.
        """
        pose = self._place(time, position) + self._heading(heading)
        if not self._timeline.add_pose(pose):
            self._drop(1, self._too_late("pose", pose[0]))
        elif lost := self._timeline.tidy():
            self._drop(lost, "A fix fell into a long gap between poses, and was dropped. Check the odometry.")
        return self._latest()

    def add_fix(self, time: float, position: ArrayLike, noise: ArrayLike | None = None) -> TrackedPose | None:
        """Take a measured position, and give the latest corrected pose, if there is one.

        A fix at exactly 0,0 is left out if the one before it is more than 100 from there. If the first fix is at 0,0,
        the covariance stays infinite until the next one shows whether it was true.

        Args:
            time: In seconds, on the poses' clock. A fix that is ahead of the poses waits for them.
            position: In the fixes' frame.
            noise: Its own standard deviation. If the tracker has none, give one with every fix or with none.
        """
        timeline, place = self._timeline, self._place(time, position)
        sd = self._noise if noise is None else self._checked_noise(noise)
        if timeline.waiting >= limits.TRACKER_BUFFER and (not timeline.poses or place[0] > timeline.poses[-1][0]):
            cause = f"{limits.TRACKER_BUFFER:,} fixes are waiting for poses, which is the limit."
            raise InputError(cause, "Add poses too, and check that both have their times in seconds on one clock.")
        if (sd is not None) != timeline.filter.model.stated:
            if self._has_fixes or sd is None:
                remedy = "Give one with every fix or with none, or give the tracker a noise for those without."
                raise InputError("Only some of the fixes have a noise.", remedy)
            timeline.state_noise()
        self._has_fixes = True
        if not timeline.add_fix([*place, *(sd or [1.0] * self._space), 0.0][:7]):
            self._drop(1, self._too_late("fix", place[0]))
        return self.pose

    @property
    def pose(self) -> TrackedPose | None:
        """The latest corrected pose, or None before the first."""
        return self._latest() if self._timeline.poses else None

    @property
    def receiver(self) -> Receiver | None:
        """What has been learned about the fixes' errors, or None while too few show them."""
        tracked = self._timeline.filter
        if len(tracked.nodes) and (tracked.nodes[:, s.STATUS] == s.NO_FIX).all():
            tracked = tracked.copy()  # The nodes with fixes are forgotten, but every node has the last fix's noise.
            tracked.nodes[-1, s.STATUS] = s.USED
        return learned(tracked)

    @property
    def undetermined(self) -> tuple[str, ...]:
        """The parts of the shift that the fixes leave open so far."""
        own = ("position",) * self._timeline.has_only_zero
        return own + undetermined(self._timeline.filter)

    @property
    def dropped(self) -> int:
        """How many fixes and poses came too late, or were fixes in a long gap between poses. The first is warned of."""
        return self._dropped

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the options and the state as JSON. `Tracker.load` goes on from there."""
        model = self._timeline.filter.model
        options = {"dimension": model.space, "shift": model.shift, "noise": self._noise}
        options |= {"lever_arm": "auto" if model.arm_sd else model.arm, "max_delay": self._timeline.max_delay}
        saved = {"format": _FORMAT, "options": options, "stated": model.stated, "has_fixes": self._has_fixes}
        saved |= {"dropped": self._dropped} | self._timeline.to_dict()
        with atomic_write(_file(path)) as stream:
            stream.write(json.dumps(saved, allow_nan=False, separators=(",", ":")).encode())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Tracker:
        """The tracker that `save` wrote."""
        with opened(_file(path), "tracker") as (saved, name):
            if saved["format"] != _FORMAT:
                raise InputError(f"{name} has the format {saved['format']!r}.", f"This version reads {_FORMAT!r}.")
            try:
                tracker = cls(**saved["options"])
                tracker._has_fixes, tracker._dropped = bool(saved["has_fixes"]), restored_count(saved["dropped"])
                if saved["stated"]:
                    tracker._timeline.state_noise()
                with np.errstate(all="ignore"):
                    tracker._timeline.restore(saved)
            except (InputError, ArithmeticError) as error:
                raise ValueError("it has an impossible option or number") from error
        return tracker

    def _place(self, time: float, position: ArrayLike) -> list[float]:
        if type(time) not in _FLOATS or not -LARGEST <= time <= LARGEST:
            time = real_number(time, "time", least=-LARGEST, most=LARGEST, hint="Count it in seconds.")
        expected = f"{self._space} numbers, as the tracker's dimension says"
        return [float(time), *_numbers(position, "position", (self._space,), expected), 0.0][:4]

    def _checked_noise(self, noise: ArrayLike) -> list[float]:
        expected = f"one standard deviation, or {self._space}, of at least {LEAST_NOISE:g}"
        values = _numbers(noise, "noise", (1, self._space), expected)
        if min(values) < LEAST_NOISE:
            raise InputError(f"noise cannot be {values}.", f"Give {expected}.")
        return values * (self._space // len(values))

    def _heading(self, heading: ArrayLike | None) -> list[float]:
        poses = self._timeline.poses
        if heading is None and self._timeline.filter.model.arm is not None:
            remedy = "Give each pose one, or leave lever_arm out."
            raise InputError("A lever arm needs the poses' headings, since it turns with the body.", remedy)
        if poses and (heading is None) != (len(poses[0]) == 4):
            raise InputError("Only some of the poses have a heading.", "Give one with every pose, or with none.")
        if heading is None:
            return []
        if self._space == 2:
            return _numbers(heading, "heading", (1,), "an angle in radians")
        expected = "a unit quaternion (x, y, z, w)"
        values = _numbers(heading, "heading", (4,), expected)
        if abs((length := math.hypot(*values)) - 1) > _UNIT_LENGTH:
            raise InputError(f"heading cannot be {values}.", f"Give {expected}.")
        return [value / length for value in values]

    def _too_late(self, what: str, time: float) -> str:
        behind, delay = self._timeline.poses[-1][0] - time, self._timeline.max_delay
        if behind <= delay:
            cause = f"A {what} came more than {limits.TRACKER_BUFFER:,} poses or fixes late, which is the limit,"
            return f"{cause} and was dropped. Check that the times are in seconds, and that they advance."
        remedy = f"Raise max_delay from {delay:g}, or check that poses and fixes share one clock."
        return f"A {what} came {behind:.3g} s behind the latest pose, and was dropped. {remedy}"

    def _drop(self, count: int, message: str) -> None:
        self._dropped += count
        if self._dropped == count:
            warnings.warn(f"{message} Tracker.dropped counts any more.", stacklevel=3)

    def _latest(self) -> TrackedPose:
        timeline, space = self._timeline, self._space
        row, (time, x, y, z, *given) = timeline.row.tolist(), timeline.poses[-1]
        rotation, spread = row[summary.ROTATION : summary.SCALE], row[summary.POSE_COVARIANCE :]
        scale = row[summary.SCALE] if timeline.filter.model.shift == "similarity" else 1.0
        if not math.isfinite(sum(spread)) or timeline.has_only_zero:
            spread = [math.inf, 0.0, 0.0, 0.0] * 2 + [math.inf]
        heading: float | Floats | None = None
        if given and space == 2:
            heading = (given[0] + math.atan2(rotation[3], rotation[0]) + math.pi) % math.tau - math.pi
        elif given:
            heading = np.array(_turned(rotation, given))
        a, b, c, d, e, f, g, h, i = [scale * entry for entry in rotation]
        if space == 2:
            offset = row[0] - a * x - b * y, row[1] - d * x - e * y
            parts = np.array((row[:2], offset, spread[:2], spread[3:5], (a, b), (d, e)))
        else:
            offset3 = row[0] - a * x - b * y - c * z, row[1] - d * x - e * y - f * z, row[2] - g * x - h * y - i * z
            parts = np.array((*row[:3], *offset3, *spread, a, b, c, d, e, f, g, h, i)).reshape(8, 3)
        return TrackedPose(time, parts[0], heading, parts[2 : 2 + space], parts[2 + space :], parts[1])


def _numbers(value: Any, name: str, sizes: tuple[int, ...], expected: str) -> list[float]:
    """A number or a vector as a list, whose length is one of `sizes`. Floats that are in range take a short way."""
    values = value.tolist() if type(value) is np.ndarray else value
    values = values if type(values) in (list, tuple) else [values]
    plain = [float(one) for one in values if type(one) in _FLOATS and -LARGEST <= one <= LARGEST]
    if len(plain) == len(values) and len(plain) in sizes:
        return plain
    try:
        array = finite_array(value, name, expected, 0, 1).ravel()
    except OverflowError as error:
        raise InputError(f"{name} holds a number that is too large.", f"Give {expected}.") from error
    if len(array) not in sizes:
        raise InputError(f"{name} has {len(array):,} numbers.", f"Give {expected}.")
    if np.abs(array).max() > LARGEST:
        raise InputError(f"{name} cannot be {array.tolist()}.", f"Give {expected}, and no more than {LARGEST:g}.")
    return list(array.tolist())


def _turned(rotation: list[float], quaternion: list[float]) -> tuple[float, float, float, float]:
    """A quaternion after a rotation of nine entries, by Shepperd's method, with the sign that `align` gives it."""
    a, b, c, d, e, f, g, h, i = rotation
    if a >= max(e, i, a + e + i):
        own = 1 + a - e - i, b + d, c + g, h - f
    elif e >= max(i, a + e + i):
        own = b + d, 1 - a + e - i, f + h, c - g
    elif i >= a + e + i:
        own = c + g, f + h, 1 - a - e + i, d - b
    else:
        own = h - f, c - g, d - b, 1 + a + e + i
    (p, q, r, t), (x, y, z, w), length = own, quaternion, math.hypot(*own)
    return (
        (t * x + p * w + q * z - r * y) / length,
        (t * y + q * w + r * x - p * z) / length,
        (t * z + r * w + p * y - q * x) / length,
        (t * w - p * x - q * y - r * z) / length,
    )


def _file(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path cannot be {type(path).__name__}.", "Give the name of a file.")
    return from_home(path)
