"""Headings: read in the user's form, turned in the filter's (an angle in 2-D, a quaternion in 3-D), and given back."""

from dataclasses import dataclass

import numpy as np

from leadline.core.arrays import Floats, Ints, first_true
from leadline.core.errors import InputError
from leadline.replay.columns import filled, finite, require
from leadline.tables.table import Table

QUATERNION = ("qx", "qy", "qz", "qw")
_DEGREES = "yaw_degrees"
_FULL_TURN = 2 * np.pi + 0.01
_UNIT_WITHIN = 0.05
_CLEARLY_BETTER = 0.1


@dataclass(frozen=True, eq=False)
class Headings:
    """`values` has no column, one of radians, or four of a unit quaternion. `names` are the columns to write."""

    names: tuple[str, ...]
    values: Floats

    def for_space(self, space: int) -> Floats:
        """In the form that the filter takes."""
        if self.values.shape[1] == 1 and space == 3:
            half = self.values[:, 0] / 2
            return np.column_stack([0 * half, 0 * half, np.sin(half), np.cos(half)])
        return _yaw(self.values)[:, None] if self.names == QUATERNION and space == 2 else self.values

    def restored(self, corrected: Floats) -> dict[str, Floats]:
        """The filter's headings, as columns of the form that was read."""
        if not self.names:
            return {}
        if self.names != QUATERNION:
            yaw = _yaw(corrected) if corrected.shape[1] > 1 else np.angle(np.exp(1j * corrected[:, 0]))
            return {self.names[0]: np.degrees(yaw) if self.names[0] == _DEGREES else yaw}
        if corrected.shape[1] == 1:  # Turn about z, which keeps roll and pitch.
            half = (corrected[:, 0] - _yaw(self.values)) / 2
            (x, y, z, w), cos, sin = self.values.T, np.cos(half), np.sin(half)
            corrected = np.column_stack([cos * x - sin * y, cos * y + sin * x, cos * z + sin * w, cos * w - sin * z])
        return dict(zip(QUATERNION, corrected.T, strict=True))


def read_headings(table: Table, order: Ints, path: Floats) -> Headings:
    """The table's headings, if it has any. `order` sorts its rows by time, and `path` is in that order."""
    if any(filled(table, name) for name in QUATERNION):
        return Headings(QUATERNION, _quaternions(table)[order])
    if filled(table, _DEGREES):
        return Headings((_DEGREES,), np.radians(finite(table, _DEGREES))[order, None])
    if not filled(table, "yaw"):
        return Headings((), np.empty((len(order), 0)))
    yaw = finite(table, "yaw")[order]
    if _looks_like_degrees(yaw, path):
        raise table.error(
            int(order[np.abs(yaw).argmax()]),
            require(table, "yaw"),
            "{value} looks like degrees, but yaw is in radians.",
            f"Rename the column to {_DEGREES}. If it does hold radians, wrap them to within one turn.",
        )
    return Headings(("yaw",), yaw[:, None])


def _quaternions(table: Table) -> Floats:
    values = np.column_stack([finite(table, name) for name in QUATERNION])
    lengths = np.linalg.norm(values, axis=1)
    if (row := first_true(np.abs(lengths - 1) > _UNIT_WITHIN)) is not None:
        raise InputError(
            f"{table.where(row)}, columns qx, qy, qz and qw: the quaternion has length {lengths[row]:.3g}, not 1.",
            "Check the order of the columns. Where there is no rotation, write 0, 0, 0, 1.",
        )
    return np.asarray(values / lengths[:, None])


def _yaw(quaternions: Floats) -> Floats:
    x, y, z, w = quaternions.T
    return np.asarray(np.arctan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z)))


def _looks_like_degrees(yaw: Floats, path: Floats) -> bool:
    """Radians can add up past a turn too. So ask which unit follows the direction of travel, then which is smooth."""
    if np.abs(yaw).max() <= _FULL_TURN:
        return False
    moves = np.diff(path[:, 0] + 1j * path[:, 1])
    as_radians, as_degrees = (abs(moves @ np.exp(-1j * angle[1:])) for angle in (yaw, np.radians(yaw)))
    if abs(as_radians - as_degrees) > _CLEARLY_BETTER * np.abs(moves).sum():
        return bool(as_degrees > as_radians)
    return bool(np.abs(np.diff(yaw, prepend=0)).max() > _FULL_TURN)
