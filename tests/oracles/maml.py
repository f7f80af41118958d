"""Meta-learning by a loop over tasks on ordinary modules, with a finite-difference meta-gradient.

`rate` and `steps` are those of the inner loop. `factors` maps a parameter's name to its
Meta-Curvature matrices, whose Kronecker product is built as a dense matrix.
"""

import copy
from functools import reduce

import torch
from torch.nn.utils import parameters_to_vector, vector_to_parameters


def adapt_model(model, loss, x, y, rate, steps, factors=None):
    """Return a copy of `model` after `steps` SGD steps on the inputs `x` and the targets `y`."""
    model = copy.deepcopy(model)
    optimiser = torch.optim.SGD(model.parameters(), lr=rate)
    for _ in range(steps):
        optimiser.zero_grad()
        loss(model(x), y).backward()
        for name, p in model.named_parameters() if factors else []:
            p.grad = (reduce(torch.kron, factors[name]) @ p.grad.flatten()).view_as(p)
        optimiser.step()
    return model


def compute_meta_loss(model, loss, episodes, rate, steps, factors=None):
    """Compute the mean query loss after adaptation to each task in `episodes`."""
    losses = []
    for support_x, support_y, query_x, query_y in zip(*episodes, strict=True):
        adapted = adapt_model(model, loss, support_x, support_y, rate, steps, factors)
        losses.append(loss(adapted(query_x), query_y).item())
    return sum(losses) / len(losses)


def compute_directional_derivative(
    direction, model, loss, episodes, rate, steps, factors=None, step_size=1e-5
):
    """Differentiate the meta-loss along `direction`, a vector over the weights and then factors."""

    def compute_shifted_loss(shift):
        shifted_model, shifted_factors = copy.deepcopy((model, factors or {}))
        matrices = (matrix for group in shifted_factors.values() for matrix in group)
        tensors = [*shifted_model.parameters(), *matrices]
        vector_to_parameters(parameters_to_vector(tensors).detach() + shift * direction, tensors)
        return compute_meta_loss(shifted_model, loss, episodes, rate, steps, shifted_factors)

    return (compute_shifted_loss(step_size) - compute_shifted_loss(-step_size)) / (2 * step_size)


def compute_meta_gradient(model, loss, episodes, rate, steps):
    """Compute MAML's meta-gradient, with one central difference for each weight."""
    weights = parameters_to_vector(model.parameters()).detach()
    axes = torch.eye(len(weights), dtype=weights.dtype)
    return weights.new_tensor(
        [compute_directional_derivative(axis, model, loss, episodes, rate, steps) for axis in axes]
    )
