"""Expectations over samples, by enumerating every sequence of outcomes or by simulation."""

from itertools import product

import numpy as np


def iterate_sequences(probabilities, sample_size):
    """Yield every list of `sample_size` outcome indices, and its probability."""
    for sequence in map(list, product(range(len(probabilities)), repeat=sample_size)):
        yield sequence, probabilities[sequence].prod()


def iterate_worst_gaps(losses, probabilities, sample_size):
    """Yield φ and the probability of each sequence of outcomes."""
    for sequence, probability in iterate_sequences(probabilities, sample_size):
        yield max(row @ probabilities - row[sequence].mean() for row in losses), probability


def compute_rademacher(losses, probabilities, sample_size):
    """Compute the Rademacher complexity from every sequence of outcomes and of signs."""
    signs = np.array(list(product([-1, 1], repeat=sample_size)))
    return sum(
        probability * (signs @ losses[:, sequence].T / sample_size).max(1).mean()
        for sequence, probability in iterate_sequences(probabilities, sample_size)
    )


def compute_two_step_tail(losses, probabilities, sample_size, epsilon):
    """Maximise Pr{mean of two gaps > `epsilon`} over all selection rules.

    A rule is a first predictor, and a table that maps each first sample to a second predictor.
    """
    gaps, sequence_probabilities = np.array(
        [list(iterate_worst_gaps([row], probabilities, sample_size)) for row in losses]
    ).transpose(2, 0, 1)
    mass = sequence_probabilities[0]
    return max(
        mass @ (first_gaps[:, None] + gaps[list(table)] > 2 * epsilon) @ mass
        for first_gaps in gaps
        for table in product(range(len(losses)), repeat=len(first_gaps))
    )


def simulate_thresholds(rng, run_count, sample_size, *, count, boundary, noise):
    """Return each run's worst gap and maximum correlation with random signs, on real inputs."""
    x = rng.random((sample_size, run_count))
    labels = (x > boundary) ^ (rng.random(x.shape) < noise)
    signs = rng.choice(np.array([-1, 1], dtype=np.int8), x.shape)
    gaps, correlations = [], []
    for threshold in np.linspace(0, 1, count):
        errors = (x > threshold) != labels
        gaps.append(noise + (1 - 2 * noise) * abs(threshold - boundary) - errors.mean(0))
        correlations.append((signs * errors).mean(0))
    return np.max(gaps, axis=0), np.max(correlations, axis=0)
