"""Read a task from an `.npz` file with the arrays `x` and `y`."""

import math
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from taskspace.data.file_errors import translate_file_errors
from taskspace.data.labels import check_class_names
from taskspace.data.limits import check_byte_count, check_task_shape
from taskspace.data.task import Task, as_task
from taskspace.errors import InputError

_CHANNEL_COUNTS = (1, 3, 4)


def read_npz(path: Path, name: str) -> Task:
    """Return the task in `path`, with channels first and `uint8` images scaled to [0, 1]."""
    with translate_file_errors(name), path.open("rb") as file:
        try:
            with ZipFile(file) as archive:
                x, y = _read_array(archive, "x"), _read_array(archive, "y")
        except InputError:
            raise
        except Exception as error:  # A damaged archive raises errors of many classes.
            raise InputError("it is not a valid .npz file; save it with numpy.savez") from error
    task = as_task((_move_channels_first(x), y), name)
    check_class_names(dict.fromkeys(task.classes, name))
    if x.dtype == np.uint8 and x.ndim > 2:
        task.x.div_(255)
    return task


def _read_array(archive: ZipFile, key: str) -> NDArray[Any]:
    """Check the array's header against the limits before decompressing the array."""
    members = [member for member in archive.namelist() if member.lower() == f"{key}.npy"]
    if len(members) != 1:
        found = [member.removesuffix(".npy") for member in archive.namelist()[:8]]
        raise InputError(
            f"it needs one array {key!r}, and holds {found}; use numpy.savez(file, x=..., y=...)"
        )
    check_byte_count(archive.getinfo(members[0]).file_size)
    with archive.open(members[0]) as stream:
        is_version_1 = npy.read_magic(stream) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_version_1 else npy.read_array_header_2_0
        shape, _, dtype = read_header(stream)
        if dtype.hasobject:
            raise InputError(
                f"{key} holds Python objects, which are never unpickled; "
                f"save {key}.astype({'float' if key == 'x' else 'str'})"
            )
        check_task_shape(math.prod(shape[:1]), math.prod(shape[1:]))
        check_byte_count(math.prod(shape) * dtype.itemsize)
        stream.seek(0)
        return npy.read_array(stream, allow_pickle=False)


def _move_channels_first(x: NDArray[Any]) -> NDArray[Any]:
    if x.ndim == 3:
        return x[:, None]
    if x.ndim == 4:
        first, middle, last = x.shape[1:]
        if last in _CHANNEL_COUNTS and (first not in _CHANNEL_COUNTS or first == middle != last):
            return x.transpose(0, 3, 1, 2)
    return x
