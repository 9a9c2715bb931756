"""The arguments that `simulate` and `truth` share."""

from typing import Annotated

from cyclopts import Parameter

ModelArgument = Annotated[
    str,
    Parameter(
        help="fatigue, marketplace, random-a, random-b, random-c, depth-sign, two-types, glucose, or a .pomdp or "
        "JSON file."
    ),
]
BehaviorFlag = Annotated[
    str | None,
    Parameter(
        help="The policy that makes the log, such as treat:0.3. By default the model's own, or uniform for a .pomdp "
        "file."
    ),
]
TreatmentFlag = Annotated[
    str | None, Parameter(help="The action that treat: and rule: speak of, if the two actions are not 0 and 1.")
]
