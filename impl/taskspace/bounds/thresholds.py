"""Threshold classifiers on noisy labels, with exact expectations where enumeration is too slow."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.stats import poisson

from taskspace.arrays import FloatArray
from taskspace.bounds.finite_class import FiniteClass
from taskspace.errors import InputError

MAX_SAMPLE_SIZE = 200
_NEGLIGIBLE_PROBABILITY = 1e-17


@dataclass(frozen=True, kw_only=True)
class NoisyThresholds:
    """Equally spaced threshold classifiers with 0–1 loss, for an input x uniform on [0, 1].

    Each classifier predicts 1 above its threshold. Adjacent classifiers differ on one bin of
    inputs, so a maximum over the class is the maximum of a random walk.

    Args:
        count: The number of thresholds, which run from 0 to 1.
        boundary: The input above which the noise-free label is 1.
        noise: The probability that a label is flipped.

    Raises:
        InputError: If `count` is below 2, or `boundary` or `noise` is outside [0, 1].

    Example:
        >>> round(NoisyThresholds(count=2, boundary=0.5, noise=0).compute_rademacher(2), 9)
        0.25
    """

    count: int
    boundary: float
    noise: float

    def __post_init__(self) -> None:
        if self.count < 2:
            raise InputError(f"count must be 2 or more, not {self.count}")
        if not (0 <= self.boundary <= 1 and 0 <= self.noise <= 1):
            raise InputError("boundary and noise must lie between 0 and 1")

    def build_finite_class(self) -> FiniteClass:
        """Build the equivalent `FiniteClass`.

        Returns:
            A class with one predictor for each threshold. Its outcomes are the bins with label 0,
            followed by the bins with label 1.

        Example:
            >>> thresholds = NoisyThresholds(count=2, boundary=0.5, noise=0)
            >>> thresholds.build_finite_class()
            FiniteClass([[1.0, 0.0], [0.0, 1.0]], [0.5, 0.5])
        """
        predicts_one = np.arange(self.count - 1) >= np.arange(self.count)[:, None]
        losses = np.hstack([predicts_one, ~predicts_one])
        return FiniteClass(losses, np.concatenate(self._compute_bin_masses()))

    def compute_rademacher(self, sample_size: int) -> float:
        """Compute the Rademacher complexity (Gao & Chaudhari, Eq. 13).

        Args:
            sample_size: The sample size N.

        Returns:
            R_N, as `FiniteClass.rademacher` defines it.

        Raises:
            InputError: If `sample_size` is not between 1 and `MAX_SAMPLE_SIZE`.

        Example:
            >>> thresholds = NoisyThresholds(count=2, boundary=0.5, noise=0)
            >>> round(thresholds.compute_rademacher(1), 9)
            0.5
        """
        # With a random sign, a point steps up or down with equal probability, whatever its label.
        step_mass = np.mean(self._compute_bin_masses(), axis=0)
        return _compute_expected_maximum(step_mass, step_mass, sample_size)

    def compute_mean_worst_gap(self, sample_size: int) -> float:
        """Compute the expectation of the worst gap over the samples.

        Args:
            sample_size: The sample size N.

        Returns:
            E φ, where φ is the maximum over the thresholds of the true minus the empirical risk.

        Raises:
            InputError: If `sample_size` is not between 1 and `MAX_SAMPLE_SIZE`.

        Example:
            >>> thresholds = NoisyThresholds(count=2, boundary=0.5, noise=0)
            >>> round(thresholds.compute_mean_worst_gap(2), 9)
            0.25
        """
        # Moving the threshold past a point removes an error for label 0, and adds one for label 1.
        label_0_mass, label_1_mass = self._compute_bin_masses()
        return _compute_expected_maximum(label_0_mass, label_1_mass, sample_size)

    def _compute_bin_masses(self) -> tuple[FloatArray, FloatArray]:
        """Return the joint probability of each bin and label 0, and of each bin and label 1."""
        bin_count = self.count - 1
        fraction_above = np.clip(np.arange(1, self.count) - self.boundary * bin_count, 0, 1)
        label_1_probability = fraction_above * (1 - self.noise) + (1 - fraction_above) * self.noise
        return (1 - label_1_probability) / bin_count, label_1_probability / bin_count


def _compute_expected_maximum(
    up_mass: FloatArray, down_mass: FloatArray, sample_size: int
) -> float:
    """Compute E max over j of (Sⱼ − E Sⱼ) / N, where Sⱼ sums the steps in the first j bins.

    From the last bin to the first, the maximum follows Lindley's recursion
    W ← max(0, W + centred step). The counts are modelled as independent Poisson variables, which
    are multinomial once their total is conditioned on N.

    Args:
        up_mass: For each bin, the probability that a point falls in it and steps by +1.
        down_mass: For each bin, the probability that a point falls in it and steps by −1.
        sample_size: The number of points N.
    """
    if not 1 <= sample_size <= MAX_SAMPLE_SIZE:
        raise InputError(f"sample_size must lie between 1 and {MAX_SAMPLE_SIZE}, not {sample_size}")
    # mass[i, n] is the probability that W = maxima[i] and that the bins so far contain n points.
    maxima, mass = np.zeros(1), np.eye(1, sample_size + 1)
    up_rates, down_rates = sample_size * up_mass[::-1], sample_size * down_mass[::-1]
    for up_rate, down_rate in zip(up_rates, down_rates, strict=True):
        steps, transitions = _build_bin_transitions(up_rate, down_rate, sample_size)
        centred_steps = steps - (up_rate - down_rate)
        next_maxima = np.maximum(np.add.outer(centred_steps, maxima), 0).ravel()
        _, first_indices, group_indices = np.unique(
            next_maxima.round(10), return_index=True, return_inverse=True
        )
        state_count = group_indices.size
        merge_matrix = csr_array((np.ones(state_count), (group_indices, np.arange(state_count))))
        maxima = next_maxima[first_indices]
        mass = merge_matrix @ (mass @ transitions).reshape(state_count, -1)
        is_significant = mass.sum(1) > _NEGLIGIBLE_PROBABILITY
        maxima, mass = maxima[is_significant], mass[is_significant]
    return float(np.average(maxima, weights=mass[:, -1])) / sample_size


def _build_bin_transitions(
    up_rate: float, down_rate: float, sample_size: int
) -> tuple[FloatArray, FloatArray]:
    """Return one bin's possible net steps, and a transition matrix for each of them.

    Entry [m, n] of a matrix is the probability of that net step with n − m points in the bin. The
    numbers of up and down steps are Poisson with means `up_rate` and `down_rate`.
    """
    counts = np.arange(sample_size + 1)
    joint_pmf = np.outer(*poisson.pmf(counts, [[up_rate], [down_rate]]))
    up_counts, down_counts = np.nonzero(joint_pmf > _NEGLIGIBLE_PROBABILITY)
    steps, step_indices = np.unique(up_counts - down_counts, return_inverse=True)
    pmf_by_point_count = np.zeros((steps.size, 2 * sample_size + 1))
    pmf_by_point_count[step_indices, up_counts + down_counts] = joint_pmf[up_counts, down_counts]
    return steps.astype(float), np.triu(pmf_by_point_count[:, counts - counts[:, None]])
