from dataclasses import asdict

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.optimize import brentq

from paperaudit import digits
from paperaudit.faults import Fault, planting
from taskspace.analysis.conventions import (
    compute_correlations,
    enclose_correlations,
    list_conventions,
)
from tests.claims.printed_figures.matrices import (
    COMPARISONS,
    format_matrix_name,
    get_reported_r,
    load_comparison,
)
from tests.claims.strategies import bounded_floats, reduce_example_count
from tests.oracles.mantel import compute_statistic

pytestmark = pytest.mark.claim("mantel-conventions")

CONVENTIONS = list_conventions()
NO_LOG = "no logarithm"
# The notes do not say what their logarithm does with the zeros on the diagonal.
TRANSFORMS = {
    NO_LOG: lambda b: b,
    "log b, diagonal left at 0": lambda b: np.log(np.where(b > 0, b, 1)),
    "log(1 + b)": np.log1p,
    "log b, diagonal set to the least entry": lambda b: np.log(np.maximum(b, b[b > 0].min())),
}


def get_reported_values(evidence):
    """Return the paper's five r, and half a unit of their last digits, as column vectors."""
    printed = [get_reported_r(evidence, name) for name in COMPARISONS]
    return np.array([[float(r), digits.compute_half_unit(r)] for r in printed]).T[..., None]


def compute_errors(evidence, transform):
    """Compute the absolute error from the paper's r, with shape (comparisons, conventions)."""
    pairs = (load_comparison(evidence, name).matrices for name in COMPARISONS)
    values = [compute_correlations(a, transform(b), CONVENTIONS) for a, b in pairs]
    return abs(values - get_reported_values(evidence)[0])


def enclose_within_rounding(comparison, transform):
    """Bound r under each convention. `transform` is increasing, so the interval ends bound it."""
    (a, b), (a_radius, b_radius) = comparison.matrices, comparison.upper_radius
    centre = transform(b)
    radius = np.maximum(transform(b + b_radius) - centre, centre - transform(b - b_radius))
    return enclose_correlations(a, centre, a_radius, radius, CONVENTIONS)


def test_no_convention_comes_close_to_all_five(evidence):
    """Every convention on the matrices as printed, with no logarithm and with three versions of
    it. A convention's error is the maximum of its five; explicit loops recompute the best one."""
    targets, min_errors, rows = get_reported_values(evidence)[0].ravel(), {}, []
    pairs = [load_comparison(evidence, name).matrices for name in COMPARISONS]
    for name, transform in TRANSFORMS.items():
        max_errors = compute_errors(evidence, transform).max(axis=0)
        min_errors[name], best = max_errors.min(), asdict(CONVENTIONS[max_errors.argmin()])
        expected = [compute_statistic(a, transform(b), **best) for a, b in pairs]
        assert min_errors[name] == pytest.approx(abs(expected - targets).max())
        rows.append([name, *best.values(), f"{min_errors[name]:.4f}"])
    evidence.printed("least_miss", min(min_errors.values()))
    evidence.printed("least_miss_without_log", min_errors[NO_LOG])
    columns = ["Fine-tuning matrix", "Means", "σ", "Sum", "Divisor", "Freedom lost", "Miss"]
    evidence.table("The convention that comes closest.", columns, rows)


def test_the_count_needs_five_divisors(evidence):
    """The conventions are counted, with and without the logarithm. Each of the five divisors
    differs from each other one for some sum."""
    divisors = {c.divisor for c in CONVENTIONS}
    pair = load_comparison(evidence, COMPARISONS[0]).matrices
    values = {
        tuple(compute_correlations(*pair, [c for c in CONVENTIONS if c.divisor == d]))
        for d in divisors
    }
    evidence.printed("conventions", 2 * len(set(CONVENTIONS)))
    evidence.printed("divisors", len(values))


def test_rounding_brings_no_convention_close_to_all_five(evidence):
    """For each convention, bounds on $r$ over all matrices that round to the printed ones. At
    least one of the five reported values is always more than 0.05 outside its bounds."""
    targets, half_units = get_reported_values(evidence)
    for name, transform in TRANSFORMS.items():
        comparisons = (load_comparison(evidence, name) for name in COMPARISONS)
        low, high = np.swapaxes([enclose_within_rounding(c, transform) for c in comparisons], 0, 1)
        min_error = (np.maximum(low - targets, targets - high) - half_units).max(axis=0).min()
        evidence.value(f"least miss that rounding could leave, {name}", min_error)
        assert min_error > 0.05


@pytest.mark.auxiliary
def test_each_value_alone_is_attained_by_some_convention(evidence):
    """With no logarithm, each reported value is reached under some convention by matrices that we
    construct within the rounding, on a segment between two of 12 random corners of it."""
    rng, rows = np.random.default_rng(0), []
    matches = compute_errors(evidence, TRANSFORMS[NO_LOG]) <= get_reported_values(evidence)[1]
    for name, is_match in zip(COMPARISONS, matches, strict=True):
        comparison, target = load_comparison(evidence, name), float(get_reported_r(evidence, name))
        corners = rng.choice([-0.999, 0.999], size=(12, *comparison.matrices.shape))
        values = np.array(
            [compute_correlations(*comparison.perturb_entries(c), CONVENTIONS) for c in corners]
        )
        (bracketing,) = np.nonzero((values.min(axis=0) < target) & (target < values.max(axis=0)))
        assert len(bracketing) > 0, name

        index = bracketing[0]
        ends = [comparison.perturb_entries(corners[k]) for k in values[:, index].argsort()[[0, -1]]]
        witness = find_on_segment(*ends, CONVENTIONS[index], target)
        assert comparison.is_rounding_of(witness)
        assert compute_statistic(*witness, **asdict(CONVENTIONS[index])) == pytest.approx(target)
        counts = is_match.sum(), len(bracketing)
        rows.append([format_matrix_name(name), get_reported_r(evidence, name), *counts])
    columns = ["Comparison", "Paper's r", "As printed", "Within rounding, at least"]
    caption = f"How many of the {len(CONVENTIONS)} conventions with no logarithm give each value."
    evidence.table(caption, columns, rows)


def find_on_segment(start, end, convention, target):
    """Find the pair of matrices on the segment from `start` to `end` whose r is `target`."""

    def compute_error(fraction):
        return compute_correlations(*start + fraction * (end - start), [convention])[0] - target

    return start + brentq(compute_error, 0, 1) * (end - start)


@st.composite
def matrix_pairs(draw):
    """Two matrices of 3 to 6 tasks, any diagonal, whose triangles are not close to constant."""
    n = draw(st.integers(3, 6))
    pair = draw(arrays(float, (2, n, n), elements=bounded_floats(10), fill=st.nothing()))
    triangles = np.tril_indices(n, -1), np.triu_indices(n, 1)
    assume(all(np.ptp(matrix[indices]) > 1e-2 for matrix in pair for indices in triangles))
    return pair


@reduce_example_count(4)
@pytest.mark.auxiliary
@given(matrix_pairs(), st.lists(st.sampled_from(CONVENTIONS), min_size=8, max_size=8))
def test_conventions_match_explicit_loops(evidence, pair, conventions):
    """Eight conventions at a time, on matrices of 3 to 6 tasks with entries within ±10 and any
    diagonal; each triangle spans more than 0.01."""
    expected = np.array([compute_statistic(*pair, **asdict(c)) for c in conventions])
    error = abs(compute_correlations(*pair, conventions) - expected) / (1 + abs(expected))
    evidence.at_most("Error of r", error.max(), 1e-8)


@reduce_example_count(2)
@pytest.mark.auxiliary
@given(st.sampled_from(COMPARISONS), st.sampled_from(list(TRANSFORMS)), st.data())
def test_rounded_matrices_are_within_the_bounds(evidence, name, transform, data):
    """Matrices sampled from the rounding intervals, corners included, are within the bounds of
    every convention, under each version of the logarithm."""
    comparison, transform = load_comparison(evidence, name), TRANSFORMS[transform]
    a, b = comparison.perturb_entries(data.draw(comparison.perturbations))
    low, high = enclose_within_rounding(comparison, transform)
    values, is_finite = compute_correlations(a, transform(b), CONVENTIONS), np.isfinite(low)
    low, high = low[is_finite], high[is_finite]
    offsets = abs(2 * values[is_finite] - low - high) / (high - low)
    evidence.at_most("Distance from the middle, in half widths", offsets.max(), 1)


FAULTS = [
    Fault(
        "the two triangles are swapped in the means",
        claims=["mantel-conventions"],
        file="taskspace/analysis/conventions.py",
        right="[masks[c.mean] for",
        wrong="[masks[c.mean].reshape(n, n).T.ravel() for",
    ),
    Fault(
        "the bounds hold σ fixed",
        claims=["mantel-conventions"],
        file="taskspace/analysis/conventions.py",
        right="[sigmas - sigma_radii, sigmas + sigma_radii]",
        wrong="[sigmas, sigmas]",
    ),
]
test_fault_is_caught = planting(FAULTS)
