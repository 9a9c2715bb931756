"""Anchors and evidence for frames that turn or stretch: ranges to beacons, and moves that are known."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from leadline.core.arrays import Floats
from leadline.core.checks import finite_array, per_axis, real_number, whole_number
from leadline.core.errors import InputError
from leadline.frames.anchors import NumericAnchor
from leadline.frames.evidence import Evidence, Step
from leadline.frames.maps import Maps
from leadline.frames.noise import EXACT
from leadline.frames.readings import Candidates, Reading
from leadline.frames.shifts import Shifts


class Ranges(NumericAnchor):
    """Reads the distance to one of several beacons. Say which with `Reading(distance, axis=BEACON)`.

    Args:
        beacons: One row of coordinates for each.
        noise: The standard deviation.
        scale: What is read for each unit of true distance. Simulation uses it as it is.
        scale_sd: How far off that may be, as a share of it. If above 0, the localizer learns the scale.
        rate: In simulation, the chance of a reading at each step. The beacons take turns.
    """

    def __init__(
        self, beacons: ArrayLike, noise: float, *, scale: float = 1.0, scale_sd: float = 0.0, rate: float = 1.0
    ) -> None:
        super().__init__(real_number(noise, "noise", least=0), rate)
        self.beacons = finite_array(beacons, "beacons", "one row of coordinates for each", 2)
        self.scale, self.scale_sd = (
            real_number(scale, "scale", above=0),
            real_number(scale_sd, "scale_sd", least=0, most=1),
        )

    def check(self, family: Shifts) -> None:
        if self.beacons.shape[1] > (space := getattr(family, "space", family.dimension)):
            cause = f"The beacons have {self.beacons.shape[1]} coordinates, and a position has {space}."
            raise InputError(cause, "Give one row for each beacon.")

    def schedule(self, family: Shifts) -> tuple[Floats | None, int]:
        return None, len(self.beacons)

    def channel_of(self, reading: Reading, family: Shifts) -> int:
        beacon = 0 if reading.axis is None and len(self.beacons) == 1 else reading.axis
        return whole_number(beacon, "A range's beacon, given as Reading(value, axis=...),", 0, len(self.beacons) - 1)

    def predict(self, candidates: Candidates, channel: int) -> Floats:
        apart = candidates.states[:, : self.beacons.shape[1]] - self.beacons[channel]
        return self.scale * np.sqrt(np.einsum("ij,ij->i", apart, apart))[:, None]  # type: ignore[no-any-return]

    def _reading(self, value: Floats, channel: int) -> Reading:
        return Reading(value[0], axis=channel)


class KnownMoves(Evidence):
    """Each action moves the position by a known vector, so the observed move shows gains and rotations, but no offset.

    Args:
        noise: The standard deviation of an observed move, in the observation's units, for all axes or for each. The
            steps' errors must be independent.
        function: From an action to its move. By default the action is the move.
    """

    def __init__(self, noise: ArrayLike, function: Callable[[Any], ArrayLike] | None = None) -> None:
        self.noise, self.function = (
            np.maximum(per_axis(noise, "noise", max(np.size(noise), 1), least=0), EXACT),
            function,
        )

    def move(self, action: Any, family: Shifts) -> Floats:
        if action is None:
            raise InputError("Known moves need the last command.", "Call step(observation, action=command).")
        given = action if self.function is None else self.function(np.asarray(action)[()])
        space = getattr(family, "space", family.dimension)
        if np.size(given) != space:
            raise InputError(f"The move {given} does not have {space} numbers.", "Give a function from action to move.")
        return per_axis(np.ravel(given), "The move", space)

    def log_likelihood(self, step: Step) -> ArrayLike:
        if step.previous is None:
            return 0.0
        move, after = self.move(step.actions[0], step.family), step.previous.copy()
        after[:, : len(move)] += move
        if isinstance(step.family, Maps):  # Maps take one point at a time.
            expected = np.array([step.family.encode(*pair) for pair in zip(step.shifts, after, strict=True)])
        else:
            expected = step.family.encode(step.shifts, after)
        return -0.5 * np.square((expected - step.observation)[:, : len(move)] / self.noise).sum(axis=1)  # type: ignore[no-any-return]
