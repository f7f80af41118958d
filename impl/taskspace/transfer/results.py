"""The result types of `distance`."""

from dataclasses import dataclass, field
from enum import StrEnum

from scipy.sparse import coo_array

from taskspace.fisher import Lengths
from taskspace.transfer.settings import Settings


class StopReason(StrEnum):
    """The reason why the loop of Eq. 12 ended.

    >>> StopReason.NO_SHORTER.value
    'no-shorter'
    """

    CONVERGED = "converged"
    """The length stopped decreasing, and the last round is within tolerance of the best one."""
    NO_SHORTER = "no-shorter"
    """The length stopped decreasing, and the last round exceeds the best one beyond tolerance."""
    ROUND_LIMIT = "round-limit"
    """`Settings.tolerance` is None, so all `Settings.rounds` rounds were run."""
    FIXED_PLAN = "fixed-plan"
    """`Settings.rounds` is 1, so the initial plan was not updated."""


@dataclass
class TrajectoryMetrics:
    """The measurements along a training path. Each list has one entry per checkpoint."""

    tau: list[float] = field(default_factory=list)
    """The time of each checkpoint, from 0 to 1."""
    travelled: list[Lengths] = field(default_factory=list)
    """The cumulative lengths from τ = 0, so the last entry holds those of the whole path."""
    training_loss: list[float] = field(default_factory=list)
    """The cross-entropy on the interpolated task, in nats."""
    held_out_loss: list[float] = field(default_factory=list)
    """The same loss on the held-out samples. It is empty if either task has none."""
    held_out_accuracy: list[float] = field(default_factory=list)
    """The mean label weight of the predicted class. It is empty whenever `held_out_loss` is."""


@dataclass(frozen=True, eq=False)
class Distance:
    """The result of `distance`.

    The fields from `lengths` to `settings` are set by the methods that train along a path, and the
    fields after them by the "coupled" method only.

    >>> from taskspace.transfer import distance
    >>> result = distance(([0, 1], [0, 1]), ([2, 3], [0, 1]), method="w2-pixels")
    >>> result.value, result.samples, result.path
    (4.0, (2, 2), None)
    """

    method: str
    """The key of `METHODS` that computed `value`."""
    value: float
    """The distance. For "leep", "logme" and "h-score" it is a score, and higher means closer."""
    samples: tuple[int, int]
    """The numbers of training samples of the source and of the target that were used."""
    lengths: Lengths | None = None
    """The lengths A, B and TV of the path."""
    path: TrajectoryMetrics | None = field(default=None, repr=False)
    """The measurements at each checkpoint."""
    matching: dict[str, str | None] | None = None
    """For each target class, the source class whose output it shares, or None."""
    settings: Settings | None = field(default=None, repr=False)
    """The settings of the path, with the step and checkpoint counts after refinement."""
    rounds: tuple[float, ...] = ()
    """The length B in each round of Eq. 12, before refinement."""
    stop: StopReason | None = None
    """The reason why the loop of Eq. 12 ended."""
    plan: coo_array | None = field(default=None, repr=False)
    """The mass from each row of the source to each row of the target; held-out rows have none."""
