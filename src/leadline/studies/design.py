"""What a study is made of: jobs that measure, and a conclusion that compares their rows with a prediction.

A study is a module with a `TITLE`, `jobs(quick)` and `conclude(tables)`. Its docstring introduces it on the page.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, Literal

import polars as pl
from numpy.typing import ArrayLike

Row = dict[str, Any]
Tables = Mapping[str, pl.DataFrame]
Verdict = Literal["yes", "no", "unclear"]


@dataclass(frozen=True)
class Job:
    """`measure(rng, **settings)` gives rows of plain values. They go, behind the settings, in the table of its name.

    A job is the unit of progress, of resuming and of sharing among workers, so it should take seconds. Its generator
    depends on the seed, the table and the settings alone.
    """

    measure: Callable[..., Sequence[Row]]
    settings: Row


def grid(measure: Callable[..., Sequence[Row]], **settings: Any) -> list[Job]:
    """One job for each combination of the settings that are lists."""
    choices = [value if isinstance(value, list) else [value] for value in settings.values()]
    return [Job(measure, dict(zip(settings, chosen, strict=True))) for chosen in product(*choices)]


@dataclass(frozen=True)
class Claim:
    """A statement, what was measured and the rule that judges it, and whether the statement held."""

    statement: str
    measured: str
    verdict: Verdict


def claim(statement: str, measured: str, holds: object) -> Claim:
    """`holds` is None where the run was too small to tell."""
    return Claim(statement, measured, "unclear" if holds is None else "yes" if holds else "no")


@dataclass(frozen=True, eq=False)
class Series:
    """A curve. Within a figure, those of one `label` share a color, so a prediction matches its measurement.

    `measured` is drawn with markers, `points` with markers alone, and `curve` without; `se` gives them a 95% band.
    `predicted` is dashed and `bound` dotted. An `x` of text is a list of categories.
    """

    label: str
    x: ArrayLike
    y: ArrayLike
    se: ArrayLike | None = None
    kind: Literal["measured", "points", "curve", "predicted", "bound"] = "measured"


@dataclass(frozen=True)
class Panel:
    """One pair of axes, with their labels. `log` names the axes that are logarithmic."""

    title: str
    x: str
    y: str
    series: Sequence[Series]
    log: Literal["", "x", "y", "xy"] = ""


@dataclass(frozen=True)
class Figure:
    """Panels with one legend, in rows of up to three. `name` ends the name of its file."""

    name: str
    caption: str
    panels: Sequence[Panel]


@dataclass(frozen=True)
class Section:
    """A figure and the claims that it shows."""

    figure: Figure
    claims: Sequence[Claim]


def curves(
    table: pl.DataFrame, label: str, x: str, y: str, *, predicted: str = "", bounds: Sequence[str] = ()
) -> list[Series]:
    """For each value of the column `label`: `y` with its errors from `y`_se, and the other columns beside it."""
    series = []
    for (name,), own in table.group_by(label, maintain_order=True):
        foreseen = bool(predicted) and own[predicted].is_not_null().any()
        se = own.get_column(f"{y}_se", default=None)
        series.append(Series(name, own[x], own[y], se, "points" if foreseen else "measured"))
        series += [Series(name, own[x], own[predicted], kind="predicted")] if foreseen else []
        series += [Series(name, own[x], own[bound], kind="bound") for bound in bounds]
    return series
