"""Optimal transport by an assignment solver, by quantiles, and in closed form."""

import mpmath as mp
import numpy as np
from scipy.optimize import linear_sum_assignment


def compute_squared_distances(x, y):
    return ((x[:, None] - y) ** 2).sum(-1)


def compute_minimum_cost(source_mass, target_mass, cost):
    """Compute the optimal transport cost for integer masses, as an assignment problem.

    Both sides are split into equally many unit atoms; some optimal plan is then a permutation.
    """
    source_mass, target_mass = np.asarray(source_mass), np.asarray(target_mass)
    rows = np.repeat(np.arange(len(source_mass)), source_mass * target_mass.sum())
    columns = np.repeat(np.arange(len(target_mass)), target_mass * source_mass.sum())
    atom_costs = np.asarray(cost)[np.ix_(rows, columns)]
    return atom_costs[linear_sum_assignment(atom_costs)].mean()


def compute_quantile_cost(x, x_mass, y, y_mass):
    """Compute W₂² in one dimension, by integrating the squared difference of the quantiles."""
    cdfs = []
    for points, mass in (np.ravel(x), x_mass), (np.ravel(y), y_mass):
        order = np.argsort(points)
        cdfs.append((points[order], np.cumsum(np.ravel(mass)[order])[:-1]))
    knots = np.unique([0, *cdfs[0][1], *cdfs[1][1], 1])
    x_quantiles, y_quantiles = (
        points[np.searchsorted(levels, knots[:-1], "right")] for points, levels in cdfs
    )
    return np.diff(knots) @ (x_quantiles - y_quantiles) ** 2


def compute_gaussian_covariance(sd_product, epsilon):
    """Compute the covariance c of the entropic plan between two one-dimensional Gaussians.

    The plan's density has a factor exp(2xy/ε), so c / (σ₀²σ₁² − c²) = 2/ε. `sd_product` is σ₀σ₁.
    """
    return np.hypot(sd_product, epsilon / 4) - epsilon / 4


def compute_off_diagonal_mass(epsilon):
    """Compute the off-diagonal mass q of the entropic plan from {0, 1} to a translate of it.

    The cross ratio of the plan's entries, (1 − q)² / q², is exp(2/ε).
    """
    return float(1 / (1 + mp.exp(1 / mp.mpf(epsilon))))


def compute_beta_probability(tau, low, high):
    """Compute the probability of [`low`, `high`] under Beta(τ, 1 − τ)."""
    return float(mp.betainc(tau, 1 - mp.mpf(tau), low, high, regularized=True))


def compute_mean_block_cost(n, block_size):
    """Compute the mean W₂² between two random subsets of `block_size` points of {1, …, n} / n.

    It is twice the mean variance of the order statistics of a sample drawn without replacement.
    """
    return (n + 1) * (n - block_size) / (3 * (block_size + 1) * n**2)
