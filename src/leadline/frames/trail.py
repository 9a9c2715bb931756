"""What an episode's evidence remembers between steps: the last few moves, and the topics already weighed.

A robot that stands at a wall for a hundred steps has learned one thing, not a hundred. Multiplying the same likelihood
a hundred times would make the belief sure of whatever error that likelihood has. So evidence names each step's *topic*,
such as the place, and a topic counts once. Topics depend on observations alone, so every shift is judged on the same
steps.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from leadline.core.arrays import Floats
from leadline.core.checks import whole_number
from leadline.core.limits import DELAY
from leadline.frames.evidence import Clue, Evidence, Move, Step, copied_numbers
from leadline.frames.shifts import ContinuousOffsets, Offsets, Shifts


class Trail:
    """A step calls `move`, `fresh` and, once nothing can fail, `advance`. `repeats` says that it left evidence out."""

    def __init__(self, evidence: Sequence[Evidence]) -> None:
        self._evidence, self.repeats = evidence, False
        self._kept = max((whole_number(one.history, "history", 0, DELAY) for one in evidence), default=0) - 1
        self._reads_context = any(source._reads_context for source in evidence)
        self._last = self._next = Move(True)
        self._topics: list[set[tuple[int, ...]]] = [set() for _ in evidence]
        self._new: list[tuple[int, tuple[int, ...]]] = []

    def move(
        self, first: bool, before: Floats | None, action: object, reward: float | None, ended: bool, context: object
    ) -> Move:
        last, command = self._last, None if action is None else np.array(action)
        unbroken = self._kept > 0 and before is not None and last.before is not None
        earlier: Any = (*last.earlier, (last.before, last.command))[-self._kept :] if unbroken else ()
        context = copied_numbers(context) if self._reads_context else None
        self._next = Move(first, before, command, reward, bool(ended), context, last.context, earlier)
        return self._next

    def fresh(self, clues: list[Clue], shift: Floats) -> list[Clue]:
        """The clues that say something new. Topics are judged under this one shift, which must never change."""
        kept, self._new = [], []
        for clue in clues:
            index, topic = clue.reading.anchor, None
            if clue.move and math.isfinite(sum(clue.observation.tolist())):
                step = Step(clue.family, shift[None], clue.observation, clue.resolution, clue.move)
                topic = self._evidence[index]._topic(step)
            if topic is None or clue.move is None:
                kept.append(clue)
            elif topic and topic not in self._topics[index]:
                kept.append(replace(clue, move=clue.move._replace(counted=len(self._topics[index]))))
                self._new.append((index, topic))
        self.repeats = len(kept) < len(clues)
        return kept

    def advance(self) -> None:
        self._last = self._next
        for index, topic in self._new:
            self._topics[index].add(topic)

    def saved(self) -> dict[str, Any]:
        return {"last": self._last.saved(), "topics": [sorted(map(list, topics)) for topics in self._topics]}

    @staticmethod
    def restored(saved: dict[str, Any] | None, evidence: Sequence[Evidence], dimension: int) -> Trail:
        trail = Trail(evidence)
        if saved is not None:
            trail._last = last = Move.restored(saved["last"])
            points = [last.before, *(seen for seen, _ in last.earlier)]
            if any(point is not None and point.shape != (dimension,) for point in points):
                raise ValueError("its recent observations have another size")
            for topics, listed in zip(trail._topics, saved["topics"], strict=True):
                topics.update(tuple(map(int, topic)) for topic in listed)
        return trail


def spread(family: Shifts) -> Floats:
    """The offsets' standard deviation on each axis, taking a finite set as uniform over its range. Else zeros."""
    if isinstance(family, Offsets):
        return (family.extent[1] - family.extent[0]) / math.sqrt(12)
    return family.sd if isinstance(family, ContinuousOffsets) else np.zeros(family.dimension)


def place(step: Step, spacing: Floats | float | None) -> tuple[int, ...]:
    """The observation's cell in a lattice. By default a cell's side is half the `spread`, or 1 where there is none."""
    if spacing is None:
        halves = spread(step.family) / 2
        spacing = np.where(halves > 0, halves, 1.0)
    return tuple(map(math.floor, (step.observation / spacing + 0.5).tolist()))
