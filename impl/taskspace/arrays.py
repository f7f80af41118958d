"""The NumPy array types of the engine's signatures, and the conversion of arguments to them."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from taskspace.errors import InputError, get_first_line

type FloatArray = NDArray[np.float64]
type IndexArray = NDArray[np.intp]


def convert_array(values: ArrayLike, name: str, dtype: type[float] | None = float) -> NDArray[Any]:
    """Convert an array argument. An array that already has `dtype` is not copied.

    Args:
        values: The argument.
        name: The name of its parameter, for the error message.
        dtype: `float`, or None to keep the type of labels or indices, which may then be strings.

    Returns:
        The array. The caller checks its shape, and whether it is finite.

    Raises:
        InputError: If `values` is ragged, or contains None, a complex number, or anything else
            that is not a real number while `dtype` is `float`.

    Example:
        >>> convert_array([1, 2], "mass").tolist()
        [1.0, 2.0]
    """
    # NumPy would convert None to NaN, discard imaginary parts and parse strings.
    invalid_types: tuple[type, ...] = (type(None), complex, np.complexfloating)
    if dtype is float:
        invalid_types += (str, bytes)
    entry_description = "real numbers" if dtype is float else "real numbers or strings"
    requirement = f"{name} must be a rectangular array of {entry_description}"
    try:
        array = np.asarray(values)
        # Only an array of objects can have entries of different types.
        entries = array.flat if array.dtype == object else array.flat[:1].tolist()
        invalid_entries = [entry for entry in entries if isinstance(entry, invalid_types)]
        if not invalid_entries:
            return np.asarray(array, dtype=dtype)
    except (OverflowError, TypeError, ValueError) as error:
        raise InputError(f"{requirement}: {get_first_line(error)}") from error
    raise InputError(f"{requirement}, but contains {invalid_entries[0]!r}")
