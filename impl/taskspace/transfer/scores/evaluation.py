"""The scores as methods of `distance`: train the source model, and score it on the target."""

from collections.abc import Callable

from torch import Tensor, nn

from taskspace.fisher import predict_logits
from taskspace.transfer.features import compute_penultimate_features
from taskspace.transfer.problem import TransferProblem
from taskspace.transfer.results import Distance
from taskspace.transfer.scores import h_score, leep, logme
from taskspace.transfer.training.source_model import train_source_model


def evaluate_leep(problem: TransferProblem) -> Distance:
    """Compute LEEP from the source model's predicted probabilities."""
    return _evaluate_score("leep", problem, leep, _predict_probabilities)


def evaluate_logme(problem: TransferProblem) -> Distance:
    """Compute LogME from the source model's penultimate features."""
    return _evaluate_score("logme", problem, logme, compute_penultimate_features)


def evaluate_h_score(problem: TransferProblem) -> Distance:
    """Compute the H-score from the source model's penultimate features."""
    return _evaluate_score("h-score", problem, h_score, compute_penultimate_features)


def _evaluate_score(
    method: str,
    problem: TransferProblem,
    compute_score: Callable[[Tensor, Tensor], float],
    compute_rows: Callable[[nn.Module, Tensor], Tensor],
) -> Distance:
    """Score the rows that `compute_rows` gets from the source model on the target's inputs."""
    model = train_source_model(problem, min_output_count=len(problem.source.classes)).model
    target = problem.target.training
    score = compute_score(compute_rows(model, target.x).cpu(), target.y)
    return Distance(method, score, problem.sample_counts)


def _predict_probabilities(model: nn.Module, inputs: Tensor) -> Tensor:
    return predict_logits(model, inputs).double().softmax(1)
