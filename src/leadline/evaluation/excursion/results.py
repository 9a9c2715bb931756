"""These frozen classes hold what `effects` returns, and give it as JSON, text, tables and HTML."""

import os
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from leadline.core.findings import Finding
from leadline.core.folders import from_home
from leadline.core.inputs import InputSummary
from leadline.core.schema import json_object
from leadline.core.words import listed, quoted
from leadline.evaluation.excursion.subgroups import Curves
from leadline.evaluation.inference.intervals import ConfidenceDistribution, Interval


@dataclass(frozen=True)
class Coefficient:
    """One coefficient of the effect. On the ratio scale all of it is about the logarithm of the ratio.

    Attributes:
        name: `"intercept"`, a moderator, or `"moderator=value"`. With more than two actions it begins with the action.
        action: The action whose effect it belongs to.
        value: The estimate.
        se: Its standard error, clustered by unit.
        df: The degrees of freedom of its t quantile.
        p_value: The two-sided p-value for 0.
        level: The confidence level of `interval()`.
    """

    name: str
    action: str
    value: float
    se: float
    df: int
    p_value: float
    level: float

    def interval(self, level: float | None = None) -> Interval:
        """The confidence interval, by default at the level given to `effects`."""
        return ConfidenceDistribution(self.value, self.se, self.df).interval(self.level if level is None else level)


@dataclass(frozen=True)
class JointTest:
    """Hotelling's test that several coefficients are all 0.

    Attributes:
        name: The moderator whose coefficients are tested, or `"any effect"` for all of them.
        statistic: The F statistic.
        df: Its two degrees of freedom.
        p_value: The p-value.
    """

    name: str
    statistic: float
    df: tuple[int, int]
    p_value: float


@dataclass(frozen=True, eq=False)
class EffectsDetails:
    """What a report needs. `curves` makes further fits, so a result keeps its log alive.

    `action` is the actions' column, and `levels` has each moderator's values with the baseline first: none for numbers.
    """

    curves: Callable[[], Curves]
    call: str
    inputs: tuple[Path, ...]
    action: str
    levels: dict[str, list[str]]


@dataclass(frozen=True, repr=False, kw_only=True)
class Effects:
    """The causal excursion effect of an action. Print it to read it, or index it by a coefficient's name.

    Attributes:
        coefficients: The effect's coefficients, with the intercept first. Without moderators that is the whole effect.
        tests: A joint test for each moderator, and one for any effect if there are several coefficients.
        scale: `"difference"` or `"ratio"`.
        reward: The name of the outcome's column.
        lag: How many rows after its action the outcome is taken.
        reference: The action that the others are compared with.
        moderators: The moderators' columns.
        controls: The other columns of the working model.
        numerator: The numerator probability of each compared action, or the name of its column.
        small_sample: Whether the errors have the correction of Mancl and DeRouen.
        level: The confidence level.
        rows: The number of rows in the log.
        rows_used: The number that the fit used.
        rows_left_out: The number of the others, by the reason.
        units: The number of units that have a used row.
        methods: A paragraph that says exactly what was fitted, for a paper.
        findings: What limits the answer, with the most severe first.
        inputs: The files that were read, and what became of their rows, blank ones and totals included.
    """

    _details: EffectsDetails = field(compare=False, kw_only=False)
    coefficients: tuple[Coefficient, ...]
    tests: tuple[JointTest, ...]
    scale: str
    reward: str
    lag: int
    reference: str
    moderators: tuple[str, ...]
    controls: tuple[str, ...]
    numerator: tuple[float, ...] | str
    small_sample: bool
    level: float
    rows: int
    rows_used: int
    rows_left_out: dict[str, int]
    units: int
    methods: str
    findings: tuple[Finding, ...]
    inputs: tuple[InputSummary, ...] = field(default=(), compare=False)

    def __getitem__(self, name: str) -> Coefficient:
        """The coefficient of this name."""
        for coefficient in self.coefficients:
            if coefficient.name == name:
                return coefficient
        known = listed(one.name for one in self.coefficients)
        raise KeyError(f"No coefficient is called {quoted(name)}. They are {known}.")

    def to_dict(self) -> dict[str, Any]:
        """What `leadline effects --json` prints."""
        body = {key: value for key, value in vars(self).items() if key not in ("_details", "findings")}
        body["coefficients"] = [
            {key: value for key, value in asdict(one).items() if key != "level"} | {"interval": list(one.interval())}
            for one in self.coefficients
        ]
        body["inputs"] = [asdict(one) for one in self.inputs]
        return json_object(body | {"tests": [asdict(one) for one in self.tests]}, self.findings)

    def to_frame(self) -> pl.DataFrame:
        """A row for each coefficient: `name`, `value`, `se`, `df`, the interval's `low` and `high`, and `p_value`."""
        rows = [(one.name, one.value, one.se, one.df, *one.interval(), one.p_value) for one in self.coefficients]
        return pl.DataFrame(rows, ["name", "value", "se", "df", "low", "high", "p_value"], orient="row")

    def save_table(self, path: str | os.PathLike[str]) -> None:
        """Write the coefficients as CSV, Markdown or LaTeX, by the ending: `.csv`, `.md` or `.tex`."""
        from leadline.report.evaluation.tables import save_effects_table

        save_effects_table(self, from_home(path))

    def save_report(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained HTML page, with charts and the methods paragraph."""
        from leadline.report.evaluation.effects_page import save_effects

        save_effects(self, from_home(path))

    def __repr__(self) -> str:
        from leadline.report.evaluation.effects import effects_text

        return effects_text(self)


def details_of_effects(result: Effects) -> EffectsDetails:
    return result._details
