"""Tail bounds on the generalisation gap, and the exact Rademacher complexities that they need.

The gap of a predictor is its true risk minus its empirical risk. Throughout, N is the sample size,
K the number of checkpoints, M the range of the loss and R the Rademacher complexity.
"""

from taskspace.bounds.along_path import (
    build_length_bound,
    build_variation_bound,
    compute_riemann_sum,
)
from taskspace.bounds.chernoff import ChernoffBound
from taskspace.bounds.cross_entropy import compute_max_cross_entropy
from taskspace.bounds.dependence import (
    build_shared_sample_bound,
    compute_adaptive_tail,
    compute_excess_gaps,
    compute_union_bound_gap,
)
from taskspace.bounds.distributions import FiniteDistribution, compute_distribution_of_mean
from taskspace.bounds.finite_class import FiniteClass
from taskspace.bounds.loss_ball import (
    compute_independent_error_rademacher,
    compute_loss_distances,
    select_loss_ball,
)
from taskspace.bounds.thresholds import NoisyThresholds

__all__ = [
    "ChernoffBound",
    "FiniteClass",
    "FiniteDistribution",
    "NoisyThresholds",
    "build_length_bound",
    "build_shared_sample_bound",
    "build_variation_bound",
    "compute_adaptive_tail",
    "compute_distribution_of_mean",
    "compute_excess_gaps",
    "compute_independent_error_rademacher",
    "compute_loss_distances",
    "compute_max_cross_entropy",
    "compute_riemann_sum",
    "compute_union_bound_gap",
    "select_loss_ball",
]
