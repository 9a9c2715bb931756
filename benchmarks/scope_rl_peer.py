"""Times SCOPE-RL on arrays that `window_speed.py` saved. It runs in the peers' environment.

`StateMarginalIS` with unit state weights and `n_step_pdis = k + 1` is the plain window estimate at depth k, except that
it keeps each unit's first, partial windows and sums over a unit's rows.
"""

import json
import sys
import time

import numpy as np
from scope_rl.ope.discrete import StateMarginalIS


def main(path: str) -> None:
    saved = np.load(path)
    action, reward, steps = saved["action"], saved["reward"], int(saved["steps"])
    arguments = {
        "step_per_trajectory": steps,
        "action": action,
        "reward": reward,
        "state_marginal_importance_weight": np.ones(len(action)),
        "pscore": np.full(len(action), 0.5),
        "evaluation_policy_action_dist": np.tile([0.0, 1.0], (len(action), 1)),
    }
    estimator, best, values = StateMarginalIS(), float("inf"), []
    for _ in range(2):
        start = time.perf_counter()
        depths = range(int(saved["deepest"]) + 1)
        values = [estimator.estimate_policy_value(n_step_pdis=depth + 1, **arguments) / steps for depth in depths]
        best = min(best, time.perf_counter() - start)
    print(json.dumps({"seconds": best, "values": values}))


if __name__ == "__main__":
    main(sys.argv[1])
