"""This module defines the commands that read a randomized log: `evaluate`, `effects`, `learn` and `plan`.

Each function's docstring is its command's help.
"""

import shlex
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Group, Parameter

import leadline as ll
from leadline.cli.flags import CONSTANTS, DEFAULT_LOG_FLAGS, POLICIES, LogFlags
from leadline.cli.output import JsonFlag, print_result, spinner
from leadline.core.errors import InputError
from leadline.core.files import refuse_overwrite
from leadline.core.folders import from_home
from leadline.evaluation.estimators import Estimand, Method, Scale

_QUESTION = Parameter(group=Group("The question (give one)", sort_key=0))
_POWER = Parameter(group=Group("The power of a micro-randomized trial", sort_key=0.5))
_ESTIMAND = Parameter(group=Group("What to estimate", sort_key=2.7))
_METHOD = Parameter(group=Group("Method", sort_key=3))


def evaluate(
    log: list[Path],
    /,
    *,
    behavior: Annotated[str, POLICIES],
    target: Annotated[list[str], POLICIES],
    reading: LogFlags = DEFAULT_LOG_FLAGS,
    estimand: Annotated[Estimand, _ESTIMAND] = "long-run",
    horizon: Annotated[int | None, _ESTIMAND] = None,
    left: Annotated[str | None, _ESTIMAND] = None,
    per: Annotated[str | None, _ESTIMAND] = None,
    method: Annotated[Method, _METHOD] = "auto",
    depth: Annotated[int | None, _METHOD] = None,
    lags: Annotated[int | None, _METHOD] = None,
    burn_in: Annotated[int | None, _METHOD] = None,
    level: Annotated[float, _METHOD] = 0.95,
    by: Annotated[str | None, _METHOD] = None,
    adjust: Annotated[list[str] | None, _METHOD, Parameter(consume_multiple=True)] = None,
    mixing_time: Annotated[float | None, CONSTANTS] = None,
    action_overlap: Annotated[float | None, CONSTANTS] = None,
    occupancy: Annotated[float | None, CONSTANTS] = None,
    reward_range: Annotated[tuple[float, float] | None, CONSTANTS] = None,
    table: Path | None = None,
    report: Path | None = None,
    json: JsonFlag = False,
) -> None:
    """Estimate what other policies would earn in the long run, from a randomized log.

    Example: `leadline evaluate trial.csv --unit user --time day --behavior treat:0.6 --target always:1`

    A policy is one of:

    - `always:A`, `uniform`: always action A; all actions alike
    - `treat:P`: P is the probability of action 1, as a number or a column
    - `taken:P`: P is the probability of the action that was logged, as a number or a column
    - `rule:CONDITION`: action 1 where it holds, as in `"rule:stress > 3 and place == home"`. It can look
      back with `lag(COLUMN, N)` and `sum(COLUMN, N)`, as in `"rule:sum(action, 2) == 0"`
    - `table:FILE`: rows of state columns, action and probability
    - `behavior`: as a target, the behavior policy itself

    Args:
        log: CSV, Parquet, Excel, Stata or other tables, or patterns or folders of them, with a row for each decision.
        behavior: The policy that made the log.
        target: A policy to evaluate. Repeat the flag to compare several.
        estimand: long-run is the mean reward per row; total is a unit's sum of rewards, until it leaves.
        horizon: The number of a unit's rows that a total covers. By default it is the longest unit's.
        left: For a total, a yes-or-no column that marks the units that left. The others were cut off by the study.
        per: A column to divide by, as in revenue per visit.
        method: lagged sums each action's effect on later rewards, to first order; window weights each reward by the
            importance ratios of its last few actions; calibrated is the minimax estimator, and needs --mixing-time;
            latent fits hidden Markov models, and markov a model without hidden state; auto takes the lagged effects,
            and the models where they pass checks.
        depth: How many earlier actions a window holds. By default the method chooses.
        lags: For how many later rows an action's effect is summed. By default the method chooses.
        burn_in: With --randomized-by, the rows that an action takes to settle after a switch. In a switchback the
            default is chosen from the carry-over that the log shows.
        level: The confidence level.
        by: A column that defines subgroups. Each subgroup gets estimates of its own.
        adjust: Columns fixed within each unit, such as age, that contrasts are adjusted for.
        mixing_time: The rows in which the process forgets its past by a factor e. It makes intervals bias-aware.
        action_overlap: A bound on the importance ratio of one action. By default it is computed from the policies.
        occupancy: A bound on how many times more often the target visits any state. By default there is none.
        reward_range: The lowest and highest possible reward.
        table: A .csv, .md or .tex file to write the answers to, for a paper.
        report: An .html file to write: one self-contained page with the answer, charts and findings.
    """
    arguments = dict(locals())
    _check_outputs(log, [behavior, *target], table, report)
    with spinner("Reading the log"):
        checked = reading.read(log, behavior)
    with spinner("Summing effects and checking models (the first run also compiles, which takes a while)"):
        result = ll.evaluate(
            checked,
            target,
            method=method,
            depth=depth,
            lags=lags,
            level=level,
            by=by,
            adjust=adjust or (),
            mixing_time=mixing_time,
            action_overlap=action_overlap,
            occupancy=occupancy,
            reward_range=reward_range,
            burn_in=burn_in,
            estimand=estimand,
            horizon=horizon,
            left=left,
            per=per,
        )
    if report is not None:
        from leadline.report.evaluation.page import save_evaluation

        with spinner("Drawing the report"):
            save_evaluation(result, from_home(report), _command(evaluate, **arguments))
    _finish(result, table, report, as_json=json)


def effects(
    log: list[Path],
    /,
    *,
    behavior: Annotated[str, POLICIES],
    moderator: Annotated[list[str] | None, _ESTIMAND, Parameter(consume_multiple=True)] = None,
    lag: Annotated[int, _ESTIMAND] = 0,
    scale: Annotated[Scale, _ESTIMAND] = "difference",
    reference: Annotated[str | None, _ESTIMAND] = None,
    reading: LogFlags = DEFAULT_LOG_FLAGS,
    numerator: Annotated[str | None, _METHOD] = None,
    level: Annotated[float, _METHOD] = 0.95,
    table: Path | None = None,
    report: Path | None = None,
    json: JsonFlag = False,
) -> None:
    """Estimate a micro-randomized trial's causal excursion effect, and how it varies with moderators.

    Example: `leadline effects trial.csv --unit user --behavior treat:0.6 --moderator place --control steps_before`

    A moderator or a control that holds text is categorical, and so is one written as `"factor(COLUMN)"`.

    Args:
        log: CSV, Parquet, Excel, Stata or other tables, or patterns or folders of them, with a row for each decision.
        behavior: The policy that made the log, such as treat:0.6 or treat:COLUMN.
        moderator: Columns, known before the action, in which the effect is linear.
        lag: The outcome is the one reward so many rows after the action. For their sum, see `evaluate --lags`.
        scale: difference fits by WCLS; ratio, for a binary outcome or a count, gives the log ratio by EMEE.
        reference: The action that the others are compared with. By default it is the untreated one, or the first.
        numerator: The numerator probability of the treatment, or its column. By default the mean probability.
        level: The confidence level.
        table: A .csv, .md or .tex file to write the coefficients to, for a paper.
        report: An .html file to write, with charts, a forest plot and a methods paragraph.
    """
    arguments = dict(locals())
    _check_outputs(log, [behavior], table, report)
    with spinner("Fitting"):
        result = ll.effects(
            replace(reading, control=None).read(log, behavior),
            moderator=moderator,
            control=reading.control,
            lag=lag,
            scale=scale,
            numerator=numerator,
            reference=reference,
            level=level,
        )
    if report is not None:
        from leadline.report.evaluation.effects_page import save_effects

        with spinner("Drawing the report"):
            save_effects(result, from_home(report), _command(effects, **arguments))
    _finish(result, table, report, as_json=json)


def _check_outputs(log: list[Path], policies: list[str], table: Path | None, report: Path | None) -> None:
    from leadline.logs.policies.spec import policy_files

    inputs = [from_home(file) for file in (*log, *(file for policy in policies for file in policy_files(policy)))]
    if table is not None:
        from leadline.report.evaluation.tables import check_table_path

        check_table_path(from_home(table), inputs)
    if report is not None:
        from leadline.report.page import check_page_path

        check_page_path(from_home(report), inputs)


def _finish(result: "ll.Evaluation | ll.Effects", table: Path | None, report: Path | None, *, as_json: bool) -> None:
    if table is not None:
        result.save_table(table)
    written = (f"Wrote the {what} to {path}." for what, path in (("table", table), ("report", report)) if path)
    print_result(result, as_json=as_json, note=" ".join(written))


def _command(command: Any, log: list[Path], behavior: str, reading: LogFlags, **options: Any) -> str:
    """A command line that gives these arguments, without the options that are at their defaults."""
    words = ["leadline", command.__name__, *(f"./{path}" if str(path).startswith("-") else str(path) for path in log)]
    defaults = command.__kwdefaults__ or {}
    for name, value in {
        "behavior": behavior,
        "target": options.pop("target", None),
        **asdict(reading),
        **options,
    }.items():
        flag = "--" + name.replace("_", "-")
        if value == defaults.get(name):
            continue
        if value is True:
            words.append(flag)
        elif isinstance(value, tuple):
            words += [flag, *map(str, value)]
        else:
            for one in value if isinstance(value, list) else [value]:
                words += [f"{flag}={one}"] if str(one).startswith("-") else [flag, str(one)]
    return shlex.join(words)


def learn(
    log: list[Path],
    /,
    *,
    behavior: Annotated[str, POLICIES],
    out: Path,
    reading: LogFlags = DEFAULT_LOG_FLAGS,
    level: float = 0.95,
    seed: int = 0,
    json: JsonFlag = False,
) -> None:
    """Learn a policy with a high long-run value, and evaluate it on held-out rows.

    Example: `leadline learn trial.csv --behavior treat:0.5 --state place --out policy.csv`

    The policy looks at the --state columns.

    Args:
        log: CSV, Parquet, Excel, Stata or other tables, or patterns or folders of them, with a row for each decision.
        behavior: The policy that made the log, such as treat:0.5.
        out: The .csv or .parquet file for the policy, which evaluate reads as table:FILE.
        level: The confidence level.
        seed: The same seed gives the same held-out units.
    """
    from leadline.logs.policies.spec import policy_files
    from leadline.report.evaluation.learning import learned_text
    from leadline.tables.sources import check_table_name

    check_table_name(out)
    refuse_overwrite(out, [*log, *policy_files(behavior)])
    with spinner("Fitting models and searching policies"):
        learned = ll.learn(reading.read(log, behavior), level=level, rng=seed)
    learned.save(out)
    print_result(learned, as_json=json, text=lambda result: learned_text(result, str(out)))


def plan(
    pilot: list[Path] | None = None,
    /,
    *,
    rows: Annotated[int | None, _QUESTION] = None,
    error: Annotated[float | None, _QUESTION] = None,
    units: Annotated[int | None, _QUESTION] = None,
    power: Annotated[float | None, _QUESTION] = None,
    effect: Annotated[float | None, _POWER] = None,
    initial_effect: Annotated[float | None, _POWER] = None,
    peak_day: Annotated[int | None, _POWER] = None,
    availability: Annotated[float | None, _POWER] = None,
    behavior: Annotated[str | None, POLICIES] = None,
    target: Annotated[list[str] | None, POLICIES] = None,
    reading: LogFlags = DEFAULT_LOG_FLAGS,
    level: float = 0.95,
    steps: int | None = None,
    days: float | None = None,
    burn_in: int | None = None,
    mixing_time: Annotated[float | None, CONSTANTS] = None,
    action_overlap: Annotated[float | None, CONSTANTS] = None,
    occupancy: Annotated[float | None, CONSTANTS] = None,
    reward_range: Annotated[tuple[float, float] | None, CONSTANTS] = None,
    json: JsonFlag = False,
) -> None:
    """Find the error to expect from a log of some size, the size that an error takes, and how best to randomize.

    Participants: `leadline plan --power 0.8 --effect 0.1 --steps 210 --behavior treat:0.4 --availability 0.5`

    From a pilot: `leadline plan pilot.csv --behavior treat:0.5 --target always:1 --error 0.05`

    A switchback, from a series in which nothing was tried: `leadline plan baseline.csv --burn-in 20 --error 0.05`

    From constants: `leadline plan --mixing-time 2 --action-overlap 2 --reward-range 0 1 --rows 100000`

    Args:
        pilot: The files of a log, as for `leadline evaluate`.
        rows: The size of the planned log, in all.
        error: The error to reach, in reward units. With a pilot, half the width of evaluate's interval. Without one,
            a bound on the root-mean-square error of method calibrated.
        units: The number of units, with a pilot, or of participants, with --effect.
        power: The power to reach for the test of the excursion effect, such as 0.8.
        effect: The mean effect over the days, in standard deviations of the outcome.
        initial_effect: The effect on the first day. With it the effect is linear in the day, and else constant.
        peak_day: The day on which the effect turns. With it the effect is quadratic, and by default starts at 0.
        availability: The share of the decisions at which a participant is available. For a pilot's column of that,
            see --available.
        behavior: The policy that made the pilot. Without a pilot, the planned one: by default the best treat:P.
        target: A policy to plan for, as for `leadline evaluate`. Repeat the flag to plan for contrasts too.
        level: The confidence level, with a pilot.
        steps: Rows for each unit. By default they are the pilot's, and without one the log is one trajectory.
        days: The days that those rows take.
        burn_in: For a switchback, the rows that an action takes to settle. By default it is read off the log.
        mixing_time: The rows in which the process forgets its past by a factor e. Needed without a pilot. With one it
            makes intervals bias-aware.
        action_overlap: A bound on the importance ratio of one action, without a pilot. By default it is computed from
            the policies.
        occupancy: A bound on how many times more often the target visits any state. By default there is none.
        reward_range: The lowest and highest possible reward.
    """
    log = None
    if pilot:
        unstated = InputError("A pilot needs --behavior.", "Give the policy that made it, such as treat:0.5.")
        if behavior is None and target:
            raise unstated
        with spinner("Reading the pilot"):
            try:
                log = reading.read(pilot, behavior or "always:0")
            except InputError as refusal:
                if behavior or "always:0" not in refusal.cause:
                    raise
                raise unstated from refusal
    elif given := [name for name, value in asdict(reading).items() if value is not None]:
        cause = f"--{given[0].replace('_', '-')} says how to read a pilot, and none was given."
        raise InputError(cause, "Name the pilot's file before the flags, or leave the flag out.")
    with spinner("Planning"):
        result = ll.plan(
            log,
            target,
            rows=rows,
            error=error,
            level=level,
            behavior=None if pilot else behavior,
            steps=steps,
            units=units,
            days=days,
            power=power,
            effect=effect,
            initial_effect=initial_effect,
            peak_day=peak_day,
            availability=availability,
            burn_in=burn_in,
            mixing_time=mixing_time,
            action_overlap=action_overlap,
            occupancy=occupancy,
            reward_range=reward_range,
        )
    print_result(result, as_json=json)
