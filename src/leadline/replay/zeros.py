"""This module leaves out the rows where a receiver without a fix wrote 0,0, and keeps those where it really was there.

The other fixes show how far the robot gets between two of them. One zero is false if it lies far beyond that from all
of them. Where zeros are repeated, each run of them is false unless it joins the fixes before and after it.
"""

from dataclasses import replace

import numpy as np

from leadline.core.arrays import Bools, Floats
from leadline.core.errors import InputError
from leadline.core.findings import Finding
from leadline.core.words import counted
from leadline.replay.columns import finite, named_rows, seconds
from leadline.replay.geodesy import GEOGRAPHIC
from leadline.tables.table import Table

_FAR, _JOINS = 10, 2  # In long steps between fixes.
_LONG_STEP = 0.9  # As a quantile.
_AT_SEA = 1.0  # In degrees. Simulators start at 0,0, but no robot on land comes so close to it.


def without_zeros(table: Table, names: tuple[str, str]) -> Table:
    """The table without its false zeros in these two columns, and with a finding that names them."""
    points = np.column_stack([finite(table, name) for name in names])
    zero, in_degrees = np.asarray(~points.any(axis=1)), names == GEOGRAPHIC
    if zero.all() and in_degrees:
        cause = f"{table.name} has latitude and longitude 0,0 in every row, as a receiver writes without a fix."
        raise InputError(cause, "Give a log in which the receiver had a fix.")
    if zero.all() or not zero.any():
        return table
    if not (in_degrees and np.median(np.hypot(*points[~zero].T)) > _AT_SEA):
        time = seconds(table)
        order = np.lexsort((*points.T, time))
        zero[order] = _false_zeros(points[order], time[order])
    if not zero.any():
        return table
    where, subject = named_rows(table, np.flatnonzero(zero))
    message = f"Left out {counted(int(zero.sum()), 'row')} at exactly 0,0, as a receiver writes without a fix: {where}."
    remedy = "Nothing to do if there was no fix then. Leave such cells empty to say so."
    finding = Finding("zero-fixes", "warning", message, remedy, subject)
    return replace(table.without(zero, "zero"), findings=(*table.findings, finding))


def _false_zeros(points: Floats, time: Floats) -> Bools:
    """Which of the points, in time order, are false zeros."""
    distance, false = np.hypot(*points.T), np.zeros(len(points), np.bool_)
    zeros, others = np.flatnonzero(distance == 0), np.flatnonzero(distance)
    steps, waits = np.hypot(*np.diff(points[others], axis=0).T), np.diff(time[others])
    if not waits.any():
        return false
    step, speed = (np.quantile(values, _LONG_STEP) for values in (steps, steps[waits > 0] / waits[waits > 0]))
    for run in np.split(zeros, np.flatnonzero(np.diff(zeros) > 1) + 1):
        ends = [(end, end + side) for end, side in ((run[0], -1), (run[-1], 1)) if 0 <= end + side < len(points)]
        inside, beside = np.transpose(ends)
        reach = np.maximum(step, speed * np.abs(time[beside] - time[inside]))
        if len(zeros) == 1:
            false[run] = distance[others].min() > _FAR * reach.min()
        else:
            false[run] = (distance[beside] > _JOINS * reach).any()
    return false
