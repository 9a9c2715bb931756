"""Facts about some rows that add up to the same facts about more. A log larger than memory is known only by these."""

from collections.abc import Callable, Mapping
from dataclasses import field, fields, replace
from typing import Any, Self, TypeVar

import numpy as np

_Value = TypeVar("_Value")


class Mergeable:
    """A dataclass that adds field by field. Dicts join, None gives way, and `merged_by` sets any other rule."""

    def __add__(self, other: Self) -> Self:
        merged = {
            one.name: one.metadata.get("merge", _add)(getattr(self, one.name), getattr(other, one.name))
            for one in fields(self)  # type: ignore[arg-type]
        }
        return replace(self, **merged)  # type: ignore[type-var]


def merged_by(rule: Callable[[Any, Any], Any]) -> Any:
    return field(metadata={"merge": rule})


def either(one: _Value, _: _Value) -> _Value:
    """For what is the same in every part."""
    return one


def stacked(one: Any, other: Any) -> Any:
    return np.concatenate([one, other])


def union(one: tuple[_Value, ...], other: tuple[_Value, ...]) -> tuple[_Value, ...]:
    return tuple(dict.fromkeys((*one, *other)))


def _add(one: Any, other: Any) -> Any:
    if one is None or other is None:
        return other if one is None else one
    if isinstance(one, Mapping):
        return {key: _add(one.get(key), other.get(key)) for key in {**one, **other}}
    return one + other
