"""Weighted point clouds, with or without labels, and the W₂ distance between them."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist

from taskspace.arrays import FloatArray, convert_array
from taskspace.errors import InputError
from taskspace.transport.entropic import entropic_plan
from taskspace.transport.exact import compute_min_cost_1d, exact_plan
from taskspace.transport.validation import normalise_mass

_LABEL_SUM_TOLERANCE = 1e-5  # This accepts a softmax that was computed in single precision.


class Cloud:
    """A discrete probability measure on points. With labels, it represents a task.

    The arguments are stored as float arrays, in attributes of the same names.

    Args:
        points: An array of shape (n, dimensions). The shape (n,) is stored as (n, 1).
        mass: The weight of each point, scaled to sum to 1. The default is uniform.
        labels: An array of shape (n, classes), each row of which is a distribution over the
            classes, as `encode_one_hot` returns.

    Raises:
        InputError: If `points` is empty or not finite, `mass` is negative, not finite or all zero,
            a row of `labels` is not a distribution, or the shapes do not match.

    Example:
        >>> Cloud([0, 4], [1, 3])
        Cloud([[0.0], [4.0]], [0.25, 0.75])
    """

    def __init__(
        self, points: ArrayLike, mass: ArrayLike | None = None, *, labels: ArrayLike | None = None
    ) -> None:
        array = convert_array(points, "points").copy(order="K")
        if array.ndim not in (1, 2) or array.size == 0 or not np.isfinite(array).all():
            raise InputError("points must be a finite, non-empty array of shape (n, dimensions)")
        point_count = len(array)
        self.points: FloatArray = array.reshape(point_count, -1)
        self.mass: FloatArray = normalise_mass(np.ones(point_count) if mass is None else mass)
        if len(self.mass) != point_count:
            raise InputError(f"there are {len(self.mass)} masses for {point_count} points")
        self.labels: FloatArray | None = (
            None if labels is None else _validate_labels(labels, point_count)
        )

    def __repr__(self) -> str:
        labels = "" if self.labels is None else f", labels={self.labels.tolist()}"
        return f"Cloud({self.points.tolist()}, {self.mass.tolist()}{labels})"

    def compute_variance(self) -> float:
        """Compute the mean squared distance of the points from their mean, weighted by `mass`.

        Returns:
            Σ massᵢ ‖xᵢ − mean‖², which is the trace of the covariance matrix.

        Example:
            >>> Cloud([0, 4]).compute_variance()
            4.0
        """
        return float(self.mass @ ((self.points - self.mass @ self.points) ** 2).sum(axis=1))


def encode_one_hot(labels: ArrayLike, classes: ArrayLike) -> FloatArray:
    """Encode `labels` as one-hot rows, for `Cloud`.

    Args:
        labels: A vector of n numbers or strings.
        classes: A vector of the possible labels, in the order of the columns.

    Returns:
        An array of shape (n, classes), with a 1 at the index of each label in `classes`.

    Raises:
        InputError: If an argument is not a vector, or a label is not in `classes` exactly once.

    Example:
        >>> encode_one_hot([8, 3], [3, 5, 8]).tolist()
        [[0.0, 0.0, 1.0], [1.0, 0.0, 0.0]]
    """
    label_array = convert_array(labels, "labels", dtype=None)
    class_array = convert_array(classes, "classes", dtype=None)
    if label_array.ndim != 1 or class_array.ndim != 1:
        raise InputError("labels and classes must be vectors")
    matches = label_array[:, None] == class_array
    for label, match_count in zip(label_array.tolist(), matches.sum(axis=1), strict=True):
        if match_count != 1:
            raise InputError(f"label {label!r} must occur in classes once, not {match_count} times")
    return np.asarray(matches, dtype=float)


def optimal_plan(source: Cloud, target: Cloud, *, epsilon: float = 0.0) -> FloatArray:
    """Compute the plan Γ that minimises Σ Γᵢⱼ ‖xᵢ − yⱼ‖² − ε H(Γ) (Gao & Chaudhari, Eq. 6).

    Args:
        source: The n points xᵢ and their masses. Labels are ignored.
        target: The m points yⱼ and their masses. Labels are ignored.
        epsilon: The weight ε of the entropy H(Γ) = −Σ Γ log Γ.

    Returns:
        Γ, of shape (n, m), with row sums `source.mass` and column sums `target.mass`.

    Raises:
        InputError: If the clouds have different dimensions, a squared distance overflows, or
            `epsilon` is negative or not finite.
        ConvergenceError: If the solver does not converge.

    Example:
        >>> optimal_plan(Cloud([0, 1]), Cloud([11, 10])).tolist()
        [[0.0, 0.5], [0.5, 0.0]]
    """
    cost = _compute_squared_distances(source, target)
    return entropic_plan(source.mass, target.mass, cost, epsilon)


def wasserstein(source: Cloud, target: Cloud) -> float:
    """Compute the Wasserstein distance W₂ = √(min Σ Γᵢⱼ ‖xᵢ − yⱼ‖²), with the minimum over plans Γ.

    Args:
        source: The points xᵢ and their masses. Labels are ignored.
        target: The points yⱼ and their masses. Labels are ignored.

    Returns:
        W₂, in the unit of the points.

    Raises:
        InputError: If the clouds have different dimensions, or a squared distance overflows.
        ConvergenceError: If the solver does not converge.

    Example:
        >>> wasserstein(Cloud([0, 1]), Cloud([11, 10]))
        10.0
    """
    if source.points.shape[1] == target.points.shape[1] == 1:
        x, y = source.points[:, 0], target.points[:, 0]
        return float(np.sqrt(compute_min_cost_1d(x, y, source.mass, target.mass)))
    cost = _compute_squared_distances(source, target)
    return float(np.sqrt(np.sum(exact_plan(source.mass, target.mass, cost) * cost)))


def check_same_dimension(source: Cloud, target: Cloud) -> None:
    """Raise `InputError` unless the points of both clouds have the same dimension."""
    dimensions = source.points.shape[1], target.points.shape[1]
    if dimensions[0] != dimensions[1]:
        raise InputError(f"source and target have {dimensions[0]} and {dimensions[1]} dimensions")


def _compute_squared_distances(source: Cloud, target: Cloud) -> FloatArray:
    """Compute the matrix of ‖xᵢ − yⱼ‖²."""
    check_same_dimension(source, target)
    # `ot.dist` expands the square, which loses precision for close points far from the origin.
    return np.asarray(cdist(source.points, target.points, "sqeuclidean"))


def _validate_labels(labels: ArrayLike, point_count: int) -> FloatArray:
    """Return a copy of `labels`, which must have one distribution for each point."""
    array = convert_array(labels, "labels", dtype=None)
    if array.ndim != 2 or len(array) != point_count:
        raise InputError(f"labels must have shape ({point_count}, classes); use `encode_one_hot`")
    rows = convert_array(array, "labels").copy(order="K")
    is_valid = (rows >= 0).all(axis=1) & (abs(rows.sum(axis=1) - 1) <= _LABEL_SUM_TOLERANCE)
    if not is_valid.all():
        raise InputError(f"row {is_valid.argmin()} of labels is not a probability distribution")
    return rows
