"""The studies by name, in the order of the page."""

from collections.abc import Sequence
from importlib import import_module
from typing import Protocol, cast

from leadline.core.errors import InputError
from leadline.core.words import listed, quoted, suggestion
from leadline.studies.design import Job, Section, Tables

_FOLDERS = {
    "evaluating": ("depth", "risk", "lower-bound", "unknown-occupancy", "coverage", "structure"),
    "realigning": ("impossibility", "locking", "noise", "tails", "landmarks", "particles", "richer-worlds"),
}
NAMES = tuple(name for names in _FOLDERS.values() for name in names)


class Design(Protocol):
    """The module of a study."""

    TITLE: str

    def jobs(self, quick: bool) -> Sequence[Job]: ...

    def conclude(self, tables: Tables) -> Sequence[Section]: ...


def chosen(names: str | Sequence[str]) -> list[str]:
    """The checked names, each once, with `all` spelled out."""
    given = [names] if isinstance(names, str) else list(names)
    remedy = f"Choose 'all', or from {listed(NAMES, len(NAMES))}."
    if not given:
        raise InputError("No study is named.", remedy)
    for name in given:
        if name != "all" and name not in NAMES:
            raise InputError(f"There is no study {quoted(name)}.", suggestion(str(name), NAMES) + remedy)
    return [name for name in NAMES if name in given or "all" in given]


def design_of(name: str) -> Design:
    folder = next(folder for folder, names in _FOLDERS.items() if name in names)
    return cast("Design", import_module(f"leadline.studies.{folder}.{name.replace('-', '_')}"))
