"""The entry point: check the arguments, weigh each target, and gather the answers and findings."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import get_args

from leadline.core import limits
from leadline.core.checks import whole_number
from leadline.core.errors import InputError
from leadline.core.findings import Finding, gravest_first
from leadline.core.words import listed, quoted
from leadline.evaluation.analysis import analyse, is_modelled
from leadline.evaluation.diagnostics.drift import check_drift
from leadline.evaluation.diagnostics.windows import check_missing_by_action, check_rewards
from leadline.evaluation.estimators.window import Options
from leadline.evaluation.inference.calibration import Constants, check_constants, check_overlap, check_reward_range
from leadline.evaluation.inference.intervals import check_level
from leadline.evaluation.results import Evaluation, Group, Method
from leadline.evaluation.statistics.covariates import adjustment_for
from leadline.evaluation.statistics.passes import WHOLE, Question, Surveyed
from leadline.evaluation.statistics.profile import Profile, trend_of, weights_of
from leadline.evaluation.statistics.rows import MISSING
from leadline.logs.log import Log, files_of
from leadline.logs.policies import Policy, form_of, policy_files, policy_name
from leadline.logs.probabilities import SUM_TOLERANCE
from leadline.logs.ratios import Target
from leadline.tables.labels import label_order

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
    inputs = files_of(log)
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
    named, covariates = named_targets(targets), [adjust] if isinstance(adjust, str) else adjust
    overlap = None if action_overlap is None else check_overlap(action_overlap)
    constants = mixing_time, occupancy, reward_range
    surveyed, options, findings = survey_for(log, named, method, depth, level, *constants, by, covariates)
    options = replace(options, action_overlap=overlap and _declared_overlap(surveyed.targets, overlap))
    whole = analyse(surveyed, None, options)
    findings += whole.findings
    groups = () if by is None else _groups(surveyed, by, options, findings)
    sketch, sample = surveyed.survey.sketch, surveyed.survey.digests[WHOLE].sample
    inputs += [file.expanduser().absolute() for policy in named.values() for file in policy_files(policy)]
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
        behavior=surveyed.outline.behavior_name,
        reward=surveyed.outline.reward,
        level=level,
        adjusted_for=tuple(covariates) if whole.contrasts else (),
        by=by,
        groups=groups,
        findings=gravest_first(findings),
        model=whole.model,
        _profile=Profile(weights_of(sketch, sample, surveyed.targets), trend_of(sketch, sample), call, tuple(inputs)),
    )


def survey_for(
    log: Log,
    named: Mapping[str, Policy],
    method: str,
    depth: int | None,
    level: float,
    mixing_time: float | None,
    occupancy: float | None,
    reward_range: tuple[float, float] | None,
    by: str | None = None,
    covariates: Sequence[str] = (),
) -> tuple[Surveyed, Options, list[Finding]]:
    """The pass over the log, the checked options, and the findings that come before any answer.

    Whatever can be refused without the rows is refused first, since the pass may be long.
    """
    reward_range = None if reward_range is None else check_reward_range(reward_range)
    constants = None if mixing_time is None else check_constants(mixing_time, occupancy, reward_range or (0, 0))
    if constants is None and (method == "calibrated" or occupancy is not None):
        needs = "Method 'calibrated'" if method == "calibrated" else "--occupancy"
        remedy = "Give --mixing-time: the rows in which the process forgets its past by a factor e."
        raise InputError(f"{needs} needs the mixing time.", f"{remedy} Method 'window' needs no constants.")
    for policy in named.values():
        form_of(policy)
    adjustment = adjustment_for(log, covariates) if covariates else None
    modelled = is_modelled(method, depth, declared=constants is not None)
    surveyed = Surveyed(log, Question(named, depth, modelled, reward_range, by, adjustment))
    survey, sample = surveyed.survey, surveyed.survey.digests[WHOLE].sample
    findings = [
        *log.findings,
        *check_rewards(sample),
        *check_missing_by_action(survey.missing, log.actions),
        *check_drift(sample, survey.drift),
    ]
    if constants and not reward_range:
        constants = replace(constants, reward_range=(sample.spread.low, sample.spread.high))
        findings.append(_observed_range(constants))
    findings += [finding for target in surveyed.targets for finding in target.findings]
    return surveyed, Options(method, depth, level, constants, None, reward_range), findings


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


def _observed_range(constants: Constants) -> Finding:
    low, high = constants.reward_range
    message = f"No reward range was declared, so the bounds use the one in the log, {low:g} to {high:g}."
    return Finding("observed-range", "warning", message, "Give --reward-range if more extreme rewards are possible.")


def _declared_overlap(targets: list[Target], overlap: float) -> float:
    widest = max(targets, key=lambda target: target.overlap)
    if widest.overlap > overlap * (1 + SUM_TOLERANCE) or (
        overlap == 1 and widest.overlap > 1 and not widest.is_behavior
    ):
        cause = f"--action-overlap is {overlap:g}, but {quoted(widest.name)} has a ratio of {widest.overlap:.6g}."
        raise InputError(cause, "Give at least that, or leave it out to have it read off the policies.")
    return overlap


def _groups(log: Surveyed, by: str, options: Options, findings: list[Finding]) -> tuple[Group, ...]:
    """The answers for each subgroup. Their findings join `findings`, unless the whole log has the same."""
    names = {name for name, _ in log.survey.digests if name is not None}
    in_order = sorted(names, key=lambda name: (name == MISSING, label_order(name)))
    samples = {name: log.survey.digests[name, False].sample for name in in_order}
    if any(sample.members < sample.layout.rows for sample in samples.values()):
        message = f"Column {quoted(by)} changes within units, so each group is a kind of row, not a set of units."
        if options.constants:
            raise InputError(message, "Declared constants bound the bias of whole units only: leave out --mixing-time.")
        remedy = "If actions can change it, a group's contrast compares different rows: do not read it as an effect."
        findings.append(Finding("group-varies", "warning", message, remedy))
    already, groups = set(findings), []
    by_code: dict[tuple[str, str], list[tuple[str, Finding]]] = {}
    for name, sample in samples.items():
        analysis = analyse(log, name, options)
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
