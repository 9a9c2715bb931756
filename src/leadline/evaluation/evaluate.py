"""`evaluate` checks its arguments, has the log analysed, and gathers the answers and findings as an `Evaluation`."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import get_args

from leadline.core import limits
from leadline.core.checks import whole_number
from leadline.core.errors import InputError
from leadline.core.findings import sort_by_severity
from leadline.core.folders import from_home
from leadline.core.words import listed, quoted
from leadline.evaluation.accounting import answered_input
from leadline.evaluation.analysis import Question, analyse, analyse_groups, prepare
from leadline.evaluation.estimators import Estimand, Method
from leadline.evaluation.estimators.base import EstimatorOptions, estimator_named
from leadline.evaluation.estimators.total import horizon_for
from leadline.evaluation.inference.calibration import check_overlap, check_reward_range
from leadline.evaluation.inference.intervals import check_level
from leadline.evaluation.ratio import ratio_of
from leadline.evaluation.results import Evaluation
from leadline.evaluation.statistics.passes import WHOLE, Outcome
from leadline.evaluation.statistics.profile import LogProfile, histograms_of, trend_of
from leadline.logs.log import Log, files_of
from leadline.logs.policies.spec import Policy, policy_files, policy_name


def evaluate(
    log: Log,
    targets: Policy | Sequence[Policy] | Mapping[str, Policy],
    *,
    method: Method = "auto",
    depth: int | None = None,
    lags: int | None = None,
    level: float = 0.95,
    by: str | None = None,
    adjust: str | Sequence[str] = (),
    mixing_time: float | None = None,
    action_overlap: float | None = None,
    occupancy: float | None = None,
    reward_range: tuple[float, float] | None = None,
    burn_in: int | None = None,
    estimand: Estimand = "long-run",
    horizon: int | None = None,
    left: str | None = None,
    per: str | None = None,
) -> Evaluation:
    """Estimate what other policies would earn per row in the long run, although part of the state is hidden.

    Args:
        log: From `read_log`.
        targets: One policy, a list of them, or a dict from names to policies. A policy is a SPEC such as
            `"always:1"`, or a function of the log's columns. Each pair also gets a contrast.
        method: `"lagged"` sums each action's effect on later rewards, to first order. `"window"` weighs each reward by
            its last few actions. `"calibrated"` is the minimax estimator, and needs `mixing_time`. `"latent"` fits
            hidden-state models, and `"markov"` one without hidden state. `"auto"` takes the lagged effects, allows for
            what they leave out, and uses the models as far as they reproduce them. With `depth` or `mixing_time` it
            is `"window"`, and with `lags` it is `"lagged"`.
        depth: How many earlier actions a window holds (k). By default the method chooses.
        lags: For how many later rows an action's effect is summed (K). By default the method chooses.
        level: The confidence level.
        by: A column. Each of its values gets answers of its own.
        adjust: Columns that are fixed within each unit. Contrasts are adjusted for them.
        mixing_time: A bound on the mixing time (t0), in rows. Declaring it makes the intervals bias-aware.
        action_overlap: A bound on target over behavior probabilities (L). By default it is read off the policies.
        occupancy: A bound on the target's stationary distribution over the behavior's (C). The default is none.
        reward_range: The lowest and highest possible reward.
        burn_in: For a log with `randomized_by`: the rows that an action takes to settle after a switch. In a switchback
            the default is chosen from the carry-over that the log shows. Where units keep one action it is 0.
        estimand: `"long-run"` is the mean reward per row. `"total"` is a unit's expected sum of rewards, until it
            leaves or reaches the horizon.
        horizon: The number of a unit's rows that a total covers. By default it is the longest unit's.
        left: For a total: a yes-or-no column that marks the units that left. The others are censored. By default a unit
            left unless it is among the longest, or has a row at the study's end.
        per: A column to divide by, as in revenue per visit. Each value is then the ratio of two values.

    Raises:
        InputError: An argument cannot be used, the log contradicts it, or a target is not identified.
    """
    given = {name: value for name, value in locals().items() if name not in ("log", "targets")} | {
        "adjust": adjust or ()
    }
    inputs, kind = files_of(log), estimator_named(method)
    options = EstimatorOptions(
        check_level(level),
        None if depth is None else whole_number(depth, "--depth", 0, limits.DEPTH),
        None if lags is None else whole_number(lags, "--lags", 0, limits.LAGS),
        action_overlap=None if action_overlap is None else check_overlap(action_overlap),
        reward_range=None if reward_range is None else check_reward_range(reward_range),
        burn_in=None if burn_in is None else whole_number(burn_in, "--burn-in", 0, limits.ROWS_AT_ONCE),
        estimand=estimand,
        horizon=None if horizon is None else whole_number(horizon, "--horizon", 1, limits.TOTAL_HORIZON),
        left=left,
    )
    named, covariates = named_targets(targets), (adjust,) if isinstance(adjust, str) else tuple(adjust or ())
    question = Question(log, named, kind, options, mixing_time, occupancy, by, covariates, per)
    _refuse_conflicts(question)
    inputs += [from_home(file).absolute() for policy in named.values() for file in policy_files(policy)]
    run = partial(_evaluation, question, _call(named, **given), tuple(inputs))
    return run(None) if per is None else ratio_of(run, per)


def _refuse_conflicts(question: Question) -> None:
    kind, options, has_constants = question.kind, question.options, question.mixing_time is not None
    by_windows = options.depth is not None or has_constants
    if options.estimand not in get_args(Estimand):
        raise InputError(f"--estimand cannot be {options.estimand!r}.", f"Choose one of {listed(get_args(Estimand))}.")
    if "depth" not in kind.accepts and by_windows:
        cause = f"Method {kind.method!r} takes no depth and no mixing time."
        raise InputError(cause, "Leave them out, or use 'window'.")
    if options.lags is not None and ("lags" not in kind.accepts or by_windows):
        remedy = "Leave it out, or leave out --method, --depth and --mixing-time."
        raise InputError("--lags is for method 'lagged' alone.", remedy)
    if options.burn_in is not None and (options.lags is not None or by_windows):
        raise InputError("--burn-in takes the place of --lags, --depth and --mixing-time.", "Give only one of them.")
    if question.adjust and has_constants:
        remedy = "Give --adjust or --mixing-time, not both."
        raise InputError("The declared constants bound the rewards as logged.", remedy)
    if question.per is not None and (has_constants or options.reward_range):
        cause = "--mixing-time and --reward-range bound the rewards as logged, and not a ratio."
        raise InputError(cause, "Leave them out, or leave out --per.")
    if options.estimand == "total" and (by_windows or options.lags is not None or options.burn_in is not None):
        cause = "A total counts all of a unit's rows, so it takes no --depth, --lags, --burn-in or --mixing-time."
        raise InputError(cause, "Leave them out. --horizon says how many rows count.")
    if options.estimand != "total" and (options.horizon is not None or options.left is not None):
        raise InputError("--horizon and --left are for a total.", "Add --estimand total, or leave them out.")


def _evaluation(question: Question, call: str, inputs: tuple[Path, ...], outcome: Outcome | None) -> Evaluation:
    statistics, kind, options, findings = prepare(question, outcome)
    whole, log, by, design = analyse(statistics, None, kind, options), question.log, question.by, options.design
    findings += whole.findings
    groups = () if by is None else analyse_groups(statistics, by, kind, options, findings)
    shown, targets = statistics.profile_sample, statistics.targets[: len(question.targets)]
    weights, trend = histograms_of(shown, design.blocks or log.rows, targets), trend_of(shown, statistics.sample(WHOLE))
    is_adjusted = whole.contrasts and (kind.uses_windows or "adjust" in kind.accepts)
    answers, by_model = (*whole.estimates, *whole.contrasts), kind.method in ("latent", "markov")
    return Evaluation(
        log.rows,
        log.units,
        whole.estimates,
        whole.contrasts,
        LogProfile(weights, trend, shown.assignment, design.description, call, inputs),
        behavior=statistics.metadata.behavior_name,
        reward=statistics.metadata.reward,
        level=options.level,
        adjusted_for=question.adjust if is_adjusted else (),
        by=by,
        groups=groups,
        findings=sort_by_severity(findings),
        design=design.kind,
        draws=design.draws,
        estimand=options.estimand,
        horizon=horizon_for(statistics, options.horizon) if options.estimand == "total" else None,
        model=whole.model,
        inputs=(answered_input(log, statistics, answers, options.depth, by_model=by_model),),
    )


def _call(named: Mapping[str, Policy], **options: object) -> str:
    """The call as one would type it, without the options that are at their defaults."""
    code = [repr(policy) if isinstance(policy, str) else policy_name(policy) for policy in named.values()]
    if all(name == policy_name(policy) for name, policy in named.items()):
        targets = code[0] if len(code) == 1 else f"[{', '.join(code)}]"
    else:
        targets = "{" + ", ".join(f"{name!r}: {policy}" for name, policy in zip(named, code, strict=True)) + "}"
    defaults = evaluate.__kwdefaults__ or {}
    given = "".join(f", {key}={value!r}" for key, value in options.items() if value != defaults[key])
    return f"leadline.evaluate(log, {targets}{given})"


def named_targets(targets: Policy | Sequence[Policy] | Mapping[str, Policy]) -> dict[str, Policy]:
    """The targets by name, from any of the forms that `evaluate` takes."""
    named: dict[str, Policy] = {}
    if isinstance(targets, Mapping):
        named = {str(name): policy for name, policy in targets.items()}
    else:
        for policy in targets if isinstance(targets, list | tuple) else [targets]:
            if (name := policy_name(policy)) in named:  # type: ignore[arg-type]
                remedy = "Give each target once. From Python, a dict gives each a name of your own."
                raise InputError(f"Two targets are called {quoted(name)}.", remedy)
            named[name] = policy  # type: ignore[assignment]
    if not 1 <= len(named) <= limits.TARGETS:
        raise InputError(f"There are {len(named)} targets.", f"Give from 1 to {limits.TARGETS} at a time.")
    return named
