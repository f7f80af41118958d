"""Checks of the corrected theorem when the weights may depend on later samples."""

import math
from itertools import product

import numpy as np
import pytest
from scipy.stats import binom

from paperaudit.faults import Fault, planting
from taskspace.bounds import ChernoffBound, build_variation_bound
from tests.claims.quoting import quoted
from tests.oracles import gaps as oracle

pytestmark = pytest.mark.claim("corrected-theorem-lookahead")


RISK = 0.05


def compute_certified_gap(increments, risk=RISK):
    """Compute the gap that the corrected bound certifies for `increments`, with N = M = 1."""
    return build_variation_bound(increments, sample_size=1, loss_range=1).certified_gap(risk)


def compute_failure_probability(block_count, block_size, risk=RISK):
    """Compute the exact probability that the mean gap exceeds the bound; `block_count` is odd.

    Negating all labels then flips the gap's sign and preserves the number of changes of prediction,
    so that number is independent of the gap. Each change is a loss increment of 1.
    """
    change_counts = np.arange(block_count)
    epsilons = [
        compute_certified_gap(np.arange(block_count * block_size) < count, risk)
        for count in change_counts
    ]
    tails = oracle.compute_parity_tails(block_count, block_size, epsilons)
    return binom.pmf(change_counts, block_count - 1, 0.5) @ tails


@pytest.mark.parametrize(("block_count", "block_size"), [(3, 3), (3, 5), (5, 3)])
@pytest.mark.auxiliary
def test_the_construction_matches_enumeration_of_all_labels(block_count, block_size):
    r"""Each prediction is independent of its own label. The mean gap has the distribution that the
    other checks use, and so has the failure of the bound with each path's own $\mathrm{TV}$."""
    checkpoint_count = block_count * block_size
    sequences = np.array(list(product([-1, 1], repeat=checkpoint_count)))
    labels = sequences.reshape(-1, block_count, block_size)
    predictions = oracle.predict_by_parity(labels)
    assert not (predictions * labels).sum(0).any()  # A fair ±1 is independent if uncorrelated.
    gaps = 0.5 - (predictions != labels).mean((1, 2))
    epsilons = np.linspace(0.001, 0.499, 20)
    assert (gaps > epsilons[:, None]).mean(1) == pytest.approx(
        oracle.compute_parity_tails(block_count, block_size, epsilons)
    )
    change_counts = np.count_nonzero(np.diff(predictions.reshape(len(labels), -1)), 1)
    for risk in 0.9, 0.5, RISK:
        deviation = math.sqrt(-math.log(risk) * checkpoint_count / 2)
        bounds = (2 * change_counts + deviation) / checkpoint_count
        expected = compute_failure_probability(block_count, block_size, risk)
        assert np.mean(gaps > bounds) == pytest.approx(expected)


@pytest.mark.counterexample
def test_weights_that_depend_on_later_labels_violate_the_bound(evidence):
    r"""Exact failure probabilities at $\delta = 0.05$. No other design with up to 299 checkpoints,
    and 3 or more blocks of an odd number and size, fails."""
    designs = [
        (block_count, block_size)
        for block_count in range(3, 300, 2)
        for block_size in range(1, 299 // block_count + 1, 2)
    ]
    violations = [design for design in designs if compute_failure_probability(*design) > RISK]
    assert violations == [(13, 23)]
    for block_count, block_size, text in (13, 23, "0.052"), (25, 401, "0.48"):
        name = f"chance of failure, {block_count} blocks of {block_size}"
        quoted(evidence, name, compute_failure_probability(block_count, block_size), text)


@pytest.mark.parametrize("constant", [1, 10, 1000])
@pytest.mark.counterexample
def test_no_constant_on_the_second_term_repairs_the_bound(constant):
    r"""The second term is multiplied by $c$, and there are $400 c^2$ blocks of 401. The bound
    counts a change of prediction at every block. By Chebyshev's inequality the gap's size exceeds
    it with probability over 0.98, and its sign is fair."""
    block_count, block_size = 400 * constant**2, 401
    block_bound = build_variation_bound(np.eye(1, block_size)[0], sample_size=1, loss_range=1)
    second_term = ChernoffBound(checkpoints=block_count * block_size).certified_gap(RISK)
    success_counts = np.arange(block_size + 1)
    mean = binom.pmf(success_counts, block_size, 0.5) @ abs(success_counts / block_size - 0.5)
    variance = (1 / (4 * block_size) - mean**2) / block_count
    margin = mean - 2 * block_bound.complexity - constant * second_term
    assert margin > 0
    assert variance / margin**2 < 0.02


@pytest.mark.parametrize("checkpoint_count", [13 * 23, 25 * 401])
@pytest.mark.auxiliary
def test_the_bound_holds_on_the_same_labels_without_lookahead(evidence, checkpoint_count):
    """The repair. A prediction made from earlier fair labels is correct with probability ½,
    independently and for any rule, so the tail is binomial."""
    certified_gap = compute_certified_gap(np.zeros(checkpoint_count))
    error_count = math.ceil(checkpoint_count * (0.5 - certified_gap)) - 1
    failure_probability = binom.cdf(error_count, checkpoint_count, 0.5)
    evidence.at_most("Chance of failure as a share of δ", failure_probability, RISK)


FAULTS = [
    Fault(
        "the loss variation is not divided by K",
        claims=["corrected-theorem-lookahead"],
        file="taskspace/bounds/along_path.py",
        right="complexity=compute_riemann_sum(increments),",
        wrong="complexity=float(np.sum(increments)),",
    ),
]
test_fault_is_caught = planting(FAULTS)
