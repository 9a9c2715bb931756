"""This module defines the public `Log`, and `read_log`, which makes one.

A `Log` shows users only a few facts. The rest of the package reaches its data through the functions beside it.
"""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar, cast

import polars as pl

from leadline.core import limits
from leadline.core.errors import InputError
from leadline.core.files import Scratch
from leadline.core.findings import Finding
from leadline.core.folders import from_home
from leadline.core.inputs import InputSummary
from leadline.core.words import counted, listed
from leadline.core.workers import Workers
from leadline.logs.arrays import LogArrays, Roles, arrays_from
from leadline.logs.checks import check_log
from leadline.logs.designs.checks import DesignChecks
from leadline.logs.designs.kinds import Design
from leadline.logs.frequencies import LogMetadata, metadata_from
from leadline.logs.layout import Gap
from leadline.logs.policies.spec import Policy, parse_spec, policy_files, policy_name, spec_kind
from leadline.logs.selection import SelectedStream, Selection
from leadline.logs.stream import Stream
from leadline.tables.large.dataset import is_large, open_dataset
from leadline.tables.listing import listing_of
from leadline.tables.options import ReadOptions
from leadline.tables.sources import read_files, read_table
from leadline.tables.table import Table

_Sum = TypeVar("_Sum")


class Log:
    """A randomized log, checked and sorted. `read_log` makes one.

    A large log stays on disk, and its rows are checked as they are read. Its `units` and `findings` then take a pass
    over the rows, unless it has been evaluated.

    Attributes:
        rows: The number of decisions.
        units: The number of people, sessions or other independent trajectories.
        actions: The action set, in the order that a policy function's columns follow.
        findings: What reading the log turned up. Every result repeats these.
    """

    def __init__(
        self,
        rows: LogArrays | Stream,
        findings: tuple[Finding, ...],
        files: tuple[Path, ...],
        summary: InputSummary,
        design: DesignChecks | None = None,
    ) -> None:
        self._rows, self._findings, self._files, self._design = rows, findings, files, design
        self._summary = summary

    @property
    def rows(self) -> int:
        """The number of decisions."""
        if isinstance(self._rows, SelectedStream):
            return self._rows.selection.rows
        return len(self._rows.dataset) if isinstance(self._rows, Stream) else self._rows.layout.rows

    @property
    def units(self) -> int:
        """The number of people, sessions or other independent trajectories."""
        return self._rows.checks.units if isinstance(self._rows, Stream) else self._rows.layout.units

    @property
    def actions(self) -> tuple[str, ...]:
        """The action set, in the order that a policy function's columns follow."""
        return self._rows.roles.actions or metadata_of(self).actions

    @property
    def findings(self) -> tuple[Finding, ...]:
        """What reading the log turned up. Every result repeats these."""
        rows = self._rows
        return self._findings + (rows.checks.findings(rows.dataset.name) if isinstance(rows, Stream) else ())

    def __repr__(self) -> str:
        size = counted(self.rows, "row") + (" on disk" if stream_of(self) else f", {counted(self.units, 'unit')}")
        return f"<Log: {size}, actions {listed(self.actions, 6)}, behavior {self._rows.roles.behavior_name!r}>"


def _require_log(log: Log) -> Log:
    if not isinstance(log, Log):
        raise InputError(f"A {type(log).__name__} is not a log.", "Read it first: leadline.read_log(it, behavior=...).")
    return log


def stream_of(log: Log) -> Stream | None:
    """The stream behind a log on disk, or None if the log is in memory."""
    return rows if isinstance(rows := _require_log(log)._rows, Stream) else None


def arrays_of(log: Log) -> LogArrays:
    """The arrays behind a log in memory."""
    rows = _require_log(log)._rows
    assert isinstance(rows, LogArrays)
    return rows


def roles_of(log: Log) -> Roles:
    """Which of the log's columns plays which role."""
    return _require_log(log)._rows.roles


def metadata_of(log: Log) -> LogMetadata:
    """The log's metadata."""
    return stream.checks.metadata if (stream := stream_of(log)) else metadata_from(arrays_of(log))


def design_checks_of(log: Log) -> DesignChecks:
    """The log's design with its checks. For a log on disk that takes a pass, unless one has been made."""
    return stream.checks.design_checks if (stream := stream_of(log)) else cast("DesignChecks", log._design)


def design_of(log: Log) -> Design:
    """How the log's actions were randomized."""
    return design_checks_of(log).design if roles_of(log).randomized_by else Design()


def files_of(log: Log) -> list[Path]:
    """The files that the log was read from, including its behavior policy's."""
    return list(_require_log(log)._files)


def sum_over(log: Log, work: Callable[[LogArrays], _Sum], mentions: Iterable[str] = ()) -> _Sum:
    """The sum of `work` over the log's parts, as in `Stream.fold`. A log in memory is a single part."""
    return stream.fold(work, mentions) if (stream := stream_of(log)) else work(arrays_of(log))


def input_of(log: Log) -> InputSummary:
    """The account of the log's files, and of the rows that reading left out. A part of a log has that of the whole."""
    return _require_log(log)._summary


def part_of(log: Log, selection: Selection) -> Log:
    """Some of a log's rows, as a log with the same findings. Those of a log on disk stay there."""
    if stream := stream_of(log):
        return Log(SelectedStream(stream, selection), log._findings, log._files, log._summary)
    rows = cast("LogArrays", selection.of(arrays_of(log)))
    return Log(rows, log.findings, log._files, log._summary, design_checks_of(log))


def read_log(
    source: object,
    *,
    behavior: Policy,
    unit: str | None = None,
    time: str | None = None,
    state: str | Sequence[str] | None = None,
    action: str | None = None,
    reward: str | None = None,
    available: str | None = None,
    treatment: object = None,
    max_gap: Gap | None = None,
    exogenous: str | Sequence[str] | None = None,
    control: str | Sequence[str] | None = None,
    randomized_by: str | Sequence[str] | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    header_line: int | None = None,
    sheet: str | int | None = None,
    dates: str | None = None,
    cluster: object = None,
    scratch: str | os.PathLike[str] | None = None,
    progress: bool = False,
) -> Log:
    """Read and check a randomized log, with one row for each decision.

    Columns called `unit`, `time`, `state`, `action`, `reward` and `available` need not be named. Arrays of numbers
    are used in place, so do not change them while the log is in use.

    Args:
        source: A path, pattern or folder, a list of them, any DataFrame, a dict of arrays, or a Minari dataset.
        behavior: The policy that made the log: a SPEC such as `"treat:0.6"`, or a function of the columns.
        unit: The column that names the person or session. Without one the log is one trajectory.
        time: The column that orders a unit's rows. Without one, their order in the source is used.
        state: The observed state's column or columns.
        action: The column of actions.
        reward: The column of rewards, each the outcome of its own row's action. It may have empty cells.
        available: A yes-or-no column. Where it says no, nothing was randomized and all policies act alike.
        treatment: Which of two actions `treat:` and `rule:` refer to, if they are not 0 and 1.
        max_gap: The largest step in time that a window may cross: a number, or `"6h"` for timestamps.
        exogenous: Columns that no action can move, such as the weather. The rewards are adjusted for them.
        control: Columns that are known before their row's action. They reduce noise, and earlier actions may move them.
        randomized_by: The columns whose values share one draw, such as a block, the unit or a store. By default each
            row's action was drawn on its own.
        separator: The delimiter between a text file's cells. Like the next five, it is detected unless given.
        encoding: A text file's encoding, such as `"cp1250"`.
        decimal: The decimal mark: `"."` or `","`.
        header_line: The line, or the row of a sheet, that names the columns, counting from 1.
        sheet: A workbook's sheet, by name or counting from 1.
        dates: `"day-first"`, `"month-first"`, `"excel"` for Excel's serial numbers, `"yyyymmdd"`, or `"numbers"`
            for step numbers that only look like such dates.
        cluster: A Dask scheduler's address, or a client. Its workers read the files, whenever the log is evaluated.
        scratch: The folder in which a large log's rows are sorted. By default the system's temporary one.
        progress: Show a progress bar on standard error during each pass over a large log.

    Raises:
        InputError: The source cannot be used. The message gives the place and the remedy.
    """
    spec_kind(behavior)
    options, listing = ReadOptions(separator, encoding, decimal, header_line, sheet, dates), listing_of(source)
    files = tuple(from_home(file).absolute() for file in (*(listing.paths if listing else ()), *policy_files(behavior)))

    def roles(table: Table) -> Roles:
        action_column = table.require(
            "action" if action is None else str(action), "Name the column of actions with --action."
        )
        reward_column = table.require(
            "reward" if reward is None else str(reward), "Name the column of rewards with --reward."
        )
        outcomes = action_column, reward_column
        return Roles(
            behavior=behavior,
            behavior_name=policy_name(behavior),
            unit=_column(table, "unit", unit),
            time=_column(table, "time", time),
            states=_columns(table, "state", table.find("state") if state is None else state),
            action=action_column,
            reward=reward_column,
            available=_column(table, "available", available),
            treatment=treatment,
            max_gap=max_gap,
            exogenous=_covariates(table, "exogenous", exogenous, outcomes),
            controls=_covariates(table, "control", control, outcomes),
            randomized_by=_block_columns(table, randomized_by, outcomes),
        )

    if listing is None and cluster is not None:
        raise InputError(
            "A cluster's workers read files, and this log is in memory.", "Save it, or leave out --cluster."
        )
    if listing and (cluster is not None or is_large(listing.paths)):
        workers, folder = Workers(cluster, progress), Scratch(scratch)
        with folder.removed_on_failure():
            dataset, summary, findings = open_dataset(listing, options, workers, folder)
            return Log(Stream(dataset, roles(dataset.table()), workers, folder), findings, files, summary)
    table = read_files(listing, options) if listing else read_table(source, options)
    if spec_kind(behavior) == "always" and action is None and table.find("action") is None:
        table = _with_action(table, parse_spec(str(behavior))[1])
    contents = arrays_from(table, roles(table))
    checks = check_log(contents, len(table))
    return Log(
        contents, table.findings + checks.findings(table.name), files, table.summary("log"), checks.design_checks
    )


def _with_action(table: Table, action: str) -> Table:
    """A baseline series needs no column of actions, since its behavior policy says what they were."""
    column, load = pl.repeat(action, sum(source.rows for source in table.sources), eager=True), table.load
    return replace(table, names=["action", *table.names], load=lambda at: load(at - 1) if at else column)


def _block_columns(table: Table, given: str | Sequence[str] | None, outcomes: tuple[str, str]) -> tuple[str, ...]:
    names = tuple(dict.fromkeys(_columns(table, "randomized-by", given)))
    if clash := [name for name in names if name in outcomes]:
        cause = f"--randomized-by cannot be {listed(clash)}, which holds the action or the reward."
        raise InputError(cause, "Give the column that names what a coin was flipped for, such as the user or the hour.")
    return names


def _column(table: Table, role: str, name: str | None) -> str | None:
    return table.find(role) if name is None else table.require(str(name), f"It was given as --{role}.")


def _columns(table: Table, role: str, given: str | Sequence[str] | None) -> tuple[str, ...]:
    names = given if isinstance(given, list | tuple) else [given]
    return tuple(table.require(str(name), f"It was given as --{role}.") for name in names if name is not None)


def _covariates(
    table: Table, role: str, given: str | Sequence[str] | None, outcomes: tuple[str, str]
) -> tuple[str, ...]:
    """The columns that reduce noise. They cannot be the `outcomes`, which are the action's and the reward's columns."""
    names = _columns(table, role, given)
    if len(names) > limits.NOISE_COLUMNS:
        raise InputError(f"--{role} has {len(names):,} columns.", f"Give at most {limits.NOISE_COLUMNS}.")
    if clash := [name for name in names if name in outcomes]:
        cause = f"--{role} cannot be {listed(clash)}, which holds the action or the reward."
        raise InputError(cause, "Give only columns that were determined before the row's action was drawn.")
    return names
