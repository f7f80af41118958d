from dataclasses import asdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.optimize import brentq, least_squares, minimize

from paperaudit import digits
from paperaudit.faults import Fault, planting
from taskspace.analysis.conventions import Convention, compute_correlations, list_conventions
from taskspace.analysis.correlation import enclose_correlation
from taskspace.analysis.mantel import mantel
from taskspace.studies.formatting import format_decimal
from taskspace.studies.matrix_entries import get_off_diagonal
from taskspace.studies.plotting import create_figure
from tests.claims.printed_figures.matrices import (
    COMPARISONS,
    compute_pearson,
    format_matrix_name,
    get_finetuning_name,
    get_reported_r,
    load_comparison,
    load_printed_matrices,
)
from tests.claims.strategies import bounded_floats, reduce_example_count
from tests.oracles.mantel import compute_exact_mantel, compute_statistic

mantel_r = pytest.mark.claim("mantel-r")
with_itself = pytest.mark.claim("mantel-with-itself")

EXPLAINED_BY_ROUNDING = "figure3_uncoupled"
FINETUNING_NAMES = ["figure2_finetune", "figure3_finetune"]
WITH_DIAGONAL = Convention(mean="all", sigma="all")


def compute_halved_statistic(x, y):
    """Compute the statistic that gives the paper's values."""
    return compute_correlations(x, y, [WITH_DIAGONAL])[0] / 2


def enclose_within_rounding(comparison):
    """Bound Pearson's r over all matrices that round to those of `comparison`."""
    return np.array(enclose_correlation(*comparison.matrices, *comparison.upper_radius))


def find_extreme_perturbation(comparison, sign):
    """Search locally for the perturbation that minimises `sign` times r within rounding."""
    size = comparison.matrices.size
    return minimize(
        lambda fractions: sign * compute_pearson(comparison.perturb_entries(fractions)),
        np.zeros(size),
        bounds=[(-0.999, 0.999)] * size,
        options={"ftol": 1e-6},
    ).x


def fit_halved_statistics(evidence, finetuning_name):
    """Fit one figure's matrices, within rounding, to the paper's r, and return their statistics."""
    names = [name for name in COMPARISONS if get_finetuning_name(name) == finetuning_name]
    names.append(finetuning_name)
    figure = load_printed_matrices(evidence, *names)
    reported = [get_reported_r(evidence, name) for name in names]
    targets = np.array([float(r) for r in reported])
    half_units = np.array([digits.compute_half_unit(r) for r in reported])

    def compute_residuals(fractions):
        flat = figure.perturb_entries(fractions).reshape(len(targets), -1)
        scores = (flat - flat.mean(1, keepdims=True)) / flat.std(1, ddof=1, keepdims=True)
        scores = scores[:, figure.matrices[0].ravel() > 0]
        return (scores @ scores[-1] / (2 * (scores.shape[1] - 1)) - targets) / half_units

    initial = np.zeros(figure.matrices.size)
    fit = least_squares(compute_residuals, initial, bounds=(-0.99, 0.99), max_nfev=8)
    witness = figure.perturb_entries(fit.x)
    assert figure.is_rounding_of(witness)
    return {
        name: compute_halved_statistic(matrix, witness[-1])
        for name, matrix in zip(names, witness, strict=True)
    }


@mantel_r
@pytest.mark.counterexample
def test_printed_matrices_give_other_correlations(evidence):
    """Each $r$ and its exact $p$ over all permutations, by the engine and in rational arithmetic.
    The notes' values agree; none of the paper's does, nor does it when the diagonal is counted.
    The paper's digits come from the repaired formula, on one set of matrices that we fit within
    the rounding of the printed ones, and that gives fine-tuning's two $r$ with itself as well."""
    reproduced = {}
    for name in FINETUNING_NAMES:
        reproduced |= fit_halved_statistics(evidence, name)
    assert all(
        digits.rounds_to(reproduced[n], get_reported_r(evidence, n)) for n in FINETUNING_NAMES
    )
    for name in COMPARISONS:
        matrices = load_comparison(evidence, name).matrices
        result = mantel(*matrices)
        assert result.exact
        assert (result.r, result.p) == pytest.approx(compute_exact_mantel(*matrices), abs=1e-13)
        evidence.printed(f"{name}_r", result.r, reproduced=reproduced[name])
        evidence.printed(f"{name}_pearson", result.r)
        if f"{name}_pearson_in_the_text" in evidence.claim.printed:
            evidence.printed(f"{name}_pearson_in_the_text", result.r)
        evidence.printed(f"{name}_exact_p", result.p)

        n, reported = matrices.shape[-1], get_reported_r(evidence, name)
        with_diagonal = np.corrcoef(matrices.reshape(2, -1))[0, 1]
        for divisor in n * n - 1, n * n - n - 1:
            assert not digits.rounds_to(with_diagonal * (n * n - 1) / divisor, reported)


@mantel_r
@pytest.mark.auxiliary
def test_half_of_a_mixed_convention_gives_the_reported_values(evidence):
    r"""The repair on the matrices as printed, with nothing fitted: all seven values are within
    0.009, and the factor that would fit best is 0.500. Given a free factor each, the 640
    conventions come within 0.08 only with these entries for the means, $\sigma$ and the sum."""
    names, conventions = [*COMPARISONS, *FINETUNING_NAMES], list_conventions()
    pairs = [load_comparison(evidence, name).matrices for name in names]
    reported = np.array([float(get_reported_r(evidence, name)) for name in names])
    values = np.array([compute_halved_statistic(*pair) for pair in pairs])
    assert 2 * values == pytest.approx(
        [compute_statistic(*p, **asdict(WITH_DIAGONAL)) for p in pairs]
    )
    evidence.at_most("Largest miss of the repaired formula", abs(values - reported).max(), 0.009)
    for name, value in zip(names, values, strict=True):
        assert digits.rounds_to(value, get_reported_r(evidence, name)) != name.endswith("_coupled")

    statistics = np.array([compute_correlations(*pair, conventions) for pair in pairs]).T
    factors = statistics @ reported / (statistics**2).sum(axis=1)
    max_errors = abs(factors[:, None] * statistics - reported).max(axis=1)
    close_conventions = [
        c for c, error in zip(conventions, max_errors, strict=True) if error < 0.08
    ]
    assert {(c.mean, c.sigma, c.terms) for c in close_conventions} == {
        ("all", "all", "off-diagonal")
    }
    evidence.value("least-squares factor", factor := factors[conventions.index(WITH_DIAGONAL)])
    assert digits.rounds_to(factor, "0.500")

    rows = [
        [
            format_matrix_name(name),
            get_reported_r(evidence, name),
            format_decimal(value),
            format_decimal(compute_pearson(pair)),
        ]
        for name, value, pair in zip(names, values, pairs, strict=True)
    ]
    columns = ["Against fine-tuning", "Paper's r", "Repaired formula", "Pearson"]
    evidence.table("Both statistics on the matrices as printed.", columns, rows)


@mantel_r
@pytest.mark.counterexample
def test_rounding_cannot_explain_four_of_them(evidence):
    r"""A bound on the angle through which rounding can rotate each matrix encloses every possible
    Pearson's $r$. Four reported values lie outside it, with either divisor in $\sigma$."""
    figure, axes = create_figure(size=(7, 2.8))
    rows = []
    for row, name in enumerate(COMPARISONS):
        comparison, printed = load_comparison(evidence, name), get_reported_r(evidence, name)
        low, high = bound = enclose_within_rounding(comparison)
        attained = [
            compute_pearson(comparison.perturb_entries(find_extreme_perturbation(comparison, s)))
            for s in (1, -1)
        ]
        assert low < attained[0] < attained[1] < high

        reported, half_unit = float(printed), digits.compute_half_unit(printed)
        count = np.count_nonzero(comparison.upper_radius[0])
        for lower, upper in bound, bound * count / (count - 1):
            is_possible = lower <= reported + half_unit and reported - half_unit <= upper
            assert is_possible == (name == EXPLAINED_BY_ROUNDING), name

        intervals = (" to ".join(map(format_decimal, ends)) for ends in (attained, bound))
        rows.append([format_matrix_name(name), printed, *intervals])
        axes.plot(bound, [row, row], color="C0", alpha=0.3, linewidth=9, solid_capstyle="butt")
        axes.plot(compute_pearson(comparison.matrices), row, "o", color="C0")
        axes.plot(reported, row, "x", color="C3", markersize=8, markeredgewidth=2)
    axes.set_yticks(range(len(rows)), [row[0] for row in rows])
    axes.set(xlabel="correlation with fine-tuning", ylim=(len(rows) - 0.5, -0.5))
    caption = "The paper's $r$ (cross), that of its matrices (dot), and the rounding bound (bar)."
    evidence.figure(caption, figure)
    columns = ["Comparison", "Paper's r", "Reached by search", "Proved bound"]
    evidence.table("The range of $r$ over matrices that round to the printed ones.", columns, rows)


@mantel_r
@pytest.mark.auxiliary
def test_rounding_can_explain_the_fifth(evidence):
    """For Figure 3's uncoupled distance we construct matrices that round to the printed ones and
    have the reported $r$ as their Pearson's correlation."""
    comparison = load_comparison(evidence, EXPLAINED_BY_ROUNDING)
    fractions, reported = (
        find_extreme_perturbation(comparison, 1),
        float(get_reported_r(evidence, EXPLAINED_BY_ROUNDING)),
    )
    scale = brentq(
        lambda t: compute_pearson(comparison.perturb_entries(t * fractions)) - reported, 0, 1
    )
    witness = comparison.perturb_entries(scale * fractions)
    assert comparison.is_rounding_of(witness)
    assert mantel(*witness).r == pytest.approx(reported, abs=1e-9)


@mantel_r
@pytest.mark.auxiliary
@given(st.sampled_from(COMPARISONS), st.data())
def test_rounded_matrices_are_within_the_enclosure(evidence, name, data):
    """Matrices sampled from the rounding intervals, corners included, are within that bound."""
    comparison = load_comparison(evidence, name)
    low, high = enclose_within_rounding(comparison)
    offset = abs(
        compute_pearson(comparison.perturb_entries(data.draw(comparison.perturbations)))
        - (low + high) / 2
    )
    evidence.at_most("Distance from the middle of the bound", offset, (high - low) / 2)


@mantel_r
@pytest.mark.auxiliary
def test_an_orthogonal_perturbation_attains_the_enclosure():
    """The bound is no narrower than the true range: a perturbation orthogonal to the perturbed
    matrix, in the plane of the two matrices, attains it."""

    def build_matrix(entries):
        square = np.zeros((3, 3))
        square[~np.eye(3, dtype=bool)] = entries
        return square

    x, y = np.array([1, -1, 0, 0, 0, 0]), np.array([0, 0, 1, -1, 0, 0])
    rotated = np.cos(0.4) * (np.cos(0.4) * x + np.sin(0.4) * y)
    _, high = enclose_correlation(
        build_matrix(x), build_matrix(y), build_matrix(abs(rotated - x)), build_matrix(0)
    )
    assert high == pytest.approx(compute_pearson([build_matrix(rotated), build_matrix(y)]))


@with_itself
@pytest.mark.counterexample
@reduce_example_count(2)
@given(st.integers(3, 6).flatmap(lambda n: arrays(float, (n, n), elements=bounded_floats(1e3))))
def test_a_matrix_has_correlation_one_with_itself(evidence, matrix):
    """Any matrix of 3 to 6 tasks that is not constant, by Pearson's and by Spearman's $r$."""
    if np.ptp(get_off_diagonal(matrix)) == 0:
        matrix[0, 1] += 1
    for method in "pearson", "spearman":
        r = mantel(matrix, matrix, method=method, asymmetric=True).r
        evidence.at_most("Distance from 1", 1 - r, 1e-14)


@with_itself
def test_the_halved_statistic_gives_the_captions_values(evidence):
    """Each fine-tuning matrix as printed, against the very same matrix: Pearson's $r$ is 1, and
    the halved statistic, by the engine and by explicit loops, has the caption's digits."""
    for name in FINETUNING_NAMES:
        (matrix,) = load_printed_matrices(evidence, name).matrices
        value = compute_halved_statistic(matrix, matrix)
        assert 2 * value == pytest.approx(
            compute_statistic(matrix, matrix, **asdict(WITH_DIAGONAL))
        )
        evidence.printed(f"{name}_r", mantel(matrix, matrix).r, reproduced=value)
        evidence.value(f"{format_matrix_name(name)}: the halved statistic", value)


FAULTS = [
    Fault(
        "the entries are centred on their median",
        claims=["mantel-r"],
        file="taskspace/analysis/correlation.py",
        right="centred.mean()",
        wrong="np.median(centred)",
    ),
    Fault(
        "the bound lets only one matrix be rounded",
        claims=["mantel-r"],
        file="taskspace/analysis/correlation.py",
        right="max_rotation = sum(",
        wrong="max_rotation = max(",
    ),
    Fault(
        "σ loses no degree of freedom",
        claims=["mantel-with-itself"],
        file="taskspace/analysis/conventions.py",
        right=" - [c.ddof for c in conventions]",
        wrong="",
    ),
]
test_fault_is_caught = planting(FAULTS)
