"""The jobs that measure a distance, and the length of one path at several checkpoint counts."""

from itertools import chain

import numpy as np
from scipy.sparse import coo_array

from taskspace.errors import ConvergenceError, InputError
from taskspace.models.copying import clone_module
from taskspace.studies.transfer_distance.measurements import MethodResult
from taskspace.studies.transfer_distance.settings import TransferSettings
from taskspace.transfer import METHODS, MinibatchSettings, TrajectoryMetrics
from taskspace.transfer.paths.initialization import InitialState, build_initial_state
from taskspace.transfer.paths.measurement import PathRecorder, compute_loss_and_accuracy
from taskspace.transfer.problem import TransferProblem
from taskspace.transfer.training.interpolations import Displacement
from taskspace.transfer.training.minibatches import count_steps_per_epoch, run_minibatch_steps
from taskspace.transfer.training.reproducibility import use_seeded_training

_SAMPLED_PAIR_COUNT = 64


def summarize_path(path: TrajectoryMetrics, **curves: list[float]) -> MethodResult:
    """Return the length B of `path` and its held-out accuracy at both endpoints, with `curves`."""
    accuracy = path.held_out_accuracy
    endpoint_accuracies = (accuracy[0], accuracy[-1]) if accuracy else None
    return MethodResult(
        value=path.travelled[-1].b, endpoint_accuracies=endpoint_accuracies, curves=curves
    )


def get_minibatch_settings(problem: TransferProblem) -> MinibatchSettings:
    """Return the path's SGD settings, or raise `InputError` if the preset uses gradient flow."""
    if not isinstance(tracking := problem.settings.tracking, MinibatchSettings):
        raise InputError("this study needs a preset that trains the path with minibatches")
    return tracking


def measure_distance(job_settings: TransferSettings, problem: TransferProblem) -> MethodResult:
    """Run `job_settings.method` on `problem`.

    Returns:
        The method's value. A method with a path also has the curve `round_lengths`, with B in each
        round of Eq. 12, and curves with a value for each checkpoint, at the times `tau`.

    Raises:
        ConvergenceError: If the length does not converge, unless `allow_nonconvergence` is set.
    """
    try:
        result = METHODS[job_settings.method](problem)
    except ConvergenceError:
        if not job_settings.allow_nonconvergence:
            raise
        return MethodResult(value=None)
    if (path := result.path) is None:
        return MethodResult(value=result.value)
    summary = summarize_path(
        path,
        round_lengths=list(result.rounds),
        tau=path.tau,
        length_a=[lengths.a for lengths in path.travelled],
        length_b=[lengths.b for lengths in path.travelled],
        training_loss=path.training_loss,
        held_out_loss=path.held_out_loss,
        held_out_accuracy=path.held_out_accuracy,
    )
    return summary.model_copy(update={"value": result.value})  # Fine-tuning's is not the path's B.


def measure_at_checkpoint_counts(
    job_settings: TransferSettings, problem: TransferProblem
) -> MethodResult:
    """Train one minibatch path on the first plan, and measure it on a sample of the plan's pairs.

    Returns:
        The curve `lengths`, with B for each of `checkpoint_counts`. `value` is the last of them.

    Raises:
        InputError: If `checkpoint_counts` is empty, or one does not divide the number of steps.
    """
    initial_state, sgd = build_initial_state(problem), get_minibatch_settings(problem)
    training, held_out = initial_state.build_interpolations(initial_state.couplings)
    sampled = _sample_interpolation(initial_state)
    steps_per_epoch = count_steps_per_epoch(sgd, max(problem.sample_counts))
    step_count, checkpoint_counts = sgd.epochs * steps_per_epoch, job_settings.checkpoint_counts
    if not checkpoint_counts or any(step_count % count for count in checkpoint_counts):
        raise InputError(f"checkpoint_counts must divide the path's {step_count} steps")
    source_model = initial_state.source_model.model
    model = clone_module(source_model)
    recorders = {
        count: PathRecorder([sampled], list(np.linspace(0, 1, count + 1)))
        for count in checkpoint_counts
    }
    with use_seeded_training(model, problem.seed):
        steps = run_minibatch_steps(model, training, sgd, steps_per_epoch)
        for step, _ in enumerate(chain([None], steps)):
            for count, recorder in recorders.items():
                if step * count % step_count == 0:
                    recorder.record(model)
    lengths = [recorder.path.travelled[-1].b for recorder in recorders.values()]
    accuracies = (
        compute_loss_and_accuracy(source_model, held_out, 0)[1],
        compute_loss_and_accuracy(model, held_out, 1)[1],
    )
    return MethodResult(
        value=lengths[-1], endpoint_accuracies=accuracies, curves={"lengths": lengths}
    )


def _sample_interpolation(initial_state: InitialState) -> Displacement:
    """Return the displacement along equally weighted pairs that are drawn from the first plan."""
    problem, plan = initial_state.problem, initial_state.couplings[0].build_sparse_plan()
    rng = np.random.default_rng(problem.seed)
    indices = rng.choice(plan.nnz, _SAMPLED_PAIR_COUNT, p=plan.data / plan.data.sum())
    masses = np.full(_SAMPLED_PAIR_COUNT, 1 / _SAMPLED_PAIR_COUNT)
    sampled_plan = coo_array((masses, (plan.row[indices], plan.col[indices])), shape=plan.shape)
    samples, output_count = (
        initial_state.partitions[0].combined,
        initial_state.source_model.output_count,
    )
    return Displacement(samples, output_count, sampled_plan, problem.settings.mixing)
