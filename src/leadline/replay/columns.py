"""This module reads the tables of `align`, and checks the columns that they share."""

from dataclasses import replace

import numpy as np

from leadline.core.arrays import Floats, Ints, first_true
from leadline.core.errors import InputError
from leadline.core.findings import Finding, Subject
from leadline.core.words import counted, listed, quoted
from leadline.replay import formats
from leadline.replay.formats.bags import read_topic, split_topic
from leadline.replay.names import AXES, METRES, PER_SECOND, QUATERNION, meaning, split_unit
from leadline.replay.units import epoch_unit
from leadline.tables.casts.clock_change import refuse_repeated_hour
from leadline.tables.casts.numbers import numbers
from leadline.tables.casts.times import times
from leadline.tables.options import DETECT, ReadOptions
from leadline.tables.sources import read_table
from leadline.tables.table import Table

LARGEST = 1e12
_MICROSECONDS = 1e6
_ROSTOPIC_TIMES = ("%time", "field.header.stamp")  # Both are in nanoseconds.
_MOST_RUNS = 8


def read_input(source: object, role: str, options: ReadOptions = DETECT) -> Table:
    """Read a table in any format, those of trajectories included. Messages call one in memory by its `role`."""
    bag = split_topic(source)  # A bag's folder is no folder of tables.
    table = read_topic(*bag) if bag else read_table(source, options, extra=formats.FORMATS)
    table = replace(table, sources=tuple(replace(one, name=role) if one.in_memory else one for one in table.sources))
    scaled = [own for own in table.names if split_unit(own)[1] in METRES and own == find(table, _usual(own))]
    if not scaled:
        return table
    message = f"The lengths in {listed(scaled)} of {table.name} were converted to metres."
    remedy = "Give --noise, and any lengths without a unit, in metres."
    note = Finding("unit-converted", "note", message, remedy, Subject(file=table.name))
    return replace(table, findings=(*table.findings, note))


def _usual(own: str) -> str:
    return (meaning(own) or ("",))[0]


def find(table: Table, name: str) -> str | None:
    """The column that has this name, or else another that is usual for it, perhaps with a unit."""
    if own := table.find(name):
        return own
    ranked = sorted((found[1], own) for own in table.names if (found := meaning(own)) and found[0] == name)
    if len(ranked) > 1 and ranked[0][0] == ranked[1][0]:
        cause = f"{table.name} has two columns that could be {quoted(name)}: {listed(own for _, own in ranked[:2])}."
        raise InputError(cause, f"Rename the right one to {quoted(name)}.")
    return ranked[0][1] if ranked else None


def require(table: Table, name: str) -> str:
    """As `find`, for a column that must be there."""
    if own := find(table, name):
        return own
    remedy = "Rename the one that holds it."
    if name in AXES and find(table, "latitude"):
        remedy = "Latitude and longitude serve as --fixes, --beacons or --truth. Poses need x and y."
    if name == "time" and tuple(table.names) == (*AXES, *QUATERNION):
        cause = f"{table.name} has poses without times, as KITTI's files do."
        raise InputError(cause, "Give --times, a file with one time on each line.")
    return table.require(name, remedy)


def measures(table: Table, name: str, remedy: str = "Correct it, or leave the cell empty if unknown.") -> Floats:
    """The column's numbers, with NaN for missing. Lengths are in metres if its name gives their unit."""
    own = require(table, name)
    return numbers(table, own, remedy) * METRES.get(split_unit(own)[1], 1.0)


def has_numbers(table: Table, name: str) -> bool:
    """Whether the column is there, with a number in some row."""
    own = find(table, name)
    return own is not None and not np.isnan(numbers(table, own)).all()


def finite(table: Table, name: str) -> Floats:
    """The column, with a number of a sensible size in every row."""
    own = require(table, name)
    values = measures(table, name, "Correct it, or drop the row.")
    if (row := first_true(~(np.abs(values) <= LARGEST))) is not None:
        cause = "the value is missing." if np.isnan(values[row]) else "{value} is too large."
        raise table.error(row, own, cause, "Correct it, or drop the row.")
    return values


def positions(table: Table) -> Floats:
    """x and y, and z if the table has it."""
    return np.column_stack([finite(table, axis) for axis in AXES[: 2 + has_numbers(table, "z")]])


def seconds(table: Table) -> Floats:
    """The time column: in seconds if the table shows its unit, and else in its own. Stamps count from 1970."""
    return clock_of(table)[0]


def clock_of(table: Table) -> tuple[Floats, bool]:
    """As `seconds`, and whether the table shows the unit."""
    own = require(table, "time")
    read = times(table, own)
    if read.is_local:
        refuse_repeated_hour(table, own, read.values)
    values, unit = np.asarray(read.values, dtype=np.float64), PER_SECOND.get(split_unit(own)[1])
    if read.kind == "stamp":
        unit = _MICROSECONDS
    elif own in _ROSTOPIC_TIMES and read.kind == "index":
        unit = 1e9
    elif unit is None and any(split_unit(name)[0] == "p_rs_r_x" for name in table.names):  # EuRoC's header may omit it.
        unit = epoch_unit(values)
    return values / (unit or 1), unit is not None


def named_rows(table: Table, rows: Ints) -> tuple[str, Subject]:
    """Words such as `gps.csv, rows 3 to 5 and 9` for some rows of a table, and the subject of a finding about them."""
    subjects = [table.subject(row) for row in rows.tolist()]
    file = subjects[0].file
    own = np.unique([subject.rows[0] for subject in subjects if subject.file == file])
    runs = np.split(own, np.flatnonzero(np.diff(own) > 1) + 1)
    parts = [f"{run[0]}" + f" to {run[-1]}" * (len(run) > 1) for run in runs[:_MOST_RUNS]]
    if more := len(set(subjects)) - sum(map(len, runs[:_MOST_RUNS])):
        parts.append(f"{more:,} more")
    words = " and ".join(filter(None, (", ".join(parts[:-1]), parts[-1])))
    text = table.where(int(rows[0])) if len(rows) == 1 else f"{file}, rows {words}"
    return text, Subject(file=file, rows=tuple(own.tolist()))


def without_empty(table: Table, *names: str) -> Table:
    """Leave out the rows where all these columns are empty, as a receiver writes them while it has no signal."""
    empty = np.all([np.isnan(numbers(table, require(table, name))) for name in names], axis=0)
    what = " and ".join(names)
    if empty.all():
        raise InputError(f"{table.name} has no {what} in any row.", "Check that it is the right table.")
    if not empty.any():
        return table
    first = int(empty.argmax())
    message = f"Left out {counted(int(empty.sum()), 'row')} without {what}, first {table.where(first)}."
    note = Finding("empty-rows", "note", message, "Nothing to do if nothing was measured then.", table.subject(first))
    return replace(table.without(empty, "empty"), findings=(*table.findings, note))
