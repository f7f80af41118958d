"""Checks of the interpolated task (Eqs. 6–9), and of its speed in W₂."""

from collections import Counter
from itertools import product

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from paperaudit.faults import Fault, planting
from taskspace.studies.plotting import create_figure
from taskspace.transport import (
    Cloud,
    displacement,
    encode_one_hot,
    mixture,
    optimal_plan,
    wasserstein,
)
from tests.claims.strategies import mass_lists, reduce_example_count
from tests.claims.transport.strategies import (
    build_gaussian_clouds,
    compute_cost_scale,
    compute_cost_tolerance,
    integer_masses,
    relative_epsilons,
    weighted_points,
)
from tests.oracles.transport import (
    compute_minimum_cost,
    compute_quantile_cost,
    compute_squared_distances,
)

interpolated_task = pytest.mark.claim("interpolated-task")
mccann_speed = pytest.mark.claim("mccann-speed")
mixture_speed = pytest.mark.claim("mixture-speed")


@st.composite
def task_pairs(draw):
    """Draw two clouds with labels from the same three classes."""
    clouds = []
    for points, mass in draw(weighted_points(mass_lists, 6)):
        labels = draw(st.lists(st.integers(0, 2), min_size=len(points), max_size=len(points)))
        clouds.append(Cloud(points, mass, labels=encode_one_hot(labels, range(3))))
    return clouds


def sum_atom_masses(atoms):
    """Sum the mass at each distinct labelled point, from triples (point, label, mass)."""
    totals = Counter()
    for point, label, mass in atoms:
        totals[*point, *label] += mass
    return totals


def list_atoms(task):
    return list(zip(task.points, task.labels, task.mass, strict=True))


def compute_max_mass_error(task, atoms):
    actual, expected = sum_atom_masses(list_atoms(task)), sum_atom_masses(atoms)
    return max(abs(actual[key] - expected[key]) for key in actual.keys() | expected.keys())


@interpolated_task
@reduce_example_count(2)
@given(weighted_points(integer_masses, 5), relative_epsilons)
def test_the_plan_solves_eq_6(evidence, pair, relative_epsilon):
    r"""Up to 5 points a side in 1 to 5 dimensions, some of no mass, with $\epsilon$ from $10^{-9}$
    to $10^4$ times the squared extent. A plan with the right marginals is the minimiser if
    $\epsilon \log \Gamma + C$ is a row term plus a column term. Its cost also lies between scipy's
    exact optimum and that plus $\epsilon \log \min(n, m)$."""
    (x, x_mass), (y, y_mass) = pair
    source, target = Cloud(x, x_mass), Cloud(y, y_mass)
    epsilon, cost = (
        relative_epsilon * compute_cost_scale(source, target),
        compute_squared_distances(x, y),
    )
    plan = optimal_plan(source, target, epsilon=epsilon)
    marginal_errors = [
        *(plan.sum(1) - x_mass / x_mass.sum()),
        *(plan.sum(0) - y_mass / y_mass.sum()),
    ]
    evidence.at_most("Error of a marginal", np.abs(marginal_errors).max(), 1e-12)

    terms = epsilon * np.log(np.where(plan > 1e-300, plan, np.nan)) + cost
    row_differences = terms[:, None] - terms
    remainder = np.nanmax(abs(row_differences[..., None] - row_differences[..., None, :]))
    evidence.at_most(
        "Error of the optimality condition",
        remainder,
        (1 + relative_epsilon) * compute_cost_tolerance(source, target),
    )

    excess = (plan * cost).sum() - compute_minimum_cost(x_mass, y_mass, cost)
    tolerance = compute_cost_tolerance(source, target, entropic=True)
    evidence.at_most("Cost below the optimum", -excess, tolerance)
    evidence.at_most(
        "Cost above the optimum", excess, epsilon * np.log(min(plan.shape)) + tolerance
    )


@interpolated_task
@reduce_example_count(2)
@given(task_pairs(), st.just(0.0) | relative_epsilons, st.floats(0, 1))
def test_both_interpolations_run_from_source_to_target(evidence, pair, relative_epsilon, tau):
    r"""Up to 6 labelled points a side, with repeats and masses down to $10^{-9}$ and 0, under exact
    and entropic plans. At $\tau = 0$ and 1 both tasks are the source and the target, labels
    included. In between they match a plain loop over Eqs. 7–9, and have equal class proportions."""
    source, target = pair
    plan = optimal_plan(
        source, target, epsilon=relative_epsilon * compute_cost_scale(source, target)
    )
    for end, task in (0, source), (1, target):
        for interpolated in displacement(source, target, plan, end), mixture(source, target, end):
            evidence.at_most(
                "Error at an end", compute_max_mass_error(interpolated, list_atoms(task)), 1e-11
            )

    pairs = zip(product(list_atoms(source), list_atoms(target)), plan.ravel(), strict=True)
    displaced = [
        ((1 - tau) * x + tau * y, (1 - tau) * u + tau * v, mass)
        for ((x, u, _), (y, v, _)), mass in pairs
    ]
    mixed = [(x, u, (1 - tau) * mass) for x, u, mass in list_atoms(source)]
    mixed += [(y, v, tau * mass) for y, v, mass in list_atoms(target)]
    class_proportions = (1 - tau) * source.mass @ source.labels + tau * target.mass @ target.labels
    interpolated_tasks = displacement(source, target, plan, tau), mixture(source, target, tau)
    for task, atoms in zip(interpolated_tasks, [displaced, mixed], strict=True):
        evidence.at_most("Error against the loop", compute_max_mass_error(task, atoms), 1e-11)
        error = abs(task.mass @ task.labels - class_proportions).max()
        evidence.at_most("Error of a class proportion", error, 1e-11)


@interpolated_task
def test_two_point_example(evidence):
    """The notes' example, with labels of our own: the left point changes its class."""
    source = Cloud(evidence.given["source"], labels=encode_one_hot(["a", "b"], ["a", "b"]))
    target = Cloud(evidence.given["target"], labels=encode_one_hot(["b", "b"], ["a", "b"]))
    plan, tau = optimal_plan(source, target), evidence.given["tau"]
    assert plan.tolist() == [[0.5, 0], [0, 0.5]]
    displaced, mixed = displacement(source, target, plan, tau), mixture(source, target, tau)
    assert sum_atom_masses(list_atoms(displaced)) == {(5, 0.5, 0.5): 0.5, (6, 0, 1): 0.5}
    assert sum_atom_masses(list_atoms(mixed)) == dict.fromkeys(
        [(0, 1, 0), (1, 0, 1), (10, 0, 1), (11, 0, 1)], 0.25
    )
    evidence.printed("left_point_halfway", displaced.points.min())
    evidence.printed("right_point_halfway", displaced.points.max())


@mccann_speed
@given(weighted_points(mass_lists, 12), st.floats(0, 1), st.floats(0, 1))
@example([([0, 0, 1], [1, 1, 0]), ([5, -5], [1, 3])], 0.25, 1.0)
def test_speed_is_constant_between_any_two_times(evidence, pair, s, t):
    r"""Clouds of 1 to 12 points in 1 to 5 dimensions, at scales from $10^{-6}$ to $10^6$, with zero
    masses and repeated points. The distance between the two times is solved separately."""
    source, target = (Cloud(*side) for side in pair)
    plan = optimal_plan(source, target)
    distance = wasserstein(*(displacement(source, target, plan, tau) for tau in (s, t)))
    expected = (t - s) * wasserstein(source, target)
    evidence.at_most(
        "Error of $W_2^2$", abs(distance**2 - expected**2), compute_cost_tolerance(source, target)
    )


@mccann_speed
@given(weighted_points(integer_masses, 5), st.floats(0, 1))
def test_distances_match_an_assignment_solver(evidence, pair, tau):
    r"""With integer masses, scipy's assignment solver also gives the distance $W_2$ between the end
    points. The cloud at $\tau$ is $\tau W_2$ from the source, and $(1 - \tau) W_2$ from the
    target."""
    (x, x_mass), (y, y_mass) = pair
    min_cost = compute_minimum_cost(x_mass, y_mass, compute_squared_distances(x, y))
    source, target = Cloud(x, x_mass), Cloud(y, y_mass)
    middle = displacement(source, target, optimal_plan(source, target), tau)
    for clouds, fraction in (
        ((source, target), 1),
        ((source, middle), tau),
        ((middle, target), 1 - tau),
    ):
        error = abs(wasserstein(*clouds) ** 2 - fraction**2 * min_cost)
        evidence.at_most("Error of $W_2^2$", error, compute_cost_tolerance(source, target))


@mccann_speed
@pytest.mark.auxiliary
def test_another_plan_does_not_have_constant_speed(evidence):
    """The control. Pair {0, 1} with {1, 2} crosswise: halfway, the cloud is √½ from the source,
    and not half of the whole distance 1."""
    source, target = Cloud([0, 1]), Cloud([1, 2])
    times = np.linspace(0, 1, 21)
    plans = {"optimal plan": optimal_plan(source, target), "crosswise plan": [[0, 0.5], [0.5, 0]]}
    distances_by_plan = {
        name: [wasserstein(source, displacement(source, target, plan, tau)) for tau in times]
        for name, plan in plans.items()
    }
    assert distances_by_plan["optimal plan"] == pytest.approx(times)
    assert distances_by_plan["crosswise plan"][10] == pytest.approx(0.5**0.5)

    figure, axes = create_figure(size=(6, 2.8))
    for (name, distances), style in zip(distances_by_plan.items(), ["-", "--"], strict=True):
        axes.plot(times, distances, style, label=name)
    axes.set(xlabel="τ", ylabel="W₂ from the source")
    axes.legend(frameon=False)
    evidence.figure("From {0, 1} to {1, 2}: only the optimal plan has constant speed.", figure)


@mccann_speed
def test_printed_fractions(evidence):
    """The notes' two Gaussian clouds. One is the other shifted, so the distance is the shift."""
    atom_count, shift = evidence.given["atoms"], evidence.given["shift"]
    source, target = build_gaussian_clouds(atom_count, shift)
    plan, total_distance = optimal_plan(source, target), wasserstein(source, target)
    evidence.printed("whole_distance", total_distance)
    for tau in evidence.given["times"]:
        distance = wasserstein(source, displacement(source, target, plan, tau))
        evidence.at_most("Distance against the closed form", abs(distance - tau * shift), 1e-12)
        evidence.printed(f"share_covered_at_{tau}", distance / total_distance)


@mixture_speed
@reduce_example_count(2)
@given(weighted_points(mass_lists, 12), st.floats(0, 1))
@example([([0], [1]), ([1], [1])], 0.05)
def test_the_mixture_is_within_root_tau(evidence, pair, tau):
    r"""Clouds of 1 to 12 points in 1 to 5 dimensions, at scales from $10^{-6}$ to $10^6$, with zero
    masses and repeated points."""
    source, target = (Cloud(*side) for side in pair)
    distance = wasserstein(source, mixture(source, target, tau))
    upper_bound = tau * wasserstein(source, target) ** 2 + compute_cost_tolerance(source, target)
    evidence.at_most(r"$W_2^2$ from the source against $\tau W_2^2$", distance**2, upper_bound)


@mixture_speed
def test_single_points_attain_the_bound(evidence):
    r"""Between two single points, the mixture is $\sqrt{\tau}\, W_2$ from the source, for $\tau$
    down to $10^{-12}$. So its initial speed is unbounded."""
    source, target = Cloud([[0, 0]]), Cloud([[3, 4]])
    for tau in np.logspace(-12, 0, 13):
        fraction = wasserstein(source, mixture(source, target, tau)) / 5
        evidence.at_most("Relative error", abs(fraction / tau**0.5 - 1), 1e-12)


@mixture_speed
def test_printed_mixture_fractions(evidence):
    """The notes' two Gaussian clouds, by the engine and by integrating over their quantiles."""
    shift, times = evidence.given["shift"], evidence.given["times"]
    source, target = build_gaussian_clouds(evidence.given["atoms"], shift)

    def compute_fraction(tau):
        return wasserstein(source, mixture(source, target, tau)) / shift

    for tau in times:
        points = np.vstack([source.points, target.points])
        mass = np.concatenate([(1 - tau) * source.mass, tau * target.mass])
        expected = compute_quantile_cost(source.points, source.mass, points, mass) ** 0.5 / shift
        error = abs(compute_fraction(tau) - expected)
        evidence.at_most("Fraction against the quantile integral", error, 1e-12)
        evidence.printed(f"share_covered_at_{tau}", compute_fraction(tau))
    evidence.printed("times_as_fast_at_0.05", compute_fraction(times[0]) / times[0])

    figure, axes = create_figure(size=(6, 3))
    grid = np.linspace(0, 1, 41) ** 2
    axes.plot(grid, grid**0.5, ":", label="the bound √τ")
    axes.plot(grid, [compute_fraction(tau) for tau in grid], label="mixture")
    axes.plot(grid, grid, "--", label="displacement, τ")
    axes.set(xlabel="τ", ylabel="fraction of W₂ covered")
    axes.legend(frameon=False)
    evidence.figure(
        "Between the notes' Gaussian clouds, the mixture's distance exceeds τ W₂.", figure
    )


FAULTS = [
    Fault(
        "the labels are mixed the wrong way round",
        claims=["interpolated-task"],
        file="taskspace/transport/interpolation.py",
        right="(1 - weight) * labels[0][i] + weight * labels[1][j]",
        wrong="weight * labels[0][i] + (1 - weight) * labels[1][j]",
    ),
    Fault(
        "the entropy has twice its weight",
        claims=["interpolated-task"],
        file="taskspace/transport/entropic.py",
        right="-slack / epsilon",
        wrong="-slack / (2 * epsilon)",
    ),
    Fault(
        "the plan minimises the distance, not its square",
        claims=["mccann-speed"],
        file="taskspace/transport/clouds.py",
        right="target.mass, cost, epsilon",
        wrong="target.mass, cost**0.5, epsilon",
    ),
    Fault(
        "the root is taken before the mean",
        claims=["mccann-speed", "mixture-speed"],
        file="taskspace/transport/clouds.py",
        right="np.sqrt(np.sum(exact_plan(source.mass, target.mass, cost) * cost))",
        wrong="np.sum(exact_plan(source.mass, target.mass, cost) * np.sqrt(cost))",
    ),
    Fault(
        "the mixture's weights are swapped",
        claims=["mixture-speed"],
        file="taskspace/transport/interpolation.py",
        right="[(1 - tau) * source.mass, tau * target.mass]",
        wrong="[tau * source.mass, (1 - tau) * target.mass]",
    ),
]
test_fault_is_caught = planting(FAULTS)
