"""Validation of logits, and the arithmetic that the divergence and the metric share."""

import torch
from torch import Tensor

from taskspace.errors import InputError


def validate_logit_pair(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """Check that two tensors are finite with one shape (..., classes); return them in float64."""
    if first.shape != second.shape:
        raise InputError(f"logits differ in shape: {tuple(first.shape)}, {tuple(second.shape)}")
    if first.ndim == 0 or first.shape[-1] < 2:
        raise InputError("logits need two classes or more; for one logit z, use (0, z)")
    if not (first.isfinite().all() and second.isfinite().all()):
        raise InputError("logits must be finite, but these contain NaN or infinity")
    return first.double(), second.double()


def validate_class_indices(labels: Tensor, logits: Tensor) -> Tensor:
    """Check for one class index per row of `logits`; return `labels` as int64 on its device."""
    row_shape, class_count = tuple(logits.shape[:-1]), logits.shape[-1]
    if labels.shape != row_shape or labels.is_floating_point():
        raise InputError(f"labels must be integers of shape {row_shape}, one for each input")
    if ((labels < 0) | (labels >= class_count)).any():
        raise InputError(f"labels must lie between 0 and {class_count - 1}")
    return labels.to(logits.device, torch.int64)


def move_class_axis_first(values: Tensor) -> Tensor:
    """Move the last axis to the front, because torch reduces slowly along a short last axis.

    Args:
        values: A tensor of shape (..., classes).

    Returns:
        A contiguous float64 tensor of shape (classes, ...).

    Example:
        >>> move_class_axis_first(torch.zeros(5, 2)).shape
        torch.Size([2, 5])
    """
    return values.movedim(-1, 0).contiguous().double()


def centred(step: Tensor, log_p: Tensor, axis: int = -1) -> Tensor:
    """Subtract from `step` its mean under p = exp(`log_p`), along the class `axis`.

    The entry of the most probable class is subtracted first. If p is within 1e-16 of one-hot, the
    mean rounds to that entry, and their tiny difference, which is the result, would be lost.
    """
    step = step - step.gather(axis, log_p.max(axis, keepdim=True).indices)
    return step - torch.sum(log_p.exp() * step, dim=axis, keepdim=True)
