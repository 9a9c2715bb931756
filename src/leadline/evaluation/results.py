"""What `evaluate` returns."""

from __future__ import annotations

import math
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from leadline.core.errors import InputError
from leadline.core.findings import Finding
from leadline.core.schema import json_object
from leadline.core.words import listed, quoted
from leadline.evaluation.inference.calibration import Calibration
from leadline.evaluation.inference.intervals import Basis, Interval, IntervalKind
from leadline.evaluation.statistics.profile import Profile

Method = Literal["auto", "window", "calibrated", "markov", "latent"]


@dataclass(frozen=True)
class DepthRow:
    """One depth's estimates. A window is one row and the `depth` rows before it; W is the product of their ratios.

    `windows` counts complete windows with a reward Y. `plain` is the mean of W·Y, `normalized` is ΣWY/ΣW, `se` its
    clustered standard error, and `ess` = (ΣW)²/ΣW² the effective number of windows. None marks what is unknown.
    """

    depth: int
    windows: int
    plain: float | None
    normalized: float | None
    se: float | None
    ess: float


@dataclass(frozen=True)
class Implied:
    """What the fitted models say of a target. All of it is estimated, and `se` allows for sampling error alone.

    `mean_by_depth[k]` is what the window estimate should be at depth k if the models are right.
    """

    value: float
    se: float
    mean_by_depth: tuple[float, ...] = field(repr=False)
    mixing_time: float
    occupancy: float


@dataclass(frozen=True)
class Lepski:
    """The window estimate that aims at the least error. Its own standard error would ignore a bias of the same size, so
    `interval` is the deep-window one, stretched to include it.
    """

    depth: int
    value: float
    interval: tuple[float, float]


@dataclass(frozen=True)
class Sensitivity:
    """The windows alone settle a contrast's sign if the mixing time is under `mixing_time`, whatever the occupancy, or
    if the occupancy is under `occupancy`, however slow the mixing.
    """

    mixing_time: float
    occupancy: float


@dataclass(frozen=True)
class _Answer:
    method: str
    depth: int | None
    value: float | None
    interval_kind: IntervalKind
    interval_depth: int | None
    assumes: str
    level: float
    _basis: Basis = field(repr=False)

    def interval(self, level: float | None = None) -> Interval:
        """The confidence interval, by default at the level given to `evaluate`. `assumes` says what it rests on."""
        return self._basis.interval(self.level if level is None else level)

    def _shared_keys(self) -> dict[str, Any]:
        interval = self.interval()
        return {
            "method": self.method,
            "depth": self.depth,
            "value": self.value,
            "interval": list(interval) if math.isfinite(interval.width) else None,
            "interval_kind": self.interval_kind,
            "interval_depth": self.interval_depth,
            "assumes": self.assumes,
        }


@dataclass(frozen=True)
class Estimate(_Answer):
    """One target's long-run mean reward per row. `value` is None if the log cannot tell."""

    name: str
    by_depth: tuple[DepthRow, ...] = field(repr=False)
    calibration: Calibration | None
    lepski: Lepski | None = None
    model: Implied | None = None


@dataclass(frozen=True)
class Contrast(_Answer):
    """Target `a` minus target `b`, by one method and at one depth for both."""

    a: str
    b: str
    sensitivity: Sensitivity | None = None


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
                "sensitivity": pair.sensitivity and asdict(pair.sensitivity),
            }
            for pair in self.contrasts
        ]
        return {"rows": self.rows, "units": self.units, "targets": targets, "contrasts": contrasts}


@dataclass(frozen=True)
class Group(_Answers):
    """The answers for the rows in which the `by` column is `name`."""

    name: str


@dataclass(frozen=True, repr=False)
class Evaluation(_Answers):
    """The answers for a whole log. Print it to read it. `contrasts` has each pair of targets, in the order given.

    `adjusted_for` names the covariates of those contrasts. `model` is the best fitted model, if there is one, in the
    form that `truth` and `simulate` take.
    """

    behavior: str
    reward: str
    level: float
    adjusted_for: tuple[str, ...]
    by: str | None
    groups: tuple[Group, ...]
    findings: tuple[Finding, ...]
    _profile: Profile = field(compare=False)
    model: dict[str, Any] | None = None

    def to_dict(self) -> dict[str, Any]:
        """What `leadline evaluate --json` prints."""
        groups = [{"name": group.name, **group._shared_keys()} for group in self.groups]
        about: dict[str, Any] = {"behavior": self.behavior, "reward": self.reward, "level": self.level}
        about["adjusted_for"] = list(self.adjusted_for)
        return json_object(
            {**about, **self._shared_keys(), "by": self.by, "groups": groups, "model": self.model}, self.findings
        )

    def save_report(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained HTML page, with charts.

        Raises:
            InputError: The path does not end with `.html`, is one of the inputs, or cannot be written to.
        """
        from leadline.report.evaluation_page import save_evaluation

        save_evaluation(self, Path(path).expanduser())

    def _repr_html_(self) -> str:
        from leadline.report.evaluation_page import evaluation_summary

        return evaluation_summary(self)

    def __repr__(self) -> str:
        from leadline.report.evaluation import evaluation_text

        return evaluation_text(self)
