"""Transfer between two-Gaussian tasks with logistic regression, solved by quadrature."""

from taskspace.toy.minimiser import (
    ToyLengths,
    compute_minimiser,
    compute_minimiser_speeds,
    minimiser_lengths,
)
from taskspace.toy.tasks import GaussianTask, Interpolation

__all__ = [
    "GaussianTask",
    "Interpolation",
    "ToyLengths",
    "compute_minimiser",
    "compute_minimiser_speeds",
    "minimiser_lengths",
]
