"""Exact enumeration over finitely many outcomes: its size limit, input checks and samples."""

import math
from itertools import combinations

import numpy as np
from scipy.special import gammaln, xlogy

from taskspace.arrays import FloatArray
from taskspace.errors import InputError

MAX_TERMS = 2_000_000
"""The maximum number of terms in an exact enumeration."""


def check_term_count(term_count: int, description: str) -> None:
    """Raise `InputError` if `term_count` exceeds `MAX_TERMS`; `description` names the terms."""
    if term_count > MAX_TERMS:
        raise InputError(f"enumerating {description} needs more than {MAX_TERMS:,} terms")


def check_probabilities(probabilities: FloatArray) -> None:
    """Raise `InputError` unless `probabilities` are non-negative and sum to 1."""
    if not ((probabilities >= 0).all() and abs(probabilities.sum() - 1) < 1e-9):
        raise InputError("probabilities must not be negative, and must sum to 1")


def enumerate_multinomial(
    sample_size: int, probabilities: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return every vector of outcome counts that sums to `sample_size`, and its probability."""
    if sample_size < 1:
        raise InputError(f"the sample size must be 1 or more, not {sample_size}")
    outcome_count = len(probabilities)
    # Stars and bars: each vector of counts corresponds to one choice of separator positions.
    position_count, separator_count = sample_size + outcome_count - 1, outcome_count - 1
    term_count = math.comb(position_count, separator_count) * outcome_count
    check_term_count(term_count, f"the samples of size {sample_size}")
    separators = np.array(list(combinations(range(position_count), separator_count)), dtype=float)
    counts = np.diff(separators, prepend=-1, append=position_count) - 1
    log_factors = xlogy(counts, probabilities) - gammaln(counts + 1)
    return counts, np.exp(gammaln(sample_size + 1) + log_factors.sum(-1))
