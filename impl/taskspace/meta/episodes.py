"""A batch of few-shot tasks."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from taskspace.errors import InputError


class Episodes(NamedTuple):
    """The support and query sets of a batch of tasks. Each tensor has shape (tasks, points, ...).

    Args:
        support_x: The inputs on which a learner adapts to each task.
        support_y: The targets of `support_x`.
        query_x: The inputs on which the adapted learner is evaluated.
        query_y: The targets of `query_x`.

    >>> x, y = torch.zeros(5, 30, 8), torch.zeros(5, 30, 1)
    >>> episodes = Episodes(x[:, :20], y[:, :20], x[:, 20:], y[:, 20:])
    >>> [len(chunk.query_x) for chunk in episodes.split(2)]
    [2, 2, 1]
    """

    support_x: Tensor
    support_y: Tensor
    query_x: Tensor
    query_y: Tensor

    def to(self, device: torch.device | str, dtype: torch.dtype) -> "Episodes":
        """Move the tensors to `device` and cast them to `dtype`.

        Args:
            device: The device of the result.
            dtype: The type of its floating-point tensors. Integer tensors are not cast.

        Returns:
            The converted batch. A tensor that needs no conversion is not copied.

        Example:
            >>> x, y = torch.zeros(3, 4, 1), torch.zeros(3, 4, dtype=torch.int64)
            >>> episodes = Episodes(x, y, x, y).to("cpu", torch.float64)
            >>> episodes.query_x.dtype, episodes.query_y.dtype
            (torch.float64, torch.int64)
        """
        return Episodes(*(t.to(device, dtype if t.is_floating_point() else t.dtype) for t in self))

    def split(self, chunk_size: int) -> list["Episodes"]:
        """Split the batch along the task axis.

        Args:
            chunk_size: The number of tasks in a chunk. The last chunk may have fewer.

        Returns:
            The chunks in order, as views of the tensors.

        Example:
            >>> x, y = torch.zeros(3, 4, 1), torch.zeros(3, 4, dtype=torch.int64)
            >>> [len(chunk.query_x) for chunk in Episodes(x, y, x, y).split(2)]
            [2, 1]
        """
        if len(self.support_x) <= chunk_size:
            return [self]
        chunks = zip(*(tensor.split(chunk_size) for tensor in self), strict=True)
        return [Episodes(*chunk) for chunk in chunks]

    def validate_shapes(self) -> None:
        """Check that the four tensors contain the same number of tasks.

        Raises:
            InputError: If a tensor is empty or a scalar, or if their task counts differ.

        Example:
            >>> x, y = torch.zeros(3, 4, 1), torch.zeros(3, 4, dtype=torch.int64)
            >>> Episodes(x, y, x, y).validate_shapes()
        """
        if len({t.shape[:1] for t in self}) > 1 or any(not (t.ndim and t.numel()) for t in self):
            shapes = ", ".join(str(tuple(tensor.shape)) for tensor in self)
            raise InputError(
                f"episodes must be four tensors of shape (tasks, points, ...), not {shapes}"
            )


Sampler = Callable[[int, torch.Generator], Episodes]
"""Samples the given number of tasks, with the generator as its only source of randomness."""
