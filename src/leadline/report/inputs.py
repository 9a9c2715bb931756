"""This module says in a sentence which files a result read, and what became of their rows."""

from collections.abc import Sequence
from os.path import basename, dirname

from leadline.core.inputs import InputSummary
from leadline.core.words import counted

_NAMED_FILES = 3
_REASONS = {
    "blank": "blank",
    "totals": "of totals",
    "no_reward": "without a reward",
    "incomplete_window": "too early for the window",
    "burn_in": "in the burn-in",
    "past_horizon": "past the horizon",
    "not_sampled": "outside the model's subsample",
    "not_held_out": "not held out",
    "unavailable": "unavailable",
    "not_randomized": "not randomized",
    "no_outcome": "without an outcome",
    "no_covariate": "without a covariate",
    "empty": "empty",
    "zero": "at 0,0",
    "outside_poses": "outside the poses' time",
    "in_gap": "in gaps between poses",
    "thinned": "too close to another",
    "repeated": "repeated",
    "rejected": "as outliers",
    "broken_beacon": "of a broken beacon",
    "no_ranges": "without a range in use",
    "not_at_pose": "beside no pose",
}


def inputs_sentence(inputs: Sequence[InputSummary]) -> str:
    """A sentence for each table, or nothing if there is none."""
    return " ".join(map(_sentence, inputs))


def _sentence(table: InputSummary) -> str:
    source = ", ".join(table.files)
    if table.file_count > _NAMED_FILES:
        source = f"{counted(table.file_count, 'file')} ({table.files[0]} first)"
    elif table.file_count > 1 and len(folders := set(map(dirname, table.files))) == 1 and all(folders):
        source = f"{', '.join(map(basename, table.files))} in {folders.pop()}"
    role = "" if table.role == "log" else f" of {table.role}"
    text = f"Read {counted(table.rows_read, 'row')}{role}" + f" from {source}" * bool(source)
    others = f" Passed over {counted(len(table.files_passed_over), 'file')}." * bool(table.files_passed_over)
    if not table.rows_left_out:
        return f"{text}; all were used.{others}"
    reasons = ", ".join(f"{count:,} {_REASONS[reason]}" for reason, count in table.rows_left_out.items())
    return f"{text}; used {table.rows_used:,}, and left out {reasons}.{others}"
