"""The estimators. Each is a module that is named after its method, and gives its class as `ESTIMATOR`.

To add one, write that module, with a subclass of `base.Estimator`, and add its name to `Method`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from leadline.evaluation.estimators.base import Estimator

Method = Literal["auto", "window", "calibrated", "markov", "latent", "lagged"]


def estimator_named(method: str) -> "type[Estimator]":
    return import_module(f"{__name__}.{method}").ESTIMATOR  # type: ignore[no-any-return]
