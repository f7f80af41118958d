"""Exact distributions of a gap that is averaged over checkpoints.

A distribution is a pair of arrays: the values, and their probabilities.
"""

from functools import reduce

import numpy as np
from scipy.stats import binom


def compute_tails_of_mean(distributions):
    """Return each value v of the mean of independent gaps, and Pr{mean ≥ v}."""
    values, probabilities = zip(*distributions, strict=True)
    means = reduce(np.add.outer, values).ravel() / len(distributions)
    order = np.argsort(-means)
    return means[order], np.cumsum(reduce(np.multiply.outer, probabilities).ravel()[order])


def compute_adversarial_tail(distributions, checkpoint_count, epsilon):
    """Maximise Pr{mean gap > `epsilon`} by backward induction over all histories.

    The distribution of each gap is selected from `distributions` as a function of the earlier gaps.
    """
    values, probabilities = (np.array(arrays) for arrays in zip(*distributions, strict=True))
    tail = reduce(np.add.outer, [values] * checkpoint_count) / checkpoint_count > epsilon
    for _ in range(checkpoint_count):
        tail = (tail * probabilities).sum(-1).max(-1)
    return float(tail)


def predict_by_parity(labels):
    """Predict each label ±1 as the product of the majority labels of all other blocks.

    `labels` has shape (..., blocks, block size).
    """
    majority = np.sign(labels.sum(-1))
    products = [np.delete(majority, block, -1).prod(-1) for block in range(majority.shape[-1])]
    return np.broadcast_to(np.stack(products, -1)[..., None], labels.shape)


def compute_parity_tails(block_count, block_size, epsilons):
    """Compute Pr{mean gap > ε} under `predict_by_parity` for each ε ≥ 0 in `epsilons`.

    The labels are uniform and `block_size` is odd. The mean gap is then a uniform random sign times
    Σ |sum of a block's labels| / (2K).
    """
    counts = np.arange(block_size + 1)
    margin_pmf = np.bincount(abs(2 * counts - block_size), binom.pmf(counts, block_size, 0.5))
    total_pmf = reduce(np.convolve, [margin_pmf] * block_count)
    gaps = np.arange(len(total_pmf)) / (2 * block_count * block_size)
    return np.less.outer(epsilons, gaps) @ total_pmf / 2
