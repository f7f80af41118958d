"""Task pairs that several claims use, and the lengths of their minimiser paths, cached."""

from functools import cache

import numpy as np
from hypothesis import strategies as st

from taskspace.toy import GaussianTask, minimiser_lengths
from tests.claims.strategies import bounded_floats
from tests.oracles import toy as oracle

INTERPOLATIONS = ["displacement", "mixture"]
LENGTH_NAMES = ["A", "B", "TV"]
A, B, TV = range(3)
UNEQUAL_VARIANCE_PAIR = GaussianTask((-1.5, 0.5), (1.2, 0.7)), GaussianTask((0, 3), (0.8, 1.5))
"""A pair with no symmetry."""


@st.composite
def tasks(draw, *, max_centre, max_separation, sd_range=(0.5, 2)):
    """Draw a task with classes up to `max_separation` standard deviations apart, in any order."""
    sds = draw(st.floats(*sd_range)), draw(st.floats(*sd_range))
    centre = draw(bounded_floats(max_centre))
    half_gap = draw(bounded_floats(max_separation / 2)) * np.mean(sds)
    return GaussianTask((centre - half_gap, centre + half_gap), sds)


def get_given_task(evidence, name="source"):
    """Return the task that the claim's spec gives under `name`."""
    return GaussianTask(**{key: tuple(pair) for key, pair in evidence.given[name].items()})


def get_notes_tasks(evidence):
    """Return the source and the target that the claim's spec gives."""
    return get_given_task(evidence), get_given_task(evidence, "target")


@cache
def compute_lengths(source, target, interpolation):
    """Compute the engine's lengths, as an array that `A`, `B` and `TV` index."""
    return np.array(minimiser_lengths(source, target, interpolation))


_compute_oracle_lengths = cache(oracle.compute_lengths)


def verify_lengths(evidence, source, target, interpolation):
    """Assert that the engine's lengths match the oracle's to seven digits, and return them."""
    lengths = compute_lengths(source, target, interpolation)
    error = abs(lengths / _compute_oracle_lengths(source, target, interpolation) - 1).max()
    evidence.at_most("Relative difference from an independent integration", error, 5e-8)
    return lengths


def compute_length_ratios(source, target):
    """Divide the mixture's lengths by those of displacement."""
    displacement, mixture = (compute_lengths(source, target, name) for name in INTERPOLATIONS)
    return mixture / displacement


def compute_shift_ratios(source, shift):
    """Apply `compute_length_ratios` to the translation of `source` by `shift`."""
    return compute_length_ratios(source, source.shift_means(shift))


def find_crossing_shift(evidence, source, length_index, low, high):
    """Interpolate the shift at which the mixture becomes shorter; it must be in (`low`, `high`)."""
    low_ratio, high_ratio = (compute_shift_ratios(source, s)[length_index] for s in (low, high))
    assert low_ratio > 1 > high_ratio
    verify_lengths(evidence, source, source.shift_means(low), "mixture")
    return low + (high - low) * (low_ratio - 1) / (low_ratio - high_ratio)
