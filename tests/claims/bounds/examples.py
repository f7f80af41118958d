"""Small classes of predictors that several checks of the tail bounds use."""

import numpy as np

from taskspace.bounds import FiniteClass

FAIR_COIN = FiniteClass([[0, 1]], [0.5, 0.5])
"""One predictor whose loss is 0 or 1 with equal probability."""


def build_memorising_class(outcome_count):
    """Build a class on uniform outcomes in which predictor j is correct only on outcome j."""
    return FiniteClass(1 - np.eye(outcome_count), np.full(outcome_count, 1 / outcome_count))
