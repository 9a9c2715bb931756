"""This module takes the rows on which a switchback's A/A tests run: the first ones, with units in order of name."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from leadline.core.arrays import Floats, Ints
from leadline.logs.arrays import LogArrays
from leadline.logs.layout import Gap, Layout, spans
from leadline.logs.log import Log, metadata_of, roles_of, sum_over
from leadline.logs.units import first_units, hashes_by_unit
from leadline.tables.casts.times import Times


@dataclass(frozen=True, eq=False)
class RewardSeries:
    """Some rows of a log. The `exogenous` columns are called `column NAME`, and `layout` ignores gaps in time."""

    layout: Layout
    actions: Ints
    rewards: Floats
    exogenous: pl.DataFrame
    max_gap: Gap | None


def first_rows(log: Log, most: int, steps: int) -> RewardSeries:
    """At most so many rows, and so many `steps` of each unit. The last of their units may be cut short."""
    units = first_units(log, rows=most, steps=steps)
    edges = np.minimum(np.append(0, np.cumsum(units["rows"].to_numpy())), most)
    wanted = pl.DataFrame({"hash": units["hash"], "first": edges[:-1], "rows": np.diff(edges)})
    frame = pl.concat(sum_over(log, partial(_rows_in_part, wanted)), how="vertical_relaxed").sort("row")
    kind = metadata_of(log).time_kind
    times = None if kind is None else Times(frame["time"].to_numpy(), kind)  # type: ignore[arg-type]
    actions, rewards = frame["action"].to_numpy(), frame["reward"].to_numpy()
    exogenous = frame.select(pl.selectors.starts_with("column "))
    return RewardSeries(Layout(edges, edges, times), actions, rewards, exogenous, roles_of(log).max_gap)


def _rows_in_part(wanted: pl.DataFrame, log: LogArrays) -> list[pl.DataFrame]:
    """The part's rows of the wanted units, each with its `row` in the series. Lists add by concatenation."""
    own = pl.DataFrame({"hash": hashes_by_unit(log), "start": log.layout.unit_edges[:-1]}).join(wanted, on="hash")
    if own.is_empty():
        return []
    starts, firsts, lengths = (own[name].to_numpy() for name in ("start", "first", "rows"))
    rows, times = spans(starts, starts + lengths), log.layout.times
    columns = {
        "row": spans(firsts, firsts + lengths),
        "action": log.actions[rows].astype(np.int64),
        "reward": log.rewards[rows],
        **({} if times is None else {"time": times.values[rows]}),
        **{f"column {name}": log.setting.table.column(name).gather(rows) for name in log.roles.exogenous},
    }
    return [pl.DataFrame(columns)]
