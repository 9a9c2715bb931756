"""This module finds what exporting and joining files does to a log: changed ids, copied rows, and codes for missing.

Each of these reads as a sound log, and gives a wrong answer.
"""

import math

import numpy as np
import polars as pl

from leadline.core.arrays import first_true
from leadline.core.findings import Finding, Subject
from leadline.core.words import quoted
from leadline.logs.arrays import LogArrays
from leadline.logs.frequencies import Z_THRESHOLD
from leadline.logs.layout import Layout, without_leading_zeros
from leadline.tables.table import Table

# Excel shows 12 digits and more as 1.23457E+11, and a float holds 15.
_ROUNDED_ID = r"^\d([.,]\d{1,5}E\+1[1-4]|[.,]\d+[eE]\+(1[5-9]|[2-9]\d))$"
_MISSING_CODES = (-99_999, -9999, -999, -99, 999, 9999, 99_999)
_APART = 20  # A code that could be a reward lies so many times the others' range from them.


def check_ids(table: Table, unit: str, layout: Layout) -> list[Finding]:
    """Warn of ids that have passed through a number, and so lost their last digits or their leading zeros."""
    column = table.column(unit)
    if not (column.dtype.is_float() or column.dtype == pl.String):
        return []
    names = column.gather(layout.unit_edges[:-1])
    if names.dtype.is_float():
        rounded = names.abs() >= 2.0 ** (53 if names.dtype == pl.Float64 else 24)
    else:
        rounded = names.str.contains(_ROUNDED_ID)
    if rounded.any():
        fault = f"lost their last digits as floats, such as {quoted(names.filter(rounded)[0])}. Several may be one unit"
    elif names.dtype == pl.String and len(twins := _padded_twins(names)):
        fault = f"differ only in leading zeros, such as {quoted(twins[0])}. Each spelling is a unit of its own"
    else:
        return []
    remedy = "Save the ids again from their source, as text in every file."
    message = f"Column {quoted(unit)} has ids that {fault}."
    return [Finding("changed-ids", "warning", message, remedy, Subject(column=unit))]


def _padded_twins(names: pl.Series) -> pl.Series:
    padded = names.filter(names.str.contains(r"^0\d+$"))
    return padded.filter(without_leading_zeros(padded).is_in(names.implode())) if len(padded) else padded


def check_copied_rows(log: LogArrays) -> list[Finding]:
    """Warn if rows that share a timestamp share their reward far more often than neighbours do.

    Only a log with blocks may have such rows. Sorting is stable, so a copy makes the second half of them repeat the
    first. The halves' last rows are compared, and a sign test sets that against the first row and the one before it.
    """
    times, rewards = log.layout.times, log.rewards
    if not log.roles.randomized_by or times is None or times.kind != "stamp":
        return []
    tied = times.values[1:] == times.values[:-1]
    tied[log.layout.unit_edges[1:-1] - 1] = False
    firsts, lasts = np.flatnonzero(np.diff(tied, prepend=False, append=False)).reshape(-1, 2).T
    middles = firsts + (lasts - firsts - 1) // 2
    copied, usual = rewards[middles] == rewards[lasts], rewards[firsts - 1] == rewards[firsts]
    if copied.sum() - usual.sum() <= Z_THRESHOLD * math.sqrt((copied != usual).sum()):
        return []
    first, table = first_true(copied & ~usual), log.setting.table
    message = (
        f"Many rows repeat another's unit, time and reward, such as {table.where(int(middles[first]))} and "
        f"{table.where(int(lasts[first]))}. Each counts as a row of its own."
    )
    remedy = "Remove any copy of a file, and the rows in which exports overlap. Nothing to do if these are two events."
    return [Finding("repeated-rows", "warning", message, remedy)]


def check_missing_code(log: LogArrays) -> list[Finding]:
    """Warn of a reward such as −999 that stands apart from all the others."""
    for code in (extreme for extreme in log.reward_extremes if extreme in _MISSING_CODES):
        others = log.rewards[(log.rewards != code) & ~np.isnan(log.rewards)]
        if not len(others) or others.min() == others.max():
            continue
        if code < 0 <= others.min() or np.abs(others - code).min() > _APART * np.ptp(others):
            message = (
                f"Some rewards are {code:g}, which looks like a code for missing beside others from {others.min():.3g} "
                f"to {others.max():.3g}. They count as rewards."
            )
            remedy = "If they are missing, leave those cells empty."
            return [Finding("missing-code", "warning", message, remedy, Subject(column=log.roles.reward))]
    return []
