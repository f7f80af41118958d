"""Two tasks between which every plan gives the same loss, so that Definition 2's minimum is known.

All of a task's samples share one input, and σ(x log 2) fits both tasks exactly. The model is
σ(weight · x^power): only a slope for `power` 1, and only a bias for 0. A `task_path` is a function
from τ to the interpolated task.
"""

from functools import partial

import numpy as np
import torch
from scipy.optimize import brentq
from scipy.special import expit

from taskspace.fisher import compute_step_lengths
from taskspace.transport import Cloud, displacement, encode_one_hot, mixture

SOURCE = Cloud([1] * 3, labels=encode_one_hot([0, 1, 1], [0, 1]))
TARGET = Cloud([2] * 5, labels=encode_one_hot([0, 1, 1, 1, 1], [0, 1]))
INDEPENDENT_PLAN = np.outer(SOURCE.mass, TARGET.mass)
MONOTONE_PLAN = np.array([[3, 2, 0, 0, 0], [0, 1, 3, 1, 0], [0, 0, 0, 2, 3]]) / 15
PLANS = INDEPENDENT_PLAN, MONOTONE_PLAN
MIXTURE_PATH = partial(mixture, SOURCE, TARGET)


def build_displacement_path(plan):
    return partial(displacement, SOURCE, TARGET, plan)


def measure_minimiser_length(task_path, *, power=1, step_count=100):
    """Measure B along the weight that minimises the loss at each τ."""
    tasks = map(task_path, np.linspace(0, 1, step_count + 1))
    weights = [brentq(_compute_gradient, 0, 2, (task, power), xtol=1e-15) for task in tasks]
    return _measure_length(task_path, weights, power=power)


def measure_descent_length(task_path, learning_rate, *, step_count=100):
    """Measure B along Eq. 10 with full batches, from the source's minimiser."""
    weights = [np.log(2)]
    for tau in (np.arange(step_count) + 0.5) / step_count:
        weights.append(weights[-1] - learning_rate * _compute_gradient(weights[-1], task_path(tau)))
    return _measure_length(task_path, weights)


def _compute_gradient(weight, task, power=1):
    """Compute the derivative in `weight` of the loss on `task`."""
    feature = task.points[:, 0] ** power
    return task.mass @ ((expit(weight * feature) - task.labels[:, 1]) * feature)


def _measure_length(task_path, weights, *, power=1):
    """Sum B over equal steps in τ, each evaluated on the inputs at its midpoint."""
    length, step_count = 0, len(weights) - 1
    for k in range(step_count):
        task = task_path((k + 0.5) / step_count)
        logits = (torch.tensor(task.points**power * [0, w]) for w in weights[k : k + 2])
        length += compute_step_lengths(*logits, mass=torch.tensor(task.mass)).b
    return length
