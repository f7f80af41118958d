"""Open a user's file without unpickling, and report any error as one line that names the file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from taskspace.errors import InputError, MissingData

_REMEDIES = {
    ".npy .npz .mat .h5 .hdf5 .pt .pth .ckpt .safetensors .pkl .pickle .joblib .json": (
        "save the data as CSV, or with numpy.save (numpy.savez for a task)"
    ),
    ".arff .xlsx .xlsm .xls .ods .parquet .feather .rds .rdata": "save the table as CSV UTF-8",
    ".gz .bz2 .xz .zip .zst": "unpack it",
}


def check_text_format(file: Path) -> None:
    """Raise if the suffix of `file` names a format other than delimited text."""
    for suffixes, remedy in _REMEDIES.items():
        if (suffix := file.suffix.lower()) in suffixes.split():
            raise InputError(f"the {suffix[1:].upper()} format is not read here; {remedy}")


@contextmanager
def translate_file_errors(path: Path | str) -> Iterator[Path]:
    """Yield `path`, and turn any error in reading it into an `InputError` that names it."""
    try:
        yield Path(path)
    except MissingData:
        raise
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: it is not UTF-8 text; save it as CSV UTF-8") from error
    except OSError as error:
        raise InputError(f"{error.filename or path}: {error.strerror}") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def memory_map_array(file: Path) -> NDArray[Any]:
    """Map a `.npy` file of real numbers. This never unpickles, nor allocates the array."""
    try:
        array: NDArray[Any] = np.lib.format.open_memmap(file, mode="r")
    except PermissionError:
        raise
    except Exception as error:  # A damaged header raises errors of many classes.
        raise InputError("it is not a valid .npy file of plain numbers") from error
    if array.dtype.kind not in "biuf":
        raise InputError(f"it holds {array.dtype}, and not real numbers")
    return array
