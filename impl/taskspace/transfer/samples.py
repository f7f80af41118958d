"""Split a task into training and held-out samples, in a canonical order.

The sample order and the class indices depend on the samples' content alone. No later step can then
depend on the order of a file's rows, or on the names of the classes.
"""

from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np
import torch
from torch import Tensor

from taskspace.data.task import Task
from taskspace.errors import InputError

HOLD_OUT_INTERVAL = 5
"""If a task has no test split, one in this many samples of each class is held out."""
_FIRST_HELD_OUT_INDEX = HOLD_OUT_INTERVAL // 2

type PartitionName = Literal["training", "held_out"]


@dataclass(frozen=True, eq=False)
class Samples:
    """Labelled samples that record their rows in the original task.

    >>> samples = Samples(torch.zeros(3, 2), torch.tensor([0, 1, 1]), torch.arange(3))
    >>> samples[1:].relabel(torch.tensor([4, 7])).y.tolist()
    [7, 7]
    """

    x: Tensor
    """The inputs, with the samples along the first axis."""
    y: Tensor
    """The class index of each sample."""
    rows: Tensor
    """The index of each sample in its task."""

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, index: slice) -> Self:
        return type(self)(self.x[index], self.y[index], self.rows[index])

    def concatenate(self, other: Self) -> Self:
        """Return these samples followed by `other`."""
        return type(self)(
            torch.cat([self.x, other.x]),
            torch.cat([self.y, other.y]),
            torch.cat([self.rows, other.rows]),
        )

    def relabel(self, labels: Tensor) -> Self:
        """Return the samples with class index k replaced by `labels[k]`."""
        return replace(self, y=labels.to(self.y.device)[self.y])

    def cast_like(self, weight: Tensor) -> Self:
        """Return the samples on the device of `weight`, with the inputs in its dtype.

        Raises:
            InputError: If the cast would round a column's variation away, or a square overflows.
        """
        low, high = self.x.aminmax(dim=0)
        magnitude, limits = torch.maximum(-low, high), torch.finfo(weight.dtype)
        is_narrow = (high > low) & (high - low < 100 * limits.eps * magnitude)
        loses_variation = self.x.dtype != weight.dtype and is_narrow.any()
        if loses_variation or magnitude.max() > limits.max**0.5:
            raise InputError(f"some inputs are too large for {weight.dtype}; centre and scale them")
        return replace(self, x=self.x.to(weight), y=self.y.to(weight.device))


@dataclass(frozen=True, eq=False)
class Split:
    """A task as two partitions, the training samples and the held-out samples."""

    name: str
    row_count: int
    """The number of rows of the task, before any subsampling."""
    training: Samples
    held_out: Samples
    classes: tuple[str, ...]
    """The class names, in the order of the class indices of both partitions."""
    cache: dict[str, Tensor] = field(default_factory=dict)
    """Cached results that depend on this task alone: model weights, features, an embedding."""

    def get_partition(self, partition: PartitionName) -> Samples:
        """Return the training or the held-out samples."""
        return self.training if partition == "training" else self.held_out


def split_task(task: Task, *, seed: int, max_samples: int | None = None) -> Split:
    """Sort the samples and the classes along a random direction, and split the samples.

    Args:
        task: If it has no test split, every fifth sample of each class is held out.
        seed: The seed of the direction.
        max_samples: If given, each partition is subsampled to about this size, class by class.
    """
    inputs = task.x.flatten(1)
    generator = torch.Generator().manual_seed(seed)
    direction = torch.randn(inputs.shape[1], generator=generator, dtype=torch.float64)
    projections = torch.cat([(x * direction).sum(1) for x in inputs.split(1024)])
    class_order = sorted(
        range(len(task.classes)), key=lambda label: sorted(projections[task.y == label].tolist())
    )
    y = torch.tensor(class_order).argsort()[task.y]
    row_order = torch.from_numpy(np.lexsort([y.numpy(), projections.numpy()]))

    is_held_out = task.held_out
    if is_held_out is None:
        is_held_out = torch.zeros(len(y), dtype=torch.bool)
        for label in range(len(class_order)):
            class_rows = row_order[y[row_order] == label]
            is_held_out[class_rows[_FIRST_HELD_OUT_INDEX::HOLD_OUT_INTERVAL]] = True

    def select_samples(mask: Tensor) -> Samples:
        rows = row_order[mask[row_order]]
        if max_samples is not None and len(rows) > max_samples:
            rows = rows[_build_subsample_mask(y[rows], max_samples / len(rows))]
        return Samples(task.x[rows], y[rows], rows)

    classes = tuple(task.classes[label] for label in class_order)
    training, held_out = select_samples(~is_held_out), select_samples(is_held_out)
    return Split(task.name, len(y), training, held_out, classes)


def _build_subsample_mask(y: Tensor, fraction: float) -> Tensor:
    """Select `fraction` of each class in `y`, at even intervals and at least one sample."""
    mask = torch.zeros(len(y), dtype=torch.bool)
    for label in y.unique():
        (members,) = torch.where(y == label)
        count = max(round(fraction * len(members)), 1)
        mask[members[(2 * torch.arange(count) + 1) * len(members) // (2 * count)]] = True
    return mask


def check_repeated_labels(task: Task) -> None:
    """Raise if most samples are alone in their class, as when the label is an identifier."""
    singleton_count = int((task.y.bincount() == 1).sum())
    if len(task.y) > 3 and 2 * singleton_count > len(task.y):
        raise InputError(
            f"{task.name}: {singleton_count:,} of {len(task.y):,} samples have a different label "
            "each; give classes as labels (--label chooses a table's column)"
        )


def check_held_out_samples(task: Task) -> None:
    """Raise if `task` has no test split, and no class from which a sample can be held out."""
    if task.held_out is None and task.y.bincount().max() <= _FIRST_HELD_OUT_INDEX:
        raise InputError(
            f"{task.name} has no held-out samples; give at least one class "
            f"{_FIRST_HELD_OUT_INDEX + 1} or more samples"
        )
