"""Hypothesis settings and strategies that several files of claim tests use."""

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st


def reduce_example_count(factor):
    """Return settings for a slow property that divide the profile's `max_examples` by `factor`."""
    return settings(max_examples=max(settings().max_examples // factor, 1))


def bounded_floats(limit):
    """Generate floats within ±`limit`, with zero and both endpoints drawn often."""
    return st.floats(-limit, limit) | st.sampled_from([0.0, -limit, limit]).map(float)


def mass_lists(size):
    """Generate `size` weights that span up to nine orders of magnitude; all but one may be zero."""
    mass = st.floats(1e-9, 1) | st.sampled_from([0.0, 1.0])
    return st.lists(mass, min_size=size, max_size=size).map(
        lambda masses: masses if any(masses) else [1.0, *masses[1:]]
    )


def probability_vectors(size):
    """Generate the weights of `mass_lists` as an array that sums to 1."""
    return mass_lists(size).map(lambda masses: np.divide(masses, np.sum(masses)))
