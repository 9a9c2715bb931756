"""The YAML file of a ROS map: which image, at what scale and place, and which shades are free."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from leadline.core import limits
from leadline.core.checks import real_number
from leadline.core.errors import InputError
from leadline.core.words import listed, quoted

_REQUIRED = ("image", "resolution", "origin", "negate", "occupied_thresh", "free_thresh")
_FORM = f"A ROS map's YAML file has a line 'key: value' for each of {listed(_REQUIRED)}."
_MODES = {mode: mode for mode in ("trinary", "scale", "raw")}
_TRUTH = {"0": False, "1": True, "false": False, "true": True, "no": False, "yes": True, "off": False, "on": True}
_FARTHEST = 1e9  # Metres. Further out, floats no longer tell neighbouring cells apart.


@dataclass(frozen=True)
class MapSettings:
    """`origin` is the x, y and yaw of the image's lower left corner, and `resolution` a pixel's side in metres."""

    image: Path
    resolution: float
    origin: tuple[float, ...]
    negate: bool
    mode: str
    free_threshold: float


def read_settings(text: str, path: Path) -> MapSettings:
    """The settings, all checked. As in nav2, only `mode` may be left out."""
    fields = _fields(text, path)
    if missing := [key for key in _REQUIRED if key not in fields]:
        raise InputError(f"{path} has no {listed(missing)}.", _FORM)

    def where(key: str) -> str:
        return f"{path}, line {fields[key].start_mark.line + 1}: {key}"

    def word(key: str, node: Any) -> str:
        if node.id != "scalar" or not node.value.strip():
            raise InputError(f"{where(key)} does not have one value.", _FORM)
        return str(node.value)

    def number(key: str, node: Any, least: float, most: float) -> float:
        value: object = word(key, node)
        try:
            value = float(node.value)
        except ValueError as error:
            raise InputError(f"{where(key)} cannot be {quoted(value)}.", "Give a number, such as 0.05.") from error
        return real_number(value, where(key), least=least, most=most)

    def choice(key: str, allowed: dict[str, Any]) -> Any:
        if (given := word(key, fields[key]).lower()) not in allowed:
            raise InputError(f"{where(key)} cannot be {quoted(given)}.", f"Give one of {listed(allowed)}.")
        return allowed[given]

    if fields["origin"].id != "sequence" or len(fields["origin"].value) != 3:
        raise InputError(f"{where('origin')} is not a list of three numbers.", "Write it as [x, y, yaw].")
    free, occupied = (number(key, fields[key], 0, 1) for key in ("free_thresh", "occupied_thresh"))
    if free > occupied:
        raise InputError(f"{where('free_thresh')} is above occupied_thresh.", "Check whether the two are swapped.")
    return MapSettings(
        path.parent / word("image", fields["image"]),
        number("resolution", fields["resolution"], 1e-6, 1e6),
        tuple(number("origin", node, -_FARTHEST, _FARTHEST) for node in fields["origin"].value),
        choice("negate", _TRUTH),
        choice("mode", _MODES) if "mode" in fields else "trinary",
        free,
    )


def _fields(text: str, path: Path) -> dict[str, Any]:
    """Each key's YAML node. No object is built from a node, so no tag runs and no alias is ever expanded."""
    import yaml

    if len(text) > limits.MAP_YAML_CHARACTERS:
        raise InputError(f"{path} has {len(text):,} characters; the limit is {limits.MAP_YAML_CHARACTERS:,}.", _FORM)
    try:
        root = yaml.compose(text, yaml.SafeLoader)
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f", line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        problem = getattr(error, "problem", None) or str(error).partition("\n")[0]
        raise InputError(f"{path}{place}: this is not YAML ({problem}).", _FORM) from error
    if not isinstance(root, yaml.MappingNode):
        raise InputError(f"{path} does not hold keys and values.", _FORM)
    fields: dict[str, Any] = {}
    for key, node in root.value:
        if isinstance(key, yaml.ScalarNode):
            if key.value in fields:
                line = node.start_mark.line + 1
                raise InputError(f"{path}, line {line}: {quoted(key.value)} is given twice.", "Keep one of them.")
            fields[key.value] = node
    return fields
