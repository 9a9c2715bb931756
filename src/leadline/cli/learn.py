"""`leadline learn`."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

import leadline as ll
from leadline.cli.output import JsonFlag, print_json, print_text, working
from leadline.core.files import refuse_overwrite


def learn(
    log: list[Path],
    /,
    *,
    behavior: str,
    out: Path,
    state: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None,
    unit: str | None = None,
    time: str | None = None,
    action: str | None = None,
    reward: str | None = None,
    available: str | None = None,
    treatment: str | None = None,
    max_gap: str | None = None,
    decimal: Literal[".", ","] | None = None,
    level: float = 0.95,
    seed: int = 0,
    json: JsonFlag = False,
) -> None:
    """Learn a policy with a high long-run value, and value it on rows that did not choose it.

    The log's flags are those of `leadline evaluate`.

    Args:
        log: CSV or Parquet files, with one row for each decision.
        behavior: The policy that made the log, such as treat:0.5.
        out: The .csv or .parquet file for the policy, which evaluate reads as table:FILE.
        state: The columns that the policy may look at.
        level: The confidence level.
        seed: The seed for the choice of held-out units.
    """
    from leadline.logs.policies import policy_files
    from leadline.report.learning import learned_text
    from leadline.tables.sources import check_table_name

    check_table_name(out)
    refuse_overwrite(out, [*log, *policy_files(behavior)])
    with working("Fitting models and searching policies"):
        columns = {"unit": unit, "time": time, "action": action, "reward": reward, "available": available}
        checked = ll.read_log(
            log, behavior=behavior, state=state, treatment=treatment, max_gap=max_gap, decimal=decimal, **columns
        )
        learned = ll.learn(checked, level=level, rng=seed)
    learned.save(out)
    if json:
        print_json(learned.to_dict())
    else:
        print_text(learned_text(learned, str(out)))
