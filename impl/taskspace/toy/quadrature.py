"""Expectations over x by composite Gauss–Legendre quadrature, with panels fitted to the integrand.

Gauss–Hermite quadrature converges slowly here: the logistic function has poles near the real line,
and an absolute value has a kink.
"""

from typing import NamedTuple

import numpy as np

from taskspace.arrays import FloatArray
from taskspace.toy.tasks import MixtureComponents

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(12)
_MAX_Z_SCORE = 12.0
_Z_SCORE_EDGES = np.linspace(-_MAX_Z_SCORE, _MAX_Z_SCORE, 13)
_LOGIT_EDGES = np.array([-48.0, -32, -20, -12, -6, -2.5, 0, 2.5, 6, 12, 20, 32, 48])


class QuadratureRule(NamedTuple):
    """Arrays of shape (components, nodes): Σⱼ weight[k, j] f(x[k, j]) is E f under component k."""

    x: FloatArray
    z_score: FloatArray
    """(x − mean) / sd."""
    weight: FloatArray


def build_quadrature_rule(
    task: MixtureComponents, classifier: FloatArray, *, kink: FloatArray | None = None
) -> QuadratureRule:
    """Build a rule for the expectations under `task` of functions of the logit slope·x + bias.

    Args:
        task: The Gaussians to integrate over.
        classifier: (slope, bias). Panels end at fixed values of its logit.
        kink: (a, b), if the integrand has a factor |a·x + b|. A panel then ends at its zero.
    """
    mean, sd = task.mean[:, None], task.sd[:, None]
    with np.errstate(all="ignore"):  # A slope of zero gives infinite or NaN edges.
        x_edges = (_LOGIT_EDGES - classifier[1]) / classifier[0]
        if kink is not None:
            x_edges = np.append(x_edges, -kink[1] / kink[0])
        z_edges = np.fmin(np.fmax((x_edges - mean) / sd, -_MAX_Z_SCORE), _MAX_Z_SCORE)
    # An edge that is clipped for every component would only add empty panels.
    z_edges = z_edges[:, (abs(z_edges) < _MAX_Z_SCORE).any(axis=0)]
    edges = np.sort(np.concatenate([z_edges, np.zeros_like(mean) + _Z_SCORE_EDGES], axis=1))
    half_width = (edges[:, 1:] - edges[:, :-1])[..., None] / 2
    z = (edges[:, :-1, None] + half_width * (1 + _NODES)).reshape(len(mean), -1)
    weight = (half_width * _WEIGHTS).reshape(z.shape) * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
    return QuadratureRule(mean + sd * z, z, weight)
