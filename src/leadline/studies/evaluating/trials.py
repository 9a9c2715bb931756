"""Drawing logs from a model and evaluating them, through the functions that users call."""

from typing import Any

import numpy as np

from leadline.chains.catalog import ModelSource, load_model, policy_matrix
from leadline.chains.simulate import simulate
from leadline.chains.truth import truth
from leadline.evaluation.evaluate import evaluate
from leadline.evaluation.results import Evaluation
from leadline.logs.log import Log, read_log


class Trials:
    """A model with its own policies, and its `truth`."""

    def __init__(self, model: ModelSource) -> None:
        self.model, self.truth = model, truth(model)
        self._target = policy_matrix(load_model(model), None, "target")

    @property
    def constants(self) -> dict[str, Any]:
        """The tightest constants that a user could declare."""
        return {key: getattr(self.truth, key) for key in ("mixing_time", "action_overlap", "occupancy")}

    def draw(self, rows: int, rng: np.random.Generator) -> Log:
        """One trajectory."""
        return read_log(simulate(self.model, steps=rows, rng=rng), behavior="taken:probability")

    def evaluate(self, log: Log, **options: Any) -> Evaluation:
        return evaluate(log, lambda columns: self._target[columns["state"]], **options)
