"""The range M of the cross-entropy when the logits are bounded."""

import math

import numpy as np

from taskspace.errors import InputError


def compute_max_cross_entropy(class_count: int, logit_limit: float) -> float:
    """Compute the maximum cross-entropy of C logits within ±B, for hard or soft labels.

    Args:
        class_count: The number of classes C.
        logit_limit: The bound B on the absolute value of each logit.

    Returns:
        ln(1 + (C − 1) exp(2B)).

    Raises:
        InputError: If `class_count` is below 2, or `logit_limit` is not finite and non-negative.

    Example:
        >>> round(compute_max_cross_entropy(10, 0), 4)
        2.3026
    """
    if class_count < 2:
        raise InputError(f"class_count must be 2 or more, not {class_count}")
    if not 0 <= logit_limit < math.inf:
        raise InputError(f"logit_limit must be finite and 0 or more, not {logit_limit}")
    return float(np.logaddexp(0, math.log(class_count - 1) + 2 * logit_limit))
