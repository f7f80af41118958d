"""The methods by name, and what each one computes from a single task."""

from collections.abc import Callable
from typing import Literal

from taskspace.transfer.baselines.task2vec import compute_task2vec_distance
from taskspace.transfer.baselines.wasserstein import compute_w2_features, compute_w2_pixels
from taskspace.transfer.paths.coupled import compute_coupled_distance
from taskspace.transfer.paths.uncoupled import (
    compute_fine_tuning_distance,
    compute_uncoupled_distance,
)
from taskspace.transfer.problem import TransferProblem
from taskspace.transfer.results import Distance
from taskspace.transfer.scores.evaluation import evaluate_h_score, evaluate_leep, evaluate_logme
from taskspace.transfer.settings import Settings

PATH_METHODS = {
    "coupled": compute_coupled_distance,
    "uncoupled": compute_uncoupled_distance,
    "fine-tuning": compute_fine_tuning_distance,
}
"""The methods whose value is the length of a training path."""

METHODS: dict[str, Callable[[TransferProblem], Distance]] = PATH_METHODS | {
    "task2vec": compute_task2vec_distance,
    "w2-pixels": compute_w2_pixels,
    "w2-features": compute_w2_features,
    "leep": evaluate_leep,
    "logme": evaluate_logme,
    "h-score": evaluate_h_score,
}
"""The function for each value of the `method` argument of `distance`."""

type Prerequisite = Literal["source model", "features", "embedding"]
"""Work on one task that all its pairs share: training, probe features or a Task2Vec embedding."""


def get_prerequisites(method: str, settings: Settings) -> set[Prerequisite]:
    """Return what a method computes for a single task before it compares two.

    Args:
        method: A key of `METHODS`.
        settings: Its `first_plan` decides whether a path method needs the probe's features.

    Returns:
        The results that can be cached and reused for every pair that includes the task.

    >>> sorted(get_prerequisites("coupled", Settings(first_plan="features")))
    ['features', 'source model']
    """
    match method:
        case "w2-pixels":
            return set()
        case "w2-features":
            return {"features"}
        case "task2vec":
            return {"embedding"}
        case _ if method in PATH_METHODS and settings.first_plan == "features":
            return {"source model", "features"}
        case _:
            return {"source model"}
