"""These frozen classes hold what `evaluate` returns, and give it as JSON, text and HTML."""

import math
import os
from dataclasses import asdict, dataclass, field, replace
from typing import Any, TypeVar

import polars as pl

from leadline.core.errors import InputError
from leadline.core.findings import Finding
from leadline.core.folders import from_home
from leadline.core.inputs import InputSummary
from leadline.core.schema import finite_or_none, json_object
from leadline.core.words import listed, quoted
from leadline.evaluation.inference.calibration import Calibration
from leadline.evaluation.inference.depth import Sensitivity
from leadline.evaluation.inference.intervals import ConfidenceDistribution, Interval
from leadline.evaluation.statistics.profile import LogProfile

_Answer = TypeVar("_Answer", bound="Answer")


@dataclass(frozen=True)
class DepthRow:
    """The window estimates at one depth.

    A window is one row and the `depth` rows before it. Its weight W is the product of their importance ratios, and Y is
    the reward of its last row. None marks what is unknown.

    Attributes:
        depth: How many earlier actions each window holds. Depth 0 is ordinary importance weighting.
        windows: The number of complete windows that have a reward.
        plain: The mean of W·Y.
        normalized: The self-normalized estimate, ΣWY / ΣW.
        se: The clustered standard error of `normalized`. It is unreliable where `ess` is under 25.
        ess: The effective sample size, (ΣW)² / ΣW².
    """

    depth: int
    windows: int
    plain: float | None
    normalized: float | None
    se: float | None
    ess: float


@dataclass(frozen=True)
class ModelSummary:
    """What the fitted hidden-state models say of one target. All of it is estimated, and none of it is a bound.

    Attributes:
        value: The target's long-run value in the models.
        se: The standard error of that value, which allows for sampling error alone.
        mean_by_depth: At each depth, what the window estimate should be if the models are right.
        mixing_time: The mixing time of the best fit under the target, in rows.
        occupancy: The largest ratio of the target's stationary probability of a state to its share of the log.
    """

    value: float
    se: float
    mean_by_depth: tuple[float, ...] = field(repr=False)
    mixing_time: float
    occupancy: float


@dataclass(frozen=True)
class Lepski:
    """The window estimate at the depth that Lepski's rule chooses, which aims at the least mean squared error.

    Attributes:
        depth: The chosen depth.
        value: The self-normalized estimate at that depth.
        interval: The deep-window interval, stretched to include `value`. An interval from this estimate's own standard
            error would ignore a bias of the same size.
    """

    depth: int
    value: float
    interval: tuple[float, float]


@dataclass(frozen=True)
class Immediate:
    """The answer if an action moved only its own row's reward. It rests on randomization alone.

    Attributes:
        value: The estimate.
        interval: The low and the high end of its confidence interval.
    """

    value: float
    interval: tuple[float, float]


@dataclass(frozen=True)
class LagRow:
    """The first-order answer through some number of lags.

    Attributes:
        lags: Each action's effect is counted on its own row and on so many rows after it.
        value: The estimate.
        se: Its clustered standard error.
    """

    lags: int
    value: float
    se: float


@dataclass(frozen=True)
class AnswerDetails:
    """What an answer holds beyond its public attributes. `details_of` gives it to the reports.

    Attributes:
        distribution: It gives the interval at any level.
        assumptions: The sentences that make up the answer's `assumes`.
        rests_on: What the long-run value assumes, in a few words. If empty, reports show no table of horizons.
        unknown: Why the log cannot tell the long run, in a few words, or None if it can.
        rests_on_depth: Whether the first assumption is that a window's bias is small at the interval's depth.
    """

    distribution: ConfidenceDistribution
    assumptions: tuple[str, ...]
    rests_on: str = ""
    unknown: str | None = None
    rests_on_depth: bool = False


def immediate_of(distribution: ConfidenceDistribution, level: float) -> Immediate:
    assert distribution.centre is not None
    low, high = distribution.interval(level)
    return Immediate(distribution.centre, (low, high))


@dataclass(frozen=True, kw_only=True)
class Answer:
    """An estimator returns this for a target or a pair. `Estimate` and `Contrast` document its attributes."""

    _details: AnswerDetails = field(repr=False, kw_only=False)
    method: str
    depth: int | None = None
    value: float | None
    interval_kind: str
    interval_depth: int | None = None
    assumes: str
    level: float
    immediate: Immediate | None = None
    by_lag: tuple[LagRow, ...] = field(default=(), repr=False)
    reach: int | None = None

    @property
    def se(self) -> float | None:
        """The standard error behind the interval, with any allowance for a model or for curvature, or None."""
        return finite_or_none(self._details.distribution.se)

    @property
    def df(self) -> float | None:
        """The degrees of freedom of the interval's t quantile."""
        return finite_or_none(self._details.distribution.df)

    def interval(self, level: float | None = None) -> Interval:
        """The confidence interval, by default at the level given to `evaluate`. `assumes` says what it rests on."""
        return self._details.distribution.interval(self.level if level is None else level)

    def _shared_keys(self) -> dict[str, Any]:
        interval = self.interval()
        return {
            "method": self.method,
            "depth": self.depth,
            "value": self.value,
            "se": self.se,
            "df": self.df,
            "interval": list(interval) if math.isfinite(interval.width) else None,
            "interval_kind": self.interval_kind,
            "interval_depth": self.interval_depth,
            "assumes": self.assumes,
            "immediate": self.immediate and asdict(self.immediate),
            "reach": self.reach,
            "by_lag": [asdict(row) for row in self.by_lag],
        }


@dataclass(frozen=True, kw_only=True)
class Estimate(Answer):
    """One target's long-run mean reward per row.

    Attributes:
        name: The target's name.
        value: The estimate, or None if the log cannot tell.
        se: The standard error behind the interval, with any allowance for a model or for curvature.
        df: The degrees of freedom of the interval's t quantile.
        method: The method that gave the value. Under `auto` that is `"lagged"`, `"latent"` or `"window"`.
        depth: The depth of the window that gave the value. For lagged effects it is the depth in `by_depth` nearest to
            their lags, and for a model it is None.
        interval_kind: How the interval was built: `"first-order"`, `"model-based"`, `"deep-window"`, `"bias-aware"`,
            `"switchback"`, `"cluster-robust"`, `"jackknife"` or `"look-back"`.
        interval_depth: The depth of the window that gave the interval, or None if no window did.
        assumes: What the interval rests on, in sentences.
        level: The confidence level of `interval()`.
        immediate: The answer without any carry-over, or None if the log gives none.
        by_lag: The first-order answer through more and more lags. `auto`, `lagged` and switchbacks fill it.
        reach: The rows of carry-over that randomization alone vouches for. It is the `lags` of one row of `by_lag`.
        by_depth: The window estimates at each depth, whichever method gave the value.
        calibration: The guarantee of method `calibrated`, or None for another method.
        lepski: The shallower window estimate that aims at the least error. It is None with `depth` or `mixing_time`.
        model: What the fitted models say, whether or not the answer rests on them. It is None if none was fitted.
    """

    name: str
    by_depth: tuple[DepthRow, ...] = field(repr=False)
    calibration: Calibration | None = None
    lepski: Lepski | None = None
    model: ModelSummary | None = None


@dataclass(frozen=True, kw_only=True)
class Contrast(Answer):
    """The long-run mean reward of target `a` minus that of target `b`, by one method for both.

    Attributes:
        a: The name of the first target.
        b: The name of the second target.
        value: The estimated difference, or None if the log cannot tell.
        se: The standard error behind the interval, with any allowance for a model or for curvature.
        df: The degrees of freedom of the interval's t quantile.
        p_value: The two-sided p-value for no difference in the long run, by the test that gives the interval.
        method: The method that gave the value. Under `auto` that is `"lagged"`, `"latent"` or `"window"`.
        depth: The depth of the window that gave the value. For lagged effects it is the depth in `by_depth` nearest to
            their lags, and for a model it is None.
        interval_kind: How the interval was built: `"first-order"`, `"model-based"`, `"deep-window"`, `"bias-aware"`,
            `"switchback"`, `"cluster-robust"`, `"jackknife"` or `"look-back"`.
        interval_depth: The depth of the window that gave the interval, or None if no window did.
        assumes: What the interval rests on, in sentences.
        level: The confidence level of `interval()`.
        immediate: The answer without any carry-over, or None if the log gives none.
        by_lag: The first-order answer through more and more lags. `auto`, `lagged` and switchbacks fill it.
        reach: The rows of carry-over that randomization alone vouches for. It is the `lags` of one row of `by_lag`.
        sensitivity: The constants under which windows alone settle the sign, or None if they do not settle it.
    """

    a: str
    b: str
    sensitivity: Sensitivity | None = None

    @property
    def p_value(self) -> float | None:
        """For no difference in the long run: one less the highest level at which the interval excludes 0."""
        return finite_or_none(self._details.distribution.p_value)


@dataclass(frozen=True)
class _Answers:
    rows: int
    units: int
    targets: tuple[Estimate, ...]
    contrasts: tuple[Contrast, ...]

    def __getitem__(self, name: str) -> Estimate:
        """The estimate for the target of this name."""
        for target in self.targets:
            if target.name == name:
                return target
        raise KeyError(f"No target is called {quoted(name)}. They are {listed(one.name for one in self.targets)}.")

    @property
    def value(self) -> float | None:
        """The only target's value."""
        return self._only().value

    @property
    def depth(self) -> int | None:
        """The depth of the only target's value."""
        return self._only().depth

    @property
    def by_depth(self) -> tuple[DepthRow, ...]:
        """The only target's table by depth."""
        return self._only().by_depth

    def interval(self, level: float | None = None) -> Interval:
        """The only target's interval."""
        return self._only().interval(level)

    def to_frame(self) -> pl.DataFrame:
        """A row for each target and then each contrast, and the same for any groups.

        The columns are `group`, `name`, `kind`, `value`, `se`, `df`, the interval's `low` and `high`, `p_value` and
        `method`. `unknown` says why the log cannot tell the value, if it cannot.
        """
        rows = []
        for part in (self, *getattr(self, "groups", ())):
            for one in (*part.targets, *part.contrasts):
                about = (
                    (one.name, "target", None)
                    if isinstance(one, Estimate)
                    else (f"{one.a} minus {one.b}", "contrast", one.p_value)
                )
                numbers = one.value, one.se, one.df, *map(finite_or_none, one.interval()), about[2]
                rows.append((getattr(part, "name", None), *about[:2], *numbers, one.method, one._details.unknown))
        text, numeric = ["group", "name", "kind"], ["value", "se", "df", "low", "high", "p_value"]
        schema = dict.fromkeys([*text, *numeric, "method", "unknown"], pl.String) | dict.fromkeys(numeric, pl.Float64)
        return pl.DataFrame(rows, schema, orient="row")

    def _only(self) -> Estimate:
        if len(self.targets) > 1:
            remedy = f"Pick one, as in result[{self.targets[0].name!r}], or use result.targets and result.contrasts."
            raise InputError(f"This result has {len(self.targets)} targets.", remedy)
        return self.targets[0]

    def _shared_keys(self) -> dict[str, Any]:
        targets = [
            {
                "name": target.name,
                **target._shared_keys(),
                **{key: (part := getattr(target, key)) and asdict(part) for key in ("calibration", "lepski", "model")},
                "by_depth": [asdict(row) for row in target.by_depth],
            }
            for target in self.targets
        ]
        contrasts = [
            {
                "a": pair.a,
                "b": pair.b,
                **pair._shared_keys(),
                "p_value": pair.p_value,
                "sensitivity": pair.sensitivity and asdict(pair.sensitivity),
            }
            for pair in self.contrasts
        ]
        return {"rows": self.rows, "units": self.units, "targets": targets, "contrasts": contrasts}


@dataclass(frozen=True)
class Group(_Answers):
    """The answers for one subgroup. With one target, it also has that target's `value`, `depth` and `by_depth`.

    Attributes:
        name: The value of the `by` column in the subgroup's rows.
        rows: The number of those rows.
        units: The number of units that have such a row.
        targets: An estimate for each target.
        contrasts: A contrast for each pair of targets.
    """

    name: str


@dataclass(frozen=True, repr=False, kw_only=True)
class Evaluation(_Answers):
    """The answers for a whole log. Print it to read it, or index it by a target's name to get that estimate.

    Attributes:
        rows: The number of rows in the log.
        units: The number of units in the log.
        targets: An estimate for each target, in the order given.
        contrasts: A contrast for each pair of targets, in the order given.
        behavior: The name of the behavior policy.
        reward: The name of the reward column.
        level: The confidence level.
        adjusted_for: The covariates that the contrasts are adjusted for.
        by: The column that defines the subgroups, or None.
        groups: The answers for each subgroup.
        findings: What limits the answers, with the most severe first.
        design: `"rows"` if each row is a draw, `"switchback"`, or `"parallel"` if units or groups keep one action.
        draws: With `randomized_by`, the number of draws. Units that share a draw count once.
        estimand: `"long-run"` for the mean reward per row, or `"total"` for a unit's sum.
        horizon: The number of a unit's rows that a total covers, or None.
        per: The column that the values are divided by, or None.
        model: The best fitted model in the form that `truth` and `simulate` take, or None if none was fitted.
        inputs: The files that were read, and how many of their rows were used and left out.
        value: With one target, its value.
        depth: With one target, the depth of its value.
        by_depth: With one target, its table by depth.
    """

    _profile: LogProfile = field(compare=False, kw_only=False)
    behavior: str
    reward: str
    level: float
    adjusted_for: tuple[str, ...]
    by: str | None
    groups: tuple[Group, ...]
    findings: tuple[Finding, ...]
    design: str
    draws: int | None
    estimand: str
    horizon: int | None
    per: str | None = None
    model: dict[str, Any] | None = None
    inputs: tuple[InputSummary, ...] = field(default=(), compare=False)

    def to_dict(self) -> dict[str, Any]:
        """What `leadline evaluate --json` prints."""
        groups = [{"name": group.name, **group._shared_keys()} for group in self.groups]
        keys = "behavior", "reward", "level", "adjusted_for", "design", "draws", "estimand", "horizon", "per"
        about = {key: getattr(self, key) for key in keys} | {"inputs": [asdict(one) for one in self.inputs]}
        return json_object(
            {**about, **self._shared_keys(), "by": self.by, "groups": groups, "model": self.model}, self.findings
        )

    def save_table(self, path: str | os.PathLike[str]) -> None:
        """Write the answers as CSV, Markdown or LaTeX, by the ending: `.csv`, `.md` or `.tex`."""
        from leadline.report.evaluation.tables import save_evaluation_table

        save_evaluation_table(self, from_home(path))

    def save_report(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained HTML page, with charts.

        Raises:
            InputError: The path does not end with `.html`, is one of the inputs, or cannot be written to.
        """
        from leadline.report.evaluation.page import save_evaluation

        save_evaluation(self, from_home(path))

    def _repr_html_(self) -> str:
        from leadline.report.evaluation.page import evaluation_summary

        return evaluation_summary(self)

    def __repr__(self) -> str:
        from leadline.report.evaluation.text import evaluation_text

        return evaluation_text(self)


def details_of(answer: Answer) -> AnswerDetails:
    return answer._details


def with_details(answer: _Answer, details: AnswerDetails, **fields: Any) -> _Answer:
    return replace(answer, _details=details, **fields)


def profile_of(result: Evaluation) -> LogProfile:
    """What the HTML report shows beyond the answers."""
    return result._profile
