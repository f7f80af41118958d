"""Validation of masses, cost matrices and transport plans, shared by all the solvers."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import coo_array, issparse, sparray

from taskspace.arrays import FloatArray, convert_array
from taskspace.errors import InputError

MARGINAL_TOLERANCE = 1e-12


def normalise_mass(mass: ArrayLike) -> FloatArray:
    """Validate the vector `mass` and scale it to sum to 1."""
    values = convert_array(mass, "mass")
    if values.ndim != 1 or not (np.isfinite(values).all() and (values >= 0).all() and values.any()):
        raise InputError("mass must be a vector that is finite, not negative, and not all zero")
    return np.asarray(values / values.sum())


def validate_problem(
    source_mass: ArrayLike, target_mass: ArrayLike, cost: ArrayLike
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return both masses normalised, and `cost` as a finite array of the matching shape."""
    row_mass, column_mass = normalise_mass(source_mass), normalise_mass(target_mass)
    costs = convert_array(cost, "cost")
    if costs.shape != (expected_shape := (len(row_mass), len(column_mass))):
        raise InputError(f"cost has shape {costs.shape}, not {expected_shape}")
    if not np.isfinite(costs).all():
        raise InputError(f"cost is not finite at {np.argwhere(~np.isfinite(costs))[0].tolist()}")
    return row_mass, column_mass, costs


def validate_plan(
    plan: ArrayLike | sparray,
    row_mass: FloatArray,
    column_mass: FloatArray,
    error_type: type[Exception],
) -> coo_array:
    """Check that a dense or sparse `plan` is ≥ 0 and has these marginals; return it in COO format.

    Raise `error_type` otherwise: `InputError` for a caller's plan, and `ConvergenceError` for a
    solver's.
    """
    shape = len(row_mass), len(column_mass)
    entries = coo_array(plan if issparse(plan) else np.atleast_2d(convert_array(plan, "plan")))
    entries.data = convert_array(entries.data, "plan")
    if entries.shape != shape or not (entries.data >= 0).all():
        raise error_type(f"a plan must be a {shape[0]} × {shape[1]} matrix of masses ≥ 0")
    marginal_error = max(
        abs(np.bincount(entries.row, entries.data, shape[0]) - row_mass).max(),
        abs(np.bincount(entries.col, entries.data, shape[1]) - column_mass).max(),
    )
    # Each term of a row or column sum adds a rounding error.
    if marginal_error > max(MARGINAL_TOLERANCE, max(shape) * np.finfo(float).eps):
        raise error_type(f"the plan's marginals differ from the masses by {marginal_error:.1e}")
    return entries
