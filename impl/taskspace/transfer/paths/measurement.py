"""Measure lengths, losses and pair costs along an interpolated task.

The length of an interval between two checkpoints compares the models at its start and at its end
on the same inputs, those of the interval's midpoint.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from taskspace.arrays import FloatArray
from taskspace.errors import ConvergenceError
from taskspace.fisher import Lengths, compute_step_lengths
from taskspace.fisher.logits import move_class_axis_first
from taskspace.fisher.predictions import use_full_precision_eval
from taskspace.transfer.results import TrajectoryMetrics
from taskspace.transfer.training.interpolations import TaskInterpolation


class PathRecorder:
    """Accumulates the metrics of a path in `path`. It stores no weights, only the last logits.

    Each interval adds Σₙ massₙ √(2 KLₙ) to the length B, where KLₙ is the divergence between the
    predictions of the interval's two models on example n.

    Args:
        interpolations: The training interpolation, then an optional held-out one for evaluation.
        times: The τ of each checkpoint. Call `record` once for each, in order.
        record_losses: If False, only the lengths A and B are measured.

    >>> from taskspace.transfer.samples import Samples
    >>> from taskspace.transfer.training.interpolations import FixedTask
    >>> task = FixedTask(Samples(torch.eye(2), torch.arange(2), torch.arange(2)), 2)
    >>> recorder, model = PathRecorder([task], [0, 1]), nn.Linear(2, 2)
    >>> recorder.record(model)
    >>> recorder.record(model)
    >>> recorder.path.travelled[-1].b
    0.0
    """

    def __init__(
        self,
        interpolations: list[TaskInterpolation],
        times: list[float],
        *,
        record_losses: bool = True,
    ) -> None:
        self.path = TrajectoryMetrics(tau=times)
        self._training, *self._held_out = interpolations
        self._record_losses = record_losses
        self._start_logits = torch.empty(0)

    def record(self, model: nn.Module) -> None:
        """Measure `model` as the next checkpoint, which ends one interval and starts the next.

        Raises:
            ConvergenceError: If the model's logits are not finite.
        """
        path, index = self.path, len(self.path.travelled)
        tau = path.tau[index]
        previous_midpoint, next_midpoint = _compute_midpoints(path.tau, index)
        times = [previous_midpoint, next_midpoint] + ([tau] if self._record_losses else [])
        end_logits, next_start_logits, *loss_logits = compute_logits(model, self._training, times)

        path.travelled.append(
            self._add_interval(end_logits, previous_midpoint) if index else Lengths(0.0, 0.0, 0.0)
        )
        self._start_logits = next_start_logits

        if self._record_losses:
            path.training_loss.append(_evaluate_logits(loss_logits[0], self._training, tau)[0])
            for held_out in self._held_out:
                loss, accuracy = compute_loss_and_accuracy(model, held_out, tau)
                path.held_out_loss.append(loss)
                path.held_out_accuracy.append(accuracy)

    def _add_interval(self, end_logits: Tensor, midpoint: float) -> Lengths:
        """Return the cumulative lengths after the interval that ends with `end_logits`."""
        labels = self._training.compute_labels(midpoint) if self._record_losses else None
        masses = self._training.compute_masses(midpoint)
        step = compute_step_lengths(self._start_logits, end_logits, mass=masses, labels=labels)
        total = self.path.travelled[-1]
        return Lengths(total.a + step.a, total.b + step.b, (total.tv or 0) + (step.tv or 0))


def compute_pair_costs(
    interpolation: TaskInterpolation,
    snapshots: dict[float, nn.Module],
    progress: Callable[[float], None],
) -> FloatArray:
    """Compute Eq. 12b: for each example, the sum of √(2 KL) between successive snapshots.

    Args:
        interpolation: The examples, which for a `Displacement` are the pairs of its plan.
        snapshots: Copies of the model along its path, by increasing τ.
        progress: Called with the completed fraction after each snapshot.

    Returns:
        One cost for each example, in the order of `interpolation`.

    Raises:
        ConvergenceError: If a snapshot's logits are not finite.

    >>> from taskspace.transfer.samples import Samples
    >>> from taskspace.transfer.training.interpolations import FixedTask
    >>> task = FixedTask(Samples(torch.eye(2), torch.arange(2), torch.arange(2)), 2)
    >>> model = nn.Linear(2, 2)
    >>> compute_pair_costs(task, {0: model, 1: model}, lambda fraction: None).tolist()
    [0.0, 0.0]
    """
    costs, times = torch.zeros_like(interpolation.compute_masses(0)), list(snapshots)
    midpoints = [(start + end) / 2 for start, end in pairwise(times)]
    start_log_p = torch.empty(0)
    for index, model in enumerate(snapshots.values()):
        # Each snapshot ends one interval and starts the next, except for the first and the last.
        logits_by_time = compute_logits(
            model, interpolation, midpoints[max(index - 1, 0) : index + 1]
        )
        log_p = [move_class_axis_first(logits).log_softmax(0) for logits in logits_by_time]
        if index:  # The direct formula suffices: a cost needs only its absolute accuracy of 1e-8.
            kl = (start_log_p.exp() * (start_log_p - log_p[0])).sum(0)
            costs += (2 * kl).clamp(min=0).sqrt()
        start_log_p = log_p[-1]
        progress((index + 1) / len(times))
    return costs.cpu().numpy()


def compute_loss_and_accuracy(
    model: nn.Module, interpolation: TaskInterpolation, tau: float
) -> tuple[float, float]:
    """Evaluate `model` on the task that `interpolation` defines at the time `tau`.

    Returns:
        The cross-entropy in nats, and the soft labels' mean weight on the predicted class.

    Raises:
        ConvergenceError: If the model's logits are not finite.

    >>> from taskspace.transfer.samples import Samples
    >>> from taskspace.transfer.training.interpolations import FixedTask
    >>> task = FixedTask(Samples(torch.eye(2), torch.arange(2), torch.arange(2)), 2)
    >>> loss, accuracy = compute_loss_and_accuracy(nn.Identity(), task, 0)
    >>> round(loss, 3), accuracy  # The loss is log(1 + 1/e).
    (0.313, 1.0)
    """
    (logits,) = compute_logits(model, interpolation, [tau])
    return _evaluate_logits(logits, interpolation, tau)


def compute_logits(
    model: nn.Module, interpolation: TaskInterpolation, times: Sequence[float]
) -> list[Tensor]:
    """Run `model` in evaluation mode on all examples of `interpolation`, at each τ in `times`.

    Returns:
        For each time, the logits of shape (examples, outputs).

    Raises:
        ConvergenceError: If the logits are not finite.

    >>> from taskspace.transfer.samples import Samples
    >>> from taskspace.transfer.training.interpolations import FixedTask
    >>> task = FixedTask(Samples(torch.eye(2), torch.arange(2), torch.arange(2)), 2)
    >>> [tuple(logits.shape) for logits in compute_logits(nn.Linear(2, 3), task, [0, 1])]
    [(2, 3), (2, 3)]
    """
    with use_full_precision_eval(model), torch.no_grad():
        chunks_by_time = zip(*interpolation.iterate_logits(model, times), strict=True)
        logits_by_time = [torch.cat(chunks) for chunks in chunks_by_time]
    if not all(logits.sum().isfinite() for logits in logits_by_time):
        raise ConvergenceError(
            f"the model diverged by τ = {times[-1]:.3g}; scale the inputs, "
            "or lower the setting tracking.rate (tracking.kappa for a gradient flow)"
        )
    return logits_by_time


def _compute_midpoints(times: list[float], index: int) -> tuple[float, float]:
    """Return the midpoints of the intervals that end and that start at `times[index]`."""
    previous_time, next_time = times[max(index - 1, 0)], times[min(index + 1, len(times) - 1)]
    return (previous_time + times[index]) / 2, (times[index] + next_time) / 2


def _evaluate_logits(
    logits: Tensor, interpolation: TaskInterpolation, tau: float
) -> tuple[float, float]:
    """Return the cross-entropy and the accuracy of `logits` against the labels at `tau`."""
    labels, masses = interpolation.compute_labels(tau).double(), interpolation.compute_masses(tau)
    loss = -masses @ (labels * move_class_axis_first(logits).log_softmax(0).T).sum(1)
    accuracy = masses @ labels.gather(1, logits.argmax(1, keepdim=True))[:, 0]
    return float(loss), float(accuracy)
