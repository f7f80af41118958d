import math

import numpy as np
import pytest
from hypothesis import assume, example, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.stats import spearmanr

from paperaudit import digits
from paperaudit.faults import Fault, planting
from taskspace.analysis.correlation import enclose_correlation
from taskspace.analysis.mantel import mantel
from taskspace.studies.formatting import format_decimal
from taskspace.studies.matrix_entries import get_off_diagonal
from tests.claims.printed_figures.explorers import build_mantel_explorer
from tests.claims.printed_figures.matrices import (
    COMPARISONS,
    compute_pearson,
    format_matrix_name,
    get_finetuning_name,
    get_reported_r,
    load_comparison,
    load_printed_matrices,
)
from tests.claims.quoting import quoted
from tests.claims.strategies import reduce_example_count
from tests.oracles.mantel import (
    compute_exact_mantel,
    compute_null_distribution,
    compute_quicksort_ranks,
)

p_floor = pytest.mark.claim("mantel-p-floor")
ordering = pytest.mark.claim("mantel-ordering")
spearman = pytest.mark.claim("mantel-spearman")

METHODS = "pearson", "spearman"
RANKINGS = [
    ("figure2_coupled", "figure2_task2vec"),
    ("figure3_coupled", "figure3_uncoupled", "figure3_task2vec"),
]


@st.composite
def tied_pairs(draw):
    """Two integer matrices of 3 to 5 tasks; the second may be the first, or its negative."""
    n, max_value = draw(st.integers(3, 5)), draw(st.sampled_from([1, 3, 1000]))
    x, y = draw(arrays(int, (2, n, n), elements=st.integers(0, max_value), fill=st.nothing()))
    y = draw(st.sampled_from([y, x, -x]))
    assume(np.ptp(get_off_diagonal(x)) and np.ptp(get_off_diagonal(y)))
    return x, y


@p_floor
@reduce_example_count(2)
@given(tied_pairs(), st.sampled_from(METHODS))
@example((np.arange(25).reshape(5, 5),) * 2, "pearson")
def test_p_is_never_below_one_over_n_factorial(evidence, pair, method):
    """Asymmetric matrices of 3 to 5 tasks, with many ties or few, by Pearson and by Spearman. Each
    $p$ is also counted in rational arithmetic, and the lower bound is attained."""
    p = mantel(*pair, method=method, asymmetric=True).p
    evidence.at_most("The floor as a share of p", 1 / math.factorial(len(pair[0])), p)
    assert p == compute_exact_mantel(*pair, method)[1]


@p_floor
def test_the_printed_matrices_attain_the_minimum_p(evidence):
    """Each fine-tuning matrix against itself, which no other permutation matches."""
    for size, name in ("four", "figure2_finetune"), ("five", "figure3_finetune"):
        pair = load_comparison(evidence, name).matrices
        evidence.printed(f"relabellings_of_{size}_tasks", 1 / mantel(*pair).p)
        evidence.printed(f"entries_for_{size}_tasks", len(get_off_diagonal(pair[0])))
        if size == "four":
            evidence.printed("floor_for_four_tasks", mantel(*pair).p)
            reported = float(evidence.claim.printed["figure2_coupled_p"].value)
            evidence.printed("relabellings_in_the_papers_p", reported * math.factorial(4))


@p_floor
@pytest.mark.auxiliary
def test_the_papers_p_values_are_not_the_exact_ones(evidence):
    """The paper's six $p$ against the exact upper tail, which is the same for Pearson's $r$ and for
    the statistic that gives the paper's $r$. Two of Figure 2's are no multiple of 1/24. None is
    twice the smaller tail either, but each is within 0.05 of that."""
    rows, non_multiples = [], []
    for name in [*COMPARISONS, "figure2_finetune"]:
        x, y = load_comparison(evidence, name).matrices
        printed, count = evidence.claim.printed[f"{name}_p"].value, math.factorial(len(x))
        upper, lower = mantel(x, y).p, mantel(x, -y).p
        assert (upper, lower) == (compute_exact_mantel(x, y)[1], compute_exact_mantel(x, -y)[1])
        evidence.printed(f"{name}_p", upper)
        assert float(printed) > 1 / count

        numerators, _ = compute_null_distribution(x, y, diagonal_in_means=True)
        assert sum(value >= numerators[0] for value in numerators) / count == upper
        if not any(digits.rounds_to(k / count, printed) for k in range(count + 1)):
            non_multiples.append(name)
        two_sided = min(2 * upper, 2 * lower, 1)
        assert not digits.rounds_to(two_sided, printed)
        error = abs(two_sided - float(printed))
        evidence.at_most("Distance from twice the smaller tail", error, 0.05)
        upper_fraction = f"{round(upper * count)}/{count}"
        rows.append([format_matrix_name(name), printed, upper_fraction, format_decimal(two_sided)])
    assert non_multiples == ["figure2_task2vec", "figure2_finetune"]
    columns = ["Against fine-tuning", "Paper's p", "Upper tail", "Twice the smaller tail"]
    evidence.table("The paper's $p$ and the exact ones.", columns, rows)


@ordering
def test_rounding_cannot_change_the_order_of_pearsons_r(evidence):
    """The proved bounds on $r$, over all matrices that round to the printed ones, do not overlap.
    The paper's own values are in the same order, with narrower gaps."""
    rows = []
    for ranking in RANKINGS:
        descending_values = []
        for name in ranking:
            comparison = load_comparison(evidence, name)
            low, high = enclose_correlation(*comparison.matrices, *comparison.upper_radius)
            r = compute_pearson(comparison.matrices)
            descending_values += [high, r, low]
            formatted = map(format_decimal, (r, low, high))
            rows.append([format_matrix_name(name), get_reported_r(evidence, name), *formatted])
        assert (np.diff(descending_values) < 0).all()
        reported_gaps = np.diff([float(get_reported_r(evidence, name)) for name in ranking])
        assert ((np.diff(descending_values[1::3]) < reported_gaps) & (reported_gaps < 0)).all()
    columns = ["Comparison", "Paper's r", "Pearson", "At least", "At most"]
    evidence.table("Correlation with fine-tuning, and its bounds within rounding.", columns, rows)


@ordering
def test_no_breaking_of_ties_changes_the_order_of_spearmans_r(evidence):
    """Rounding keeps unequal entries in order and hides the order of equal ones. Breaking the ties
    with the other matrix, or against it, gives the extremes of Spearman's $r$ for distinct entries;
    those ranges do not overlap."""
    rows = []
    for ranking in RANKINGS:
        descending_values = []
        for name in ranking:
            matrices = load_comparison(evidence, name).matrices
            x, y = map(get_off_diagonal, matrices)
            extremes = []
            for sign in 1, -1:
                x_ranks = np.lexsort((sign * y, x)).argsort()
                y_ranks = np.lexsort((sign * x_ranks, y)).argsort()
                extremes.append(np.corrcoef(x_ranks, y_ranks)[0, 1])
            (high, low), r = extremes, mantel(*matrices, method="spearman").r
            descending_values += [high, r, low]
            rows.append([format_matrix_name(name), *map(format_decimal, (r, low, high))])
        assert (np.diff(descending_values) < 0).all()
    columns = ["Comparison", "Average ranks", "At least", "At most"]
    evidence.table("Spearman's $r$ over all ways of breaking the ties.", columns, rows)


@ordering
@reduce_example_count(2)
@given(st.sampled_from(RANKINGS), st.data())
def test_rounded_matrices_keep_the_order(evidence, ranking, data):
    """A whole figure's matrices are sampled from the rounding intervals, corners included, and
    ranked by both correlations; Pearson's is also checked against numpy's."""
    figure = load_printed_matrices(evidence, *ranking, get_finetuning_name(ranking[0]))
    *distances, finetune = figure.perturb_entries(data.draw(figure.perturbations))
    for method in METHODS:
        r = np.array([mantel(matrix, finetune, method=method).r for matrix in distances])
        evidence.at_most(
            "(1 + r) over that of the method before", max((1 + r[1:]) / (1 + r[:-1])), 1
        )
        if method == "pearson":
            rows = [get_off_diagonal(matrix) for matrix in (finetune, *distances)]
            assert r == pytest.approx(np.corrcoef(rows)[0, 1:], abs=1e-12)


@spearman
@pytest.mark.counterexample
def test_the_notes_values_rank_ties_by_their_sorted_position(evidence):
    """Each value by the engine, by scipy and in rational arithmetic. Ranking by position after a
    quicksort gives all five of the notes' values."""
    rows = []
    for name in COMPARISONS:
        matrices = load_comparison(evidence, name).matrices
        result = mantel(*matrices, method="spearman")
        entries = list(map(get_off_diagonal, matrices))
        assert result.r == pytest.approx(spearmanr(*entries).statistic, abs=1e-13)
        assert (result.r, result.p) == pytest.approx(
            compute_exact_mantel(*matrices, "spearman"), abs=1e-13
        )
        positional_r = np.corrcoef(*map(compute_quicksort_ranks, entries))[0, 1]
        evidence.printed(f"{name}_spearman", result.r, reproduced=positional_r)
        if f"{name}_spearman_in_the_text" in evidence.claim.printed:
            evidence.printed(f"{name}_spearman_in_the_text", result.r, reproduced=positional_r)
        rows.append(
            [format_matrix_name(name), *map(format_decimal, (positional_r, result.r, result.p))]
        )
    columns = ["Comparison", "Ranked by position", "Average ranks", "Exact p"]
    evidence.table("Spearman's $r$ with fine-tuning.", columns, rows)


@spearman
@pytest.mark.auxiliary
def test_ranking_by_position_depends_on_the_order_of_the_tasks(evidence):
    """Figure 2's Task2Vec matrix is symmetric, so each entry is tied. Listing the tasks backwards
    in both matrices turns the notes' value into −0.105."""
    reversed_matrices = load_comparison(evidence, "figure2_task2vec").matrices[:, ::-1, ::-1]
    ranks = [compute_quicksort_ranks(get_off_diagonal(matrix)) for matrix in reversed_matrices]
    positional_r = np.corrcoef(ranks)[0, 1]
    quoted(evidence, "r by position, with the tasks listed backwards", positional_r, "−0.105")


@spearman
@pytest.mark.auxiliary
@reduce_example_count(2)
@given(tied_pairs(), st.data())
def test_average_ranks_ignore_the_order_of_the_tasks(evidence, pair, data):
    """The repair, on matrices of 3 to 5 tasks with many ties or few: after the tasks are listed in
    any order and the entries cubed, $r$ is still scipy's for the original matrices."""
    order = data.draw(st.permutations(range(len(pair[0]))))
    cubed = (matrix[np.ix_(order, order)] ** 3 for matrix in pair)
    r = mantel(*cubed, method="spearman", asymmetric=True).r
    evidence.at_most(
        "Against scipy", abs(r - spearmanr(*map(get_off_diagonal, pair)).statistic), 1e-13
    )


@p_floor
@pytest.mark.auxiliary
def test_the_explorer_matches_exact_arithmetic(evidence):
    """Every permutation in the explorer, against exact arithmetic."""
    evidence.explorer(build_mantel_explorer(evidence))


FAULTS = [
    Fault(
        "relabellings that tie with r do not count",
        claims=["mantel-p-floor"],
        file="taskspace/analysis/mantel.py",
        right="r - _TIE_TOLERANCE - ",
        wrong="r + _TIE_TOLERANCE + ",
    ),
    Fault(
        "one matrix is transposed",
        claims=["mantel-ordering"],
        file="taskspace/analysis/correlation.py",
        right='extract_off_diagonal(y, "y")]',
        wrong='extract_off_diagonal(np.transpose(y), "y")]',
    ),
    Fault(
        "equal entries all get the highest of their ranks",
        claims=["mantel-spearman"],
        file="taskspace/analysis/mantel.py",
        right="np.cumsum(counts) - (counts - 1) / 2",
        wrong="np.cumsum(counts)",
    ),
]
test_fault_is_caught = planting(FAULTS)
