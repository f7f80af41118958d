"""The ball Ω of the predictors whose loss is close, on average, to that of a given predictor."""

import math

import numpy as np
from scipy.stats import binom

from taskspace.arrays import FloatArray
from taskspace.bounds.enumeration import MAX_TERMS
from taskspace.bounds.finite_class import FiniteClass
from taskspace.errors import InputError


def compute_loss_distances(family: FiniteClass, centre_index: int) -> FloatArray:
    """Compute the distance E|ℓ(h) − ℓ(c)| of each predictor h from a centre c.

    Args:
        family: The class of predictors.
        centre_index: The index of c in `family`.

    Returns:
        One distance per predictor.

    Raises:
        InputError: If `centre_index` is out of range.

    Example:
        >>> compute_loss_distances(FiniteClass([[0, 1], [1, 0], [1, 1]], [0.25, 0.75]), 0).tolist()
        [0.0, 1.0, 0.25]
    """
    if not 0 <= centre_index < len(family.losses):
        raise InputError(
            f"centre_index must lie between 0 and {len(family.losses) - 1}, not {centre_index}"
        )
    return np.asarray(abs(family.losses - family.losses[centre_index]) @ family.probabilities)


def select_loss_ball(family: FiniteClass, centre_index: int, radius: float) -> FiniteClass:
    """Select the predictors within `radius` of a centre (Gao & Chaudhari, Eq. 23).

    Args:
        family: The class of predictors.
        centre_index: The index of the centre in `family`.
        radius: The maximum distance from the centre, as `compute_loss_distances` defines it.

    Returns:
        The class Ω of those predictors.

    Raises:
        InputError: If `radius` is negative or NaN, or `centre_index` is out of range.

    Example:
        >>> select_loss_ball(FiniteClass([[0, 1], [1, 0], [1, 1]], [0.25, 0.75]), 0, 0.5)
        FiniteClass([[0.0, 1.0], [1.0, 1.0]], [0.25, 0.75])
    """
    if not radius >= 0:
        raise InputError(f"radius must be 0 or more, not {radius}")
    is_inside = compute_loss_distances(family, centre_index) <= radius
    return FiniteClass(family.losses[is_inside], family.probabilities)


def compute_independent_error_rademacher(
    error_rate: float, *, predictor_count: float, sample_size: int
) -> float:
    """Compute the Rademacher complexity of a loss ball whose predictors err independently.

    The centre has zero loss. Each of the H other predictors has loss 1 with probability
    `error_rate` and loss 0 otherwise, independently of the rest, so H can grow at a fixed radius.
    Given the signs, the correlations Σ σᵢ ℓᵢ are independent differences of two binomials, and
    their maximum is at least t with probability 1 − (1 − Pr{correlation ≥ t})^H.

    Args:
        error_rate: The probability of a loss of 1, which is also the radius of the ball.
        predictor_count: The number H of predictors besides the centre.
        sample_size: The sample size N.

    Returns:
        The exact complexity R_N.

    Raises:
        InputError: If `error_rate` is not strictly between 0 and 1, `predictor_count` or
            `sample_size` is below 1, N² exceeds `MAX_TERMS`, or underflow would change the result.

    Example:
        >>> round(compute_independent_error_rademacher(0.25, predictor_count=1, sample_size=1), 12)
        0.125
    """
    if not 0 < error_rate < 1:
        raise InputError(f"error_rate must lie strictly between 0 and 1, not {error_rate}")
    if not (1 <= predictor_count < math.inf and sample_size >= 1):
        raise InputError("predictor_count and sample_size must be finite and 1 or more")
    if predictor_count * np.finfo(float).tiny > 1e-16 or error_rate < 1e-300:
        raise InputError(
            f"with predictor_count {predictor_count} and error_rate {error_rate}, "
            "the result depends on probabilities that underflow"
        )
    if sample_size**2 > MAX_TERMS:
        raise InputError(
            f"sample_size must be at most {math.isqrt(MAX_TERMS):,}, not {sample_size}"
        )
    counts = np.arange(sample_size + 1)
    error_pmf = binom.pmf(counts, counts[:, None], error_rate)  # [n, k]: k errors in n points.
    expected_maxima = np.zeros(sample_size + 1)  # Indexed by the number of positive signs.
    for plus_count in range(1, sample_size + 1):
        minus_count = sample_size - plus_count
        correlation_pmf = np.convolve(
            error_pmf[plus_count, : plus_count + 1], error_pmf[minus_count, minus_count::-1]
        )
        # Pr{correlation ≥ t} for t = plus_count, …, 1.
        tails = np.cumsum(correlation_pmf[::-1])[:plus_count]
        with np.errstate(divide="ignore"):
            log_all_below = predictor_count * np.log1p(-tails.clip(max=1))
            expected_maxima[plus_count] = -np.expm1(log_all_below).sum()
    return float(binom.pmf(counts, sample_size, 0.5) @ expected_maxima / sample_size)
