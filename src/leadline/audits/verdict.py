"""An audit's figures in plain words: the verdict, its remedy, and the findings."""

from dataclasses import replace

from leadline.audits.results import Audit
from leadline.core.findings import Finding, gravest_first
from leadline.core.words import counted
from leadline.frames import acting

_OFTEN = 0.95
_DEAR = 0.1  # The share of the return from which a regret is not called harmless.
_MORE_ANCHORS = "Raise --rate, add landmarks where the policy goes (see place), or let it explore with --acting seek."


def judged(audit: Audit) -> Audit:
    """The audit with its verdict, remedy and findings. The verdict is the gravest finding, if that is a warning."""
    findings = gravest_first([*_ambiguity(audit), *_locking(audit), *_notes(audit), *audit.findings])
    if findings and (findings[0].severity != "note" or findings[0].code == "harmless-ambiguity"):
        return replace(audit, verdict=findings[0].message, remedy=findings[0].remedy, findings=findings)
    steps = f"{audit.mean_lock_time:.3g} steps" if audit.mean_lock_time is not None else "some steps"
    verdict = (
        f"This can work. The localizer locks in {_share(audit.lock_probability)} of episodes, after {steps} on average."
    )
    return replace(
        audit,
        verdict="There is only one shift, so nothing to find." if audit.shifts == 1 else verdict,
        findings=findings,
    )


def _share(value: float) -> str:
    """Never rounded up to all, nor down to none."""
    return "over 99.9%" if 0.999 < value < 1 else "under 0.1%" if 0 < value < 0.001 else f"{100 * value:.3g}%"


def _ambiguity(audit: Audit) -> list[Finding]:
    if audit.ambiguity is None or audit.ambiguity == 1:
        return []
    who = "No policy can tell" if audit.method == "structural" else "No episode that was tried could tell"
    cause = f"{who} {audit.ambiguity:,} of the {audit.shifts:,} shifts apart"
    if audit.value_gap == 0 and audit.regret - 2 * (audit.se["regret"] or 0) > _DEAR * abs(audit.oracle_return):
        message = f"{cause}. The best controller would lose nothing by that, but this one loses {audit.regret:.3g}."
        return [Finding("ambiguous", "warning", message, _MORE_ANCHORS)]
    if audit.value_gap == 0:
        message = f"This can work without a lock. {cause}, but the best actions are the same under them."
        return [Finding("harmless-ambiguity", "note", message, "Judge it by the regret, not by the lock.")]
    remedy = "Add an anchor that reads differently at the confusable places, such as a unique landmark (see place)."
    cost = "."
    if audit.value_gap is not None:
        cost = f", and among those any controller loses at least {audit.value_gap:.3g} in return."
    elif audit.method == "structural":
        kinds = " ".join(dict.fromkeys((*audit.evidence, "support", "transition", "termination")))
        remedy = f"Their dynamics differ, so try --evidence {kinds}. {remedy}"
    return [Finding("ambiguous", "severe", f"This cannot work as it is. {cause}{cost}", remedy)]


def _locking(audit: Audit) -> list[Finding]:
    findings, ambiguous = [], (audit.ambiguity or 1) > 1
    seldom = audit.lock_probability < _OFTEN and not ambiguous
    locks = f"{_share(audit.lock_probability)} of episodes lock within {counted(audit.horizon, 'step')}"
    if audit.deadlock_share and not ambiguous:
        pairs = f"{_share(audit.deadlock_share)} of the pairs of true and wrong shift"
        parked = f"for {pairs}, the wrong one parks the policy where nothing corrects it"
        if acting.parse_rule(audit.acting).kind in (acting.LOWEST, acting.BEST):
            message = f"This can deadlock: {parked}. {'Only ' * seldom}{locks}."
            remedy = "Use --acting auto or seek, or put a landmark at the goal (see place)."
            findings.append(Finding("deadlock", "severe" if seldom else "warning", message, remedy))
            seldom = False
        else:
            message = f"Holding one guess would deadlock: {parked}."
            findings.append(Finding("deadlock", "note", message, "Do not switch to --acting best or lowest."))
    if seldom:
        message = (
            f"This is too slow. {'The shifts can be told apart, but only' if audit.ambiguity else 'Only'} {locks}."
        )
        findings.append(Finding("seldom-locks", "warning", message, _MORE_ANCHORS))
    return findings


def _notes(audit: Audit) -> list[Finding]:
    findings = []
    if audit.near_symmetries:
        slowest = audit.near_symmetries[0]
        message = (
            f"Some shifts are slow to resolve. The slowest, {slowest.shift}, looks alike in {slowest.alike:.0%} of the "
            f"states, and telling it apart takes {slowest.steps:.3g} steps on average."
        )
        findings.append(Finding("near-symmetry", "note", message, "Mark the places that repeat with unique landmarks."))
    if not audit.oracle_return:
        message = "The policy earns nothing even with the true state, so the regret says nothing."
        findings.append(Finding("policy-earns-nothing", "warning", message, "Check --policy, --goal and --horizon."))
    return findings
