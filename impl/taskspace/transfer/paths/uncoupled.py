"""Two path lengths without transport: along the mixture of the tasks, and during fine-tuning."""

from collections.abc import Callable
from dataclasses import astuple
from operator import attrgetter

from taskspace.errors import InputError
from taskspace.fisher import Lengths
from taskspace.transfer.paths.initialization import InitialState, build_initial_state
from taskspace.transfer.paths.refinement import refine_until_converged
from taskspace.transfer.paths.target_fit import TargetFitCheck
from taskspace.transfer.problem import TransferProblem
from taskspace.transfer.results import Distance, TrajectoryMetrics
from taskspace.transfer.samples import HOLD_OUT_INTERVAL
from taskspace.transfer.training.interpolations import FixedTask, Mixture, TaskInterpolation

_ACCURACY_FRACTION = 0.95


def compute_uncoupled_distance(problem: TransferProblem) -> Distance:
    """Compute the length B along the mixture of Eq. 9. The initial plan only matches classes."""
    initial_state = build_initial_state(problem)
    interpolations: list[TaskInterpolation] = [
        Mixture(partition.combined, initial_state.source_model.output_count, partition.source_count)
        for partition in initial_state.partitions
    ]
    return _measure_distance(
        "uncoupled", initial_state, interpolations, lambda path: path.travelled[-1], attrgetter("b")
    )


def compute_fine_tuning_distance(problem: TransferProblem) -> Distance:
    """Compute the length A on the target, until held-out accuracy is 95% of its final value."""
    for task in problem.source, problem.target:
        if not len(task.held_out):
            raise InputError(
                f"{task.name} is too small to hold out samples for fine-tuning; "
                f"give {HOLD_OUT_INTERVAL} or more of a class"
            )
    initial_state = build_initial_state(problem)
    interpolations: list[TaskInterpolation] = [
        FixedTask(partition.target, initial_state.source_model.output_count)
        for partition in initial_state.partitions
    ]
    return _measure_distance(
        "fine-tuning", initial_state, interpolations, _compute_lengths_to_threshold, attrgetter("a")
    )


def _compute_lengths_to_threshold(path: TrajectoryMetrics) -> Lengths:
    """Return the lengths at which the held-out accuracy first reaches 95% of its final value.

    They are interpolated linearly between the checkpoints before and after that point.
    """
    accuracies = path.held_out_accuracy
    threshold = _ACCURACY_FRACTION * accuracies[-1]
    index = next(k for k, accuracy in enumerate(accuracies) if accuracy >= threshold)
    if index == 0:
        return path.travelled[0]
    fraction = (threshold - accuracies[index - 1]) / (accuracies[index] - accuracies[index - 1])
    pairs = zip(astuple(path.travelled[index - 1]), astuple(path.travelled[index]), strict=True)
    return Lengths(*(before + fraction * (after - before) for before, after in pairs))


def _measure_distance(
    method: str,
    initial_state: InitialState,
    interpolations: list[TaskInterpolation],
    get_lengths: Callable[[TrajectoryMetrics], Lengths],
    get_value: Callable[[Lengths], float],
) -> Distance:
    """Refine the path along `interpolations` until `get_value(get_lengths(path))` converges."""
    path, settings = refine_until_converged(
        initial_state,
        TargetFitCheck(initial_state),
        interpolations,
        lambda path: get_value(get_lengths(path)),
    )
    lengths = get_lengths(path)
    return Distance(
        method,
        get_value(lengths),
        initial_state.problem.sample_counts,
        lengths=lengths,
        path=path,
        matching=initial_state.matching,
        settings=settings,
    )
