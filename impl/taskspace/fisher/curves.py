"""The length of a smooth curve in a metric."""

from collections.abc import Callable

import torch
from torch import Tensor

from taskspace.errors import ConvergenceError, InputError

_GRID_LIMIT = 36
"""The largest integer s for which the sigmoid σ(s) differs from 1 in float64."""
_INTERVAL_COUNTS = [4**k for k in range(5, 11)]


def compute_curve_length(
    curve: Callable[[Tensor], Tensor],
    form: Callable[[Tensor, Tensor], Tensor],
    *,
    tolerance: float = 1e-9,
) -> float:
    """Compute the length ∫₀¹ √form(c(t), c′(t)) dt of a curve c (Gao & Chaudhari, Eq. 4).

    After the substitution t = σ(s), the trapezoid rule converges exponentially, even if the speed
    is very large at an endpoint. The grid is refined until three spacings agree.

    Args:
        curve: Maps a float64 vector of times to one point per time. torch must be able to
            differentiate it twice.
        form: Maps points and velocities to the squared length of each velocity.
        tolerance: The maximum absolute error. An endpoint with infinite speed, or a sharp turn,
            may need 1e-6.

    Returns:
        The length of the curve from t = 0 to t = 1.

    Raises:
        InputError: If `tolerance` is not positive, or `form` does not return one finite,
            non-negative value per time.
        ConvergenceError: If the error estimate exceeds `tolerance` on the finest grid.

    Example:
        >>> from taskspace.fisher import softmax_form
        >>> def curve(t):
        ...     return torch.stack([0 * t, 50 * t], -1)
        >>> round(compute_curve_length(curve, softmax_form), 6)  # π/2
        1.570796
    """
    if not tolerance > 0:
        raise InputError(f"tolerance must be positive, not {tolerance}")
    for interval_count in _INTERVAL_COUNTS:
        s = torch.linspace(-_GRID_LIMIT, _GRID_LIMIT, interval_count + 1, dtype=torch.float64)
        times = s.sigmoid()
        squared_speeds = form(*torch.autograd.functional.jvp(curve, times, torch.ones_like(times)))
        is_valid = squared_speeds.isfinite() & (squared_speeds >= 0)
        if squared_speeds.shape != times.shape or not is_valid.all():
            raise InputError("form must return one finite number, 0 or more, for each time")
        integrand = squared_speeds.sqrt().cpu() * times * (-s).sigmoid()
        spacing = 2 * _GRID_LIMIT / interval_count
        length, *coarse_lengths = (k * spacing * float(integrand[::k].sum()) for k in (1, 2, 4))
        # If the speed grows no faster than 1/√t, the integral beyond each end of the grid is at
        # most twice the integrand at that end.
        truncation_error = 2 * float(integrand[0] + integrand[-1])
        error = max(abs(length - coarse) for coarse in coarse_lengths) + truncation_error
        if error <= tolerance:
            return float(length)
    raise ConvergenceError(
        f"the length has an estimated error of {error:.1e}; "
        "increase `tolerance`, or split the curve at its sharp turns"
    )
