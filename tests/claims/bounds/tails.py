"""The paper's exponents, and comparisons of exact or simulated tails with their bounds."""

import numpy as np
from scipy.stats import binomtest

from taskspace.bounds import FiniteDistribution


def compute_eq_15_exponent(bound, epsilon):
    return -2 * bound.checkpoints * ((epsilon - 2 * bound.complexity) / bound.loss_range) ** 2


def compute_eq_19_exponent(bound, epsilon, rate):
    k, m, r = bound.checkpoints, bound.loss_range, bound.complexity
    return -rate * k * epsilon + 2 * rate * k * r + k * (rate * m) ** 2 / 8


def compute_phi_distribution(family, sample_size):
    """Compute the exact distribution of the worst gap φ of `family`."""
    return FiniteDistribution(*family.enumerate_worst_gaps(sample_size))


def compute_max_tail_ratio(distribution, bound):
    """Return the maximum of exact tail / bound over the values whose bound is below 1, or None."""
    limits = np.array([bound.compute_tail(value) for value in distribution.values.tolist()])
    is_nontrivial = limits < 1 - 1e-9
    if not is_nontrivial.any():
        return None
    return (distribution.compute_tails() / limits)[is_nontrivial].max()


def assert_tail_within(evidence, distribution, bound, name="Tail as a share of a bound below 1"):
    """Assert that the tail of `distribution` is at most `bound`, and record the margin `name`."""
    if (ratio := compute_max_tail_ratio(distribution, bound)) is not None:
        evidence.at_most(name, ratio, 1)


def compute_confidence_interval(occurred):
    """Compute the 99.9% Clopper–Pearson interval of a probability, from one boolean per run."""
    return binomtest(int(occurred.sum()), occurred.size).proportion_ci(0.999)
