"""Scores and the dense Fisher matrix, for models small enough that these fit in memory."""

from functools import partial

import torch
from torch import Tensor, nn

from taskspace.fisher.predictions import (
    compute_batch_logits,
    iterate_batches,
    predict_logits,
    use_full_precision_eval,
)
from taskspace.models.functional import disable_fused_kernels


def compute_scores(model: nn.Module, inputs: Tensor) -> Tensor:
    """Compute the score ∇ log p(y|x) of every input x and class y, at the model's weights.

    Args:
        model: A module that maps `inputs` to logits of shape (inputs, classes).
        inputs: One input per row.

    Returns:
        A float64 tensor of shape (inputs, classes, weights). The weights are flattened in the
        order of `model.parameters()`.

    Raises:
        InputError: If `inputs` is empty, or `model` has no parameters, is in half precision or
            does not return logits.

    Example:
        >>> model = nn.Linear(1, 2, bias=False)
        >>> _ = nn.init.zeros_(model.weight)
        >>> compute_scores(model, torch.ones(1, 1)).tolist()
        [[[0.5, -0.5], [-0.5, 0.5]]]
    """
    weights = {name: parameter.detach() for name, parameter in model.named_parameters()}

    def compute_log_probabilities(x: Tensor, *values: Tensor) -> Tensor:
        logits = compute_batch_logits(model, dict(zip(weights, values, strict=True)), x)
        return logits[0].double().log_softmax(-1)

    # cuDNN's recurrent kernel has no derivative at all in evaluation mode.
    with use_full_precision_eval(model), disable_fused_kernels(model):
        jacobians = [
            torch.autograd.functional.jacobian(
                partial(compute_log_probabilities, x), tuple(weights.values())
            )
            for x in iterate_batches(model, inputs, 1)
        ]
    scores = [
        torch.cat([block.reshape(len(block), -1) for block in jacobian], 1)
        for jacobian in jacobians
    ]
    return torch.stack(scores).double()


def fisher_matrix(model: nn.Module, inputs: Tensor) -> Tensor:
    """Compute the dense Fisher information matrix at the model's weights.

    It is g = Eₓ E_y[∇log p(y|x) ∇log p(y|x)ᵀ], with y drawn from the model (Gao & Chaudhari,
    Eq. 3). `fisher_form` evaluates its quadratic form without building the matrix.

    Args:
        model: A module that maps `inputs` to logits of shape (inputs, classes).
        inputs: The inputs x to average over, one per row.

    Returns:
        A float64 matrix of shape (weights, weights), in the order of `model.parameters()`.

    Raises:
        InputError: If `inputs` is empty, or `model` has no parameters, is in half precision or
            does not return logits.

    Example:
        >>> model = nn.Linear(1, 2, bias=False)
        >>> _ = nn.init.zeros_(model.weight)
        >>> fisher_matrix(model, torch.ones(1, 1)).tolist()
        [[0.25, -0.25], [-0.25, 0.25]]
    """
    scores, p = compute_scores(model, inputs), predict_logits(model, inputs).double().softmax(-1)
    return torch.einsum("xy,xyi,xyj->ij", p / len(p), scores, scores)
