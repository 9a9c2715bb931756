"""What both kinds of plan share: searching for a size, and picking the answer that sets it."""

import math
from collections.abc import Callable, Sequence
from itertools import combinations

from leadline.core.findings import Finding
from leadline.evaluation.planning.results import Outlook

_VAST = 10**9


def first_size(enough: Callable[[int], bool], least: int, most: int) -> int | None:
    """The first size that is `enough`, taking all larger ones to be so too. None if not even `most` is."""
    if not enough(most):
        return None
    while least < most:
        middle = (least + most) // 2
        least, most = (least, middle) if enough(middle) else (middle + 1, most)
    return most


def answers_about(names: Sequence[str]) -> list[tuple[str, tuple[int, ...]]]:
    """Each target's name and index, then each contrast's name and two indices, in the order of an evaluation."""
    pairs = [(f"{names[a]} minus {names[b]}", (a, b)) for a, b in combinations(range(len(names)), 2)]
    return [*((name, (index,)) for index, name in enumerate(names)), *pairs]


def hardest(outlooks: Sequence[Outlook]) -> Outlook:
    """The one that needs the most rows, or among equals has the largest error. Unknown counts as worst."""
    return max(outlooks, key=lambda one: (one.rows or math.inf, math.inf if one.error is None else one.error))


def check_size(rows: int | None, remedy: str) -> list[Finding]:
    """For a size that was searched for."""
    if rows is None or rows <= _VAST:
        return []
    return [Finding("vast-log", "warning", f"The error asked for takes {rows:.2g} rows, which few logs have.", remedy)]
