"""Fisher geometry in probability coordinates, where it is that of a sphere of radius 2."""

import torch
from torch import Tensor

from taskspace.errors import InputError

_SUM_TOLERANCE = 1e-5
"""The allowed error of a sum of probabilities. It covers the rounding of a float32 softmax."""


def compute_probability_form(p: Tensor, step: Tensor) -> Tensor:
    """Compute the squared Fisher length Σ dp² / p of a small step dp of the probabilities.

    Args:
        p: The probabilities, with shape (..., classes).
        step: The change dp, with the same shape. It must sum to 0 over the classes, and be 0 for
            any class of probability 0, which then contributes nothing.

    Returns:
        A float64 tensor without the class axis.

    Raises:
        InputError: If `p` is not a distribution, or `step` is not finite or violates a condition
            above.

    Example:
        >>> compute_probability_form(torch.tensor([0.5, 0.5]), torch.tensor([0.25, -0.25])).item()
        0.25
    """
    p = _validate_distribution(p)
    if step.shape != p.shape or not step.isfinite().all():
        raise InputError(f"step must be finite and have shape {tuple(p.shape)}")
    step = step.double()
    if (step.sum(-1).abs() > _SUM_TOLERANCE * step.abs().sum(-1).clamp(min=1)).any():
        raise InputError("step must sum to 0 on the last axis")
    if ((p == 0) & (step != 0)).any():
        raise InputError("the metric is infinite for a step that changes a probability of 0")
    return torch.sum(step * (step / torch.where(p > 0, p, 1)), dim=-1)


def fisher_rao_distance(p: Tensor, q: Tensor) -> Tensor:
    """Compute the length 2 arccos Σ √(pq) of the shortest curve between two distributions.

    It is evaluated as 4 arctan(‖√p − √q‖ / ‖√p + √q‖), because the arccos of a sum near 1 cannot
    resolve distances below 3e-8.

    Args:
        p: The first probabilities, with shape (..., classes).
        q: The second probabilities, with the same shape.

    Returns:
        Distances from 0 to π, as a float64 tensor without the class axis.

    Raises:
        InputError: If the shapes differ, or `p` or `q` is not a distribution.

    Example:
        >>> p, q = torch.eye(2)
        >>> round(fisher_rao_distance(p, q).item(), 5)
        3.14159
    """
    p, q = _validate_distribution_pair(p, q)
    root_sum = p.sqrt() + q.sqrt()
    root_difference = (p - q) / torch.where(root_sum > 0, root_sum, 1)
    distance = 4 * torch.atan2(root_difference.norm(dim=-1), root_sum.norm(dim=-1))
    return distance.clamp(max=torch.pi)


def great_circle(p: Tensor, q: Tensor, times: Tensor) -> Tensor:
    """Evaluate the shortest curve from `p` to `q`, parametrised at constant speed.

    With θ half of their distance, the point at time t is
    ((√p sin((1 − t)θ) + √q sin(tθ)) / sin θ)².

    Args:
        p: The probabilities at t = 0, with shape (..., classes).
        q: The probabilities at t = 1, with the same shape.
        times: A vector of times from 0 to 1.

    Returns:
        The probabilities at each time, as a float64 tensor of shape (times, ..., classes).

    Raises:
        InputError: If the shapes differ, `p` or `q` is not a distribution, or `times` is not a
            vector in [0, 1].

    Example:
        >>> p, q = torch.eye(2)
        >>> great_circle(p, q, torch.tensor([1 / 3])).round(decimals=5).tolist()
        [[0.75, 0.25]]
    """
    p, q = _validate_distribution_pair(p, q)
    if times.ndim != 1 or not ((times >= 0) & (times <= 1)).all():
        raise InputError("times must be a vector of numbers from 0 to 1")
    t = times.to(p).reshape(-1, *[1] * p.ndim)
    angle = fisher_rao_distance(p, q)[..., None] / 2
    angle = angle.clamp(min=1e-100)  # For p = q, this gives the limit of the ratio of sines.
    return ((p.sqrt() * ((1 - t) * angle).sin() + q.sqrt() * (t * angle).sin()) / angle.sin()) ** 2


def _validate_distribution_pair(p: Tensor, q: Tensor) -> tuple[Tensor, Tensor]:
    """Check that `p` and `q` are distributions of one shape; return them normalised in float64."""
    if p.shape != q.shape:
        raise InputError(f"p and q differ in shape: {tuple(p.shape)}, {tuple(q.shape)}")
    return _validate_distribution(p), _validate_distribution(q)


def _validate_distribution(p: Tensor) -> Tensor:
    """Check that `p` is a distribution on its last axis; return it normalised in float64."""
    p = p.double()
    total = p.sum(-1, keepdim=True)
    if p.ndim == 0 or not ((p >= 0).all() and ((total - 1).abs() <= _SUM_TOLERANCE).all()):
        raise InputError("probabilities must not be negative, and must sum to 1 on the last axis")
    return p / total
