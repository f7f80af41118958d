"""Evaluate one module on a batch of tasks, each with its own weights.

The first axis of every tensor in this module is the task axis.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from taskspace.errors import InputError
from taskspace.meta import relu_stack
from taskspace.meta.isolation import isolate_state
from taskspace.meta.side_effects import SideEffects, detect_side_effects
from taskspace.meta.validation import OperationValidator, validate_second_derivative
from taskspace.models.functional import call_with_weights, disable_fused_kernels

Loss = Callable[[Any, Tensor], Tensor]
"""Maps the model's output and the targets of one task to that task's mean loss."""

WeightSequence = Sequence[Tensor]
"""One tensor for each of the model's parameters that require a gradient, in the model's order."""

_CONVOLUTIONS = nn.Conv1d, nn.Conv2d, nn.Conv3d
# TorchScript hides its fused normalisations from `disable_fused_kernels`.
_SEQUENTIAL_LAYERS = nn.RNNBase, torch.jit.ScriptModule


class BatchedModel:
    """Computes a model's outputs, losses and gradients for a batch of tasks.

    A plain ReLU network with the squared error or the cross-entropy uses batched matrix products,
    and any other model uses `vmap`. A sequential loop over the tasks replaces `vmap` if it cannot
    run the model or computes a wrong gradient, if the model has side effects, and for convolutions
    on a CPU, which `vmap` slows down.

    Args:
        model: The module to evaluate. It is a copy of `original`.
        loss: The loss of one task.
        original: The caller's module. The forward pass of `model` must not use its parameters.
    """

    def __init__(self, model: nn.Module, loss: Loss, *, original: nn.Module) -> None:
        self._model, self.loss = model, loss
        self._has_vmap_failed = self._is_forward_validated = self._is_backward_validated = False
        self.side_effects = SideEffects()
        self._side_effects_by_mode: dict[tuple[bool, ...], SideEffects] = {}
        self._stale_names = {
            id(parameter): name
            for module in (original, model)
            for name, parameter in module.named_parameters()
            if parameter.requires_grad
        }
        # Once glibc has freed one large block, it retains freed memory for the next step. Until
        # then each step requests it from the kernel, in a quarter of a small network's run time.
        torch.empty(30 * 2**20, dtype=torch.uint8)

    @property
    def requires_sequential_loop(self) -> bool:
        """Whether the tasks must be evaluated one after another, without `vmap`."""
        is_on_cpu = next(self._model.parameters()).is_cpu
        layer_types = (*_SEQUENTIAL_LAYERS, *_CONVOLUTIONS) if is_on_cpu else _SEQUENTIAL_LAYERS
        if self._has_vmap_failed or any(self.side_effects):
            return True
        return any(
            isinstance(layer, layer_types) or getattr(layer, "padding_idx", None) is not None
            for layer in self._model.modules()
        )

    def update_side_effects(self, get_inputs: Callable[[], Tensor]) -> None:
        """Set `side_effects` for the layers' training modes, with a forward pass for new modes."""
        modes = tuple(layer.training for layer in self._model.modules())
        if modes not in self._side_effects_by_mode:
            self._side_effects_by_mode[modes] = detect_side_effects(self._model, get_inputs())
        self.side_effects = self._side_effects_by_mode[modes]

    def isolate_task(self) -> AbstractContextManager[None]:
        """Return a context for all passes of one task, which discards the state that they write."""
        if not any(self.side_effects):
            return nullcontext()
        return isolate_state(self._model, copy_frozen=self.side_effects.writes_state)

    def copy_if_writable(self, weights: WeightSequence) -> WeightSequence:
        """Copy `weights` if the model has side effects: the methods below may overwrite them."""
        return [weight.clone() for weight in weights] if any(self.side_effects) else weights

    def compute_outputs(self, weights: WeightSequence, x: Tensor) -> Tensor:
        """Compute each task's output on `x`. The model must return a single tensor."""
        if self._can_use_relu_stack(x):
            return relu_stack.compute_activations(weights, x)[-1]
        return self._run_with_fallback(
            lambda: _vmap(partial(self._compute_task_output, is_vectorised=True))(list(weights), x),
            lambda: torch.stack(
                [
                    self._compute_task_output(task_weights, inputs)
                    for inputs, *task_weights in zip(x, *weights, strict=True)
                ]
            ),
        )

    def compute_losses(self, weights: WeightSequence, x: Tensor, y: Tensor) -> Tensor:
        """Compute each task's loss on the inputs `x` and the targets `y`."""
        if self._can_use_relu_stack(x, y):
            return self._apply_loss(relu_stack.compute_activations(weights, x)[-1], y)
        compute_loss = partial(self._compute_task_loss, is_vectorised=True)
        return self._run_with_fallback(
            lambda: _vmap(compute_loss)(list(weights), x, y),
            lambda: self._compute_losses_sequentially(weights, x, y),
        )

    def compute_gradients(
        self, weights: WeightSequence, x: Tensor, y: Tensor, *, are_weights_shared: bool
    ) -> WeightSequence:
        """Compute the gradient of each task's loss. Outside `no_grad` it is differentiable.

        If `are_weights_shared` is true, `weights` has no task axis, and all tasks use it.
        """
        is_grad_enabled = torch.is_grad_enabled()

        def expand_weights() -> WeightSequence:
            return [w.expand(len(x), *w.shape) for w in weights] if are_weights_shared else weights

        def compute_vectorised() -> Any:
            compute_gradient = torch.func.grad(partial(self._compute_task_loss, is_vectorised=True))
            in_dims = None if are_weights_shared else 0, 0, 0
            return _vmap(compute_gradient, in_dims)(weights, x, y)

        def compute_sequentially() -> WeightSequence:
            with torch.enable_grad():
                variables = expand_weights()
                if not is_grad_enabled:
                    variables = [weight.detach().requires_grad_() for weight in variables]
                total = self._compute_losses_sequentially(variables, x, y).sum()
                return torch.autograd.grad(
                    total, variables, create_graph=is_grad_enabled, materialize_grads=True
                )

        with torch.inference_mode(False), torch.set_grad_enabled(is_grad_enabled):
            x, y, *weights = (t.clone() if t.is_inference() else t for t in (x, y, *weights))
            if self._can_use_relu_stack(x, y):
                apply_loss = partial(self._apply_loss, y=y)
                return relu_stack.compute_gradients(expand_weights(), x, apply_loss)
            gradients: WeightSequence = self._run_with_fallback(
                compute_vectorised, compute_sequentially
            )
        if is_grad_enabled and not self._is_backward_validated:
            validate_second_derivative(self._model, gradients)
            self._is_backward_validated = True
        return gradients

    def _can_use_relu_stack(self, x: Tensor, *targets: Tensor) -> bool:
        return (
            self.loss in (functional.mse_loss, functional.cross_entropy)
            and x.ndim == 3
            and not torch.is_autocast_enabled(x.device.type)
            and not any(tensor.requires_grad for tensor in (x, *targets))
            and relu_stack.is_relu_stack(self._model)
        )

    def _apply_loss(self, outputs: Tensor, y: Tensor) -> Tensor:
        """Compute each task's loss from its `outputs`."""
        if self.loss is functional.mse_loss and outputs.shape == y.shape:  # Avoids vmap's overhead.
            return functional.mse_loss(outputs, y, reduction="none").mean((1, 2))
        losses: Tensor = _vmap(self.loss)(outputs, y)
        return losses

    def _compute_task_output(
        self, weights: WeightSequence, x: Tensor, *, is_vectorised: bool = False
    ) -> Any:
        """Run the model on one task. Neither `weights` nor `x` has a task axis."""
        names = [name for name, p in self._model.named_parameters() if p.requires_grad]
        copies = self.copy_if_writable(weights)  # Autograd forbids a write to a view of `weights`.
        named_weights = dict(zip(names, copies, strict=True))
        validator = (
            nullcontext()
            if self._is_forward_validated
            else OperationValidator(named_weights, self._stale_names, is_vectorised=is_vectorised)
        )
        with disable_fused_kernels(self._model), validator:
            # `x` is cloned because a layer may modify its input in place.
            output = call_with_weights(self._model, named_weights, x.clone())
        if copies is not weights:  # Preserve what a constraint such as max-norm has written.
            for weight, written in zip(weights, copies, strict=True):
                weight.data.copy_(written.detach())
        self._is_forward_validated = True
        return output

    def _compute_task_loss(
        self, weights: WeightSequence, x: Tensor, y: Tensor, *, is_vectorised: bool = False
    ) -> Tensor:
        loss = self.loss(self._compute_task_output(weights, x, is_vectorised=is_vectorised), y)
        if loss.ndim:
            raise InputError(
                f"loss must return a scalar for each task, not the shape {tuple(loss.shape)}"
            )
        return loss

    def _compute_losses_sequentially(self, weights: WeightSequence, x: Tensor, y: Tensor) -> Tensor:
        return torch.stack(
            [
                self._compute_task_loss(task_weights, inputs, targets)
                for inputs, targets, *task_weights in zip(x, y, *weights, strict=True)
            ]
        )

    def _run_with_fallback[Result](
        self, run_vectorised: Callable[[], Result], run_sequentially: Callable[[], Result]
    ) -> Result:
        """Try `run_vectorised`. If only `run_sequentially` succeeds, use the loop from now on."""
        should_try_vmap = not self.requires_sequential_loop
        if should_try_vmap:
            try:
                return run_vectorised()
            except torch.OutOfMemoryError:
                raise  # A fallback would make the rounding depend on the GPU's other processes.
            except RuntimeError:
                pass  # If `vmap` is not the cause, the loop raises the error again.
        result = run_sequentially()
        self._has_vmap_failed |= should_try_vmap
        return result


def _vmap(function: Callable[..., Any], in_dims: Any = 0) -> Callable[..., Any]:
    """Apply `torch.vmap`, with independent random numbers for each task."""
    return torch.vmap(function, in_dims, randomness="different")
