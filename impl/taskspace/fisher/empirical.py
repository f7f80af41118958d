"""The empirical Fisher, which uses the observed label where the metric averages over labels."""

import torch
from torch import Tensor

from taskspace.fisher.logits import centred, validate_class_indices, validate_logit_pair


def compute_empirical_form(logits: Tensor, step: Tensor, labels: Tensor) -> Tensor:
    """Compute ((e_y − p)·dz)², the squared derivative of the cross-entropy along a step dz.

    Eq. 21 of Gao & Chaudhari substitutes it for `softmax_form`, which is its mean over y ~ p.

    Args:
        logits: The logits of p, with shape (..., classes).
        step: The change dz of the logits, with the same shape.
        labels: The class index y of each row of `logits`.

    Returns:
        A float64 tensor with the shape of `labels`.

    Raises:
        InputError: If the shapes do not match, there are fewer than two classes, a value is not
            finite, or a label is not a class index.

    Example:
        >>> compute_empirical_form(torch.zeros(2), torch.tensor([0.0, 1.0]), torch.tensor(1)).item()
        0.25
    """
    logits, step = validate_logit_pair(logits, step)
    class_indices = validate_class_indices(labels, logits)
    derivatives = centred(step, logits.log_softmax(-1))
    return torch.gather(derivatives, -1, class_indices[..., None])[..., 0] ** 2
