"""This module gives a rule the values of earlier rows: `lag(COL, N)` and `sum(COL, N)`.

Both look back over the N rows before this one in the same unit, whatever the gaps in time. The action counts as 1 for
the treatment, and as the other action in an unavailable row and before the unit's first. A sum skips missing cells.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leadline.core.arrays import Floats, Ints
from leadline.logs.policies.distribution import Setting
from leadline.tables.casts.labels import Labels, labels
from leadline.tables.casts.precision import written_numbers


@dataclass(frozen=True, eq=False)
class LoggedPast:
    """What a rule needs to look back: where the units begin, the name of the action's column, and the action codes."""

    unit_edges: Ints
    action_column: str
    actions: Ints

    @cached_property
    def places(self) -> Ints:
        """For each row, the number of rows before it in its unit."""
        return np.arange(len(self.actions)) - np.repeat(self.unit_edges[:-1], np.diff(self.unit_edges))


@dataclass(frozen=True, eq=False)
class LookBack:
    """One `function`, which is lag or sum, of a `column` over so many `rows`."""

    function: str
    column: str
    rows: int
    setting: Setting
    past: LoggedPast

    def __str__(self) -> str:
        return f"{self.function}({self.column if self.column.isidentifier() else f'`{self.column}`'}, {self.rows})"

    @property
    def of_action(self) -> bool:
        return self.column == self.past.action_column

    def numbers(self, remedy: str = "A rule can sum numbers only.") -> Floats:
        setting, past = self.setting, self.past
        values = (
            past.actions == setting.treatment if self.of_action else written_numbers(setting.table, self.column, remedy)
        )
        if self.function == "lag":
            return np.where(past.places >= self.rows, np.roll(values, self.rows), 0.0 if self.of_action else np.nan)
        # Extended precision keeps a long log's running total from blurring a comparison with a round number.
        totals = np.append(0, np.cumsum(np.nan_to_num(values), dtype=np.int64 if self.of_action else np.longdouble))
        index = np.arange(len(values))
        sums: Floats = (totals[index] - totals[index - np.minimum(past.places, self.rows)]).astype(np.float64)
        return sums.round(9)

    def labels(self, *, truth: bool = False) -> Labels:
        """A sum has no labels. It counts as 1 wherever it is not 0, so that it can stand alone as a condition."""
        if self.function == "sum" or (self.of_action and truth):
            return Labels((self.numbers() != 0).astype(np.int8), ("0", "1"))
        if self.of_action:
            assert self.setting.treatment is not None
            return Labels((self.numbers() == self.setting.treatment).astype(np.int8), self.setting.actions)
        coded = labels(self.setting.table, self.column, truth=truth, is_known=True)
        return Labels(np.where(self.past.places >= self.rows, np.roll(coded.codes, self.rows), -1), coded.names)
