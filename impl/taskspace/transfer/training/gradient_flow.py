"""Integrate the gradient flow ẇ = −κ ∇L_τ(w), which is the limit of Eq. 12c for small steps.

An Euler step oscillates once it is longer than 2 / c, where c is the largest curvature of the loss,
and the oscillation would be measured as length. Each step here is a damped first-order
Runge–Kutta–Chebyshev step, which with s stages (gradients) is stable up to a size of about s² / c.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.utils import vector_to_parameters

from taskspace.errors import ConvergenceError
from taskspace.fisher.predictions import use_full_precision_eval
from taskspace.transfer.training.interpolations import TaskInterpolation

_DAMPING = 2.0
_CURVATURE_SAFETY_FACTOR = 1.3
_MAX_STAGES = 40
_MAX_HALVINGS = 30
_MAX_GRADIENTS_PER_STEP = 500
_MAX_RELAXATION_GRADIENTS = 2000
_RELAXATION_STEPS = 32
_INITIAL_POWER_ITERATIONS = 5
_FINITE_DIFFERENCE_STEP = 1e-2
_MAX_LOSS_INCREASE = 1e-4


def integrate_gradient_flow(
    model: nn.Module, interpolation: TaskInterpolation, kappa: float, times: Sequence[float]
) -> Iterator[None]:
    """Advance `model` in place from each τ in `times` to the next, and yield after each step.

    Raises:
        ConvergenceError: If the flow diverges, or needs too many gradient evaluations.
    """
    max_gradients = _MAX_GRADIENTS_PER_STEP * len(times)
    integrator = _ChebyshevIntegrator(model, interpolation, kappa, max_gradients)
    for start, end in pairwise(times):
        integrator.advance(start, end)
        yield


def relax_to_stationary_point(
    model: nn.Module, task: TaskInterpolation, kappa: float
) -> Iterator[float]:
    """Run the flow on a fixed task, and yield the completed fraction after each step.

    It stops early, without an error, if the flow diverges or its gradient budget is exhausted.
    """
    integrator = _ChebyshevIntegrator(model, task, kappa, _MAX_RELAXATION_GRADIENTS)
    with suppress(ConvergenceError):
        for start, end in pairwise(task.compute_step_times(_RELAXATION_STEPS)):
            integrator.advance(start, end)
            yield end


class _ChebyshevIntegrator:
    """Holds the flattened trainable weights, with the loss, gradient and curvature at them."""

    def __init__(
        self, model: nn.Module, interpolation: TaskInterpolation, kappa: float, max_gradients: int
    ) -> None:
        self._model, self._interpolation, self._kappa = model, interpolation, kappa
        self._remaining_gradients = max_gradients
        self._parameters = [weight for weight in model.parameters() if weight.requires_grad]
        self._weights = torch.cat([weight.detach().reshape(-1) for weight in self._parameters])
        random_vector = torch.randn(len(self._weights), dtype=torch.float64)
        self._top_eigenvector = random_vector.to(self._weights)
        example_count = len(interpolation.compute_masses(0))
        self._mixing_quantiles = torch.rand(example_count, dtype=torch.float64).numpy()
        self._loss, self._gradient = self._compute_loss_and_gradient(self._weights, 0.0)
        for _ in range(_INITIAL_POWER_ITERATIONS):
            self._curvature = self._estimate_curvature(self._weights, 0.0, self._gradient)
        vector_to_parameters(self._weights, self._parameters)

    def advance(self, start: float, end: float, halving_count: int = 0) -> None:
        """Take one step from τ = `start` to `end`, or two half steps if that one is unstable."""
        if halving_count > _MAX_HALVINGS or self._remaining_gradients < 0:
            raise ConvergenceError(
                f"the gradient flow diverged or stalled at τ = {start:.3g}; "
                "scale the inputs to about ±1, or lower kappa"
            )
        is_stable = self._try_step(start, end)
        vector_to_parameters(self._weights, self._parameters)
        if not is_stable:
            self.advance(start, (start + end) / 2, halving_count + 1)
            self.advance((start + end) / 2, end, halving_count + 1)

    def _try_step(self, start: float, end: float) -> bool:
        """Compute one step, accept it if it is stable, and return whether it was accepted.

        The comparisons are negated so that a NaN rejects the step.
        """
        step_size = self._kappa * (end - start)
        stiffness = _CURVATURE_SAFETY_FACTOR * step_size * self._curvature
        if not stiffness < _MAX_STAGES**2:
            return False
        stage_count = math.floor(math.sqrt(stiffness)) + 1

        # The time, as a fraction of the step, obeys the same recurrence as the weights.
        weights, weight_update = self._weights, torch.zeros_like(self._weights)
        fraction, fraction_update, gradient = 0.0, 0.0, self._gradient
        for stage, (momentum, rate) in enumerate(_iterate_stage_coefficients(stage_count)):
            if stage:
                tau = start + fraction * (end - start)
                _, gradient = self._compute_loss_and_gradient(weights, tau)
            weight_update = momentum * weight_update - rate * step_size * gradient
            fraction_update = momentum * fraction_update + rate
            weights, fraction = weights + weight_update, fraction + fraction_update

        # The task moves too, so a higher loss is compared with the old weights' loss at `end`.
        loss, gradient = self._compute_loss_and_gradient(weights, end)
        if not (
            loss <= self._loss
            or loss <= self._compute_loss(self._weights, end) + _MAX_LOSS_INCREASE
        ):
            return False
        curvature = self._estimate_curvature(weights, end, gradient)
        if not step_size * curvature <= stage_count**2:
            self._curvature = min(4 * stage_count**2 / step_size, curvature)
            return False
        self._weights, self._curvature = weights, curvature
        self._loss, self._gradient = loss, gradient
        return True

    def _estimate_curvature(self, weights: Tensor, tau: float, gradient: Tensor) -> float:
        """Estimate the Hessian's largest eigenvalue by one more step of power iteration.

        The Hessian-vector product is a finite difference from `gradient`, the one at `weights`.
        """
        offset = _FINITE_DIFFERENCE_STEP * self._top_eigenvector / self._top_eigenvector.norm()
        difference = self._compute_loss_and_gradient(weights + offset, tau)[1] - gradient
        if 0 < (norm := float(difference.norm())) < math.inf:
            self._top_eigenvector = difference
        return norm / _FINITE_DIFFERENCE_STEP

    def _compute_loss_and_gradient(self, weights: Tensor, tau: float) -> tuple[float, Tensor]:
        self._remaining_gradients -= 1
        total_loss, total_gradient = weights.new_zeros(()), torch.zeros_like(weights)
        with use_full_precision_eval(self._model):
            for loss in self._iterate_chunk_losses(weights, tau):
                gradients = torch.autograd.grad(loss, self._parameters, materialize_grads=True)
                total_loss += loss.detach()
                total_gradient += torch.cat([g.to_dense().reshape(-1) for g in gradients])
        return float(total_loss), total_gradient

    def _compute_loss(self, weights: Tensor, tau: float) -> float:
        with use_full_precision_eval(self._model), torch.no_grad():
            return float(sum(self._iterate_chunk_losses(weights, tau)))

    def _iterate_chunk_losses(self, weights: Tensor, tau: float) -> Iterator[Tensor]:
        """Load `weights` into the model, and yield each chunk's term of the cross-entropy L_τ."""
        vector_to_parameters(weights, self._parameters)
        task, quantiles = self._interpolation, self._mixing_quantiles
        weighted_labels = task.compute_masses(tau)[:, None] * task.compute_labels(tau, quantiles)
        label_chunks = weighted_labels.to(weights).split(task.chunk_size)
        logit_chunks = task.iterate_logits(self._model, [tau], quantiles)
        for (logits,), labels in zip(logit_chunks, label_chunks, strict=True):
            # Transposed, because a softmax over a short last axis is slow.
            yield -(labels.T * logits.T.log_softmax(0)).sum()


def _iterate_stage_coefficients(stage_count: int) -> Iterator[tuple[float, float]]:
    """Yield, for each stage, the coefficients of the previous update and of the gradient."""
    angle = math.acosh(1 + _DAMPING / stage_count**2)
    scale = math.sinh(angle) / (stage_count * math.tanh(stage_count * angle))
    yield 0.0, scale / math.cosh(angle)
    for j in range(2, stage_count + 1):
        # cosh(k · angle) is the Chebyshev polynomial of degree k at cosh(angle).
        before_previous, previous, current = (math.cosh(k * angle) for k in (j - 2, j - 1, j))
        yield before_previous / current, 2 * scale * previous / current
