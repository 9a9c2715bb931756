"""This module shows some of the rows of a log on disk as a log of their own, without copying them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from leadline.core.arrays import Bools
from leadline.core.merging import Mergeable
from leadline.logs.arrays import LogArrays
from leadline.logs.checks import LogChecks
from leadline.logs.stream import Stream

_Sum = TypeVar("_Sum")


class Selection(NamedTuple):
    """So many `rows` of so many `units`. `mask` finds them in any part of whole units, and must pickle."""

    mask: Callable[[LogArrays], Bools]
    rows: int
    units: int

    def of(self, log: LogArrays) -> LogArrays | None:
        """The selected rows of a part, or None if it has none."""
        rows = np.flatnonzero(self.mask(log))
        return log.on_rows(rows) if len(rows) else None


class SelectedStream(Stream):
    """A selection from a stream. It shares that stream's files, partitions and checks."""

    def __init__(self, whole: Stream, selection: Selection) -> None:
        self.dataset, self.roles, self.selection, self._whole = whole.dataset, whole.roles, selection, whole

    @cached_property
    def checks(self) -> LogChecks:
        return replace(self._whole.checks, units=self.selection.units)

    def fold(self, work: Callable[[LogArrays], _Sum], mentions: Iterable[str] = (), *, light: bool = False) -> _Sum:
        total: _Sum = self._whole.fold(partial(_on_selected, self.selection, work), mentions, light=light).value
        return total


@dataclass(frozen=True, eq=False)
class _Share(Mergeable):
    """A part's share of the sum, which is None if none of its rows is selected."""

    value: Any


def _on_selected(selection: Selection, work: Callable[[LogArrays], Any], log: LogArrays) -> _Share:
    selected = selection.of(log)
    return _Share(None if selected is None else work(selected))
