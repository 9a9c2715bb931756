"""Which pixels of a ROS map's image are free, by the rules of nav2's map server."""

import struct
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from leadline.core import limits
from leadline.core.arrays import Bools
from leadline.core.errors import InputError
from leadline.worlds.files.ros_settings import MapSettings

if TYPE_CHECKING:
    from PIL.Image import Image

_FORMATS = ("PPM", "PNG", "BMP", "JPEG")
_SAVE = "Save the map again, as PGM or PNG."


def free_pixels(settings: MapSettings, source: Path) -> Bools:
    """Whether each pixel is free, as [row, column] from the top left. `source` is the file that names the image."""
    levels, white, opaque = _load(settings.image, source)
    shades = np.arange(white + 1, dtype=np.float32) / np.float32(white)  # As in nav2, so that ties fall alike.
    if settings.mode == "raw":  # A shade is itself the occupancy, in percent.
        return (np.rint(shades * 255) == 0)[levels]  # type: ignore[no-any-return]
    occupancy = shades if settings.negate else 1 - shades
    return (occupancy <= np.float32(settings.free_threshold))[levels] & opaque  # type: ignore[no-any-return]


def _load(path: Path, source: Path) -> tuple[NDArray[Any], int, Bools | bool]:
    from PIL import Image, UnidentifiedImageError

    too_large = InputError(
        f"{path} has more than {limits.MAP_PIXELS:,} pixels, which is the limit.",
        f"Crop the image or scale it down, and correct the origin and the resolution in {source}.",
    )
    try:
        if not path.is_file():
            remedy = "Put it there, or correct 'image', which is relative to the YAML file's folder."
            raise InputError(f"{source} names the image {path}, and there is no such file.", remedy)
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=_FORMATS) as image:
            if image.width * image.height > limits.MAP_PIXELS:  # Only the header has been read so far.
                raise too_large
            return _levels(image)
    except InputError:
        raise
    except Image.DecompressionBombError as error:
        raise too_large from error
    except UnidentifiedImageError as error:
        raise InputError(f"{path} is not a PGM, PNG, BMP or JPEG image.", _SAVE) from error
    except (OSError, ValueError, SyntaxError, EOFError, IndexError, struct.error) as error:
        raise InputError(f"Cannot read the image {path}: {error}.", _SAVE) from error


def _levels(image: "Image") -> tuple[NDArray[Any], int, Bools | bool]:
    """Each pixel's brightness as a whole number, the brightness of white, and where the image is opaque."""
    if image.mode == "F":
        raise ValueError("its pixels are floating-point numbers")
    if image.mode.startswith("I"):
        levels = np.asarray(image)
        return levels, 65535, levels != image.info.get("transparency", -1)
    if not image.has_transparency_data:
        return np.asarray(image.convert("L")), 255, True
    colours = image.convert("RGBA")
    return np.asarray(colours.convert("L")), 255, np.asarray(colours.getchannel("A")) == 255
