"""This module names the array types that the package uses, and holds a few small helpers for arrays."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.signedinteger[Any]]
Bools = NDArray[np.bool_]
Hashes = NDArray[np.uint64]

_Scalar = TypeVar("_Scalar", bound=np.generic)


def frozen(array: NDArray[_Scalar]) -> NDArray[_Scalar]:
    """A contiguous, read-only view of an array.

    Numba compiles a function anew for each memory layout and for read-only arrays, so kernels are given only these.
    """
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


def first_true(mask: Bools) -> int | None:
    """The index of the first true entry, if there is one."""
    return int(mask.argmax()) if mask.any() else None


def extremes(values: Floats) -> tuple[float, float]:
    """The lowest and the highest value that is not NaN, or NaN if there is none."""
    low, high = values.min(), values.max()  # These are several times as quick as those that skip NaN.
    if np.isnan(low):
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    return float(low), float(high)


def mixed(values: NDArray[Any]) -> Hashes:
    """The finalizer of Steele, Lea and Flood's SplitMix64."""
    values = (values ^ values >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ values >> 27) * np.uint64(0x94D049BB133111EB)
    return np.asarray(values ^ values >> 31)
