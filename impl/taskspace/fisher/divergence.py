"""The Kullback–Leibler divergence between softmax predictions."""

import math

import torch
from torch import Tensor

from taskspace.fisher.logits import centred, move_class_axis_first, validate_logit_pair

_SERIES_THRESHOLD = 0.01
"""For |c| below this value, eᶜ − 1 − c is computed from its Taylor series."""
_SERIES_ORDER = 8


def compute_kl_divergence(logits: Tensor, other_logits: Tensor) -> Tensor:
    """Compute KL(p ‖ q) for p = softmax(`logits`) and q = softmax(`other_logits`).

    With c the change of the logits minus its mean under p, KL = log(1 + Σ p (eᶜ − 1 − c)). No term
    is negative, so the result keeps its relative accuracy for tiny steps and saturated logits.
    The usual Σ p (log p − log q) does not.

    Args:
        logits: The logits of p, with shape (..., classes).
        other_logits: The logits of q, with the same shape.

    Returns:
        The divergences in nats, as a float64 tensor without the class axis.

    Raises:
        InputError: If the shapes differ, there are fewer than two classes, or a logit is not
            finite.

    Example:
        >>> kl = compute_kl_divergence(torch.zeros(2), torch.tensor([0.0, 2e-9]))
        >>> round(kl.item() * 1e19, 5)
        5.0
    """
    logits, other_logits = validate_logit_pair(logits, other_logits)
    logits, other_logits = move_class_axis_first(logits), move_class_axis_first(other_logits)
    log_p = logits.log_softmax(0)
    change = centred(other_logits - logits, log_p, 0)
    change = change + centred(_compute_subtraction_error(other_logits, logits), log_p, 0)
    p, top_class = log_p.exp(), log_p.max(0, keepdim=True).indices
    # log(p eᶜ) is derived from `other_logits`, because log p + c cancels for a masked class.
    log_tilted = (
        other_logits - other_logits.gather(0, top_class) + (log_p + change).gather(0, top_class)
    )

    small_change = change.clamp(-_SERIES_THRESHOLD, _SERIES_THRESHOLD)
    series = torch.zeros_like(change)
    for k in range(_SERIES_ORDER, 1, -1):
        series = (series + 1 / math.factorial(k)) * small_change
    remainder = torch.where(
        change.abs() < _SERIES_THRESHOLD,
        series * small_change,
        change.clamp(max=1).expm1() - change,
    )
    large_terms = log_tilted.clamp(max=2).exp() - p * (1 + change)
    terms = torch.where(change > 1, large_terms, p * remainder)

    # Above one nat there is no cancellation, and the log-sum-exp form cannot overflow.
    direct_kl = log_tilted.logsumexp(0)
    return torch.where(direct_kl > 1, direct_kl, terms.sum(0).clamp(min=0).log1p())


def _compute_subtraction_error(a: Tensor, b: Tensor) -> Tensor:
    """Return the exact a − b minus the floating-point a − b, by Knuth's two-sum.

    The error matters when the common shift of the logits is much larger than their relative change.
    """
    difference = a - b
    rounded_b = a - difference
    return ((a - (difference + rounded_b)) + (rounded_b - b)).detach()
