import numpy as np
import pytest

from taskspace.analysis.conventions import (
    Convention,
    compute_correlations,
    enclose_correlations,
    list_conventions,
)
from taskspace.analysis.mantel import mantel
from taskspace.errors import InputError

X, Y = np.random.default_rng(0).random((2, 4, 4))
PEARSON = [Convention()]


def test_the_default_is_the_mantel_statistic():
    assert compute_correlations(X, Y, PEARSON) == pytest.approx([mantel(X, Y).r])


def test_the_bounds_equal_r_at_radius_zero_and_are_infinite_if_sigma_can_be_zero():
    conventions = list_conventions()
    for bound in enclose_correlations(X, Y, 0 * X, 0 * Y, conventions):
        assert bound == pytest.approx(compute_correlations(X, Y, conventions))
    assert np.ravel(enclose_correlations(X, Y, X, 0 * Y, PEARSON)).tolist() == [-np.inf, np.inf]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Convention(mean="diagonal"), "mean must be one of"),
        (lambda: Convention(ddof=2), "ddof must be one of"),
        (lambda: compute_correlations(X, Y, []), "must not be empty"),
        (lambda: compute_correlations(X, Y[:3, :3], PEARSON), "same number of tasks"),
        (lambda: compute_correlations(X, Y + 1j, PEARSON), "y must hold real numbers"),
        (
            lambda: compute_correlations(X, Y + np.diag([np.nan] * 4), PEARSON),
            "diagonals must be finite",
        ),
        (lambda: compute_correlations(X, np.triu(Y) + 0.1, [Convention(sigma="lower")]), "σ is 0"),
        (lambda: enclose_correlations(X, Y, X, 0.1, PEARSON), "y_radius must be square"),
    ],
)
def test_bad_input_is_rejected(call, message):
    with pytest.raises(InputError, match=message):
        call()
