"""The sine experiment's protocol as one plain float64 loop, with no vmap and no scikit-learn."""

import numpy as np
import torch


def run_reference_experiment(weights, test_tasks, batches, settings):
    """Meta-train a ReLU network with one step on each of `batches`.

    Args:
        weights: The initial weight matrix and bias of each layer, in order.

    Returns:
        The (spectrum, relative error) on `test_tasks` before training, and the same after it.
    """
    weights = [w.detach().double().requires_grad_() for w in weights]

    def compute_loss(weights, x, y):
        for depth, (matrix, bias) in enumerate(zip(weights[::2], weights[1::2], strict=True)):
            x = (x.relu() if depth else x) @ matrix.T + bias
        return ((x - y) ** 2).mean()

    def adapt_weights(x, y):
        adapted = weights
        for _ in range(settings.inner_steps):
            gradients = torch.autograd.grad(compute_loss(adapted, x, y), adapted, create_graph=True)
            adapted = [w - settings.inner_rate * g for w, g in zip(adapted, gradients, strict=True)]
        return adapted

    def compute_query_loss(tasks):
        losses = [
            compute_loss(adapt_weights(*task[:2]), *task[2:]) for task in zip(*tasks, strict=True)
        ]
        return sum(losses) / len(losses)

    def measure_network():
        tasks = zip(test_tasks.support_x, test_tasks.support_y, strict=True)
        rows = np.array(
            [torch.cat([w.detach().flatten() for w in adapt_weights(*t)]).numpy() for t in tasks]
        )
        variances = np.linalg.svd(rows - rows.mean(0), compute_uv=False) ** 2
        sine_sum = sum(torch.sin(k * test_tasks.query_x) for k in range(1, settings.sines + 1))
        baseline_error = (
            (np.mean(settings.amplitude_range) * sine_sum - test_tasks.query_y) ** 2
        ).mean()
        return variances / variances.sum(), (compute_query_loss(test_tasks) / baseline_error).item()

    untrained_metrics = measure_network()
    optimizer = torch.optim.Adam(weights, lr=settings.meta_rate)
    for tasks in batches:
        gradients = torch.autograd.grad(compute_query_loss(tasks), weights)
        norm = sum((g**2).sum() for g in gradients).sqrt()
        for w, g in zip(weights, gradients, strict=True):
            w.grad = g * min(1, settings.max_gradient_norm / norm)
        optimizer.step()
    return untrained_metrics, measure_network()
