import json
import math
import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats
from typer.testing import CliRunner

from taskspace.analysis.correlation import enclose_correlation
from taskspace.analysis.mantel import mantel
from taskspace.cli.main import app
from taskspace.data.matrices import read_matrix
from taskspace.errors import InputError
from taskspace.studies.matrix_entries import get_off_diagonal
from tests.oracles.mantel import compute_exact_mantel

METHODS = {"pearson": stats.pearsonr, "spearman": stats.spearmanr}
each_method = pytest.mark.parametrize("method", METHODS)

X = np.arange(9.0).reshape(3, 3)
# Several permutations tie with the identity, some of them only because 1 + 3 = 2 + 2.
TIED = np.array(
    [
        [[0, 1, 0, 0], [1, 0, 0, 1], [0, 0, 0, 1], [1, 0, 0, 0]],
        [[0, 2, 1, 3], [2, 0, 4, 1], [3, 2, 0, 4], [3, 1, 2, 0]],
    ]
)


@each_method
@given(st.integers(3, 5).flatmap(lambda n: arrays(int, (2, n, n), elements=st.integers(0, 3))))
def test_asymmetric_matrices_with_ties_match_exact_arithmetic(method, matrices):
    assume(all(np.ptp(get_off_diagonal(matrix)) for matrix in matrices))
    result = mantel(*(matrices / 10), method=method, asymmetric=True)
    assert (result.r, result.p) == pytest.approx(compute_exact_mantel(*matrices, method), abs=1e-12)
    assert result.p > 0


@each_method
def test_mantel_matches_scipy(method):
    x, y = np.random.default_rng(0).integers(9, size=(2, 5, 5))
    is_off_diagonal = ~np.eye(5, dtype=bool)
    expected = stats.permutation_test(
        [np.arange(5)],
        lambda order: (
            METHODS[method](x[is_off_diagonal], y[np.ix_(order, order)][is_off_diagonal]).statistic
        ),
        permutation_type="pairings",
        alternative="greater",
    )
    result = mantel(x, y, method=method)
    assert (result.r, result.p) == pytest.approx((expected.statistic, expected.pvalue), abs=1e-12)


@each_method
def test_tied_permutations_count_towards_p(method):
    """Only the first task differs from the others, so their 3! permutations change nothing."""
    x = np.full((4, 4), 0.1)
    x[0] = 0.7
    assert mantel(x, x, method=method, asymmetric=True).p == 6 / 24


@each_method
@pytest.mark.parametrize(
    "transform",
    [
        lambda m: m * 1e300,
        lambda m: (m - 2) * 8e307,
        lambda m: m * 1e-300,
        lambda m: m * 2.0**-1060,
        lambda m: m + 2.0**52,
        lambda m: m + 2**62,
        lambda m: (m - 2) * (2**62 - 1),
        lambda m: (m * 60 - 120).astype(np.int8),
        lambda m: m.astype(np.longdouble) / 10,
        lambda m: [[Fraction(int(entry), 3) for entry in row] for row in m],
        lambda m: np.where(np.eye(4), np.nan, m),
    ],
)
def test_scale_offset_type_and_diagonal_do_not_matter(method, transform):
    result = mantel(*map(transform, TIED), method=method)
    assert (result.r, result.p) == pytest.approx(compute_exact_mantel(*TIED, method), abs=1e-12)


@pytest.mark.parametrize("transform", [lambda m: m / 10 + 1e9, lambda m: np.float32(m / 10)])
def test_ties_are_detected_despite_rounded_input(transform):
    for x, y in np.random.default_rng(0).integers(4, size=(30, 2, 4, 4)):
        result = mantel(transform(x), transform(y))
        assert (result.r, result.p) == pytest.approx(compute_exact_mantel(x, y), abs=1e-5)


@pytest.mark.parametrize("scale", [1e-300, 1e300])
def test_the_enclosure_does_not_depend_on_scale(scale):
    arguments = np.array([*TIED, *np.full((2, 4, 4), 0.05)])
    assert enclose_correlation(*scale * arguments) == pytest.approx(enclose_correlation(*arguments))


def build_one_hot_matrix(task_count):
    """Build a matrix with one nonzero entry, which 1 in n (n − 1) permutations preserves."""
    x = np.zeros((task_count, task_count), dtype=bool)
    x[0, 1] = True
    return x


def test_nine_tasks_are_exact_and_ten_are_sampled():
    nine, ten = (
        mantel(build_one_hot_matrix(n), build_one_hot_matrix(n), asymmetric=True) for n in (9, 10)
    )
    assert (nine.exact, nine.p) == (True, 1 / 72)
    assert not ten.exact
    assert ten.p == pytest.approx(1 / 90, abs=4 * math.sqrt(1 / 90 / 9999))


@each_method
@pytest.mark.parametrize("task_count", [12, 190])
@pytest.mark.parametrize("is_y_symmetric", [False, True])
def test_a_sampled_p_matches_an_explicit_loop(method, task_count, is_y_symmetric):
    """The two sizes use the two algorithms that gather entries; each needs several batches."""
    x, y = np.random.default_rng(1).integers(50, size=(2, task_count, task_count))
    y = y + y.T if is_y_symmetric else y
    samples, is_off_diagonal = 40_000 // task_count, ~np.eye(task_count, dtype=bool)
    result = mantel(x, y, method=method, samples=samples, seed=5)
    assert result.r == pytest.approx(
        METHODS[method](x[is_off_diagonal], y[is_off_diagonal]).statistic, abs=1e-12
    )

    if method == "spearman":
        x[is_off_diagonal], y[is_off_diagonal] = (
            2 * stats.rankdata(x[is_off_diagonal]),
            2 * stats.rankdata(y[is_off_diagonal]),
        )
    rng = np.random.default_rng(5)
    orders = [np.arange(task_count), *(rng.permutation(task_count) for _ in range(samples))]
    null = np.array(
        [x[is_off_diagonal] @ y[np.ix_(order, order)][is_off_diagonal] for order in orders]
    )
    assert result.p == np.mean(null >= null[0])


def test_correlations_that_differ_below_float32_precision_are_ordered():
    """Only the entry of `y` under the large entry of `x` counts, and all but one nearly tie."""
    x = np.zeros((5, 5), int)
    x[0, 1] = 1
    y = 10**9 + np.random.default_rng(0).permutation(25).reshape(5, 5)
    y[4, 3] = 0
    expected = np.mean(y[~np.eye(5, dtype=bool)] >= y[0, 1])
    assert 0.1 < expected < 0.9
    assert mantel(x, y, asymmetric=True).p == pytest.approx(expected)


def test_a_sampled_p_is_never_zero():
    x = np.random.default_rng(0).random((30, 30))
    assert mantel(x, x, samples=99).p == 1 / 100


@pytest.mark.parametrize(("task_count", "samples"), [(500, 200), (10, 300_000)])
def test_memory_does_not_grow_with_the_samples(task_count, samples):
    x, y = np.random.default_rng(0).random((2, task_count, task_count))
    tracemalloc.start()
    try:
        mantel(x, y, samples=samples)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 12 * x.nbytes + 2**21


def test_labelled_matrices_are_aligned_before_the_test(tmp_path):
    def write_and_read_matrix(labels, values):
        rows = [
            ["", *labels],
            *([label, *map(str, row)] for label, row in zip(labels, values, strict=True)),
        ]
        (tmp_path / "m.csv").write_text("\n".join(map(",".join, rows)))
        return read_matrix(tmp_path / "m.csv")

    x, order = write_and_read_matrix("abcd", TIED[0]), [2, 0, 3, 1]
    result = mantel(
        x.values, write_and_read_matrix("cadb", TIED[1][np.ix_(order, order)]).ordered_as(x.labels)
    )
    assert (result.r, result.p) == pytest.approx(compute_exact_mantel(*TIED))
    for labels, message in ("abce", "names differ"), ("abca", "'a' is repeated"):
        with pytest.raises(InputError, match=message):
            write_and_read_matrix(labels, TIED[1]).ordered_as(x.labels)


@each_method
@pytest.mark.parametrize(
    ("y", "message"),
    [
        (1 - np.eye(3), "y is constant"),
        (np.where(X == 5, np.nan, X), "row 2, column 3"),
        (np.where(X == 6, -np.inf, X), "row 3, column 1"),
        (np.ma.masked_equal(X, 1), "row 1, column 2"),
        (TIED[0], "3 tasks and y has 4"),
        (X[:2], "square"),
        (X[:2, :2], "3 tasks or more"),
        (X + 1j, "real numbers only, not complex"),
        (X.astype(str), "real numbers only"),
        ([[0, 1, 2], [3, 0, None], [5, 6, 0]], "real numbers only"),
        (None, "real numbers only"),
        ([[0, 1, 2], [3, 0], [5, 6, 0]], "equally long rows"),
        ([[0, 1, 2], [3, 0, 10**400], [5, 6, 0]], "too large"),
    ],
)
def test_a_bad_matrix_is_rejected(method, y, message):
    with pytest.raises(InputError, match=message):
        mantel(X, y, method=method)


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("method", "kendall"),
        *(("samples", value) for value in (0, -1, 10**12, 99.5, math.nan, "99", True, None)),
        *(("seed", value) for value in (-1, 0.5, None)),
    ],
)
def test_a_bad_option_is_rejected(option, value):
    with pytest.raises(InputError, match=f"{option} must be"):
        mantel(X, X, **{option: value})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: enclose_correlation(X, X, X, TIED[0]), "same shape"),
        (lambda: enclose_correlation(X, X, X * np.nan, X), "x_radius has no finite"),
    ],
)
def test_an_invalid_radius_is_rejected(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.parametrize("padding", [0, np.nan])
def test_a_padded_triangle_is_mirrored_with_a_warning(padding, caplog):
    x, y = np.random.default_rng(0).integers(1, 99, (2, 5, 5))
    x, y = x + x.T, y + y.T
    result = mantel(np.where(np.tri(5), x, padding), np.where(np.tri(5).T, y, padding))
    assert (result.r, result.p) == pytest.approx(compute_exact_mantel(x, y), abs=1e-12)
    assert caplog.text.count("asymmetric=True") == 2


def test_a_triangle_is_not_mirrored_if_asymmetric_is_true(tmp_path):
    x, y = np.tril(np.random.default_rng(0).integers(1, 99, (2, 5, 5)))
    expected = pytest.approx(compute_exact_mantel(x, y)[0], abs=1e-12)
    assert mantel(x, y, asymmetric=True).r == expected
    paths = [str(tmp_path / name) for name in ("x.txt", "y.txt")]
    for path, matrix in zip(paths, (x, y), strict=True):
        np.savetxt(path, matrix)
    output = CliRunner().invoke(app, ["mantel", *paths, "--asymmetric", "--json"]).stdout
    assert json.loads(output)["r"] == expected
