"""NumPy's arrays as the native module takes and gives them: a dtype's name, a shape and the bytes, with no copy."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._errors import Error

Lent: TypeAlias = tuple[str, Sequence[int], Any]
Inputs: TypeAlias = Mapping[str, ArrayLike] | Sequence[ArrayLike]


@cache
def _name_of(dtype: np.dtype[Any]) -> str:
    # NumPy works the name out anew each time, which would be most of a small call's cost.
    return dtype.name


@cache
def _dtype_called(name: str) -> np.dtype[Any]:
    if name.startswith(("bfloat", "float8", "float6", "float4")) and name != "float64":
        try:
            import ml_dtypes  # noqa: F401  It gives NumPy these types.
        except ImportError:
            raise Error(f"NumPy has no {name} without the package ml_dtypes", "unsupported") from None
    return np.dtype(name)


def lend(value: Any) -> Lent:
    """Copies only an array that is not in row-major order, or not in this machine's byte order."""
    if not isinstance(value, np.ndarray) and hasattr(value, "__dlpack__"):
        value = np.from_dlpack(value)
    array = np.asarray(value, order="C")
    if array.dtype.hasobject:
        raise Error(f"a {type(value).__name__} of Python objects is no array of numbers")
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    return _name_of(array.dtype), array.shape, array.reshape(-1).view(np.uint8)


def lend_all(inputs: Inputs | None) -> list[tuple[str, Lent]] | None:
    if inputs is None:
        return None
    if isinstance(inputs, Mapping):
        return [(name, lend(value)) for name, value in inputs.items()]
    return [(f"arr_{position}", lend(value)) for position, value in enumerate(inputs)]


def take(given: Lent) -> NDArray[Any]:
    dtype, shape, memory = given
    return np.asarray(memory).view(_dtype_called(dtype)).reshape(shape)
