"""Measure how well a task can be decoded from the first k coordinates of its adapted parameters.

Those coordinates are the task's embedding. Each decoder is fitted on training tasks and evaluated
on test tasks.
"""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.linear_model import LinearRegression
from torch import Tensor

from taskspace.arrays import FloatArray
from taskspace.models.mlp import mlp

_HIDDEN_SIZES = 128, 128
_BATCH_SIZE = 256
_MAX_LEARNING_RATE = 0.01


def compute_regression_errors(
    training_embeddings: FloatArray,
    training_targets: FloatArray,
    test_embeddings: FloatArray,
    test_targets: FloatArray,
    sizes: Sequence[int],
) -> list[float]:
    """Predict the tasks' true parameters from their embeddings by linear least squares.

    Args:
        training_embeddings: The training tasks' coordinates, with shape (tasks, components).
        training_targets: Their true parameters, with shape (tasks, free parameters).
        test_embeddings: The test tasks' coordinates.
        test_targets: Their true parameters.
        sizes: The numbers of leading coordinates to use.

    Returns:
        For each size, the mean squared test error, divided by that of the mean training target.

    >>> z = np.random.default_rng(0).normal(size=(2, 20, 2))
    >>> np.round(compute_regression_errors(z[0], 3 * z[0], z[1], 3 * z[1], [0, 2]), 9).tolist()
    [1.0, 0.0]
    """

    def compute_error(size: int) -> float:
        predictions = training_targets.mean(0)
        if size:
            decoder = LinearRegression().fit(training_embeddings[:, :size], training_targets)
            predictions = decoder.predict(test_embeddings[:, :size])
        return float(((predictions - test_targets) ** 2).mean())

    return [compute_error(size) / compute_error(0) for size in sizes]


def compute_classification_errors(
    training_embeddings: FloatArray,
    training_points: tuple[Tensor, Tensor],
    test_embeddings: FloatArray,
    test_points: tuple[Tensor, Tensor],
    sizes: Sequence[int],
    *,
    steps: int,
    seed: int,
) -> list[float]:
    """Train an MLP to predict a point's label from its input and its task's embedding.

    All coordinates are divided by the same scale, so a component of little variance stays small.

    Args:
        training_embeddings: The training tasks' coordinates, with shape (tasks, components).
        training_points: Their inputs (tasks, points, features) and labels (tasks, points).
        test_embeddings: The test tasks' coordinates.
        test_points: Their inputs and labels.
        sizes: The numbers of leading coordinates to use.
        steps: The number of Adam steps for each size.
        seed: The seed of the MLP's initial weights and of its minibatches.

    Returns:
        For each size, the error rate on `test_points`.

    >>> z = np.array([[-1.0], [1.0]])  # The embedding determines the label.
    >>> points = torch.zeros(2, 1, 1), torch.tensor([[0], [1]])
    >>> compute_classification_errors(z, points, z, points, [0, 1], steps=10, seed=0)
    [0.5, 0.0]
    """
    (x, y), (test_x, test_y) = training_points, test_points
    scale = training_embeddings[:, 0].std()
    z = torch.tensor(training_embeddings / scale, dtype=x.dtype)
    test_z = torch.tensor(test_embeddings / scale, dtype=x.dtype)

    def compute_error(size: int) -> float:
        decoder = mlp([x.shape[2] + size, *_HIDDEN_SIZES, int(y.max()) + 1], seed=seed)
        adam = torch.optim.Adam(decoder.parameters(), fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(adam, _MAX_LEARNING_RATE, total_steps=steps)
        generator = torch.Generator().manual_seed(seed)
        for _ in range(steps):
            tasks, points = (torch.randint(n, [_BATCH_SIZE], generator=generator) for n in y.shape)
            adam.zero_grad()
            logits = decoder(torch.cat([x[tasks, points], z[tasks, :size]], dim=1))
            torch.nn.functional.cross_entropy(logits, y[tasks, points]).backward()
            adam.step()
            schedule.step()
        repeated_z = test_z[:, None, :size].expand(-1, test_x.shape[1], -1)
        predictions = decoder(torch.cat([test_x, repeated_z], dim=2)).argmax(2)
        return float((predictions != test_y).float().mean())

    return [compute_error(size) for size in sizes]


def find_plateau_index(errors: ArrayLike, *, remaining: float) -> int:
    """Find the first index at which a curve has completed nearly all of its decrease.

    Args:
        errors: The curve. Its decrease is its first value minus its minimum.
        remaining: The maximum fraction of that decrease that may remain at the index.

    >>> find_plateau_index([1.0, 0.6, 0.25, 0.22, 0.2], remaining=0.1)
    2
    """
    values = np.asarray(errors, dtype=float)
    excess = values - values.min()
    return int(np.argmax(excess <= remaining * excess[0]))
