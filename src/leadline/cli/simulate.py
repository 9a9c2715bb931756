"""`leadline simulate`."""

from pathlib import Path

from leadline.cli.output import JsonFlag, print_json, print_text, working
from leadline.core.files import refuse_overwrite
from leadline.core.schema import json_object
from leadline.core.words import counted
from leadline.report.text import findings_text, safe


def simulate(
    model: str,
    /,
    *,
    steps: int,
    out: Path,
    units: int = 1,
    behavior: str | None = None,
    treatment: str | None = None,
    seed: int = 0,
    json: JsonFlag = False,
) -> None:
    """Draw a randomized log from a model whose truth is known.

    Args:
        model: fatigue, marketplace, random-a, random-b, random-c, depth-sign, two-types, glucose, or a .pomdp or
            JSON file.
        steps: Rows for each unit.
        out: The .csv or .parquet file to write.
        units: The number of independent units.
        behavior: The logging policy, such as treat:0.3. By default the model's own, or uniform for a .pomdp file.
        treatment: Which of two actions treat: and rule: speak of, if they are not 0 and 1.
        seed: The same seed gives the same log.
    """
    from leadline.chains.simulate import draw_log
    from leadline.logs.policies import policy_files
    from leadline.tables.sources import check_table_name, write_table

    check_table_name(out)
    refuse_overwrite(out, [Path(model), *policy_files(behavior)])
    with working("Simulating"):
        frame, findings = draw_log(model, steps, units, behavior, treatment, seed)
        write_table(frame, out)
    if json:
        print_json(json_object({"out": str(out), "rows": frame.height, "units": units, "seed": seed}, findings))
    else:
        print_text(safe(f"Wrote {counted(frame.height, 'row')} in {counted(units, 'unit')} to {out}."))
        print_text("To evaluate a policy on it, give --behavior taken:probability.")
        if findings:
            print_text("\n" + findings_text(findings))
