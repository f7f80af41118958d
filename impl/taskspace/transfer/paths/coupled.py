"""The coupled transfer distance: Gao & Chaudhari's Definition 2, by the loop of their Eq. 12.

Each round of `_optimise_plan` starts from a transport plan Γ and makes three updates:

    (12c)  w(τ)  the path of a model that is trained on the task that Γ interpolates
    (12b)  Cᵢⱼ = ∫₀¹ √(2 KL[p_w(τ)(· | xᵢⱼ(τ)), p_w(τ + dτ)(· | xᵢⱼ(τ))])
    (12a)  Γ ← argmin_Γ′ ⟨Γ′, C⟩ − ε H(Γ′) + λ ‖Γ′ − Γ‖²

xᵢⱼ(τ) = (1 − τ) xᵢ + τ xⱼ interpolates source sample i and target sample j. The length of the path
is B = ⟨Γ, C⟩, and the distance is the minimum of B over the rounds. If `Settings.tolerance` is
None, as in the `paper` and `released` presets, it is the B of the last round instead.
"""

from dataclasses import dataclass
from functools import partial

from scipy.sparse import coo_array
from torch import nn

from taskspace.arrays import FloatArray
from taskspace.errors import ConvergenceError
from taskspace.transfer.paths.coupling import Coupling
from taskspace.transfer.paths.initialization import InitialState, build_initial_state
from taskspace.transfer.paths.measurement import compute_pair_costs
from taskspace.transfer.paths.refinement import (
    ABSOLUTE_TOLERANCE,
    is_within_tolerance,
    refine_until_converged,
)
from taskspace.transfer.paths.target_fit import TargetFitCheck
from taskspace.transfer.paths.trajectory import train_and_measure_path
from taskspace.transfer.problem import TransferProblem
from taskspace.transfer.results import Distance, StopReason, TrajectoryMetrics
from taskspace.transfer.settings import GradientFlowSettings, Settings
from taskspace.transfer.training.interpolations import TaskInterpolation

_BACKTRACKING_FACTOR = 4.0
"""The factor by which λ grows after a round that does not shorten the path."""


@dataclass(frozen=True, eq=False)
class _Round:
    """A plan and the path that it produces.

    Each list has an entry for the training samples, and then one for any held-out samples. These
    have a plan of their own, which is updated in the same manner and used for evaluation only.
    """

    couplings: list[Coupling]
    interpolations: list[TaskInterpolation]
    path: TrajectoryMetrics
    snapshots: dict[float, nn.Module]
    """Copies of the model by τ, from which Eq. 12b is computed."""


def compute_coupled_distance(problem: TransferProblem) -> Distance:
    """Compute the coupled transfer distance, as the module's docstring defines it.

    Args:
        problem: The tasks, the model and the settings.

    Returns:
        The length B of the best plan's path, with that plan, the path and the length of each round.

    Raises:
        InputError: If the model does not fit the tasks, or the path has too few steps.
        ConvergenceError: If training diverges, the model does not learn the target, or the loop or
            the refinement does not converge.

    >>> from taskspace.data.task import as_task
    >>> from taskspace.transfer import Ruler
    >>> task = as_task(([[0], [1], [2], [7], [8], [9]], list("aaabbb")))
    >>> compute_coupled_distance(Ruler().build_problem(task, task, seed=0)).value < 0.01
    True
    """
    initial_state = build_initial_state(problem)
    target_fit = TargetFitCheck(initial_state)
    search_settings = _build_search_settings(problem.settings)
    best, round_lengths, stop_reason = _optimise_plan(initial_state, target_fit, search_settings)
    path, refined_settings = refine_until_converged(
        initial_state,
        target_fit,
        best.interpolations,
        _get_length_b,
        previous_run=(best.path, search_settings),
    )
    return Distance(
        "coupled",
        _get_length_b(path),
        problem.sample_counts,
        lengths=path.travelled[-1],
        path=path,
        matching=initial_state.matching,
        settings=refined_settings,
        rounds=tuple(round_lengths),
        stop=stop_reason,
        plan=_index_by_task_rows(best.couplings[0].build_sparse_plan(), problem),
    )


def _optimise_plan(
    initial_state: InitialState, target_fit: TargetFitCheck, settings: Settings
) -> tuple[_Round, list[float], StopReason]:
    """Run the loop of Eq. 12. Return the best round, each round's length and the stop reason."""
    couplings, proximal_weight = initial_state.couplings, settings.proximal
    round_lengths: list[float] = []
    while True:
        # Eq. 12c: train along the plan, and measure the path.
        current = _train_along_plan(initial_state, couplings, settings, len(round_lengths) + 1)
        target_fit.check_path(current.path)
        round_lengths.append(_get_length_b(current.path))

        # Definition 2 is a minimum, but Eq. 12 need not descend. A round that lengthens the path is
        # rejected: the next update starts from the best round again, with a larger λ.
        is_accepted = settings.tolerance is None or round_lengths[-1] == min(round_lengths)
        if is_accepted:
            best = current
        else:
            proximal_weight *= _BACKTRACKING_FACTOR
        if stop_reason := _find_stop_reason(round_lengths, settings):
            return best, round_lengths, stop_reason

        # Eq. 12b: compute the cost of each pair along the best path.
        if is_accepted:
            costs = _compute_costs(initial_state, best)

        # Eq. 12a: move the best plan towards the cheaper pairs.
        couplings = [
            coupling.update_plans(pair_costs, epsilon=settings.epsilon, weight=proximal_weight)
            for coupling, pair_costs in zip(best.couplings, costs, strict=True)
        ]
        proximal_weight *= settings.proximal_growth


def _train_along_plan(
    initial_state: InitialState, couplings: list[Coupling], settings: Settings, round_number: int
) -> _Round:
    """Train a copy of the source model on the task that `couplings` interpolate (Eq. 12c)."""
    interpolations = initial_state.build_interpolations(couplings)
    is_last_round = round_number == settings.rounds
    run = train_and_measure_path(
        initial_state,
        interpolations,
        settings,
        f"round {round_number}",
        checkpoint_counts=[settings.checkpoints],
        snapshot_count=0 if is_last_round else settings.cost_checkpoints,
        # Only a path that may be returned or checked needs its losses.
        record_losses=is_last_round or bool(settings.tolerance or settings.following),
    )
    return _Round(couplings, interpolations, run.paths[0], run.snapshots)


def _compute_costs(initial_state: InitialState, best: _Round) -> list[FloatArray]:
    """Return Eq. 12b for every pair in the blocks of each coupling, even if it has no mass."""
    progress = partial(initial_state.problem.progress, "computing pair costs")
    interpolations = initial_state.build_interpolations(best.couplings, include_zero_mass=True)
    return [compute_pair_costs(pairs, best.snapshots, progress) for pairs in interpolations]


def _find_stop_reason(round_lengths: list[float], settings: Settings) -> StopReason | None:
    """Return why the loop ends after these rounds, or None if it continues.

    Raises:
        ConvergenceError: If the last allowed round shortened the path by more than the tolerance.
    """
    tolerance, is_last_round = settings.tolerance, len(round_lengths) == settings.rounds
    if settings.rounds == 1:
        return StopReason.FIXED_PLAN
    if tolerance is None:
        return StopReason.ROUND_LIMIT if is_last_round else None
    if round_lengths[-1] <= ABSOLUTE_TOLERANCE:
        return StopReason.CONVERGED
    # A round without improvement is often followed by a large one, so stopping takes two.
    patience = 1 if is_last_round else 2
    if len(round_lengths) <= patience:
        return None
    if is_within_tolerance(min(round_lengths), min(round_lengths[:-patience]), tolerance):
        is_near_best = is_within_tolerance(min(round_lengths[:-1]), round_lengths[-1], tolerance)
        return StopReason.CONVERGED if is_near_best else StopReason.NO_SHORTER
    if is_last_round:
        raise ConvergenceError(
            f"the plan did not converge: the length decreased from {round_lengths[-2]:.4g} to "
            f"{round_lengths[-1]:.4g} in the last of {settings.rounds} rounds; "
            "raise rounds, or lower proximal"
        )
    return None


def _build_search_settings(settings: Settings) -> Settings:
    """Return the settings of the loop, in which a gradient flow takes `search_steps` steps.

    The loop has its own time grid, so that a finer measurement cannot lead to another plan.
    """
    if not isinstance(flow := settings.tracking, GradientFlowSettings):
        return settings
    return settings.replace(
        tracking=flow.replace(steps=flow.search_steps), checkpoints=flow.search_steps
    )


def _get_length_b(path: TrajectoryMetrics) -> float:
    return path.travelled[-1].b


def _index_by_task_rows(plan: coo_array, problem: TransferProblem) -> coo_array:
    """Convert a plan between the sorted training samples to one between the tasks' own rows."""
    source, target = problem.source, problem.target
    indices = source.training.rows.numpy()[plan.row], target.training.rows.numpy()[plan.col]
    shape = source.row_count, target.row_count
    return coo_array((plan.data, indices), shape=shape).tocsr().tocoo()
