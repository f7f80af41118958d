"""Fisher geometry of classifiers: the KL divergence, the metric, and the lengths of a path."""

from taskspace.fisher.curves import compute_curve_length
from taskspace.fisher.divergence import compute_kl_divergence
from taskspace.fisher.information import compute_scores, fisher_matrix
from taskspace.fisher.lengths import (
    Lengths,
    compute_step_lengths,
    compute_tangent_lengths,
    path_lengths,
)
from taskspace.fisher.metric import fisher_form, softmax_form
from taskspace.fisher.predictions import predict_logits
from taskspace.fisher.simplex import compute_probability_form, fisher_rao_distance, great_circle

__all__ = [
    "Lengths",
    "compute_curve_length",
    "compute_kl_divergence",
    "compute_probability_form",
    "compute_scores",
    "compute_step_lengths",
    "compute_tangent_lengths",
    "fisher_form",
    "fisher_matrix",
    "fisher_rao_distance",
    "great_circle",
    "path_lengths",
    "predict_logits",
    "softmax_form",
]
