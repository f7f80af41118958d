"""Strategies, tolerances and the notes' clouds, shared by the checks of the transport claims."""

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.stats import norm

from taskspace.transport import Cloud
from tests.claims.strategies import bounded_floats

relative_epsilons = st.floats(-9, 4).map(lambda exponent: 10**exponent)
"""ε as a multiple of the scale of the costs."""

floats_with_ties = st.integers(-2, 2).map(float) | bounded_floats(10)
"""Coordinates or costs. The integers produce repeated points and tied plans."""


def integer_masses(size):
    return arrays(int, size, elements=st.integers(0, 3)).map(lambda m: m + (not m.any()))


@st.composite
def weighted_points(draw, mass_strategy, max_size):
    """Draw (points, mass) for a source and a target, each with at most `max_size` points."""
    dimension, scale = draw(st.integers(1, 5)), 10.0 ** draw(st.integers(-6, 6))
    sizes = [draw(st.integers(1, max_size)) for _ in range(2)]
    return [
        (
            scale * draw(arrays(float, (size, dimension), elements=floats_with_ties)),
            draw(mass_strategy(size)),
        )
        for size in sizes
    ]


def compute_cost_scale(source, target):
    """Compute the maximum squared norm of a point, plus a margin for squares that underflow."""
    return (np.vstack([source.points, target.points]) ** 2).sum(1).max() + 1e-288


def compute_cost_tolerance(source, target, *, entropic=False):
    """Compute the allowed error of a mean squared distance.

    An entropic plan may have a mass error of 1e-12 at each of 24 points, and a cost is at most 4
    times the cost scale.
    """
    return (1e-10 if entropic else 1e-12) * compute_cost_scale(source, target)


def build_gaussian_clouds(atom_count, shift, *, target_sd=1):
    """Represent N(0, 1) and N(`shift`, `target_sd`²) by quantiles, listed in opposite orders."""
    quantiles = norm.ppf((np.arange(atom_count) + 0.5) / atom_count)
    return Cloud(quantiles), Cloud(target_sd * quantiles[::-1] + shift)
