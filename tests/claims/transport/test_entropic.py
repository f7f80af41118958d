"""Checks of how an entropic plan changes the interpolated cloud's variance and speed."""

from functools import cache

import numpy as np
import ot
import pytest
from hypothesis import given
from hypothesis import strategies as st

from paperaudit.faults import Fault, planting
from taskspace.studies.plotting import create_figure
from taskspace.transport import Cloud, displacement, optimal_plan, wasserstein
from tests.claims.quoting import quoted
from tests.claims.strategies import mass_lists, reduce_example_count
from tests.claims.transport.strategies import (
    build_gaussian_clouds,
    compute_cost_scale,
    compute_cost_tolerance,
    relative_epsilons,
    weighted_points,
)
from tests.oracles.transport import (
    compute_gaussian_covariance,
    compute_off_diagonal_mass,
    compute_quantile_cost,
    compute_squared_distances,
)

entropic_contraction = pytest.mark.claim("entropic-contraction")
entropic_speed = pytest.mark.claim("entropic-speed")


def interpolate_clouds(source, target, epsilon, tau):
    """Build the displacement interpolation at `tau`, under the plan for `epsilon`."""
    return displacement(source, target, optimal_plan(source, target, epsilon=epsilon), tau)


def compute_variance(cloud):
    """Compute half the mean squared distance between two independent samples of `cloud`."""
    return cloud.mass @ compute_squared_distances(cloud.points, cloud.points) @ cloud.mass / 2


@cache
def compute_sinkhorn_plan(atom_count, epsilon):
    """Compute POT's plan between the notes' clouds.

    The shift is omitted: it changes no plan, and it would make POT's kernel underflow.
    """
    source, target = build_gaussian_clouds(atom_count, 0)
    cost = compute_squared_distances(source.points, target.points)
    return ot.sinkhorn(source.mass, target.mass, cost, epsilon, numItermax=10**5, stopThr=1e-14)


def compute_log_log_slopes(inputs, outputs):
    """Compute the slope of log `outputs` against log `inputs`, between consecutive entries."""
    return np.diff(np.log(outputs)) / np.diff(np.log(inputs))


@entropic_contraction
@reduce_example_count(2)
@given(weighted_points(mass_lists, 12), relative_epsilons, relative_epsilons, st.floats(0, 1))
def test_more_entropy_never_widens_the_cloud(evidence, pair, first_epsilon, second_epsilon, tau):
    r"""Clouds of 1 to 12 points in 1 to 5 dimensions, with zero masses and repeated points, at any
    $\tau$, with $\epsilon$ from $10^{-9}$ to $10^4$ times the squared extent. The variance falls
    from the exact plan's through the two values of $\epsilon$ to that of independent pairs."""
    source, target = (Cloud(*side) for side in pair)
    epsilons = compute_cost_scale(source, target) * np.sort([0, first_epsilon, second_epsilon])
    variances = [
        interpolate_clouds(source, target, epsilon, tau).compute_variance() for epsilon in epsilons
    ]
    variances.append((1 - tau) ** 2 * compute_variance(source) + tau**2 * compute_variance(target))
    tolerance = compute_cost_tolerance(source, target, entropic=True)
    evidence.at_most("Rise of the variance", np.diff(variances).max(), tolerance)


@entropic_contraction
@pytest.mark.auxiliary
@reduce_example_count(5)
@given(st.floats(0.5, 2), st.floats(-100, 100), st.floats(-0.3, 4), st.floats(0, 1))
def test_gaussians_match_the_closed_form(evidence, target_sd, shift, log_epsilon, tau):
    r"""From $N(0, 1)$ to $N(m, \sigma^2)$, as densities on grids of 81 points, for $\sigma$ from
    0.5 to 2, $m$ within ±100 and $\epsilon$ from 0.5 to $10^4$. The plan's covariance is
    $\sqrt{\sigma^2 + \epsilon^2/16} - \epsilon/4$."""
    grid, epsilon = np.linspace(-8, 8, 81), 10**log_epsilon
    source, target = (Cloud(x, np.exp(-(grid**2) / 2)) for x in (grid, target_sd * grid + shift))
    covariance = compute_gaussian_covariance(target_sd, epsilon)
    expected = (1 - tau) ** 2 + (tau * target_sd) ** 2 + 2 * tau * (1 - tau) * covariance
    error = interpolate_clouds(source, target, epsilon, tau).compute_variance() - expected
    evidence.at_most("Error of the variance", abs(error), 1e-9)


@entropic_contraction
def test_printed_spreads(evidence):
    r"""The notes' two Gaussian clouds, with each plan checked against POT's Sinkhorn. The limit is
    that of independent pairs, and the gap to it is of order $1/\epsilon$."""
    atom_count, tau, epsilons = (evidence.given[name] for name in ("atoms", "tau", "epsilons"))
    source, target = build_gaussian_clouds(atom_count, evidence.given["shift"])

    def compute_sd(plan):
        return displacement(source, target, plan, tau).compute_variance() ** 0.5

    exact_sd = compute_sd(optimal_plan(source, target))
    evidence.printed("spread_of_exact_cloud", exact_sd)
    assert exact_sd == pytest.approx(source.points.std(), rel=1e-12)
    assert round(exact_sd, 4) == 0.9968
    sds = []
    for epsilon in epsilons:
        plan = optimal_plan(source, target, epsilon=epsilon)
        difference = abs(plan - compute_sinkhorn_plan(atom_count, epsilon)).sum()
        evidence.at_most("L1 distance from POT's plan", difference, 1e-9)
        sds.append(compute_sd(plan))
        evidence.printed(f"spread_at_epsilon_{epsilon}", sds[-1])

    limit = compute_sd(np.outer(source.mass, target.mass))
    evidence.printed("limit_of_spread", limit, reproduced=limit / exact_sd)
    large_epsilons = [1e3, 1e4, 1e5]
    large_epsilon_sds = np.array(
        [compute_sd(optimal_plan(source, target, epsilon=epsilon)) for epsilon in large_epsilons]
    )
    evidence.at_most(
        "Error of the order",
        abs(compute_log_log_slopes(large_epsilons, large_epsilon_sds - limit) + 1).max(),
        1e-3,
    )

    figure, axes = create_figure(size=(6, 3))
    grid = np.logspace(-2, 5, 100)
    gaussian_sds = np.sqrt(1 - 2 * tau * (1 - tau) * (1 - compute_gaussian_covariance(1, grid)))
    axes.semilogx(grid, gaussian_sds, label="Gaussians, in closed form")
    axes.semilogx(
        [*epsilons, *large_epsilons], [*sds, *large_epsilon_sds], "o", label=f"{atom_count} atoms"
    )
    axes.set(xlabel="ε", ylabel="standard deviation halfway")
    axes.legend(frameon=False)
    evidence.figure("Entropy shrinks the cloud halfway between source and target.", figure)


def compute_excess_percent(source, target, plan, tau):
    """Compute by how many per cent W₂ from `source` to the cloud at `tau` exceeds τ W₂."""
    source_distance = wasserstein(source, displacement(source, target, plan, tau))
    return 100 * (source_distance / (tau * wasserstein(source, target)) - 1)


@entropic_speed
def test_printed_excess_distance(evidence):
    r"""The notes' clouds and their five values of $\epsilon$: halfway, where the notes measure, and
    earlier. POT's Sinkhorn plan and an integral over quantiles give the same distances."""
    atom_count, shift, epsilons = (evidence.given[name] for name in ("atoms", "shift", "epsilons"))
    source, target = build_gaussian_clouds(atom_count, shift)
    times, table = [0.05, 0.25, evidence.given["tau"]], []
    for epsilon in epsilons:
        plan = optimal_plan(source, target, epsilon=epsilon)
        table.append([compute_excess_percent(source, target, plan, tau) for tau in times])
        for tau, excess_percent in zip(times, table[-1], strict=True):
            points = (1 - tau) * source.points + tau * target.points.T
            cost = compute_quantile_cost(
                source.points, source.mass, points, compute_sinkhorn_plan(atom_count, epsilon)
            )
            error = excess_percent / 100 + 1 - cost**0.5 / (tau * shift)
            evidence.at_most("Relative error of the distance", abs(error), 1e-8)
    early, _, halfway = np.abs(table).max(axis=0)
    evidence.printed("largest_departure_in_per_cent", halfway)
    quoted(evidence, "largest departure halfway, in per cent", halfway, "0.405")
    quoted(evidence, "largest departure at τ = 0.05, in per cent", early, "1.2")
    evidence.table(
        r"By how much the distance from the source exceeds $\tau W_2$, at the notes' shift.",
        ["ε", *(f"τ = {tau}" for tau in times)],
        [[e, *(f"{d:.3f}%" for d in row)] for e, row in zip(epsilons, table, strict=True)],
    )


@entropic_speed
@pytest.mark.counterexample
def test_the_excess_distance_grows_as_the_shift_shrinks(evidence):
    r"""The notes' clouds, halfway and at their largest $\epsilon$, with other shifts. For large
    shifts the relative excess over $\tau W_2$ is of order $1/\text{shift}^2$."""
    given, shifts, excess_percents = evidence.given, [0.1, 0.3, 1, 3, 6, 30, 100], []
    for shift in shifts:
        source, target = build_gaussian_clouds(given["atoms"], shift)
        plan = optimal_plan(source, target, epsilon=max(given["epsilons"]))
        excess_percents.append(compute_excess_percent(source, target, plan, given["tau"]))
    quoted(evidence, "departure at a shift of 1, in per cent", excess_percents[2], "14")
    assert (np.diff(excess_percents) < 0).all()
    evidence.at_most(
        "Error of the order", abs(compute_log_log_slopes(shifts, excess_percents)[-1] + 2), 1e-3
    )

    figure, axes = create_figure(size=(6, 3))
    axes.loglog(shifts, excess_percents, "o-")
    axes.plot(given["shift"], excess_percents[shifts.index(given["shift"])], "s", label="the notes")
    axes.set(xlabel="shift of the mean", ylabel="distance beyond τ W₂, in per cent")
    axes.legend(frameon=False)
    evidence.figure("The speed looks constant only where the shift dominates the variance.", figure)


@entropic_speed
@pytest.mark.counterexample
def test_a_cloud_transported_to_itself_moves(evidence):
    r"""From {0, 1} to itself $W_2 = 0$, yet halfway a mass $q = 1/(1 + e^{1/\epsilon})$ is at
    ½, so the cloud is $\sqrt{q}/2$ from the source. Tried for $\epsilon$ from 0.1 to 100."""
    cloud = Cloud([0, 1])
    assert wasserstein(cloud, cloud) == 0
    for epsilon in 0.1, 1, 10, 100:
        source_distance = wasserstein(cloud, interpolate_clouds(cloud, cloud, epsilon, 0.5))
        error = source_distance / (compute_off_diagonal_mass(epsilon) ** 0.5 / 2) - 1
        evidence.at_most("Relative error against the closed form", abs(error), 1e-8)


@entropic_speed
@pytest.mark.counterexample
def test_without_a_shift_the_shortfall_is_of_first_order(evidence):
    r"""From $N(0, 1)$ to $N(0, 2^2)$, by 200 quantiles each. Halfway, the distance falls short of
    $\tau W_2$ by a fraction that is of first order in $\epsilon$; for Gaussians it tends to
    $\epsilon/12$. The spacing of the atoms limits the accuracy, so $\epsilon$ starts at 0.25."""
    source, target = build_gaussian_clouds(evidence.given["atoms"], 0, target_sd=2)
    epsilons = np.array([0.25, 0.5, 1])
    plans = [optimal_plan(source, target, epsilon=epsilon) for epsilon in epsilons]
    shortfalls = np.array([-compute_excess_percent(source, target, plan, 0.5) for plan in plans])

    def compute_gaussian_shortfall(epsilon):
        return 100 * (3 - 2 * np.sqrt(1.25 + compute_gaussian_covariance(2, epsilon) / 2))

    assert compute_gaussian_shortfall(1e-5) / 100 == pytest.approx(1e-5 / 12, rel=1e-4)
    error = abs(shortfalls / compute_gaussian_shortfall(epsilons) - 1).max()
    evidence.at_most("Relative error against Gaussians", error, 0.05)
    evidence.at_most(
        "Error of the order", abs(compute_log_log_slopes(epsilons, shortfalls) - 1).max(), 0.1
    )
    evidence.value("shortfall with no shift at ε = 0.5, in per cent", shortfalls[1])
    assert round(shortfalls[1]) == 4


@entropic_speed
@reduce_example_count(2)
@given(weighted_points(mass_lists, 8), relative_epsilons, st.floats(0, 1), st.floats(-10, 10))
def test_a_dominant_shift_keeps_the_speed(evidence, pair, relative_epsilon, tau, shift):
    r"""The repair. Clouds of 1 to 8 points in 1 to 5 dimensions, one of them shifted by up to ten
    times their extent along each axis, with $\epsilon$ from $10^{-9}$ to $10^4$ times its square.
    Both $W_2^2(p_0, p_\tau)$ and $\tau^2 W_2^2$ lie between $\tau^2 d^2$ and $\tau^2 (d^2 + V)$."""
    source, unshifted = (Cloud(*side) for side in pair)
    cost_scale = compute_cost_scale(source, unshifted)
    target = Cloud(unshifted.points + shift * cost_scale**0.5, unshifted.mass)
    squared_mean_distance = ((source.mass @ source.points - target.mass @ target.points) ** 2).sum()
    total_variance, tolerance = (
        compute_variance(source) + compute_variance(target),
        compute_cost_tolerance(source, target, entropic=True),
    )
    source_distance = wasserstein(
        source, interpolate_clouds(source, target, relative_epsilon * cost_scale, tau)
    )
    for distance in source_distance, tau * wasserstein(source, target):
        excess = distance**2 - tau**2 * squared_mean_distance
        evidence.at_most("Below the lower limit", -excess, tolerance)
        evidence.at_most(r"Excess against $\tau^2 V$", excess, tau**2 * total_variance + tolerance)


FAULTS = [
    Fault(
        "the cost is half the squared distance",
        claims=["entropic-contraction", "entropic-speed"],
        file="taskspace/transport/clouds.py",
        right="target.mass, cost, epsilon",
        wrong="target.mass, cost / 2, epsilon",
    ),
    Fault(
        "the variance is taken about the unweighted mean",
        claims=["entropic-contraction"],
        file="taskspace/transport/clouds.py",
        right="self.points - self.mass @ self.points",
        wrong="self.points - self.points.mean(axis=0)",
    ),
    Fault(
        "time runs from the target to the source",
        claims=["entropic-speed"],
        file="taskspace/transport/interpolation.py",
        right="pairs.col, tau, pairs.data",
        wrong="pairs.col, 1 - tau, pairs.data",
    ),
]
test_fault_is_caught = planting(FAULTS)
