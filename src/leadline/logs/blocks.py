"""This module finds the blocks of a log: the stretches of one unit's rows that share their `randomized_by` values.

An action is drawn in a block's first available row, and held in the others. So that row has the block's importance
ratio, and the others have the ratio 1. Whether several blocks share one draw shows only in the whole log, so each part
gives a `BlockIndex`, and those are joined.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from leadline.core import limits
from leadline.core.arrays import Hashes, Ints, first_true, mixed
from leadline.core.errors import InputError
from leadline.core.words import quoted
from leadline.logs.layout import Layout, unit_hashes
from leadline.logs.policies.distribution import Setting
from leadline.tables.casts.numbers import require_plain


@dataclass(frozen=True, eq=False)
class Blocks:
    """The blocks of some whole units.

    Attributes:
        edges: Block i holds the rows from `edges[i]` up to, but without, `edges[i + 1]`.
        draw_rows: The row of each block in which its action was drawn.
        keys: A hash of each block's values in the `randomized_by` columns.
        units: A hash of each block's unit.
    """

    edges: Ints
    draw_rows: Ints
    keys: Hashes
    units: Hashes


def find_blocks(setting: Setting, layout: Layout, actions: Ints, unit: str | None, columns: Sequence[str]) -> Blocks:
    """Raises if the action changes within a block, or differs between a unit's blocks that have the same values."""
    table, opens_unit = setting.table, np.zeros(layout.rows, dtype=bool)
    opens_unit[layout.unit_edges[:-1]] = True
    opens = opens_unit.copy()
    for name in columns:
        require_plain(table, name)
        opens[1:] |= table.column(name)[1:].ne_missing(table.column(name)[:-1]).to_numpy()
    starts = np.flatnonzero(opens)
    keys = np.zeros(len(starts), np.uint64)
    for name in columns:
        keys = mixed(keys + unit_hashes(table.take(starts), name, "block"))
    differs = opens_unit[starts] | np.append(True, keys[1:] != keys[:-1])  # 3 and 3.0 are one block.
    starts, keys = starts[differs], keys[differs]
    edges = np.append(starts, layout.rows)
    units = unit_hashes(table.take(layout.unit_edges[:-1]), unit)[np.cumsum(opens_unit[starts]) - 1]
    draw_rows = starts
    if setting.available is not None:
        available = np.append(np.flatnonzero(setting.available), layout.rows)
        first = available[np.searchsorted(available, starts)]
        draw_rows = np.where(first < edges[1:], first, starts)

    def refuse(earlier: int, row: int) -> InputError:
        block = " and ".join(f"{quoted(name)} is {quoted(table.column(name)[row])}" for name in columns)
        one, other = (f"{quoted(setting.actions[actions[at]])} at {table.where(at)}" for at in (earlier, row))
        remedy = (
            "Give --randomized-by all the columns that tell two draws apart, such as the day and the hour. If one row "
            "is wrong, correct it; the action is the one that was assigned, whether or not it was carried out."
        )
        return InputError(f"The action changes within the block where {block}: it is {one}, and {other}.", remedy)

    drawn = actions[draw_rows]
    if (row := first_true(setting.among_available(actions != np.repeat(drawn, np.diff(edges))))) is not None:
        raise refuse(int(draw_rows[np.searchsorted(starts, row, side="right") - 1]), row)
    if not pl.Series(pairs := mixed(keys) + units).is_unique().all():
        rows = draw_rows[drawn >= 0]
        _, firsts, inverse = np.unique(pairs[drawn >= 0], return_index=True, return_inverse=True)
        if (block := first_true(actions[rows] != actions[rows[firsts[inverse]]])) is not None:
            raise refuse(int(rows[firsts[inverse[block]]]), int(rows[block]))
    return Blocks(edges, draw_rows, keys, units)


@dataclass(frozen=True, eq=False)
class BlockIndex:
    """A frame with a row for each block of some units. Adding two indexes stacks their frames."""

    frame: pl.DataFrame

    def __post_init__(self) -> None:
        if len(self.frame) > limits.BLOCKS:
            cause = f"--randomized-by gives {len(self.frame):,} blocks or more, and the limit is {limits.BLOCKS:,}."
            raise InputError(cause, "Give a part of the log. If each row is a draw of its own, leave the flag out.")

    def __add__(self, other: BlockIndex) -> BlockIndex:
        return BlockIndex(pl.concat([self.frame, other.frame], how="vertical_relaxed"))


def index_of(blocks: Blocks, actions: Ints) -> BlockIndex:
    """Each block's `key`, `unit`, `action` and `length`."""
    columns = {"key": blocks.keys, "unit": blocks.units, "action": actions[blocks.draw_rows]}
    return BlockIndex(pl.DataFrame(columns | {"length": np.diff(blocks.edges)}))
