"""A plain ReLU network on a batch of tasks, with an explicit second derivative.

`weights` alternates matrices of shape (tasks, out, in) and biases of shape (tasks, out). The inputs
`x` have shape (tasks, points, in).
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from taskspace.models.hooks import has_custom_call, has_global_hooks


def is_relu_stack(model: nn.Module) -> bool:
    """Check that `model` is Linear, ReLU, …, Linear, with no custom call, frozen or tied weight."""
    if type(model) is not nn.Sequential:
        return False
    depth = (len(model) + 1) // 2
    expected_names = [f"{2 * k}.{suffix}" for k in range(depth) for suffix in ("weight", "bias")]
    return (
        [type(layer) for layer in model] == ([nn.Linear, nn.ReLU] * depth)[:-1]
        and [name for name, p in model.named_parameters() if p.requires_grad] == expected_names
        and not (has_global_hooks() or any(map(has_custom_call, model.modules())))
    )


def compute_activations(weights: Sequence[Tensor], x: Tensor) -> list[Tensor]:
    """Return the input of each linear layer, followed by the network's output."""
    activations = [x]
    for k in range(0, len(weights), 2):
        x = torch.baddbmm(weights[k + 1][:, None], x, weights[k].mT)
        activations.append(x.relu_() if k + 2 < len(weights) else x)
    return activations


def compute_gradients(
    weights: Sequence[Tensor], x: Tensor, compute_losses: Callable[[Tensor], Tensor]
) -> tuple[Tensor, ...]:
    """Compute each task's gradient of `compute_losses(output)` with respect to `weights`.

    The result can be differentiated once with respect to `weights`.
    """
    apply: Callable[..., tuple[Tensor, ...]] = _Backpropagation.apply
    return apply(compute_losses, x, *weights)


class _Backpropagation(torch.autograd.Function):
    """The loss gradient. Its backward pass is a Hessian-vector product (Pearlmutter, 1994)."""

    @staticmethod
    def forward(
        ctx: Any, compute_losses: Callable[[Tensor], Tensor], x: Tensor, *weights: Tensor
    ) -> tuple[Tensor, ...]:
        *inputs, output = compute_activations(weights, x)
        with torch.enable_grad():
            total = compute_losses(output.requires_grad_()).sum()
            (output_gradient,) = torch.autograd.grad(total, output, create_graph=True)
        deltas = [output_gradient.detach()]  # The loss gradients in the linear layers' outputs.
        for k in range(len(inputs) - 1, 0, -1):
            deltas.insert(0, _mask_inactive_units(deltas[0] @ weights[2 * k], inputs[k]))
        ctx.save_for_backward(*weights[::2])
        ctx.intermediates = inputs, deltas, output, output_gradient
        return tuple(
            gradient
            for delta, layer_input in zip(deltas, inputs, strict=True)
            for gradient in (delta.mT @ layer_input, delta.sum(1))
        )

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *direction: Tensor) -> tuple[Tensor | None, ...]:
        """Multiply the Hessian by `direction`. A tangent is a derivative along `direction`."""
        matrices, (inputs, deltas, output, output_gradient) = ctx.saved_tensors, ctx.intermediates
        input_tangents: dict[int, Tensor] = {}
        for k, layer_input in enumerate(inputs):
            tangent = torch.baddbmm(direction[2 * k + 1][:, None], layer_input, direction[2 * k].mT)
            if k:
                tangent.baddbmm_(input_tangents[k], matrices[k].mT)
            if k + 1 < len(inputs):
                input_tangents[k + 1] = _mask_inactive_units(tangent, inputs[k + 1])
        # From here on, `tangent` is that of `deltas[k]`.
        (tangent,) = torch.autograd.grad(output_gradient, output, tangent, retain_graph=True)
        product: list[Tensor] = []
        for k in reversed(range(len(inputs))):
            product[:0] = tangent.mT @ inputs[k], tangent.sum(1)
            if k:
                product[0].baddbmm_(deltas[k].mT, input_tangents.pop(k))
                tangent = (tangent @ matrices[k]).baddbmm_(deltas[k], direction[2 * k])
                tangent = _mask_inactive_units(tangent, inputs[k])
        return None, None, *product


def _mask_inactive_units(values: Tensor, activations: Tensor) -> Tensor:
    """Set `values` to zero, in place, where the ReLU's `activations` are zero."""
    torch.ops.aten.threshold_backward.grad_input(values, activations, 0, grad_input=values)
    return values
