"""Things a user should know about an answer."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

Severity = Literal["note", "warning", "severe"]
_GRAVEST_FIRST = ("severe", "warning", "note")


@dataclass(frozen=True)
class Finding:
    """One observation about the input or the answer. Programs may match on `code`; the wording can change."""

    code: str
    severity: Severity
    message: str
    remedy: str


def gravest_first(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """Order by severity, and drop repeats."""
    return tuple(sorted(dict.fromkeys(findings), key=lambda finding: _GRAVEST_FIRST.index(finding.severity)))
