"""Isomap's reconstruction error for each embedding dimension (Tenenbaum et al., 2000)."""

import warnings

import numpy as np
from pydantic import BaseModel
from scipy.sparse import SparseEfficiencyWarning
from scipy.sparse.csgraph import connected_components
from sklearn.manifold import Isomap
from sklearn.preprocessing import KernelCenterer

from taskspace.analysis.dimension import eigengap_dimension
from taskspace.arrays import FloatArray

MAX_POINTS = 2000

_KERNEL_ROUNDING_FLOOR = 1e-6  # An eigenvalue below this fraction of the first is rounding error.


class IsomapCurve(BaseModel):
    """Isomap's error curve. K is the geodesic kernel, and Kₖ that of its k-dimensional embedding.

    Attributes:
        errors: ‖K − Kₖ‖ / ‖K − K₁‖ for k = 1, 2, …, as the subspace paper plots it. All are 0 if
            one dimension leaves no error. Paths through a graph are not straight, so the error
            stays well above 0 in many dimensions.
        knee: The k with the largest ratio λₖ / λₖ₊₁ between K's eigenvalues. The curve bends most
            at this k.
        bend: That ratio. If it is below 2, `knee` is not meaningful.
        neighbours: The number of neighbours of each point in the graph, at most `points` − 1.
        pieces: The number of connected components of the graph. Each pair of them is joined by the
            shortest edge between them.
        points: The number of rows that were used, at most 2,000.
    """

    errors: list[float]
    knee: int
    bend: float
    neighbours: int
    pieces: int
    points: int


def compute_isomap_curve(points: FloatArray, *, neighbours: int, max_dimension: int) -> IsomapCurve:
    """Compute the errors of up to `max_dimension` dimensions from one eigendecomposition.

    `points` must be distinct. Beyond `MAX_POINTS`, a fixed random subset is used. scikit-learn's
    own error is not used: it is a difference of squares, which rounds to NaN on a straight line.
    """
    if len(points) > MAX_POINTS:
        points = np.random.default_rng(0).permutation(points)[:MAX_POINTS]
    neighbours = min(neighbours, len(points) - 1)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The number of connected components")
        warnings.filterwarnings("ignore", category=SparseEfficiencyWarning)
        # The embedding is not used. The dense solver can crash on a repeated eigenvalue.
        fitted = Isomap(n_neighbors=neighbours, n_components=1, eigen_solver="arpack").fit(points)
    values = np.linalg.eigvalsh(KernelCenterer().fit_transform(-(fitted.dist_matrix_**2) / 2))[::-1]
    values[abs(values) < _KERNEL_ROUNDING_FLOOR * values[0]] = 0
    # No embedding can represent a negative eigenvalue, so those contribute to every error.
    positive = values.clip(0)
    squared_errors = np.cumsum(positive[::-1] ** 2)[::-1] + ((values - positive) ** 2).sum()
    errors = np.sqrt(squared_errors[1 : max_dimension + 1])
    # The kernel's last positive eigenvalues approach 0, so their ratios are not meaningful.
    floored = np.maximum(positive, max(-values[-1], _KERNEL_ROUNDING_FLOOR * values[0]))
    knee, bend = eigengap_dimension(floored, max_dimension=min(max_dimension, len(points) // 2))
    return IsomapCurve(
        errors=(errors / (errors[0] or 1)).tolist(),
        knee=knee,
        bend=bend,
        neighbours=neighbours,
        pieces=connected_components(fitted.nbrs_.kneighbors_graph(), directed=False)[0],
        points=len(points),
    )
