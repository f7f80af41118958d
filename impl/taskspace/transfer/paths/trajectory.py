"""Train a copy of the source model along an interpolated task, and measure its path (Eq. 12c)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain

from torch import nn

from taskspace.errors import InputError
from taskspace.models.copying import clone_module
from taskspace.transfer.paths.initialization import InitialState
from taskspace.transfer.paths.measurement import PathRecorder
from taskspace.transfer.results import TrajectoryMetrics
from taskspace.transfer.settings import GradientFlowSettings, Settings
from taskspace.transfer.training.gradient_flow import integrate_gradient_flow
from taskspace.transfer.training.interpolations import TaskInterpolation, space_steps_evenly
from taskspace.transfer.training.minibatches import count_steps_per_epoch, run_minibatch_steps
from taskspace.transfer.training.reproducibility import use_seeded_training


@dataclass(frozen=True)
class MeasuredPaths:
    """The measurements of one training run."""

    paths: list[TrajectoryMetrics]
    """The metrics for each requested number of checkpoints."""
    snapshots: dict[float, nn.Module]
    """Copies of the model, by τ."""


def train_and_measure_path(
    initial_state: InitialState,
    interpolations: list[TaskInterpolation],
    settings: Settings,
    stage_name: str,
    *,
    checkpoint_counts: Sequence[int],
    snapshot_count: int = 0,
    record_losses: bool = True,
) -> MeasuredPaths:
    """Train a copy of the source model along `interpolations[0]` and measure its path (Eq. 12c).

    Args:
        initial_state: The source model and the problem.
        interpolations: The training interpolation, then an optional held-out one for evaluation.
        settings: Its `tracking` selects the gradient flow or minibatch training.
        stage_name: The name under which progress is reported.
        checkpoint_counts: The path is measured once for each of these numbers.
        snapshot_count: The number of intervals at whose ends the model is copied; 0 for none.
        record_losses: If False, only the lengths A and B are measured.

    Returns:
        One measured path for each number of checkpoints, and the model snapshots.

    Raises:
        InputError: If `max(checkpoint_counts)` exceeds the number of training steps.
        ConvergenceError: If training diverges.

    >>> from taskspace.data.task import as_task
    >>> from taskspace.transfer import Ruler
    >>> from taskspace.transfer.paths.initialization import build_initial_state
    >>> task = as_task(([0, 1, 2, 7, 8, 9], list("aaabbb")))
    >>> state = build_initial_state(Ruler().build_problem(task, task, seed=0))
    >>> interpolations = state.build_interpolations(state.couplings)
    >>> run = train_and_measure_path(state, interpolations, Settings(), "", checkpoint_counts=[2])
    >>> [len(path.tau) for path in run.paths]
    [3]
    """
    problem, tracking, training_task = initial_state.problem, settings.tracking, interpolations[0]
    model = clone_module(initial_state.source_model.model)

    # `steps` is lazy: each of its items advances `model` by one step.
    select_steps: Callable[[int, int], list[int]]
    if isinstance(tracking, GradientFlowSettings):
        step_count = tracking.steps
        times = training_task.compute_step_times(step_count)
        steps = integrate_gradient_flow(model, training_task, tracking.kappa, times)
        select_steps = space_steps_evenly  # `times` is already dense where the model moves fast.
    else:
        steps_per_epoch = count_steps_per_epoch(tracking, max(problem.sample_counts))
        step_count = tracking.epochs * steps_per_epoch
        times = [step / step_count for step in range(step_count)] + [1]
        steps = run_minibatch_steps(model, training_task, tracking, steps_per_epoch)
        select_steps = training_task.select_checkpoint_steps
    if step_count < max(checkpoint_counts):
        raise InputError(
            f"{max(checkpoint_counts):,} checkpoints are more than the path's {step_count:,} steps"
        )

    schedules = [
        {step: times[step] for step in select_steps(step_count, count)}
        for count in checkpoint_counts
    ]
    recorders = [
        PathRecorder(interpolations, list(schedule.values()), record_losses=record_losses)
        for schedule in schedules
    ]
    snapshot_steps = set(select_steps(step_count, snapshot_count) if snapshot_count else ())
    snapshots = {}
    with use_seeded_training(model, problem.seed):
        for step, _ in enumerate(chain([None], steps)):  # Step 0 is the source model.
            for recorder, schedule in zip(recorders, schedules, strict=True):
                if step in schedule:
                    recorder.record(model)
            if step in snapshot_steps:
                snapshots[times[step]] = clone_module(model)
            problem.progress(stage_name, step / step_count)
    return MeasuredPaths([recorder.path for recorder in recorders], snapshots)
