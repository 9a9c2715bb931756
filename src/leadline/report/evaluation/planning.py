"""This module writes a plan as text, with the conclusion first."""

from leadline.core.words import counted
from leadline.evaluation.planning.results import EDGE, Plan, PlanEntry, SwitchbackPlan
from leadline.report.inputs import inputs_sentence
from leadline.report.text import UNKNOWN, findings_text, paragraph, sections, table

_MAX_SENTENCES = 3
_SPANS = {"days": 86_400, "hours": 3600, "minutes": 60}
_WORTH_CHANGING = 1.02  # A smaller gain in thinning is within a pilot's noise.


def plan_text(plan: Plan) -> str:
    if plan.power is not None:
        parts = [paragraph(f"{_units(plan, plan.units)} give a power of {min(plan.power, 0.999):.1%}.")]
    elif plan.switchback:
        parts = [paragraph(_forecast(plan)), *(_switchback(plan.switchback) if plan.error else ())]
    else:
        conclusion = paragraph(f"{_forecast(plan) if plan.pilot_rows else _guarantee(plan)} {_rate(plan)}")
        parts = [conclusion, *_in_units(plan), _table(plan), paragraph(_randomization(plan))]
    parts.append(paragraph(inputs_sentence(plan.inputs)))
    return sections(*parts, findings_text(plan.findings), paragraph(f"The plan assumes: {plan.assumes}"))


def _units(plan: Plan, units: int | None) -> str:
    days = f" over {plan.days:,.3g} days" if plan.days else ""
    word = "participant" if plan.error_kind == "power" else "unit"
    return f"{counted(units or 0, word)} with {counted(plan.steps or 0, 'decision')} each{days}"


def _in_units(plan: Plan) -> list[str]:
    """A sentence for each contrast, or for each target if there is none."""
    lines = []
    for one in (plan.contrasts or plan.targets)[:_MAX_SENTENCES]:
        if one.units and one.error_range:
            low, high = one.error_range
            size = _units(plan, one.units)
            lines.append(f"For {one.name}, {size} give about ± {one.error:.2g}. It may be ± {low:.2g} to ± {high:.2g}.")
        elif one.units and one.units_range:
            least, most = one.units_range
            span = f"{least:,} to {most:,}" if most else f"as few as {least:,}, or no number may be enough"
            lines.append(f"For {one.name}, that takes about {_units(plan, one.units)}. It may take {span}.")
    return list(map(paragraph, lines))


def _switchback(plan: SwitchbackPlan) -> list[str]:
    def span(rows: int) -> str:
        if plan.row_seconds is None:
            return _rows(rows)
        seconds = rows * plan.row_seconds
        unit, size = next((one for one in _SPANS.items() if seconds >= 2 * one[1]), ("seconds", 1))
        return f"{_rows(rows)} ({seconds / size:,.3g} {unit})"

    advice = (
        f"Draw an arm for every {span(plan.block_length)}, and run each unit for {span(plan.steps)}. Evaluate it with "
        f"--burn-in {plan.burn_in}."
    )
    rows = [
        [
            "* " * (one.block_length == plan.block_length) + span(one.block_length),
            span(one.steps),
            _shown(one.error, ".2g"),
        ]
        for one in plan.by_block_length
    ]
    legend = "* marks the longest block that is nearly the best. It suffers least if the burn-in is too short."
    return [paragraph(advice), table([["block", "duration", "±"], *rows], "rrr"), paragraph(legend)]


def _guarantee(plan: Plan) -> str:
    """The conclusion from declared constants."""
    what = "the root-mean-square error of method calibrated"
    useless = any(finding.code == "useless-bound" for finding in plan.findings)
    if plan.rows is None:
        return f"No size of log guarantees that {what} is at most {plan.wanted_error:g}."
    size = _rows(plan.rows) + (f" under {plan.behavior}" if plan.behavior else "")
    if plan.wanted_error is not None:
        conclusion = f"With at least {size}, {what} is at most {plan.wanted_error:g}{_scope(plan)}."
    elif plan.error is None:
        conclusion = f"With {size}, there is no finite bound on {what}."
    else:
        conclusion = f"With {size}, {what} is at most {plan.error:.3g}{_scope(plan)}."
    return conclusion + (" That is useless: a guess without data does as well." if useless else "")


def _forecast(plan: Plan) -> str:
    """The conclusion from a pilot."""
    interval, codes = f"{100 * (plan.level or 0):g}% interval", {finding.code for finding in plan.findings}
    if "no-forecast" in codes:
        some = " for some of the targets" if any(one.error is not None for one in plan.targets) else ""
        return f"There is no forecast{some}: see the findings."
    start = "Do not rely on this plan: the pilot has severe findings. " if "unsound-pilot" in codes else ""
    end = " That is far from the pilot's size, so it is a rough guide only." if "far-from-pilot" in codes else ""
    if codes & {"slow-process", "short-runs"}:
        end += " That is for the effects within the pilot's reach. Units of its length may not show the long run."
    if plan.rows and plan.rows_range:
        low, high = plan.rows_range
        span = f"{_size(low)} to {_size(high)}" if high else f"as few as {_size(low)}, or no size may be enough"
        conclusion = f"A {interval} of ± {plan.wanted_error:g}{_scope(plan)} takes about {_rows(plan.rows)}."
        return start + conclusion + ("" if low == high else f" It may take {span}.") + end
    if plan.rows and plan.error_range:
        least, most = plan.error_range
        conclusion = f"With {_rows(plan.rows)}, expect a {interval} of about ± {plan.error:.2g}"
        hardest = " for the hardest target or contrast" if plan.contrasts and plan.targets else ""
        return f"{start}{conclusion}{hardest}. It may be ± {least:.2g} to ± {most:.2g}.{end}"
    return f"{start}No log like the pilot is expected to give a {interval} of ± {plan.wanted_error:g}{_scope(plan)}."


def _scope(plan: Plan) -> str:
    return " for every target and contrast" if plan.contrasts and plan.targets else ""


def _rate(plan: Plan) -> str:
    if plan.rate is None:
        return ""
    if plan.regime == "parametric":
        return "At that size the squared error falls as 1/T, the best rate there is."
    if plan.rate < 0.05:
        return "More rows than that barely lower the error."
    pace = f"ten times the rows take {1 - 10 ** (-plan.rate / 2):.0%} off the error, where 1/T would take 68%"
    return f"From there the squared error falls as T^-{plan.rate:.2f}, slower than 1/T: {pace}."


def _table(plan: Plan) -> str:
    piloted = plan.pilot_rows is not None
    first = [f"± in the pilot's {plan.pilot_rows:,}", "rows", "±"] if piloted else ["overlap", "rows", "bound"]

    def row(one: PlanEntry) -> list[str]:
        if piloted:
            figures = [_shown(one.pilot_error, ".2g"), _size(one.rows), _shown(one.error, ".2g")]
        else:
            figures = [_shown(one.action_overlap, ".4g"), _size(one.rows), _shown(one.error, ".3g")]
        return [one.name, *figures, one.method or UNKNOWN, _shown(one.depth, "d"), _shown(one.rate, ".2f")]

    return table([["", *first, "method", "depth", "rate"], *map(row, (*plan.targets, *plan.contrasts))], "lrrrlrr")


def _randomization(plan: Plan) -> str:
    best = plan.randomization
    if best is None:
        needs = "two actions, and a target on them that differs from behavior"
        return f"No randomization is suggested: that needs {needs}."
    thins = "each step of depth divides the effective size by" + ("" if plan.pilot_rows else " at most")
    if best.current_thinning <= best.thinning * _WORTH_CHANGING:
        advice = f"no fixed probability does clearly better than {plan.behavior}: {thins} {best.current_thinning:.3g}."
    else:
        advice = (
            f"treat:{best.treat:g} serves the targets best: {thins} {best.thinning:.3g}, against "
            f"{best.current_thinning:.3g} under {plan.behavior}, which the figures above are for."
        )
    if not EDGE < best.treat < 1 - EDGE:
        advice += f" The search ends at {best.treat:g}. Such a log says little of other policies: add any as targets."
    return f"For randomizing, {advice} {best.assumes}"


def _rows(rows: int) -> str:
    return counted(rows, "row") if rows < 10**12 else f"{_size(rows)} rows"


def _size(rows: int | None) -> str:
    return _shown(rows, "," if (rows or 0) < 10**12 else ".3g")


def _shown(value: float | None, format_spec: str) -> str:
    return UNKNOWN if value is None else format(value, format_spec)
