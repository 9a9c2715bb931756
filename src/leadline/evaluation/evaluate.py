"""The entry point: check the arguments, weigh each target, and gather the answers and findings."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import get_args

from leadline.core import limits
from leadline.core.arrays import Floats, first_true
from leadline.core.checks import whole_number
from leadline.core.errors import InputError
from leadline.core.findings import Finding, gravest_first
from leadline.core.words import listed, quoted
from leadline.evaluation.analysis import analyse
from leadline.evaluation.calibration import Constants, check_constants, check_overlap, check_reward_range
from leadline.evaluation.covariates import adjusted_rewards
from leadline.evaluation.diagnostics import check_missing_by_action, check_rewards
from leadline.evaluation.drift import check_drift
from leadline.evaluation.intervals import check_level
from leadline.evaluation.profile import Profile, trend_of, weights_of
from leadline.evaluation.results import Evaluation, Group, Method
from leadline.evaluation.sample import Sample, subgroups, whole_log
from leadline.evaluation.windows import Options
from leadline.logs.log import Contents, Log, contents_of
from leadline.logs.policies import Policy, policy_files, policy_name
from leadline.logs.probabilities import SUM_TOLERANCE
from leadline.logs.ratios import Target, weigh

_REPEATS = 4  # Subgroup findings of one kind that are spelled out. The other groups are only named.


def evaluate(
    log: Log,
    targets: Policy | Sequence[Policy] | Mapping[str, Policy],
    *,
    method: Method = "auto",
    depth: int | None = None,
    level: float = 0.95,
    by: str | None = None,
    adjust: str | Sequence[str] = (),
    mixing_time: float | None = None,
    action_overlap: float | None = None,
    occupancy: float | None = None,
    reward_range: tuple[float, float] | None = None,
) -> Evaluation:
    """Estimate what other policies would earn per row in the long run, although part of the state is hidden.

    Args:
        log: From `read_log`.
        targets: One policy, a list of them, or a dict from names to policies. A policy is a SPEC such as
            `"always:1"`, or a function of the log's columns. Each pair also gets a contrast.
        method: `"window"` weighs each reward by its last few actions. `"calibrated"` is the minimax estimator, and
            needs `mixing_time`. `"latent"` fits hidden-state models, and `"markov"` one without hidden state.
            `"auto"` uses the latent models as far as the windows bear them out; with `depth` or `mixing_time` it
            is `"window"`.
        depth: How many earlier actions a window holds (k). By default the method chooses.
        level: The confidence level.
        by: A column. Each of its values gets answers of its own.
        adjust: Columns that are fixed within each unit. Contrasts are adjusted for them.
        mixing_time: A bound on the mixing time (t0), in rows. Declaring it makes the intervals bias-aware.
        action_overlap: A bound on target over behavior probabilities (L). By default it is read off the policies.
        occupancy: A bound on the target's stationary law over the behavior's (C). By default there is none.
        reward_range: The lowest and highest possible reward.

    Raises:
        InputError: An argument cannot be used, the log contradicts it, or a target is not identified.
    """
    contents = contents_of(log)
    if method not in get_args(Method):
        raise InputError(f"--method cannot be {method!r}.", f"Choose one of {listed(get_args(Method))}.")
    depth = None if depth is None else whole_number(depth, "--depth", 0, limits.DEPTH)
    level = check_level(level)
    if method in ("markov", "latent") and (depth is not None or mixing_time is not None):
        raise InputError(f"Method {method!r} takes no depth and no mixing time.", "Leave them out, or use 'window'.")
    if adjust and mixing_time is not None:
        raise InputError(
            "The declared constants bound the rewards as logged.", "Give --adjust or --mixing-time, not both."
        )
    sample = whole_log(contents)
    reward_range, constants, findings = checked_log(log, sample, method, mixing_time, occupancy, reward_range)
    named = named_targets(targets)
    weighed = [weigh(contents, policy, name) for name, policy in named.items()]
    overlap = None if action_overlap is None else _declared_overlap(weighed, action_overlap)
    options = Options(method, depth, level, constants, overlap, reward_range)

    adjusted = adjusted_rewards(contents, [adjust] if isinstance(adjust, str) else adjust) if adjust else None

    whole = analyse(contents, sample, weighed, options, adjusted)
    findings += [finding for target in weighed for finding in target.findings] + whole.findings
    groups = () if by is None else _groups(contents, by, weighed, options, adjusted, findings)
    call = _call(
        named,
        method=method,
        depth=depth,
        level=level,
        by=by,
        adjust=adjust or (),
        mixing_time=mixing_time,
        action_overlap=action_overlap,
        occupancy=occupancy,
        reward_range=reward_range,
    )
    return Evaluation(
        rows=log.rows,
        units=log.units,
        targets=whole.estimates,
        contrasts=whole.contrasts,
        behavior=contents.behavior_name,
        reward=contents.reward_column,
        level=level,
        by=by,
        groups=groups,
        findings=gravest_first(findings),
        model=whole.model,
        _profile=Profile(weights_of(contents, weighed), trend_of(sample), call, _inputs(contents, named)),
    )


def checked_log(
    log: Log,
    sample: Sample,
    method: str,
    mixing_time: float | None,
    occupancy: float | None,
    reward_range: tuple[float, float] | None,
) -> tuple[tuple[float, float] | None, Constants | None, list[Finding]]:
    """The declared range and constants, held against the log, and the findings that concern no one target."""
    contents = contents_of(log)
    findings = [*log.findings, *check_rewards(sample), *check_missing_by_action(contents, sample), *check_drift(sample)]
    reward_range = None if reward_range is None else _declared_range(contents, sample, reward_range)
    constants = None
    if mixing_time is not None:
        constants = check_constants(mixing_time, occupancy, reward_range or (sample.spread.low, sample.spread.high))
        findings += [] if reward_range else [_observed_range(constants)]
    elif method == "calibrated" or occupancy is not None:
        needs = "Method 'calibrated'" if method == "calibrated" else "--occupancy"
        remedy = "Give --mixing-time: the rows in which the process forgets its past by a factor e."
        raise InputError(f"{needs} needs the mixing time.", f"{remedy} Method 'window' needs no constants.")
    return reward_range, constants, findings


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


def _inputs(log: Contents, named: Mapping[str, Policy]) -> tuple[Path, ...]:
    """The files that were read. The log keeps only its behavior's name, which for a function is no SPEC."""
    files = [Path(source.name) for source in log.setting.table.sources if not source.in_memory]
    with suppress(InputError):
        files += policy_files(log.behavior_name)
    files += [file for policy in named.values() for file in policy_files(policy)]
    return tuple(file.expanduser().absolute() for file in files)


def named_targets(targets: Policy | Sequence[Policy] | Mapping[str, Policy]) -> dict[str, Policy]:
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


def _declared_range(log: Contents, sample: Sample, given: object) -> tuple[float, float]:
    low, high = check_reward_range(given)
    if sample.spread.low < low or sample.spread.high > high:
        row = first_true((log.rewards < low) | (log.rewards > high)) or 0
        cause = f"{{value}} is outside the declared range, {low:g} to {high:g}."
        remedy = f"Correct it, or widen --reward-range: the log has {sample.spread.low:g} to {sample.spread.high:g}."
        raise log.setting.table.error(row, log.reward_column, cause, remedy)
    return low, high


def _observed_range(constants: Constants) -> Finding:
    low, high = constants.reward_range
    message = f"No reward range was declared, so the bounds use the one in the log, {low:g} to {high:g}."
    return Finding("observed-range", "warning", message, "Give --reward-range if more extreme rewards are possible.")


def _declared_overlap(targets: list[Target], given: float) -> float:
    overlap = check_overlap(given)
    widest = max(targets, key=lambda target: target.overlap)
    if widest.overlap > overlap * (1 + SUM_TOLERANCE) or (
        overlap == 1 and widest.overlap > 1 and not widest.is_behavior
    ):
        cause = f"--action-overlap is {overlap:g}, but {quoted(widest.name)} has a ratio of {widest.overlap:.6g}."
        raise InputError(cause, "Give at least that, or leave it out to have it read off the policies.")
    return overlap


def _groups(
    log: Contents, by: str, targets: list[Target], options: Options, adjusted: Floats | None, findings: list[Finding]
) -> tuple[Group, ...]:
    """The answers for each subgroup. Their findings join `findings`, unless the whole log has the same."""
    samples = subgroups(log, by)
    if any(sample.members < sample.layout.rows for sample in samples.values()):
        message = f"Column {quoted(by)} changes within units, so each group is a kind of row, not a set of units."
        if options.constants:
            raise InputError(message, "Declared constants bound the bias of whole units only: leave out --mixing-time.")
        remedy = "If actions can change it, a group's contrast compares different rows: do not read it as an effect."
        findings.append(Finding("group-varies", "warning", message, remedy))
    already, groups = set(findings), []
    by_code: dict[tuple[str, str], list[tuple[str, Finding]]] = {}
    for name, sample in samples.items():
        analysis = analyse(log, sample, targets, options, adjusted)
        groups.append(Group(sample.members, sample.layout.units, analysis.estimates, analysis.contrasts, name))
        for finding in (*check_rewards(sample), *analysis.findings):
            if finding not in already:
                by_code.setdefault((finding.code, finding.severity), []).append((name, finding))
    for found in by_code.values():
        findings += [
            replace(one, message=f"Where {by} is {quoted(name)}: {one.message}") for name, one in found[:_REPEATS]
        ]
        if more := dict.fromkeys(name for name, _ in found[_REPEATS:]):
            findings[-1] = replace(
                findings[-1], message=f"{findings[-1].message} Likewise in {listed(more, limits.GROUPS)}."
            )
    return tuple(groups)
