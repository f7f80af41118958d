"""The gradient flow ẇ = −κ ∇L_τ(w), which tracks a changing task at a finite learning speed κ."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import count

import numpy as np
from numpy.typing import ArrayLike
from scipy.integrate import solve_ivp
from scipy.optimize import approx_fprime, minimize_scalar

from taskspace.arrays import FloatArray, convert_array
from taskspace.errors import ConvergenceError, InputError
from taskspace.toy.logistic import compute_gradient_drift, expand_loss, fit_classifier
from taskspace.toy.minimiser import ToyLengths, compute_minimiser
from taskspace.toy.tasks import GaussianTask, Interpolation, interpolate_tasks
from taskspace.validation import check_tau

# The state of the ODE has seven entries: w, ẇ, and the lengths A, B and TV up to time τ.
_CLASSIFIER, _VELOCITY, _LENGTHS = slice(0, 2), slice(2, 4), slice(4, 7)
_RELATIVE_TOLERANCE = 1e-9
_ABSOLUTE_TOLERANCE = np.repeat([1e-9, 1e-13], [4, 3])  # For w and ẇ, and for the lengths.
_MAX_EVALUATIONS = 50_000
_SEARCH_TIMES = (1 - np.cos(np.linspace(0, np.pi, 33))) / 2


@dataclass(frozen=True)
class FlowSolution:
    """The path w(τ) that `gradient_flow` returns.

    Attributes:
        source: The task at τ = 0.
        target: The task at τ = 1.
        interpolation: "displacement" or "mixture".
        lengths: The lengths A, B and TV of the whole path.

    Example:
        >>> flow = gradient_flow(GaussianTask((-1, 3)), GaussianTask((0, 4)), "displacement", 1)
        >>> flow.compute_classifier(0).round(6).tolist()
        [4.0, -4.0]
    """

    source: GaussianTask
    target: GaussianTask
    interpolation: Interpolation
    lengths: ToyLengths
    _dense_output: Callable[[float], FloatArray] = field(repr=False)

    def compute_classifier(self, tau: float) -> FloatArray:
        """Evaluate the path at time `tau`.

        Args:
            tau: The time τ.

        Returns:
            w(τ) = (slope, bias).

        Raises:
            InputError: If `tau` is outside [0, 1].
        """
        return self._get_state(tau)[_CLASSIFIER]

    def compute_velocity(self, tau: float) -> FloatArray:
        """Evaluate the path's velocity at time `tau`.

        Args:
            tau: The time τ.

        Returns:
            ẇ(τ), the derivative of (slope, bias) in τ.

        Raises:
            InputError: If `tau` is outside [0, 1].
        """
        return self._get_state(tau)[_VELOCITY]

    def compute_excess_loss(self, tau: float) -> float:
        """Compute how far the path's loss exceeds the minimum at time `tau`.

        Args:
            tau: The time τ.

        Returns:
            L_τ(w(τ)) − min L_τ, in nats.

        Raises:
            InputError: If `tau` is outside [0, 1].
        """
        classifier = self.compute_classifier(tau)
        task = interpolate_tasks(self.source, self.target, self.interpolation, 1 - tau, tau)
        return expand_loss(task, classifier).loss - expand_loss(task, fit_classifier(task)).loss

    def compute_worst_excess_loss(self) -> float:
        """Maximise the excess loss over τ: Brent's method refines each peak among 33 times.

        Returns:
            The maximum of `compute_excess_loss` on [0, 1], in nats.
        """
        losses = np.array([self.compute_excess_loss(tau) for tau in _SEARCH_TIMES])
        padded_times, padded_losses = np.pad(_SEARCH_TIMES, 1, "edge"), np.pad(losses, 1, "edge")
        peaks = [
            minimize_scalar(
                lambda tau: -self.compute_excess_loss(tau),
                bounds=(padded_times[k], padded_times[k + 2]),
                options={"xatol": 1e-6},
            )
            for k in np.flatnonzero((losses > padded_losses[:-2]) & (losses >= padded_losses[2:]))
        ]
        return float(max([losses.max(), *(-peak.fun for peak in peaks)]))

    def _get_state(self, tau: float) -> FloatArray:
        check_tau(tau)
        return self._dense_output(tau)


def gradient_flow(
    source: GaussianTask,
    target: GaussianTask,
    interpolation: Interpolation,
    kappa: float,
    *,
    directions: ArrayLike = ((1, 0), (0, 1)),
) -> FlowSolution:
    """Integrate ẇ = −κ DᵀD ∇L_τ(w) from the minimiser of `source`, over τ from 0 to 1.

    This is the limit of Gao & Chaudhari's Eq. 10 for small steps. Unlike the minimiser's path, it
    depends on the origin and the unit of x. The solver is LSODA, at a relative tolerance of 1e-9.

    Args:
        source: The task at τ = 0.
        target: The task at τ = 1.
        interpolation: "displacement" or "mixture".
        kappa: The learning speed κ, which is the learning rate times the number of steps.
        directions: The matrix D, with a row for each trained weight: the derivative of
            (slope, bias) in that weight. For example, [(0, 1)] trains only the bias.

    Returns:
        The path w(τ) and its lengths.

    Raises:
        InputError: If `interpolation` is unknown, `kappa` is negative or not finite, or
            `directions` is not a finite matrix with two columns.
        ConvergenceError: If the solver fails, or needs more than 50,000 evaluations.

    Example:
        >>> flow = gradient_flow(GaussianTask((-2, 2)), GaussianTask((2, 6)), "displacement", 30)
        >>> round(flow.lengths.b, 2), round(flow.compute_excess_loss(1), 2)
        (1.34, 0.15)
    """
    preconditioner = _build_preconditioner(kappa, directions)
    evaluation_counter = count(1)

    def compute_derivative(tau: float, state: FloatArray) -> FloatArray:
        if next(evaluation_counter) > _MAX_EVALUATIONS:
            raise ConvergenceError(
                f"the gradient flow reached only τ = {tau:.3g} in {_MAX_EVALUATIONS} evaluations; "
                f"use a kappa below {kappa:g}"
            )
        # ẇ has its own equation: computed as −κ ∇L, its error would be κ times the error of w.
        classifier, velocity = state[_CLASSIFIER], state[_VELOCITY]
        task = interpolate_tasks(source, target, interpolation, 1 - tau, tau)
        expansion = expand_loss(task, classifier, kink=velocity)
        drift = compute_gradient_drift(task, expansion, classifier[0])
        gradient = expansion.compute_gradient()
        gradient_rate = expansion.compute_hessian() @ velocity + drift
        logit_rate = abs(velocity[0] * expansion.x + velocity[1])
        speed = np.sqrt(expansion.variance) * logit_rate
        speeds = (
            np.sqrt(np.vdot(expansion.mass, speed**2)),
            np.vdot(expansion.mass, speed),
            np.vdot(expansion.mass, abs(expansion.residual) * logit_rate),
        )
        return np.concatenate([-preconditioner @ gradient, -preconditioner @ gradient_rate, speeds])

    def compute_jacobian(tau: float, state: FloatArray) -> FloatArray:
        # LSODA's own finite-difference step is proportional to the entry of the state, so for a
        # bias that stays zero it gives only rounding noise.
        steps = 1e-7 * (1 + abs(state))
        return np.asarray(approx_fprime(state, partial(compute_derivative, tau), steps))

    # The lengths are part of the state, so the steps shrink where a speed has a kink in τ.
    solution = solve_ivp(
        compute_derivative,
        (0, 1),
        np.concatenate([compute_minimiser(source, source, interpolation, 0), np.zeros(5)]),
        method="LSODA",
        jac=compute_jacobian,
        rtol=_RELATIVE_TOLERANCE,
        atol=_ABSOLUTE_TOLERANCE,
        dense_output=True,
    )
    if not (solution.success and np.isfinite(solution.y).all()):
        raise ConvergenceError(f"the gradient flow could not be integrated: {solution.message}")
    lengths = ToyLengths(*solution.y[_LENGTHS, -1].tolist())
    return FlowSolution(source, target, interpolation, lengths, solution.sol)


def _build_preconditioner(kappa: float, directions: ArrayLike) -> FloatArray:
    """Validate the arguments and return κ DᵀD, with D = `directions`."""
    if not 0 <= kappa < np.inf:
        raise InputError(f"kappa must be finite and not negative, not {kappa}")
    rows = convert_array(directions, "directions")
    if rows.ndim != 2 or rows.shape[1] != 2 or not np.isfinite(rows).all():
        raise InputError("directions must be finite, with a row (slope, bias) for each weight")
    return np.asarray(kappa * rows.T @ rows)
