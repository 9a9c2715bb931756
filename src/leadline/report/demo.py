"""The demo as text and as JSON."""

from typing import Any

from leadline.core.schema import json_object
from leadline.evaluation.results import Evaluation
from leadline.report.text import paragraph, sections, table
from leadline.studies.demo import DEPTH, STEPS, TARGETS, UNITS, FatigueTrial


def demo_object(trial: FatigueTrial) -> dict[str, Any]:
    """The three columns of the table, each with both values and their difference."""

    def column(values: list[float]) -> dict[str, float]:
        return dict(zip((*TARGETS, "difference"), values, strict=True))

    body = {
        "rows": trial.ours.rows,
        "units": trial.ours.units,
        "depth": DEPTH,
        "usual": column(_values(trial.usual)),
        "leadline": column(_values(trial.ours)),
        "truth": column(_true_values(trial)),
    }
    return json_object({"seed": trial.seed, "evaluate": body}, trial.ours.findings)


def demo_text(trial: FatigueTrial) -> str:
    """The story, the table, and what is left of the bias."""
    usual, ours, true = columns = _values(trial.usual), _values(trial.ours), _true_values(trial)
    names = ("always remind", "never remind", "always minus never")
    intervals = (result.contrasts[0].interval() for result in (trial.usual, trial.ours))
    rows = [
        ["mean reward", "usual (depth 0)", f"leadline (depth {DEPTH})", "truth"],
        *([name, *(f"{column[row]:+.3f}" for column in columns)] for row, name in enumerate(names)),
        ["  95% interval", *(f"{low:+.3f} to {high:+.3f}" for low, high in intervals), ""],
        ["so reminders", *("HELP" if column[2] > 0 else "HURT" for column in columns)],
        ["", *("right sign" if column[2] * true[2] > 0 else "WRONG SIGN" for column in (usual, ours)), ""],
    ]
    aim = trial.truths[0].mean_by_depth[DEPTH] - trial.truths[1].mean_by_depth[DEPTH]
    return sections(
        "Should an app always send its reminder, or never?",
        paragraph(
            f"In this simulated trial a coin flip decides {STEPS:,} reminders for each of {UNITS:,} people. A reminder "
            "helps at once, but builds up a fatigue that nobody records. From that log alone:"
        ),
        table(rows, "lrrr"),
        paragraph(
            "The usual analysis credits each reward to the last action only, so it misses the fatigue. leadline also "
            f"weighs the {DEPTH} actions before it."
        ),
        paragraph(
            f"Some bias remains, and the interval does not allow for it: fatigue outlasts {DEPTH} steps, so this depth "
            f"aims at {aim:+.2f}, against the true {true[2]:+.2f}. Going deeper takes still more rows than these "
            f"{trial.ours.rows:,}."
        ),
        "On your own log:\n"
        "  leadline evaluate trial.csv --unit user --time day --action sent --reward steps \\\n"
        "      --behavior treat:0.5 --target always:1 --target always:0",
    )


def _values(result: Evaluation) -> list[float]:
    values = [*(target.value for target in result.targets), result.contrasts[0].value]
    return [float("nan") if value is None else value for value in values]


def _true_values(trial: FatigueTrial) -> list[float]:
    always, never = (truth.value for truth in trial.truths)
    return [always, never, always - never]
