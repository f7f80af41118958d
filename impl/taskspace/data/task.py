"""The `Task` type: a labelled data set that has been validated."""

import copy
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn
from torch.utils.data import Dataset, IterableDataset

from taskspace.data.limits import check_task_shape
from taskspace.errors import InputError


@dataclass(frozen=True)
class TableSchema:
    """How a table's columns were used. A column without a name is given by its number."""

    label: str
    features: tuple[str, ...]
    categorical: tuple[str, ...]
    """The features that became an indicator column `name=category` for each category."""
    ignored: tuple[str, ...]
    has_header: bool


@dataclass(frozen=True, eq=False)
class Task:
    """Sample `x[i]` belongs to the class named `classes[y[i]]`. Make one with `as_task`."""

    name: str
    x: Tensor
    y: Tensor
    classes: tuple[str, ...]
    held_out: Tensor | None = None
    """Which samples are a test split. Without one, the engine sets some aside."""
    columns: tuple[str, ...] | None = None
    """The name of each feature, if the samples are the rows of a table."""
    schema: TableSchema | None = None


TaskLike = Task | Dataset[Any] | tuple[ArrayLike | Tensor, ArrayLike | Tensor]
"""A task, a torch data set of (input, label), or a pair of arrays (inputs, labels)."""


def as_task(data: TaskLike, name: str = "the task", *, held_out: ArrayLike | None = None) -> Task:
    """Validate data in memory, and number their classes. Images are not scaled or reshaped.

    Args:
        data: A `Task`, a torch `Dataset` of (input, label), or a pair (inputs, labels).
            Labels are integers or strings.
        name: The task's name in results and error messages.
        held_out: For each sample, whether it belongs to the test split.

    Returns:
        A task with a copy of the inputs and with sorted classes. A `Task` is not copied.

    Raises:
        InputError: If an input is not finite, a label is invalid, or there is only one class.

    Example:
        >>> task = as_task(([[0.5], [1.5], [2.5]], ["cat", "ant", "cat"]))
        >>> task.classes, task.y.tolist()
        (('ant', 'cat'), [1, 0, 1])
    """
    try:
        if not isinstance(data, Task):
            inputs, labels = (_collect_samples if isinstance(data, Dataset) else _check_pair)(data)
            x = _convert_inputs(inputs)
            data = Task(name, x, *_encode_labels(labels, len(x)))
        return data if held_out is None else replace(data, held_out=_parse_held_out(held_out, data))
    except InputError as error:
        raise InputError(f"{name}: {error}") from error


def align_columns(target: Task, source: Task) -> Task:
    """Return `target` with its columns in the order of `source`; raise if they do not match."""
    first, second = (" × ".join(map(str, task.x.shape[1:])) for task in (source, target))
    shapes = f"the samples' shape is {first} in {source.name} and {second} in {target.name}"
    schemas = [task.schema for task in (target, source) if task.schema]
    # Columns are matched by position if a table has no header, unless there are categories.
    has_names = all(s.has_header for s in schemas) or any(s.categorical for s in schemas)
    if target.columns and source.columns and has_names:
        for task, other in (target, source), (source, target):
            known = {name.casefold() for name in other.columns or ()}
            if unmatched := [name for name in task.columns or () if name.casefold() not in known]:
                raise InputError(
                    f"{task.name} has the column {unmatched[0]!r} and {other.name} has not; "
                    f"give both the same columns, or use --ignore ({shapes})"
                )
        position = {name.casefold(): index for index, name in enumerate(target.columns)}
        order = [position[name.casefold()] for name in source.columns]
        x = target.x if order == sorted(order) else target.x[:, order]
        return replace(target, x=x, columns=source.columns)
    if target.x.shape[1:] != source.x.shape[1:]:
        images = target.x.ndim == source.x.ndim == 4 and target.x.shape[1] == source.x.shape[1]
        remedy = "resize either, as with --image-size" if images else "convert either"
        raise InputError(f"{shapes}; they must be equal, so {remedy}")
    return target


def unify_categories(tasks: Sequence[Task]) -> list[Task]:
    """Give each table a zero indicator column for each category that only the others have."""
    indicators: dict[str, set[str]] = {}
    for task in tasks:
        for name in _list_categorical(task):
            own = (c.casefold() for c in task.columns or () if c.casefold().startswith(f"{name}="))
            indicators.setdefault(name, set()).update(own)
    unified = []
    for task in tasks:
        indices = {name.casefold(): index for index, name in enumerate(task.columns or ())}
        shared = [column for name in _list_categorical(task) for column in sorted(indicators[name])]
        if task.columns and not indices.keys() >= {*shared}:
            columns = (*(c for c in task.columns if c.casefold() not in shared), *shared)
            check_task_shape(len(task.x), len(columns))
            order = [indices.get(name.casefold(), -1) for name in columns]
            task = replace(task, x=nn.functional.pad(task.x, (0, 1))[:, order], columns=columns)
        unified.append(task)
    return unified


def _list_categorical(task: Task) -> list[str]:
    return [name.casefold() for name in task.schema.categorical] if task.schema else []


def _check_pair(data: object) -> tuple[Any, Any]:
    if not isinstance(data, tuple | list) or len(data) != 2:
        size = f" of {len(data)}" if isinstance(data, tuple | list) else ""
        raise InputError(
            f"give (inputs, labels) or a Dataset of them, not {type(data).__name__}{size}"
        )
    return data[0], data[1]


def _collect_samples(data: Any) -> tuple[list[Any], list[Any]]:
    samples: Iterable[Any] = data
    if not isinstance(data, IterableDataset):
        if not hasattr(data, "__len__"):
            raise InputError("the Dataset has no length; give it a __len__")
        samples = (data[k] for k in range(len(data)))
    # A Dataset may reuse one buffer, so each sample is copied immediately.
    pairs = [copy.deepcopy(_convert_tensors(_check_pair(sample))) for sample in samples]
    return [x for x, _ in pairs], [y for _, y in pairs]


def _convert_tensors(value: Any) -> Any:
    """Return `value` with its tensors converted to arrays."""
    if isinstance(value, tuple | list) and any(isinstance(item, Tensor) for item in value):
        return [_convert_tensors(item) for item in value]
    if np.ma.is_masked(value):
        raise InputError("some values are masked; fill them in, or drop those samples")
    if not isinstance(value, Tensor):
        return value
    value = value.detach().cpu().to_dense()
    return (value.float() if value.dtype == torch.bfloat16 else value).numpy()


def _convert_inputs(inputs: Any) -> Tensor:
    """Return a copy, in float64 if the inputs have or need that precision, or else float32."""
    inputs = _convert_tensors(inputs)
    try:
        array = np.asarray(inputs)
        array = array.astype(float) if array.dtype == object else array
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError("the inputs must be a dense array of numbers, all of one shape") from error
    if array.dtype.kind not in "biuf":
        raise InputError(f"the inputs must be real numbers, not {array.dtype.name}")
    if array.ndim == 0 or array.size == 0:
        raise InputError("there are no inputs")
    if array.dtype.kind == "f":
        needs_float64 = array.dtype.itemsize > 4
    else:
        needs_float64 = max(int(array.max()), -int(array.min())) > 2**24
    x = np.array(
        array[:, None] if array.ndim == 1 else array, "f8" if needs_float64 else "f4", order="C"
    )
    if not (finite := np.isfinite(x).reshape(len(x), -1).all(1)).all():
        sample = finite.argmin() + 1
        raise InputError(f"sample {sample} holds NaN or infinity; fill it in, or drop the sample")
    return torch.from_numpy(x)


def _encode_labels(labels: Any, count: int) -> tuple[Tensor, tuple[str, ...]]:
    labels = _convert_tensors(labels)
    try:
        array = np.asarray(labels, dtype=object)  # Otherwise NaN among strings becomes "nan".
    except ValueError as error:
        raise InputError("give one label for each sample") from error
    if array.shape not in ((count,), (count, 1)):
        raise InputError(
            f"there are {count} samples, and labels of shape {array.shape}; give one label for each"
        )
    names = [_normalize_label(label, sample) for sample, label in enumerate(array.ravel(), start=1)]
    ordered = sorted(set(names), key=lambda name: (isinstance(name, str), name))
    indices = {name: k for k, name in enumerate(dict.fromkeys(map(str, ordered)))}
    if len(indices) < 2:
        raise InputError(f"every sample is of class {str(ordered[0])!r}; a task needs two or more")
    return torch.tensor([indices[str(name)] for name in names]), tuple(indices)


def _normalize_label(label: Any, sample: int) -> int | str:
    if isinstance(label, np.generic | np.ndarray) and label.size == 1:
        label = label.item()
    if isinstance(label, bytes):
        label = label.decode(errors="backslashreplace")
    if isinstance(label, str) and label.strip():
        return label
    if isinstance(label, int | float) and label % 1 == 0:
        return int(label)
    raise InputError(
        f"sample {sample} has the label {' '.join(repr(label).split()):.40}; "
        "a class is an integer or a name"
    )


def _parse_held_out(held_out: ArrayLike, task: Task) -> Tensor | None:
    flags = np.asarray(_convert_tensors(held_out), dtype=object)
    if flags.shape != task.y.shape or not all(isinstance(flag, bool | np.bool_) for flag in flags):
        raise InputError("held_out must be true or false for each sample")
    mask = torch.from_numpy(flags.astype(bool))
    counts = task.y[~mask].bincount(minlength=len(task.classes))
    if not counts.all():
        raise InputError(f"class {task.classes[int(counts.argmin())]!r} has no training sample")
    return mask if mask.any() else None
