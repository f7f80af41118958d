"""The Fisher metric as a quadratic form; the matrix itself is never built."""

from functools import partial

import torch
from torch import Tensor, nn

from taskspace.errors import InputError
from taskspace.fisher.logits import centred, validate_logit_pair
from taskspace.fisher.predictions import (
    PartialStateDict,
    cast_weights_to_model,
    compute_batch_logits,
    iterate_batches,
    use_full_precision_eval,
)
from taskspace.models.functional import disable_fused_kernels


def softmax_form(logits: Tensor, step: Tensor) -> Tensor:
    """Compute the squared Fisher length dzᵀ (diag(p) − ppᵀ) dz of a step dz of the logits.

    It equals the variance of dz under p = softmax(`logits`).

    Args:
        logits: The logits, with shape (..., classes).
        step: The change dz of the logits, with the same shape.

    Returns:
        A float64 tensor without the class axis.

    Raises:
        InputError: If the shapes differ, there are fewer than two classes, or a value is not
            finite.

    Example:
        >>> softmax_form(torch.zeros(2), torch.tensor([0.0, 1.0])).item()
        0.25
    """
    logits, step = validate_logit_pair(logits, step)
    log_p = logits.log_softmax(-1)
    return torch.sum(log_p.exp() * centred(step, log_p) ** 2, dim=-1)


def fisher_form(
    model: nn.Module, inputs: Tensor, step: PartialStateDict, *, batch_size: int = 1024
) -> Tensor:
    """Compute the squared Fisher length dwᵀ gₓ dw of a step dw of the weights, at each input x.

    gₓ = E_y[∇log p(y|x) ∇log p(y|x)ᵀ] at the model's weights, with y drawn from the model (Gao &
    Chaudhari, Eq. 3).

    Args:
        model: A module that maps `inputs` to logits of shape (inputs, classes). torch must be able
            to differentiate it twice.
        inputs: One input per row.
        step: The change dw of each named parameter. The other parameters are held constant.
        batch_size: The number of inputs per forward pass.

    Returns:
        A float64 vector with one value per input. Its mean is dwᵀ g dw.

    Raises:
        InputError: If `step` is empty, names a buffer or does not match the model's parameters, if
            the logits are not finite, or if `predict_logits` would reject `model` or `inputs`.

    Example:
        >>> model = nn.Linear(1, 2, bias=False)
        >>> _ = nn.init.zeros_(model.weight)
        >>> step = {"weight": torch.tensor([[0.0], [1.0]])}
        >>> fisher_form(model, torch.tensor([[1.0], [2.0]]), step).tolist()
        [0.25, 1.0]
    """
    tangent = cast_weights_to_model(model, step)
    parameters = dict(model.named_parameters(remove_duplicate=False))
    if not tangent or not tangent.keys() <= parameters.keys():
        raise InputError("step must name one or more of the model's parameters, and no buffers")
    weights = tuple(parameters[name].detach() for name in tangent)

    def compute_logits(x: Tensor, *values: Tensor) -> Tensor:
        return compute_batch_logits(model, dict(zip(tangent, values, strict=True)), x)

    # This jvp differentiates twice in reverse mode, which more layers support than forward mode.
    with use_full_precision_eval(model), disable_fused_kernels(model):
        batches = [
            torch.autograd.functional.jvp(
                partial(compute_logits, x), weights, tuple(tangent.values())
            )
            for x in iterate_batches(model, inputs, batch_size)
        ]
    return torch.cat([softmax_form(logits, logit_step) for logits, logit_step in batches])
