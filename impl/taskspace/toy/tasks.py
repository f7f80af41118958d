"""Binary tasks with Gaussian classes in one dimension, and the two interpolations between them."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from taskspace.arrays import FloatArray, convert_array
from taskspace.errors import InputError

Interpolation = Literal["displacement", "mixture"]
"""The task at time τ: each class moved by optimal transport, or (1 − τ) source + τ target."""

MAX_SEPARATION = 10.0
"""The maximum distance between the class means, in units of their average standard deviation."""


@dataclass(frozen=True)
class GaussianTask:
    """A task with equally likely labels 0 and 1, and inputs x | y ~ N(means[y], sds[y]²).

    Args:
        means: The mean of each class.
        sds: The standard deviation of each class.

    Raises:
        InputError: If `means` or `sds` is not a pair of finite numbers, a standard deviation is
            not positive, or the means are more than `MAX_SEPARATION` standard deviations apart.

    Example:
        >>> GaussianTask((-2, 2))
        GaussianTask(means=(-2, 2), sds=(1.0, 1.0))
    """

    means: tuple[float, float]
    sds: tuple[float, float] = (1.0, 1.0)

    def __post_init__(self) -> None:
        means, sds = convert_array(self.means, "means"), convert_array(self.sds, "sds")
        if means.shape != (2,) or sds.shape != (2,):
            raise InputError(f"a task needs two means and two standard deviations, not {self}")
        if not np.isfinite(np.stack([means, sds])).all() or min(self.sds) <= 0:
            raise InputError(f"means must be finite, and sds finite and positive, not {self}")
        if abs(self.means[1] - self.means[0]) > MAX_SEPARATION * np.mean(self.sds):
            raise InputError(
                f"the class means are over {MAX_SEPARATION:g} standard deviations apart: {self}"
            )

    def shift_means(self, shift: float) -> "GaussianTask":
        """Return a copy of this task with `shift` added to both means.

        Args:
            shift: The translation, in the unit of x.

        Returns:
            The translated task, with the same `sds`.

        Raises:
            InputError: If a shifted mean is not finite.

        Example:
            >>> GaussianTask((-2, 2)).shift_means(4).means
            (2, 6)
        """
        return GaussianTask((self.means[0] + shift, self.means[1] + shift), self.sds)


class MixtureComponents(NamedTuple):
    """An interpolated task as labelled Gaussians. Each `_rate` field is a derivative in τ."""

    label: FloatArray
    mass: FloatArray
    mean: FloatArray
    sd: FloatArray
    mass_rate: FloatArray
    mean_rate: FloatArray
    sd_rate: FloatArray


def interpolate_tasks(
    source: GaussianTask,
    target: GaussianTask,
    interpolation: Interpolation,
    source_weight: float,
    target_weight: float,
) -> MixtureComponents:
    """Build the task at time τ, where `source_weight` = 1 − τ and `target_weight` = τ.

    Both weights are parameters because the mixture's minimiser still changes when one of them is
    below 1e-16, where its complement rounds to 1. Displacement moves each class by optimal
    transport, which is linear in the mean and in the standard deviation.
    """
    means = np.array([source.means, target.means], dtype=float)
    sds = np.array([source.sds, target.sds], dtype=float)
    weights = np.array([source_weight, target_weight])
    if interpolation == "displacement":
        return MixtureComponents(
            label=np.array([0.0, 1.0]),
            mass=np.full(2, 0.5),
            mean=weights @ means,
            sd=weights @ sds,
            mass_rate=np.zeros(2),
            mean_rate=means[1] - means[0],
            sd_rate=sds[1] - sds[0],
        )
    if interpolation == "mixture":
        return MixtureComponents(
            label=np.array([0.0, 1.0, 0.0, 1.0]),
            mass=weights.repeat(2) / 2,
            mean=means.ravel(),
            sd=sds.ravel(),
            mass_rate=np.array([-0.5, -0.5, 0.5, 0.5]),
            mean_rate=np.zeros(4),
            sd_rate=np.zeros(4),
        )
    raise InputError(f"interpolation must be 'displacement' or 'mixture', not {interpolation!r}")
