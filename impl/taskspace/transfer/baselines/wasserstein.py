"""The squared Wasserstein distance W₂² between the tasks' training inputs. It ignores labels."""

from taskspace.transfer.problem import TransferProblem
from taskspace.transfer.results import Distance
from taskspace.transport.large import compute_squared_wasserstein


def compute_w2_pixels(problem: TransferProblem) -> Distance:
    """Compute W₂² between the flattened inputs."""
    x, y = (task.training.x.flatten(1).numpy() for task in (problem.source, problem.target))
    return Distance("w2-pixels", compute_squared_wasserstein(x, y), problem.sample_counts)


def compute_w2_features(problem: TransferProblem) -> Distance:
    """Compute W₂² between the probe's features of the inputs."""
    tasks = problem.source, problem.target
    x, y = (problem.get_features(task, "training").numpy() for task in tasks)
    return Distance("w2-features", compute_squared_wasserstein(x, y), problem.sample_counts)
