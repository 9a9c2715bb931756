"""From a model's name, file or fields to the model, and from a policy to its table on that model."""

import inspect
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from leadline.chains.families import depth_sign, two_types
from leadline.chains.glucose import Glucose
from leadline.chains.model import FiniteModel, model_from, read_model
from leadline.core.arrays import Floats
from leadline.core.errors import InputError
from leadline.core.words import listed, quoted, suggestion
from leadline.logs.law import FullLaw, Setting
from leadline.logs.policies import Policy, law_of, policy_name
from leadline.tables.table import Source, Table

Model = FiniteModel | Glucose
ModelSource = str | os.PathLike[str] | Mapping[str, Any]

_STORED = ("fatigue", "marketplace", "random-a", "random-b", "random-c")
BUILT_IN = (*_STORED, "depth-sign", "two-types", "glucose")


def load_model(source: ModelSource) -> Model:
    """A built-in name wins over a file of that name."""
    if isinstance(source, Mapping):
        return model_from(source, "the model")
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"A {type(source).__name__} is not a model.", "Give a built-in name, a JSON file or a dict.")
    if source in _STORED:
        return read_model(Path(__file__).with_name("models") / f"{source}.json")
    if source == "two-types":
        return two_types()
    if source == "glucose":
        return Glucose()
    if isinstance(source, str) and source.partition(":")[0] == "depth-sign":
        return depth_sign(**_parameters(source.partition(":")[2]))
    if not os.path.exists(source):  # noqa: PTH110 - Path.exists raises on a name that is too long.
        remedy = f"{suggestion(str(source), BUILT_IN)}Name a JSON file, or one of {listed(BUILT_IN)}."
        raise InputError(f"{quoted(source, 200)} is neither a built-in model nor a file.", remedy)
    return read_model(Path(source))


def policy_matrix(model: Model, policy: Policy | None, role: str) -> Floats:
    """The policy as probabilities by observed state and action. None is the model's own policy for that role."""
    import polars as pl

    if policy is None:
        default = model.behavior if role == "behavior" else model.target
        if default is None:
            raise InputError(f"The model {quoted(model.name)} has no {role} policy of its own.", f"Give --{role}.")
        return default
    states, actions = model.shape
    table = Table(["state"], lambda _: pl.Series(np.arange(states)), (Source("The model", states, in_memory=True),))
    law = law_of(policy, Setting(table, tuple(map(str, range(actions))), 1 if actions == 2 else None))
    name = quoted(policy_name(policy))
    if not isinstance(law, FullLaw):
        raise InputError(f"{name} describes logged actions, and a model has none.", "Use treat:, rule: or table:.")
    if law.unknown:
        raise InputError(f"{name} takes action {listed(law.unknown)}.", f"The model's actions are 0 to {actions - 1}.")
    return law.by_row(states)


def _parameters(text: str) -> dict[str, float]:
    defaults = {name: parameter.default for name, parameter in inspect.signature(depth_sign).parameters.items()}
    remedy = "Write any of depth-sign:" + ",".join(f"{name}={value}" for name, value in defaults.items()) + "."
    given = {}
    for part in filter(str.strip, text.split(",")):
        name, _, value = part.partition("=")
        name = name.strip().replace("-", "_")
        if name not in defaults:
            raise InputError(f"depth-sign has no parameter {quoted(name)}.", remedy)
        try:
            given[name] = float(value)
        except ValueError as error:
            raise InputError(f"In depth-sign, {name} is {quoted(value)}, which is not a number.", remedy) from error
    return given
