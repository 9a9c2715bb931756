"""Adjusting contrasts for what was known about each unit before the trial."""

from collections.abc import Sequence

import numpy as np

from leadline.core.arrays import Floats, first_true
from leadline.core.errors import InputError
from leadline.core.words import counted
from leadline.logs.log import Contents
from leadline.tables.labels import labels
from leadline.tables.numbers import numbers

_UNITS_PER_TERM = 5


def adjusted_rewards(log: Contents, columns: Sequence[str]) -> Floats:
    """The rewards less a linear fit of each unit's mean to its covariates.

    What is taken off is fixed within a unit, so it is the same under every policy, and a contrast keeps its meaning.
    """
    edges, table = log.layout.unit_edges, log.setting.table
    lengths, terms = np.diff(edges), [np.ones(log.layout.units)]
    for given in columns:
        name = table.require(given, "It was given as --adjust.")
        coded = labels(table, name)
        if (row := first_true(coded.codes != np.repeat(coded.codes[edges[:-1]], lengths))) is not None:
            raise table.error(
                row, name, "it changes within a unit.", "Adjust only for what was fixed before the trial."
            )
        if (row := first_true(coded.codes < 0)) is not None:
            raise table.error(
                row, name, "the covariate is missing.", "Fill it in, or give such units a label of their own."
            )
        try:
            values = numbers(table, name)[edges[:-1]]
        except InputError:
            terms += [coded.codes[edges[:-1]] == code for code in range(1, min(len(coded.names), len(lengths)))]
        else:
            if (unit := first_true(~np.isfinite(values))) is not None:
                raise table.error(int(edges[unit]), name, "{value} is not a finite number.", "Correct it.")
            terms.append((values - values.mean()) / (values.std() or 1))
    if (len(terms) - 1) * _UNITS_PER_TERM > len(lengths):
        cause = f"--adjust has {counted(len(terms) - 1, 'term')} for {counted(len(lengths), 'unit')}."
        raise InputError(cause, f"Use fewer covariates: each term needs {_UNITS_PER_TERM} units.")
    present = ~np.isnan(log.rewards)
    counts, sums = (
        np.add.reduceat(values, edges[:-1], dtype=np.float64) for values in (present, np.nan_to_num(log.rewards))
    )
    design, weight = np.column_stack(terms), np.sqrt(counts)
    fitted = design @ np.linalg.lstsq(design * weight[:, None], sums / np.maximum(weight, 1))[0]
    return log.rewards - np.repeat(fitted - np.average(fitted, weights=counts), lengths)  # type: ignore[no-any-return]
