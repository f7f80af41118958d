"""Double a path's steps and checkpoints until its length depends on neither."""

from collections.abc import Callable

from taskspace.errors import ConvergenceError
from taskspace.transfer.paths.initialization import InitialState
from taskspace.transfer.paths.target_fit import TargetFitCheck
from taskspace.transfer.paths.trajectory import train_and_measure_path
from taskspace.transfer.results import TrajectoryMetrics
from taskspace.transfer.settings import GradientFlowSettings, Settings
from taskspace.transfer.training.interpolations import TaskInterpolation

ABSOLUTE_TOLERANCE = 2e-3
"""A difference of lengths that is negligible, however short the path is."""
_MIN_STEPS_PER_CHECKPOINT = 8
"""From the second refinement on, a flow gets more checkpoints only above this ratio."""
_MIN_REFINED_COUNT = 64
"""The minimum count after a refinement, so that two coarse sums cannot agree by chance."""


def is_within_tolerance(first: float, second: float, tolerance: float) -> bool:
    """Return whether two lengths agree to the relative `tolerance` or to `ABSOLUTE_TOLERANCE`."""
    return abs(first - second) <= max(tolerance * max(first, second), ABSOLUTE_TOLERANCE)


def refine_until_converged(
    initial_state: InitialState,
    target_fit: TargetFitCheck,
    interpolations: list[TaskInterpolation],
    get_length: Callable[[TrajectoryMetrics], float],
    *,
    previous_run: tuple[TrajectoryMetrics, Settings] | None = None,
) -> tuple[TrajectoryMetrics, Settings]:
    """Return the first path whose length a finer path confirms, and the settings of that path.

    Args:
        initial_state: The source model, and the problem with the initial settings.
        target_fit: The check that is applied to the first path and to the returned one.
        interpolations: The training interpolation, then an optional held-out one for evaluation.
        get_length: Extracts the length that must converge.
        previous_run: A path along `interpolations` and its settings, reused if those are equal.

    Raises:
        ConvergenceError: If `Settings.refinements` do not suffice, or `target_fit` fails.
    """

    def measure_paths(settings: Settings, stage: str, *sizes: int) -> list[TrajectoryMetrics]:
        run = train_and_measure_path(
            initial_state, interpolations, settings, stage, checkpoint_counts=sizes
        )
        return run.paths

    settings = _align_steps_to_checkpoints(initial_state.problem.settings)
    if previous_run and previous_run[1] == settings:
        path = previous_run[0]
    else:
        (path,) = measure_paths(settings, "measuring", settings.checkpoints)
    target_fit.check_path(path)
    if (tolerance := settings.tolerance) is None:
        return path, settings

    for refinement_index in range(settings.refinements + 1):
        # One run with shorter steps is measured at the current and at the doubled checkpoints.
        finer = _halve_step_size(settings)
        coarse_count, fine_count = settings.checkpoints, _double_count(settings.checkpoints)
        coarse_path, fine_path = measure_paths(finer, "checking", coarse_count, fine_count)
        length, coarse_length, fine_length = map(get_length, [path, coarse_path, fine_path])
        steps_converged = is_within_tolerance(length, coarse_length, tolerance)
        if steps_converged and is_within_tolerance(coarse_length, fine_length, tolerance):
            target_fit.check_path(path)
            return path, settings
        # Steps are refined first: they oscillate at a ReLU's kink, and more checkpoints would
        # measure more of that oscillation.
        has_few_steps = (
            isinstance(finer.tracking, GradientFlowSettings)
            and finer.tracking.steps <= _MIN_STEPS_PER_CHECKPOINT * fine_count
        )
        if not steps_converged or (refinement_index > 0 and has_few_steps):
            path, settings = coarse_path, finer
        else:
            path, settings = fine_path, finer.replace(checkpoints=fine_count)
    raise ConvergenceError(
        f"the length did not converge: it is {length:.4g} at {coarse_count} checkpoints, "
        f"{coarse_length:.4g} with shorter steps, and {fine_length:.4g} at {fine_count} "
        "checkpoints; lower kappa, or use a model with smooth activations"
    )


def _double_count(count: int) -> int:
    return max(2 * count, _MIN_REFINED_COUNT)


def _align_steps_to_checkpoints(settings: Settings) -> Settings:
    """Round a gradient flow's step count up to a multiple of the checkpoint count."""
    if not isinstance(flow := settings.tracking, GradientFlowSettings):
        return settings
    return settings.replace(
        tracking=flow.replace(steps=flow.steps + -flow.steps % settings.checkpoints)
    )


def _halve_step_size(settings: Settings) -> Settings:
    """Return settings with at least twice the steps and the same total learning time."""
    tracking = settings.tracking
    if isinstance(tracking, GradientFlowSettings):
        return settings.replace(tracking=tracking.replace(steps=_double_count(tracking.steps)))
    return settings.replace(
        tracking=tracking.replace(epochs=2 * tracking.epochs, rate=tracking.rate / 2)
    )
