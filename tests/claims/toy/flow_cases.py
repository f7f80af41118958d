"""Strategies, weight paths and an oracle comparison, for the checks of the toy's gradient flow."""

import numpy as np
from hypothesis import strategies as st

from tests.claims.strategies import bounded_floats
from tests.claims.toy.task_pairs import INTERPOLATIONS

interpolations = st.sampled_from(INTERPOLATIONS)


def classifiers(limit):
    """Return a strategy for pairs (slope, bias) within ±`limit`."""
    return st.tuples(bounded_floats(limit), bounded_floats(limit))


def build_quadratic_path(start, end, midpoint_offset=(0, 0)):
    """Return the functions w(τ) and ẇ(τ) of a parabola from `start` to `end`.

    `midpoint_offset` is w(½) minus the midpoint of the straight line.
    """
    start, end, offset = np.array([start, end, midpoint_offset], dtype=float)
    coefficients = np.column_stack([start, end - start + 4 * offset, -4 * offset])
    return (
        lambda tau: coefficients @ np.array([tau**0, tau, tau**2]),
        lambda tau: coefficients @ np.array([0, 1, 2 * tau]),
    )


def compare_with_oracle(evidence, flow, reference_flow):
    """Assert that the three lengths of `flow` are those of `reference_flow`."""
    expected = reference_flow.compute_lengths()
    error = abs(flow.lengths - expected).max()
    evidence.at_most("A, B and TV against the oracle", error, 1e-6 * expected.max() + 1e-9)
