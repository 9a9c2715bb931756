"""One piece of evidence about the shift: an anchor's reading, or a step of the dynamics."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from leadline.core.arrays import Floats
from leadline.core.errors import InputError
from leadline.frames.anchors import Anchor
from leadline.frames.readings import Candidates, Reading
from leadline.frames.shifts import Shifts


class Transition:
    """Evidence from the dynamics: under the true shift, each step is one that the world can take.

    It tells nothing where the world looks the same under every shift. It does where walls differ, or where the frame
    is turned and commands act in the world's frame.

    Args:
        function: `function(states, actions, next_states)`, with one row for each candidate shift. It returns each
            step's log-probability, or else whether the step is possible.
    """

    def __init__(self, function: Callable[[Floats, Any, Floats], ArrayLike]) -> None:
        if not callable(function):
            raise InputError(f"A {type(function).__name__} is not a function.", "Give f(states, actions, next_states).")
        self.function = function


@dataclass(frozen=True, eq=False)
class Clue:
    """Evidence that can be scored against any shifts, then or later.

    For a transition, the reading holds the command that was sent and the index of the `source` among the evidence, and
    `before` is the observation that the command was sent at.
    """

    family: Shifts
    source: Anchor | Transition
    reading: Reading
    observation: Floats
    resolution: float = 0.0
    before: Floats | None = None

    @property
    def peak(self) -> float | None:
        return self.source.peak if isinstance(self.source, Anchor) else None

    def candidates(self, shifts: Floats) -> Candidates:
        return Candidates(self.family, shifts, self.observation, self.resolution)

    def score(self, shifts: Floats) -> Floats:
        """Each shift's log-likelihood. What is not a number counts as impossible."""
        candidates = self.candidates(shifts)
        scores: Any
        if isinstance(self.source, Anchor):
            scores = self.source.log_likelihood(self.reading, candidates)
        else:
            sent = np.asarray(self.reading.value)
            actions = np.broadcast_to(self.family.executed(shifts, sent[()]), (len(shifts), *sent.shape))
            scores = self.source.function(
                self.family.decode(shifts, np.asarray(self.before)), actions, candidates.states
            )
        scores = np.asarray(scores)
        if scores.shape != (len(shifts),):
            cause = f"{type(self.source).__name__} gave shape {scores.shape} for {len(shifts)} candidates."
            raise InputError(cause, "Return one log-likelihood for each row.")
        if scores.dtype == np.bool_:
            return np.where(scores, 0.0, -np.inf)
        return scores if scores.max() < np.inf else np.where(scores < np.inf, scores, -np.inf)

    def saved(self) -> dict[str, Any]:
        before = None if self.before is None else self.before.tolist()
        observed = {"observation": self.observation.tolist(), "resolution": self.resolution, "before": before}
        return {"reading": asdict(self.reading), **observed}

    @staticmethod
    def restored(
        saved: dict[str, Any], family: Shifts, anchors: Sequence[Anchor], evidence: Sequence[Transition]
    ) -> "Clue":
        reading = Reading(**saved["reading"])
        before = None if saved["before"] is None else np.array(saved["before"], dtype=np.float64)
        source = anchors[reading.anchor] if before is None else evidence[reading.anchor]
        return Clue(
            family, source, reading, np.array(saved["observation"], dtype=np.float64), saved["resolution"], before
        )
