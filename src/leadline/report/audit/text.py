"""This module shows an audit as text, the verdict first. The HTML page shares its sentences and tables."""

import math
from collections.abc import Callable

from leadline.audits.results import Audit, AuditMap, Place, Shift, is_aliased
from leadline.audits.verdict import verdict_finding
from leadline.core.findings import Finding
from leadline.core.words import counted
from leadline.report.text import UNKNOWN, findings_text, paragraph, sections, table, with_error
from leadline.rollouts.worst_goal import Goals

NEAR_SYMMETRIES = "Near symmetries, slowest first"
_MOST_SHOWN = 5


def audit_text(audit: Audit, data: AuditMap | None) -> str:
    """The whole result."""
    parts = [
        "\n".join([heading, *(paragraph(sentence, "  - ") for sentence in sentences)])
        for heading, sentences in explanations(audit).items()
    ]
    near = near_symmetry_cells(audit)
    return sections(
        paragraph(audit.verdict) + ("\n" + paragraph(audit.remedy, "-> ") if audit.remedy else ""),
        paragraph(title(audit)) + "\n" + table(figure_cells(audit), "lr"),
        paragraph(goals_text(audit.goals)),
        findings_text(other_findings(audit)),
        *parts,
        f"{NEAR_SYMMETRIES}\n{table(near, 'lrr')}" if audit.near_symmetries else "",
        paragraph(method(audit, data)),
    )


def title(audit: Audit) -> str:
    states = "" if audit.states is None else f"{counted(audit.states, 'state')}, "
    shifts = "continuous shifts" if audit.shifts is None else counted(audit.shifts, "shift")
    evidence = f", evidence from {', '.join(audit.evidence)}" if audit.evidence else ""
    return f"{audit.world}: {states}{shifts}, acting by {audit.acting}{evidence}"


def goals_text(goals: Goals | None) -> str:
    """Which goal the figures are for; or how many they average over, and the worst."""
    if goals is None:
        return ""
    if not (worst := goals.worst):
        if goals.source == "assumed":
            return f"The map names no goal, so {point(goals.places[0])} is assumed. Give --goal, or --goals for many."
        return f"The goal is at {point(goals.places[0])}."
    how = (
        "drawn at random"
        if goals.source == "drawn"
        else "by their weights"
        if len(set(goals.weights)) > 1
        else "equally weighted"
    )
    others = "" if not goals.se else f" Other such goals would move the mean regret by about {goals.se:.2g}."
    return (
        f"The figures are means over {len(goals.places):,} goals, {how}.{others} The worst is at {point(worst.place)}, "
        f"as far as trial runs show. In fresh episodes its regret is {with_error(worst.regret, worst.se)}, and "
        f"{worst.lock_probability:.1%} of them lock."
    )


def other_findings(audit: Audit) -> list[Finding]:
    """The findings that the verdict does not already state."""
    return list(audit.findings[1:] if verdict_finding(audit) else audit.findings)


def figure_cells(audit: Audit) -> list[list[str]]:
    def figure(name: str, scale: float = 1, unit: str = "") -> str:
        value, se = getattr(audit, name), audit.se.get(name)
        return UNKNOWN if value is None else with_error(scale * value, se and scale * se) + unit

    def whole(value: int | None) -> str:
        return UNKNOWN if value is None else f"{value:,}"

    return [
        ["ambiguity under any policy (1 is none)", whole(audit.ambiguity)],
        ["ambiguity under this policy, at worst", whole(audit.ambiguity_under_policy)],
        [f"locks within {counted(audit.horizon, 'step')}", figure("lock_probability", 100, "%")],
        ["locks on a wrong shift", figure("false_lock_rate", 100, "%")],
        ["steps to a lock, where there is one", figure("mean_lock_time")],
        ["anchors to a lock", figure("mean_anchors_to_lock")],
        ["steps that bring information", figure("informative_rate", 100, "%")],
        [f"regret, of a return of {audit.oracle_return:.4g}", figure("regret")],
    ]


def near_symmetry_cells(audit: Audit) -> list[list[str]]:
    rows = [[point(near.shift), f"{near.steps:.1f}", f"{near.alike:.0%}"] for near in audit.near_symmetries]
    return [["shift", "steps to tell", "states alike"], *rows]


def point(coordinates: Place | Shift) -> str:
    shown = ", ".join(f"{entry:g}" if isinstance(entry, float) else str(entry) for entry in coordinates)
    return f"({shown})" if len(coordinates) > 1 else shown


def explanations(audit: Audit) -> dict[str, list[str]]:
    """Sentences under their headings. Empty parts are left out."""
    deadlocks = [
        f"Under the true shift {point(one.truth)}, holding {point(one.rival)} traps the policy at {point(one.place)}, "
        f"which it takes for {point(one.believed)}."
        for one in audit.deadlocks[:2]
    ]
    parts = {
        "Budget": _budget(audit),
        "Ambiguity": _ambiguity(audit),
        "Deadlocks": deadlocks,
        "Symmetry": _symmetry(audit),
    }
    return {heading: sentences for heading, sentences in parts.items() if sentences}


def method(audit: Audit, data: AuditMap | None) -> str:
    simulated = f"± is one standard error, from {counted(audit.episodes, 'simulated episode')}."
    if audit.method != "structural":
        return f"Everything is estimated from episodes, which may miss the places that matter. {simulated}"
    if is_aliased(audit):
        return f"Ambiguity and symmetry are computed from the model of the world. {simulated}"
    exact = "Ambiguity, deadlocks and the lock's probability and time" if audit.exact else "Ambiguity and deadlocks"
    units = (
        " Places and a tag's noise are in metres, and shifts and errors in cells."
        if data and data.world.atlas.metres
        else ""
    )
    return f"{exact} are exact for this model of the world. {simulated}{units}"


def _budget(audit: Audit) -> list[str]:
    if (budget := audit.budget) is None:
        return []
    aim = f"lock on the true shift within {counted(budget.steps, 'step')} in {100 * budget.probability:g}% of episodes"
    if budget.rate is None:
        sentences = [f"At no rate is this evidence enough to {aim}."]
    else:
        need = f"the rate must be at least {_rounded(budget.rate, math.ceil)}" if budget.rate else "no anchor is needed"
        sentences = [f"To {aim}, {need}."]
    if budget.noise is not None:
        sentences.append(f"At the present rate, the noise may be up to {_rounded(budget.noise, math.floor)}.")
    return sentences


def _rounded(value: float, direction: Callable[[float], int]) -> str:
    """Three digits, on the safe side."""
    unit = 10.0 ** (math.floor(math.log10(value)) - 2)
    return f"{direction(value / unit) * unit:.3g}"


def _ambiguity(audit: Audit) -> list[str]:
    if not audit.confusable or audit.ambiguity is None:
        return []
    more = f" and {audit.ambiguity - _MOST_SHOWN:,} more" if audit.ambiguity > _MOST_SHOWN else ""
    if is_aliased(audit):  # Its places are not one to a shift.
        more = " and more" * (len(audit.confusable) > _MOST_SHOWN)
    sentences = [f"These places look the same: {', '.join(map(point, audit.confusable[:_MOST_SHOWN]))}{more}."]
    if audit.minimax_error is not None:
        sentences.append(f"Any estimate of the state errs by at least {audit.minimax_error:.3g} under one of them.")
    return sentences


def _symmetry(audit: Audit) -> list[str]:
    if (own := audit.symmetry) is None:
        return []
    least = "" if own.complete else "at least "
    found = f"{least}{_large(own.found)} (with turns and mirrors, {least}{_large(own.found_with_turns)})"
    orbits = f" They leave {counted(own.orbits, 'orbit')} of up to {own.largest_orbit:,} states." * (own.found > 1)
    among, view = (
        ("", f"; the view too, up to an offset: {own.view_equivariant:,}")
        if is_aliased(audit)
        else (f" of {audit.shifts:,}", "")
    )
    return [
        f"Shifts that leave the dynamics as they are: {own.equivariant:,}{among}. Of those, the rewards "
        f"too: {own.reward_invariant:,}; the start too: {own.start_invariant:,}{view}.",
        f"The world's own symmetries, the identity included: {found}.{orbits}",
    ]


def _large(count: int) -> str:
    return f"{count:,}" if count < 10**12 else f"10^{math.floor(math.log10(count))}"
