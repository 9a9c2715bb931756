"""`leadline truth`."""

import leadline as ll
from leadline.cli.output import JsonFlag, print_json, print_text, working


def truth(
    model: str,
    /,
    *,
    behavior: str | None = None,
    target: str | None = None,
    treatment: str | None = None,
    depth: int = 8,
    seed: int = 0,
    json: JsonFlag = False,
) -> None:
    """Show a policy's true long-run value in a model, and the model's constants.

    Args:
        model: fatigue, marketplace, random-a, random-b, random-c, depth-sign, two-types, glucose, or a .pomdp or
            JSON file.
        behavior: The logging policy. By default the model's own, or uniform for a .pomdp file.
        target: The policy to value, such as always:0 or "rule:state == 1". By default the model's own.
        treatment: Which of two actions treat: and rule: speak of, if they are not 0 and 1.
        depth: The deepest window whose mean is shown.
        seed: The seed. Only glucose draws.
    """
    from leadline.report.truth import truth_text

    with working("Solving the model"):
        result = ll.truth(model, target, behavior=behavior, treatment=treatment, depth=depth, rng=seed)
    if json:
        print_json(result.to_dict())
    else:
        print_text(truth_text(result))
