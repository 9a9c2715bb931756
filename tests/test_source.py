"""Nothing in the package can run a user's file or text as code."""

import re

from helpers import ROOT

RUNS_INPUT = re.compile(
    r"(?<![\w.])(eval|exec)\(|^\s*(import|from) (\w*pickle|marshal|shelve|dill|joblib)\b|allow_pickle"
    r"|yaml\.(load|unsafe_load|full_load)|\.deserialize\(",
    re.MULTILINE,
)


def test_no_module_evaluates_or_unpickles():
    texts = {path.relative_to(ROOT): path.read_text(encoding="utf-8") for path in (ROOT / "src").rglob("*.py")}
    assert texts
    assert not {path: found[0] for path, text in texts.items() if (found := RUNS_INPUT.search(text))}
