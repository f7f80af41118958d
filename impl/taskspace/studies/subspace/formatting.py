"""Format the settings and metrics that reasons, tables and figures show."""

from taskspace.studies.formatting import format_range
from taskspace.studies.subspace.metrics import SubspaceMetrics
from taskspace.studies.subspace.networks import Networks
from taskspace.studies.subspace.statistics import get_accuracy

LABELS = {
    "sines": "N",
    "ways": "Classes",
    "method": "Method",
    "hidden_sizes": "Width",
    "tie": "Tie",
    "support_size": "Support",
    "family": "Tasks",
    "maml": "MAML",
    "meta-curvature": "Meta-Curvature",
    "omniglot": "Omniglot",
    "mini-imagenet": "miniImageNet",
}
"""The display names of settings and of their values."""


def format_setting(value: object) -> str:
    """Return the display name of `value`; for `hidden_sizes` it is the last layer's width."""
    return str(value[-1]) if isinstance(value, tuple) else LABELS.get(str(value), str(value))


def format_dimension(metrics: SubspaceMetrics) -> str:
    """Return the index of the largest gap, with a question mark unless the gap is clear."""
    return str(metrics.dimension or f"{metrics.candidate}?")


def format_test_performance(networks: Networks) -> str:
    """Return the range of the trained accuracies, or for regression of the relative errors."""
    if networks[0].settings.ways:
        return format_range((get_accuracy(n.trained) for n in networks), ".1%")
    return format_range((n.trained.relative_error for n in networks), ".2f")
