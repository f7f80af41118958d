"""PCA, Isomap and pairwise differences, computed from their definitions on the raw rows."""

import numpy as np
from scipy.spatial.distance import pdist, squareform


def compute_variance_fractions(rows):
    """Compute each principal component's fraction of the variance, by an SVD."""
    variances = np.linalg.svd(rows - rows.mean(0), compute_uv=False) ** 2
    return variances / variances.sum()


def compute_principal_axes(rows, count):
    """Compute the first `count` principal axes, one in each row, by an SVD."""
    return np.linalg.svd(rows - rows.mean(0), full_matrices=False)[2][:count]


def find_largest_gap(values, limit):
    """Find the k ≤ `limit`, counted from 1, after which log `values` decreases most."""
    return 1 + int(np.argmin(np.diff(np.log(values[: limit + 1]))))


def compute_participation_ratio(rows):
    """Compute (Σλ)² / Σλ² from the Gram matrix's trace and norm, without eigenvalues."""
    gram = (rows - rows.mean(0)) @ (rows - rows.mean(0)).T
    return np.trace(gram) ** 2 / (gram**2).sum()


def compute_isomap_kernel(rows, neighbours):
    """Compute the geodesic kernel by Floyd–Warshall. The neighbour graph must be connected."""
    distances = squareform(pdist(rows))
    is_neighbour = distances <= np.sort(distances, axis=1)[:, [min(neighbours, len(rows) - 1)]]
    geodesics = np.where(is_neighbour | is_neighbour.T, distances, np.inf)
    for k in range(len(rows)):
        geodesics = np.minimum(geodesics, geodesics[:, [k]] + geodesics[[k]])
    return _compute_centred_kernel(geodesics)


def compute_isomap_errors(rows, neighbours, count):
    """Build the embeddings of 1 to `count` dimensions, and compare their kernels to the graph's."""
    kernel = compute_isomap_kernel(rows, neighbours)
    values, vectors = np.linalg.eigh(kernel)
    points = (vectors * np.sqrt(values.clip(0)))[:, ::-1]
    distances = (squareform(pdist(points[:, : k + 1])) for k in range(count))
    errors = np.array([np.linalg.norm(kernel - _compute_centred_kernel(d)) for d in distances])
    return errors / errors[0]


def compute_mean_differences(rows):
    """Compute each column's mean absolute difference over all pairs of rows."""
    return abs(rows[:, None] - rows[None]).sum((0, 1)) / (len(rows) * (len(rows) - 1))


def _compute_centred_kernel(distances):
    centring = np.eye(len(distances)) - 1 / len(distances)
    return -centring @ distances**2 @ centring / 2
