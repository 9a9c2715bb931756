"""The rows that a model is fitted to: all of a small log, or pieces of a large one's runs.

Each piece has a priority that is a hash of its unit's name and its place in the unit. So the excerpt is the same
however the log is sorted, split into files, or shared among workers.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from leadline.core.arrays import Floats, Ints
from leadline.evaluation.statistics.rows import Rows
from leadline.logs.contents import Contents
from leadline.logs.layout import spans, unit_hashes

MOST_ROWS = 100_000  # Past this the fit takes a sample of runs. The windows still use every row.
_PIECE = 2000
_SURPLUS = 4  # A part offers so many times its expected share, so that too few are all but never offered.


@dataclass(frozen=True, eq=False)
class Excerpt:
    """`frame` has a row for each of the log's, piece by piece in order of priority. One piece too many ends it.

    Its columns are `priority`, `unit` (a hash), `place` in the unit, `opens` (a run), `cluster` (its first place),
    `action`, `reward`, `behavior` (the action's probability), and the `state_column`s and `ratio_column`s.
    """

    frame: pl.DataFrame

    def __add__(self, other: Excerpt) -> Excerpt:
        both = pl.concat([self.frame, other.frame]).sort("priority", maintain_order=True)
        return Excerpt(
            both.filter(pl.col("priority") <= both["priority"][MOST_ROWS]) if len(both) > MOST_ROWS else both
        )

    def in_order(self) -> pl.DataFrame:
        """The pieces that fit, by unit and time."""
        frame = self.frame
        if len(frame) > MOST_ROWS:
            frame = frame.filter(pl.col("priority") < frame["priority"][MOST_ROWS])
        return frame.sort("unit", "place")


def state_column(name: str) -> str:
    return f"state:{name}"


def ratio_column(target: str) -> str:
    return f"ratio:{target}"


def excerpt_of(log: Contents, rows: Rows, clusters: Ints, ratios: Mapping[str, Floats], total: int = 0) -> Excerpt:
    """`total` is the number of rows in all the parts of the sample, if that is known."""
    layout, table = rows.layout, log.setting.table
    long = np.flatnonzero(np.diff(layout.run_edges) > _PIECE).tolist()
    cuts = [np.arange(layout.run_edges[run] + _PIECE, layout.run_edges[run + 1], _PIECE) for run in long]
    edges = np.sort(np.concatenate([layout.run_edges, *cuts]))
    firsts = layout.unit_edges[:-1]
    names = unit_hashes(table.take(firsts if rows.picked is None else rows.picked[firsts]), log.roles.unit)
    unit = np.searchsorted(firsts, edges[:-1], side="right") - 1
    priority = _mixed(_mixed(names[unit]) + (edges[:-1] - firsts[unit]).astype(np.uint64))
    order = np.flatnonzero(priority <= 2.0**64 * _SURPLUS * MOST_ROWS / max(total, 1))
    order = order[np.argsort(priority[order])]
    order = order[: np.searchsorted(np.cumsum(np.diff(edges)[order]), MOST_ROWS, side="right") + 1]
    piece, within = np.repeat(order, np.diff(edges)[order]), spans(edges[order], edges[order + 1])
    picked, first = within if rows.picked is None else rows.picked[within], firsts[unit[piece]]
    actions, chosen = log.actions[picked], table.take(picked)
    columns = {
        "priority": priority[piece],
        "unit": names[unit[piece]],
        "place": within - first,
        "opens": layout.run_edges[np.searchsorted(layout.run_edges, within)] == within,
        "cluster": clusters[np.searchsorted(clusters, within, side="right") - 1] - first,
        "action": actions.astype(np.int64),
        "reward": rows.rewards[within],
        "behavior": np.where(actions >= 0, log.behavior.on_rows(picked).taken(actions), 1.0),
        **{state_column(name): chosen.column(name) for name in log.roles.states},
        **{ratio_column(name): own[picked] for name, own in ratios.items()},
    }
    return Excerpt(pl.DataFrame(columns))


def _mixed(values: NDArray[Any]) -> NDArray[Any]:
    """The finalizer of Steele, Lea and Flood's SplitMix64."""
    values = (values ^ values >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ values >> 27) * np.uint64(0x94D049BB133111EB)
    return np.asarray(values ^ values >> 31)
