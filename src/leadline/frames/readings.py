"""What an anchor reports, and the hypotheses that it is scored against."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from leadline.core.arrays import Floats
from leadline.frames.shifts import Shifts


@dataclass(frozen=True)
class Reading:
    """One report from an anchor. Where the value says it all, the bare value will do in its place.

    Attributes:
        value: A number, a vector or a label. For landmarks, `Reading(None)` is "looked, and saw nothing".
        covariance: This reading's own noise, in place of the anchor's: a variance, one for each entry, or a matrix.
        axis: Which coordinate was read, if the anchor has a choice.
        anchor: Which of the localizer's anchors it came from, counted from 0.
        delay: How many steps ago it was taken. A fraction lies between two observations.
    """

    value: Any
    covariance: Any = None
    axis: int | None = None
    anchor: int = 0
    delay: float = 0

    def __post_init__(self) -> None:
        fields = vars(self)
        for name, given in fields.items():
            if given is not None and type(given) is not int:
                fields[name] = _plain(given)


def _plain(value: Any) -> Any:
    """Arrays become tuples, so that a reading can be compared and saved, and no later change to a buffer reaches it."""
    if isinstance(value, (np.ndarray, np.generic)):
        if value.ndim == 1 and value.dtype.kind == "f":
            return tuple(value.tolist())
        value = value.tolist()
    return tuple(map(_plain, value)) if isinstance(value, (list, tuple)) else value


class Candidates:
    """Shifts under consideration, one in each row of `shifts`, and in `states` the state that each one implies."""

    def __init__(self, family: Shifts, shifts: Floats, observation: Floats, resolution: float = 0.0) -> None:
        self.family, self.shifts, self.observation = family, shifts, observation
        self.resolution = resolution  # The observation's rounding error.

    def __len__(self) -> int:
        return len(self.shifts)

    @cached_property
    def states(self) -> Floats:
        return self.family.decode(self.shifts, self.observation)
