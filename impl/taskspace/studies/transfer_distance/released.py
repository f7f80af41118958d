"""The jobs that reimplement parts of the released script, and compare them with the engine."""

import math
from collections.abc import Callable
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from taskspace.errors import InputError
from taskspace.fisher import compute_kl_divergence, predict_logits
from taskspace.studies.transfer_distance.distances import get_minibatch_settings, summarize_path
from taskspace.studies.transfer_distance.measurements import MethodResult
from taskspace.studies.transfer_distance.settings import TransferSettings
from taskspace.transfer.paths.coupling import Coupling
from taskspace.transfer.paths.initialization import build_initial_state
from taskspace.transfer.paths.measurement import compute_logits, compute_pair_costs
from taskspace.transfer.paths.trajectory import train_and_measure_path
from taskspace.transfer.problem import TransferProblem
from taskspace.transfer.training.augmentation import AUGMENTATION_COUNT, Augmenter
from taskspace.transfer.training.interpolations import Mixture, TaskInterpolation

type Snapshots = dict[float, nn.Module]
"""Copies of a model along its path, by τ."""
type InputTimes = Callable[[float, float], tuple[float, float]]
"""Maps the times of two successive snapshots to the times of the inputs that each is given."""

_MAX_SNAPSHOT_COUNT = 1000


def compute_script_value(
    snapshots: Snapshots, interpolation: TaskInterpolation, get_input_times: InputTimes
) -> float:
    """Return the script's value: Σ √KL / K for each pair, averaged under the plan."""
    total = torch.zeros_like(interpolation.compute_masses(0))
    for (start_tau, start_model), (end_tau, end_model) in pairwise(snapshots.items()):
        start_input_tau, end_input_tau = get_input_times(start_tau, end_tau)
        (start_logits,) = compute_logits(start_model, interpolation, [start_input_tau])
        (end_logits,) = compute_logits(end_model, interpolation, [end_input_tau])
        total += compute_kl_divergence(start_logits, end_logits).sqrt()
    return float(interpolation.compute_masses(0) @ total) / (len(snapshots) - 1)


def get_epoch_start(tau: float, epoch_count: int) -> float:
    """Return the τ at the start of `tau`'s epoch, which the script uses for the whole epoch."""
    return math.floor(tau * epoch_count + 1e-9) / epoch_count


def measure_script_values(job_settings: TransferSettings, problem: TransferProblem) -> MethodResult:
    """Train one path on the first plan, and compare the script's value with B.

    Returns:
        The curves `lengths` (B) and `script_values`, with a value for each of `checkpoint_counts`.
        `stale_input_values` has three script values at the preset's own K: with both models on the
        later model's input, with the earlier model on its own input, and the latter with frozen
        weights.
    """
    initial_state, settings = build_initial_state(problem), problem.settings
    interpolations = initial_state.build_interpolations(initial_state.couplings)
    counts = [settings.checkpoints, *job_settings.checkpoint_counts]
    snapshot_count = math.lcm(*counts)
    if snapshot_count > _MAX_SNAPSHOT_COUNT:
        raise InputError(
            "checkpoint_counts and checkpoints must have a common multiple of at most "
            f"{_MAX_SNAPSHOT_COUNT:,}"
        )
    measured = train_and_measure_path(
        initial_state,
        interpolations,
        settings,
        "measuring",
        checkpoint_counts=counts,
        snapshot_count=snapshot_count,
    )
    preset_snapshots, *snapshots_by_count = (
        dict(list(measured.snapshots.items())[:: snapshot_count // count]) for count in counts
    )
    frozen_snapshots = dict.fromkeys(preset_snapshots, initial_state.source_model.model)
    epoch_count = get_minibatch_settings(problem).epochs * job_settings.step_divisor

    def get_midpoint_times(start_tau: float, end_tau: float) -> tuple[float, float]:
        return ((start_tau + end_tau) / 2,) * 2

    def get_shared_times(_: float, end_tau: float) -> tuple[float, float]:
        return (get_epoch_start(end_tau, epoch_count),) * 2

    def get_stale_times(start_tau: float, end_tau: float) -> tuple[float, float]:
        return start_tau, get_epoch_start(end_tau, epoch_count)

    training = interpolations[0]
    return summarize_path(
        measured.paths[0],
        lengths=[path.travelled[-1].b for path in measured.paths[1:]],
        script_values=[
            compute_script_value(snapshots, training, get_midpoint_times)
            for snapshots in snapshots_by_count
        ],
        stale_input_values=[
            compute_script_value(preset_snapshots, training, get_shared_times),
            compute_script_value(preset_snapshots, training, get_stale_times),
            compute_script_value(frozen_snapshots, training, get_stale_times),
        ],
    )


def _compute_mixture_length(
    snapshots: Snapshots, mixture: TaskInterpolation, get_inputs: Callable[[], Tensor]
) -> float:
    """Return B along `mixture`, with a new call of `get_inputs` for each snapshot."""
    logits = [predict_logits(model, get_inputs()) for model in snapshots.values()]
    steps = zip(pairwise(snapshots), pairwise(logits), strict=True)
    return sum(
        float(mixture.compute_masses(sum(taus) / 2) @ (2 * compute_kl_divergence(*pair)).sqrt())
        for taus, pair in steps
    )


def measure_augmented_mixture(
    job_settings: TransferSettings, problem: TransferProblem
) -> MethodResult:
    """Train the uncoupled path, and measure the effect of augmented inputs on its length.

    Returns:
        The curve `lengths`, with B on the plain images, on new crops and flips of them at each
        checkpoint, and on new crops and flips with frozen weights.
    """
    initial_state, count = build_initial_state(problem), problem.settings.checkpoints
    mixtures: list[TaskInterpolation] = [
        Mixture(part.combined, initial_state.source_model.output_count, part.source_count)
        for part in initial_state.partitions
    ]
    measured = train_and_measure_path(
        initial_state,
        mixtures,
        problem.settings,
        "measuring",
        checkpoint_counts=[count],
        snapshot_count=count,
    )
    mixture = mixtures[0]
    images, augmenter = mixture.x, Augmenter(mixture.x)
    generator = torch.Generator().manual_seed(problem.seed)

    def draw_crops() -> Tensor:
        augmentations = torch.randint(AUGMENTATION_COUNT, [len(images)], generator=generator)
        return augmenter(images, augmentations.to(images.device))

    snapshots = measured.snapshots
    frozen_snapshots = dict.fromkeys(snapshots, initial_state.source_model.model)
    lengths = [
        _compute_mixture_length(snapshots, mixture, lambda: images),
        _compute_mixture_length(snapshots, mixture, draw_crops),
        _compute_mixture_length(frozen_snapshots, mixture, draw_crops),
    ]
    return summarize_path(measured.paths[0], lengths=lengths)


def measure_proximal_growth(
    job_settings: TransferSettings, problem: TransferProblem
) -> MethodResult:
    """Run the loop of Eq. 12, and measure the effect of the growing proximal weight λ.

    Returns:
        Curves with a value for each round. `round_lengths` is B, `moved_mass` is the share of the
        plan's mass that the update moves, and `moved_mass_at_first_weight` is the share that it
        would move with the initial λ.
    """
    initial_state, settings = build_initial_state(problem), problem.settings
    couplings = initial_state.couplings
    curves: dict[str, list[float]] = {
        "round_lengths": [],
        "moved_mass": [],
        "moved_mass_at_first_weight": [],
    }
    for round_index in range(settings.rounds):
        measured = train_and_measure_path(
            initial_state,
            initial_state.build_interpolations(couplings),
            settings,
            "loop",
            checkpoint_counts=[settings.checkpoints],
            snapshot_count=settings.cost_checkpoints,
        )
        costs = [
            compute_pair_costs(interpolation, measured.snapshots, lambda _: None)
            for interpolation in initial_state.build_interpolations(
                couplings, include_zero_mass=True
            )
        ]
        weight, previous = settings.proximal * settings.proximal_growth**round_index, couplings[0]
        at_first_weight = previous.update_plans(
            costs[0], epsilon=settings.epsilon, weight=settings.proximal
        )
        couplings = [
            coupling.update_plans(cost, epsilon=settings.epsilon, weight=weight)
            for coupling, cost in zip(couplings, costs, strict=True)
        ]
        curves["round_lengths"].append(measured.paths[0].travelled[-1].b)
        curves["moved_mass"].append(_compute_moved_mass(previous, couplings[0]))
        curves["moved_mass_at_first_weight"].append(_compute_moved_mass(previous, at_first_weight))
    return summarize_path(measured.paths[0], **curves)


def _compute_moved_mass(before: Coupling, after: Coupling) -> float:
    """Return the total variation distance between the plans of two couplings."""
    old, new = (
        coupling.build_sparse_plan(include_zero_mass=True).data for coupling in (before, after)
    )
    return float(np.abs(new - old).sum() / 2)
