"""Hypothesis strategies for the checks of the tail bounds."""

from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from taskspace.bounds import ChernoffBound, FiniteClass
from tests.claims.strategies import probability_vectors


def unit_losses(shape):
    """Generate arrays of losses in [0, 1], with both endpoints drawn often."""
    return arrays(float, shape, elements=st.sampled_from([0.0, 1.0]) | st.floats(0, 1))


def count_vectors(outcome_count):
    """Generate a count from 0 to 1,000 for each outcome, with counts up to 3 drawn often."""
    return arrays(int, outcome_count, elements=st.integers(0, 3) | st.integers(0, 1000))


@st.composite
def finite_classes(draw, max_outcomes, max_predictors=5):
    """Generate a `FiniteClass`, and the range M of its losses."""
    shape = draw(st.integers(1, max_predictors)), draw(st.integers(2, max_outcomes))
    loss_range = 10.0 ** draw(st.integers(-2, 2))
    losses = draw(unit_losses(shape))
    return FiniteClass(loss_range * losses, draw(probability_vectors(shape[1]))), loss_range


@st.composite
def chernoff_problems(draw, checkpoint_counts):
    """Generate a bound without N, with K from the strategy `checkpoint_counts`, and an ε > 2R."""
    loss_range = 10 ** draw(st.floats(-3, 3))
    complexity = loss_range * draw(st.floats(0, 0.5))
    bound = ChernoffBound(
        checkpoints=draw(checkpoint_counts), loss_range=loss_range, complexity=complexity
    )
    return bound, 2 * complexity + loss_range * draw(st.floats(1e-4, 1))
