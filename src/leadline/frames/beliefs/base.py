"""A belief is a posterior distribution of the shift. This module says what the filter needs from one.

Every belief runs the two steps of a Bayes filter, for a shift g and evidence y:

    predicted:  p(g) ← (1 − r)·p(g) + r·p₀(g), where r is the `jump_rate`; a belief may also add drift
    updated:    p(g) ← p(g)·p(y | g) / p(y)

Beliefs are immutable, so each step returns a new one. To add a kind, subclass `Belief` and list it in `choice.BELIEFS`.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache
from typing import Any, Protocol

import numpy as np

from leadline.core.arrays import Floats
from leadline.core.errors import InputError
from leadline.frames.beliefs.regions import Ellipsoid, FrameRegion, ShiftSet
from leadline.frames.evidence.likelihood import LikelihoodTerm
from leadline.frames.options import FilterOptions

MISFIT = 25.0  # Evidence that lowers the best log-likelihood by this much, about 7 sigma, does not fit.
TIE = 1e-9  # Log weights this close are equal, whatever the order in which they were summed.

TermReader = Callable[[dict[str, Any]], LikelihoodTerm]


class ActingBelief(Protocol):
    """This is the part of a `Belief` that acting needs, which memory gives too."""

    @property
    def estimate(self) -> Floats: ...
    @property
    def can_stall(self) -> bool: ...
    @property
    def confidence(self) -> float: ...
    @property
    def locked(self) -> bool: ...
    def confidence_at(self, observation: Floats | None) -> float: ...
    def sample(self, draw: float) -> Floats: ...
    def admits(self, shift: Floats) -> bool: ...
    def ties_with(self, shift: Floats) -> bool: ...


class Belief(ABC):
    """The base of every belief.

    Attributes:
        kind: The value of `belief=` that chooses it.
        estimate: The best shift. It is held until the evidence prefers another.
        has_size: Whether it honours `size=`.
        needs_prediction: Whether `predicted` must be called at every step.
        needs_observation: Whether `confidence_at` and `locked_at` need the last observation.
        can_stall: Whether the evidence can be less informative in some places, so that acting should try other shifts.
        is_overdetermined: Whether it rests on more readings than any shift could explain by chance.
        chi_square: The χ² of the reading that made it, if that is at hand.
        log_predictive: log p(y) for that reading, on the scale of `LikelihoodTerm.score`, if that is at hand.
    """

    kind: str
    estimate: Floats
    has_size = False
    needs_prediction = False
    needs_observation = False
    can_stall = True
    is_overdetermined = True
    chi_square: float | None = None
    log_predictive: float | None = None

    @classmethod
    @abstractmethod
    def refusal(cls, options: FilterOptions) -> InputError | None:
        """Why this kind cannot honour these options, or None if it can."""

    @classmethod
    def is_default(cls, options: FilterOptions) -> bool:
        """Whether `belief="auto"` should take this kind, if no earlier one in the list is taken."""
        return cls.refusal(options) is None

    @classmethod
    def prior(cls, options: FilterOptions) -> Belief:
        """The belief at the start of an episode. By default the constructor makes it from the options."""
        return cls(options)  # type: ignore[call-arg]

    def predicted(self, observation: Floats) -> Belief:
        """The belief one step later, before that step's evidence."""
        return self

    @abstractmethod
    def updated(self, term: LikelihoodTerm) -> Belief | None:
        """The belief after this evidence, or None if no shift that is still plausible explains it."""

    @property
    @abstractmethod
    def region(self) -> ShiftSet | Ellipsoid | FrameRegion:
        """The set that holds the true shift with probability 1 − δ."""

    @property
    @abstractmethod
    def confidence(self) -> float:
        """The estimate's weight, or for continuous shifts the weight within the tolerance of it."""

    @property
    @abstractmethod
    def locked(self) -> bool:
        """Whether the region is one shift, or lies within the tolerance."""

    @abstractmethod
    def sample(self, draw: float) -> Floats:
        """The shift that a uniform draw picks from the belief."""

    @abstractmethod
    def saved(self) -> dict[str, Any]:
        """What sets this belief apart from its prior, as JSON holds it."""

    @abstractmethod
    def restored(self, saved: dict[str, Any], read_term: TermReader) -> Belief:
        """Called on the prior: the belief that was saved."""

    def confidence_at(self, observation: Floats | None) -> float:
        """The confidence, for a belief whose tolerance bounds an error that depends on where the agent is."""
        return self.confidence

    def locked_at(self, observation: Floats | None) -> bool:
        """Likewise for the lock."""
        return self.locked

    @property
    def gap(self) -> float:
        """The log odds of the leading hypothesis against the next; infinite if there is no other."""
        return math.inf

    @property
    def undetermined(self) -> tuple[str, ...]:
        """The parts of the shift that the evidence so far leaves open."""
        return ()

    @property
    def levels(self) -> dict[int, float]:
        """The learned noise or confusion rate of each anchor that has an unknown one, by the anchor's index."""
        return {}

    @property
    def range_scales(self) -> tuple[float, ...]:
        """The learned scale of each range anchor that has an unknown one."""
        return ()

    def weighted_shifts(self) -> tuple[Floats, Floats]:
        """Shifts in rows, and log weights, that stand for the belief in an average."""
        return np.array([self.sample(draw) for draw in (np.arange(256) + 0.5) / 256]), np.zeros(256)

    @property
    def drift_rate(self) -> float:
        """The share of what the evidence has taught that drift makes stale in a step."""
        return 0.0

    def carried(self, displacement: Floats) -> Belief | None:
        """The belief after the offset was seen to jump by about so much, or None if it must start from the prior."""
        return None

    def table(self) -> Floats | None:
        """If the belief keeps a weight for each of a fixed set of shifts, those weights."""
        return None

    def under_prior(self, prior: Floats, ratios: Floats, held: Floats) -> Belief:
        """For a belief with a `table`: the same evidence under another `prior`, which is `ratios` times its own."""
        raise TypeError(f"The belief {self.kind!r} has no table.")

    def admits(self, shift: Floats) -> bool:
        """Whether the evidence leaves this shift plausible."""
        return shift in self.region

    def ties_with(self, shift: Floats) -> bool:
        """Whether this shift is as good as the estimate."""
        return False


def weighted_choice(weights: Floats, draw: float) -> int:
    """The index that a uniform draw picks, with these weights."""
    sums = np.cumsum(weights)
    return int(np.searchsorted(sums, draw * sums[-1], side="right"))


def normalized(log_weights: Floats) -> Floats:
    """Weights that sum to 1."""
    weights = np.exp(log_weights - log_weights.max())
    return weights / weights.sum()  # type: ignore[no-any-return]


def effective_share(log_weights: Floats) -> float:
    """The effective sample size, as a share of the weights' number."""
    weights = normalized(log_weights)
    return float(1 / (weights @ weights) / len(weights))


def after_jump(weights: Floats, rate: float) -> Floats:
    """The weights of a mixture one step later. Its first component is the prior, which gains what a jump takes."""
    return np.append(weights[0] + rate * (1 - weights[0]), weights[1:] * (1 - rate))


def weighted_quantile(values: Floats, weights: Floats, share: float) -> float:
    """The least of the values that has this share of the weight at or below it."""
    return float(np.quantile(values, share, weights=weights, method="inverted_cdf"))


@cache
def normal_sample(dimension: int) -> Floats:
    """A fixed standard normal sample, which gives the probability of a ball to within about 0.01."""
    return np.random.default_rng(0).standard_normal((4096, dimension))
