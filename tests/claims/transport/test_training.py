"""Checks of two approximations in the paper's training: Beta mixup and block-diagonal plans."""

import math

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.special import entr

from paperaudit.faults import Fault, planting
from taskspace.studies.plotting import create_figure
from taskspace.transport import (
    Cloud,
    beta_mixup,
    block_plan,
    entropic_plan,
    random_blocks,
    sample_mixing_weights,
)
from tests.claims.quoting import quoted
from tests.claims.strategies import reduce_example_count
from tests.claims.transport.strategies import floats_with_ties, relative_epsilons
from tests.oracles.transport import (
    compute_beta_probability,
    compute_mean_block_cost,
    compute_minimum_cost,
    compute_off_diagonal_mass,
)

mixup = pytest.mark.claim("beta-mixup")
block_cost = pytest.mark.claim("block-plan-cost")


generators = st.integers(0, 2**32).map(np.random.default_rng)
times = st.floats(0, 1)


def compute_sampling_tolerance(sample_count):
    """Compute an error that `sample_count` samples in [0, 1] exceed with probability below 1e-12.

    It bounds the error of their mean (Hoeffding), and the maximum error of their distribution
    function (Dvoretzky, Kiefer and Wolfowitz).
    """
    return math.sqrt(math.log(2e12) / (2 * sample_count))


@mixup
@reduce_example_count(4)
@given(times, generators)
@example(0.0, np.random.default_rng(0))
@example(1.0, np.random.default_rng(0))
def test_weights_follow_the_beta_distribution(evidence, tau, rng):
    r"""For any $\tau$ in $[0, 1]$, 50,000 draws have mean $\tau$, variance $\tau(1 - \tau)/2$ and
    mpmath's distribution function, within tolerances that fail with probability $10^{-12}$."""
    weights = sample_mixing_weights(tau, 50_000, rng)
    tolerance = compute_sampling_tolerance(len(weights))
    evidence.at_most("Error of the mean", abs(weights.mean() - tau), tolerance)
    error = ((weights - tau) ** 2).mean() - tau * (1 - tau) / 2
    evidence.at_most("Error of the variance", abs(error), tolerance * max(tau, 1 - tau) ** 2)
    for level in 1e-6, 0.1, 0.5, 0.9, 1 - 1e-6:
        expected = compute_beta_probability(tau, 0, level) if 0 < tau < 1 else 1 - tau
        evidence.at_most("Error of the CDF", abs((weights <= level).mean() - expected), tolerance)


@mixup
@reduce_example_count(5)
@given(st.floats(1e-6, 1 - 1e-6))
def test_the_distribution_is_u_shaped(evidence, tau):
    r"""For $\tau$ from $10^{-6}$ to $1 - 10^{-6}$, the exact masses of ten equal bins are convex,
    and the bin of minimum mass contains $1 - \tau$ or lies next to it."""
    bins = np.diff([0, *(compute_beta_probability(tau, 0, k / 10) for k in range(1, 10)), 1])
    neighbour_ratios = 2 * bins[1:-1] / (bins[:-2] + bins[2:])
    evidence.at_most("A bin against its two neighbours", max(neighbour_ratios), 1)
    assert abs(bins.argmin() - int(10 * (1 - tau))) <= 1


@mixup
@reduce_example_count(5)
@given(times, st.floats(0, 1), generators)
def test_a_pair_and_its_label_share_one_weight(evidence, tau, off_diagonal_mass, rng):
    r"""From (0, 0) and (0, 1) to (1, 0) and (1, 1), under any plan and at any $\tau$, 20,000 times.
    A sample's first coordinate is its $\lambda$, which its label must repeat; the mean sample is
    that of Eqs. 7 and 8, and the pairs' frequencies match the plan."""
    source = Cloud([[0, 0], [0, 1]], labels=np.eye(4)[:2])
    target = Cloud([[1, 0], [1, 1]], labels=np.eye(4)[2:])
    plan = (
        np.array(
            [[1 - off_diagonal_mass, off_diagonal_mass], [off_diagonal_mass, 1 - off_diagonal_mass]]
        )
        / 2
    )
    sample = beta_mixup(source, target, plan, tau, 20_000, rng)
    weights, labels, tolerance = (
        sample.points[:, 0],
        sample.labels,
        compute_sampling_tolerance(20_000),
    )
    assert (labels[:, 2:].sum(1) == weights).all()
    assert (labels[:, 1] + labels[:, 3] == sample.points[:, 1]).all()
    error = abs(sample.points.mean(0) - [tau, 0.5]).max()
    evidence.at_most("Error of the mean point", error, tolerance)
    # 4λ(1 − λ) lies in [0, 1] and has mean 2τ(1 − τ).
    pair_frequencies = 4 * labels[:, :2].T @ labels[:, 2:] / len(labels)
    error = abs(pair_frequencies - 2 * tau * (1 - tau) * plan).max()
    evidence.at_most("Error of a pair's frequency", error, tolerance)


@mixup
def test_printed_percentages(evidence):
    """The exact probabilities, by mpmath. A million of the engine's draws agree with each."""
    end_width, (low, high) = evidence.given["near"], evidence.given["middle"]
    end_intervals, rng = [(0, end_width), (1 - end_width, 1)], np.random.default_rng(0)
    samples = {tau: sample_mixing_weights(tau, 10**6, rng) for tau in evidence.given["times"]}

    def compute_percentage(tau, intervals):
        exact = sum(compute_beta_probability(tau, *interval) for interval in intervals)
        sampled = sum(((a <= samples[tau]) & (samples[tau] <= b)).mean() for a, b in intervals)
        tolerance = compute_sampling_tolerance(10**6)
        evidence.at_most("Error of a sampled frequency", abs(sampled - exact), tolerance)
        return 100 * exact

    halfway_tau, early_tau = samples
    arcsine_probability = 2 / math.pi * math.asin(end_width**0.5)
    assert compute_percentage(halfway_tau, end_intervals[:1]) == pytest.approx(
        100 * arcsine_probability, rel=1e-12
    )
    evidence.printed("arcsine_share_near_one_end", arcsine_probability)
    evidence.printed("per_cent_near_an_end_at_0.5", compute_percentage(halfway_tau, end_intervals))
    evidence.printed(
        "per_cent_in_the_middle_at_0.5", compute_percentage(halfway_tau, [(low, high)])
    )
    evidence.printed("per_cent_near_an_end_at_0.1", compute_percentage(early_tau, end_intervals))
    quoted(
        evidence,
        "exact per cent near an end at τ = 0.1",
        compute_percentage(early_tau, end_intervals),
        "79.64",
    )

    figure, panels = create_figure(1, 2, size=(7, 2.6))
    edges = np.linspace(0, 1, 21)
    for axes, (tau, weights) in zip(panels, samples.items(), strict=True):
        axes.stairs(np.histogram(weights, edges)[0] / len(weights), edges, fill=True)
        axes.set(title=f"τ = {tau}", xlabel="λ", ylabel="fraction of draws")
    evidence.figure("The weights concentrate at 0 and 1, where nothing is mixed.", figure)


@st.composite
def block_problems(draw):
    """Draw a cost matrix and its blocks."""
    shape = draw(st.integers(1, 8)), draw(st.integers(1, 8))
    cost = 10.0 ** draw(st.integers(-6, 6)) * draw(arrays(float, shape, elements=floats_with_ties))
    return cost, random_blocks(*shape, draw(st.integers(1, 8)), draw(generators))


def solve_in_blocks(cost, blocks, epsilon=0.0):
    block_costs = [cost[np.ix_(block.rows, block.columns)] for block in blocks]
    return block_plan(blocks, block_costs, epsilon=epsilon).toarray()


@block_cost
@reduce_example_count(2)
@given(block_problems())
def test_blocks_never_cost_less(evidence, problem):
    """Any costs, negative and tied ones too, at scales from a millionth to a million, between 1 to
    8 sources and 1 to 8 targets, in blocks of any size. Scipy's assignment solver gives the full
    optimum, and shows that each block's part of the plan is the best for that block."""
    cost, blocks = problem
    (n, m), plan, tolerance = (
        cost.shape,
        solve_in_blocks(cost, blocks),
        1e-12 * abs(cost).max() + 1e-300,
    )
    marginal_errors = [*(plan.sum(1) - 1 / n), *(plan.sum(0) - 1 / m)]
    evidence.at_most("Error of a marginal", np.abs(marginal_errors).max(), 1e-12)
    full_cost = compute_minimum_cost(np.ones(n, int), np.ones(m, int), cost)
    evidence.at_most("Saving over the full plan", full_cost - (plan * cost).sum(), tolerance)

    expected_cost = 0
    for block in blocks:
        units = [
            np.rint(n * m * mass).astype(int) for mass in (block.source_mass, block.target_mass)
        ]
        units = [counts // np.gcd.reduce(counts) for counts in units]
        min_cost = compute_minimum_cost(*units, cost[np.ix_(block.rows, block.columns)])
        expected_cost += block.source_mass.sum() * min_cost
    error = abs((plan * cost).sum() - expected_cost)
    evidence.at_most("Error against each block's optimum", error, tolerance)


@block_cost
@reduce_example_count(4)
@given(block_problems(), relative_epsilons)
def test_blocks_never_lower_the_entropic_objective(evidence, problem, relative_epsilon):
    r"""The same problems under Eq. 6, with $\epsilon$ from $10^{-9}$ to $10^4$ times the largest
    cost: $\langle \Gamma, C \rangle - \epsilon H(\Gamma)$ is never lower in blocks."""
    cost, blocks = problem
    cost_scale = abs(cost).max() + 1e-288
    epsilon = relative_epsilon * cost_scale
    plans = (
        entropic_plan(*map(np.ones, cost.shape), cost, epsilon),
        solve_in_blocks(cost, blocks, epsilon),
    )
    full_objective, block_objective = (
        (plan * cost).sum() - epsilon * entr(plan).sum() for plan in plans
    )
    evidence.at_most(
        "Saving over the full plan",
        full_objective - block_objective,
        1e-10 * (cost_scale + epsilon),
    )


@block_cost
@pytest.mark.auxiliary
def test_with_entropy_the_transport_term_alone_can_be_less(evidence):
    r"""From {0, 1} to itself at $\epsilon = 1$. Blocks of one point cost 0 or 1, depending on the
    shuffle, and the full entropic plan costs $1/(1 + e)$."""
    cost = 1 - np.eye(2)
    full_cost = (entropic_plan([1, 1], [1, 1], cost, 1) * cost).sum()
    evidence.at_most(
        "Error against the closed form", abs(full_cost - compute_off_diagonal_mass(1)), 1e-12
    )
    rng = np.random.default_rng(0)
    plans = (solve_in_blocks(cost, random_blocks(2, 2, 1, rng), 1) for _ in range(30))
    assert {(plan * cost).sum() for plan in plans} == {0, 1}


@block_cost
def test_the_excess_is_set_by_the_block_size(evidence):
    r"""$N$ equally spaced points of the unit interval are transported to themselves, at a full
    cost of 0. Blocks of $k$ cost $(N + 1)(N - k)/(3(k + 1)N^2)$ on average. Each setting, the
    paper's sizes among them, is shuffled until 640 blocks or more are solved, and allowed five
    standard errors."""
    paper_sizes = evidence.given["points"], evidence.given["block"]
    rng, rows = np.random.default_rng(0), []
    for point_count, block_size in (1200, 10), (1200, 30), paper_sizes:
        grid, costs = np.arange(point_count) / point_count, []
        while len(costs) < 640:
            blocks = random_blocks(point_count, point_count, block_size, rng)
            assert {(len(b.rows), len(b.columns)) for b in blocks} == {(block_size, block_size)}
            plan = block_plan(blocks, [(grid[b.rows, None] - grid[b.columns]) ** 2 for b in blocks])
            row_costs = np.bincount(plan.row, plan.data * (grid[plan.row] - grid[plan.col]) ** 2)
            costs += [len(blocks) * row_costs[block.rows].sum() for block in blocks]
        mean, standard_error = np.mean(costs), np.std(costs, ddof=1) / len(costs) ** 0.5
        expected = compute_mean_block_cost(point_count, block_size)
        evidence.at_most("Error of the mean cost", abs(mean - expected), 5 * standard_error)
        rows.append(
            [point_count, block_size, f"{mean:.4f} ± {standard_error:.4f}", f"{expected:.4f}"]
        )
    quoted(
        evidence, "mean cost at the paper's sizes", compute_mean_block_cost(*paper_sizes), "0.0107"
    )
    evidence.table(
        "The cost of the block plan where the full plan costs 0, with one standard error.",
        ["points", "block size", "measured", "closed form"],
        rows,
    )


FAULTS = [
    Fault(
        "the Beta law has the right mean and twice the concentration",
        claims=["beta-mixup"],
        file="taskspace/transport/interpolation.py",
        right="rng.beta(tau, 1 - tau, size)",
        wrong="rng.beta(2 * tau, 2 - 2 * tau, size)",
    ),
    Fault(
        "pairs are drawn without regard to their mass",
        claims=["beta-mixup"],
        file="taskspace/transport/interpolation.py",
        right="size, p=pairs.data)",
        wrong="size)",
    ),
    Fault(
        "a block's costs are read as similarities",
        claims=["block-plan-cost"],
        file="taskspace/transport/blocks.py",
        right="block.target_mass, cost, epsilon",
        wrong="block.target_mass, np.negative(cost), epsilon",
    ),
    Fault(
        "the samples are not shuffled",
        claims=["block-plan-cost"],
        file="taskspace/transport/blocks.py",
        right="rng.permutation(source_count), rng.permutation(target_count)",
        wrong="np.arange(source_count), np.arange(target_count)",
    ),
]
test_fault_is_caught = planting(FAULTS)
