"""`leadline demo`."""

from leadline.cli.output import JsonFlag, print_json, print_text, working


def demo(*, seed: int = 0, json: JsonFlag = False) -> None:
    """See the usual analysis get a trial's sign wrong, and leadline get it right.

    Args:
        seed: Another seed draws another trial.
    """
    from leadline.report.demo import demo_object, demo_text
    from leadline.studies.demo import fatigue_trial

    with working("Simulating and evaluating a trial (the first run also compiles, which takes a few seconds)"):
        trial = fatigue_trial(seed)
    if json:
        print_json(demo_object(trial))
    else:
        print_text(demo_text(trial))
