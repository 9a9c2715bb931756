"""A model's true answers."""

import math
from dataclasses import asdict, dataclass
from itertools import islice
from typing import Any

import numpy as np

from leadline.chains.catalog import ModelSource, load_model, policy_matrix
from leadline.chains.glucose import WARM_UP, Glucose
from leadline.chains.model import FiniteModel
from leadline.chains.stationary import contraction, long_run_law
from leadline.core import limits
from leadline.core.arrays import Floats
from leadline.core.checks import Seed, generator, whole_number
from leadline.core.findings import Finding
from leadline.core.schema import json_object, known
from leadline.logs.policies import Policy, form_of

_GLUCOSE_UNITS, _GLUCOSE_STEPS = 40_000, 200


@dataclass(frozen=True)
class Truth:
    """What the target earns per row in the long run, and the constants of the model. None marks what has no value.

    `mean_by_depth[k]` is what the plain window estimate averages to at depth k. One step of either policy shrinks total
    variation by at least the factor `alpha`, and `mixing_time` is −1/log(alpha). `se` is 0 where the value is exact.
    """

    model: str
    value: float
    se: float
    mean_by_depth: tuple[float, ...]
    alpha: float | None
    mixing_time: float | None
    action_overlap: float | None
    occupancy: float | None
    findings: tuple[Finding, ...]

    def to_dict(self) -> dict[str, Any]:
        """What `leadline truth --json` prints."""
        return json_object({key: value for key, value in asdict(self).items() if key != "findings"}, self.findings)


def truth(
    model: ModelSource, target: Policy | None = None, *, behavior: Policy | None = None, depth: int = 8, rng: Seed = 0
) -> Truth:
    """The true long-run value of a policy in a model.

    Args:
        model: A built-in name such as `"fatigue"`, a JSON file, or a dict of that file's fields.
        target: The policy to value, on the column `state`. By default the model's own.
        behavior: The logging policy, on which all but the value depend. By default the model's own.
        depth: The deepest entry of `mean_by_depth`.
        rng: A seed or generator. Only `"glucose"` draws.
    """
    loaded, depth = load_model(model), whole_number(depth, "--depth", 0, limits.DEPTH)
    logging = policy_matrix(loaded, behavior, "behavior")
    judged = (
        logging if target is not None and form_of(target) == "behavior" else policy_matrix(loaded, target, "target")
    )
    if isinstance(loaded, Glucose):
        return _simulated(loaded, logging, judged, depth, generator(rng))
    return _exact(loaded, logging, judged, depth)


def _exact(model: FiniteModel, behavior: Floats, target: Floats, depth: int) -> Truth:
    logged = long_run_law(model, behavior, model.start, "behavior")
    settled = long_run_law(model, target, None if model.start is None else logged, "target")
    chain, reward = model.chain(target), model.reward(target)
    law, means = logged, []
    for _ in range(depth + 1):
        means.append(float(law @ reward))
        law = law @ chain
    alpha = max(contraction(chain), contraction(model.chain(behavior)))
    mixes = alpha < 1 - 1e-12
    mixing_time = (-1 / math.log(alpha) if alpha else 0.0) if mixes else None
    overlap = _largest_ratio(target[model.observed], behavior[model.observed])
    findings = _overlap_findings(overlap)
    if not mixes:
        message = "Two states lead to no common next state, so alpha is 1 and there is no one-step mixing time."
        findings += (
            Finding("no-contraction", "note", message, "Method 'window' needs none; 'calibrated' does not apply."),
        )
    occupancy = _largest_ratio(settled, logged)
    return Truth(
        model.name, float(settled @ reward), 0.0, tuple(means), alpha, mixing_time, overlap, occupancy, findings
    )


def _simulated(model: Glucose, behavior: Floats, target: Floats, depth: int, rng: np.random.Generator) -> Truth:
    """Many units warm up under the behavior policy, and then switch to the target."""
    policies = [behavior] * WARM_UP + [target] * max(WARM_UP + _GLUCOSE_STEPS, depth + 1)
    means, totals = [], np.zeros(_GLUCOSE_UNITS)
    for step, (_, _, rewards) in enumerate(islice(model.run(policies, _GLUCOSE_UNITS, rng), WARM_UP, None)):
        means.append(float(rewards.mean()))
        totals += rewards / _GLUCOSE_STEPS if WARM_UP <= step < WARM_UP + _GLUCOSE_STEPS else 0
    se, overlap = float(totals.std(ddof=1)) / math.sqrt(_GLUCOSE_UNITS), _largest_ratio(target, behavior)
    message = f"This model has no exact answer, so the figures come from {_GLUCOSE_UNITS:,} simulated units."
    note = Finding(
        "simulated-truth", "note", message, "Allow for 'se' in the value, and for about 0.005 in each mean by depth."
    )
    findings = (*_overlap_findings(overlap), note)
    return Truth(model.name, float(totals.mean()), se, tuple(means[: depth + 1]), None, None, overlap, None, findings)


def _largest_ratio(top: Floats, bottom: Floats) -> float | None:
    with np.errstate(divide="ignore"):
        return known((top[top > 0] / bottom[top > 0]).max())


def _overlap_findings(overlap: float | None) -> tuple[Finding, ...]:
    message = "The target takes an action that the behavior policy never takes, so no log of it can show this value."
    return () if overlap else (Finding("no-overlap", "warning", message, "Give every needed action some probability."),)
