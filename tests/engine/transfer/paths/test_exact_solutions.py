"""Compare the path lengths with a dense solution of Eq. 12, and with the solvable toy."""

from dataclasses import astuple

import numpy as np
import pytest
import torch
from scipy.optimize import brentq
from scipy.stats import norm

from taskspace.data.task import as_task
from taskspace.models.catalogue import build_logistic_model
from taskspace.toy import GaussianTask
from taskspace.toy.flow import gradient_flow
from taskspace.transfer import (
    GradientFlowSettings,
    MinibatchSettings,
    Settings,
    StopReason,
    distance,
)

CLASS_MEANS = np.array([[2.0, 0], [-1, 2], [-1, -2]])
INITIAL_WEIGHTS = np.vstack([CLASS_MEANS.T / 2, np.zeros(3)])
KAPPA = 6
UNCHECKED_SETTINGS = Settings(
    training=Settings().training.replace(epochs=0),
    rest=0,
    tracking=GradientFlowSettings(kappa=KAPPA, steps=512, search_steps=512),
    checkpoints=512,
    cost_checkpoints=256,
    tolerance=None,
    following=None,
)


def build_clusters(class_sizes, shift, seed):
    """Return a task of Gaussian clusters, and its training and held-out samples for the oracle."""
    y = np.tile(np.repeat(np.arange(len(class_sizes)), class_sizes), 2)
    x = CLASS_MEANS[y] + shift + 0.6 * np.random.default_rng(seed).normal(size=(len(y), 2))
    held_out = np.arange(len(y)) >= len(y) / 2
    partitions = [(x[rows], np.eye(3)[y[rows]]) for rows in (~held_out, held_out)]
    return as_task((x, y), held_out=held_out), *partitions


SOURCE, SOURCE_TRAINING, SOURCE_HELD_OUT = build_clusters([3, 3, 1], 0, 0)
TARGET, TARGET_TRAINING, TARGET_HELD_OUT = build_clusters([2, 3], [2.5, -1], 1)
TRAINING, HELD_OUT = (SOURCE_TRAINING, TARGET_TRAINING), (SOURCE_HELD_OUT, TARGET_HELD_OUT)


def compute_distance(settings, **options):
    model = torch.nn.Linear(2, 3).double()
    model.load_state_dict(
        {"weight": torch.tensor(INITIAL_WEIGHTS[:2].T), "bias": torch.tensor(INITIAL_WEIGHTS[2])}
    )
    return distance(SOURCE, TARGET, model, settings=settings, **options)


@pytest.fixture
def oracle():
    pytest.importorskip("cvxpy")
    from tests.oracles import coupled

    return coupled


def solve_initial_plan(oracle, tasks, epsilon=0):
    (source_x, _), (target_x, _) = tasks
    cost = ((source_x[:, None] - target_x) ** 2).sum(-1)
    return oracle.solve_convex_plan(np.full(7, 1 / 7), np.full(5, 1 / 5), cost, epsilon=epsilon)


@pytest.mark.parametrize("epsilon", [0, 0.1])
def test_three_rounds_of_eq_12_match_the_dense_solution(oracle, epsilon):
    """The sample and class counts are unequal, and the proximal weight doubles each round."""
    plan, round_lengths = solve_initial_plan(oracle, TRAINING, epsilon), []
    for weight in 0.5, 1, 2:
        last_plan = plan
        path = oracle.GradientFlow(
            INITIAL_WEIGHTS, oracle.build_displacement(*TRAINING, plan), KAPPA
        )
        *lengths, costs = path.compute_lengths()
        round_lengths.append(lengths[1])
        plan = oracle.solve_convex_plan(
            plan.sum(1), plan.sum(0), costs.reshape(7, 5), plan, epsilon, weight
        )

    result = compute_distance(
        UNCHECKED_SETTINGS.replace(rounds=3, epsilon=epsilon, proximal=0.5, proximal_growth=2)
    )
    # The updates must change the plan, or the comparison would not test them.
    assert abs(last_plan - solve_initial_plan(oracle, TRAINING, epsilon)).max() > 0.02
    assert result.rounds == pytest.approx(round_lengths, rel=5e-3)
    assert (result.value, result.stop) == (result.rounds[-1], StopReason.ROUND_LIMIT)
    assert astuple(result.lengths) == pytest.approx(lengths, rel=5e-3)
    assert result.plan.toarray() == pytest.approx(np.pad(last_plan, [(0, 7), (0, 5)]), abs=2e-3)
    losses = [path.compute_loss(tau) for tau in result.path.tau]
    assert result.path.training_loss == pytest.approx(losses, abs=3e-3)
    assert result.matching == {"0": "0", "1": "1"}


def test_held_out_loss_is_that_of_pairs_that_were_not_trained_on(oracle):
    training, held_out = (
        oracle.build_displacement(*tasks, solve_initial_plan(oracle, tasks))
        for tasks in (TRAINING, HELD_OUT)
    )
    path = oracle.GradientFlow(INITIAL_WEIGHTS, training, KAPPA)
    result = compute_distance(UNCHECKED_SETTINGS.replace(rounds=1))
    losses = [path.compute_loss(tau, held_out) for tau in result.path.tau]
    assert result.path.held_out_loss == pytest.approx(losses, abs=3e-3)
    assert result.stop == StopReason.FIXED_PLAN


def test_minibatches_approach_the_flow_at_the_same_kappa(oracle):
    task = oracle.build_displacement(*TRAINING, solve_initial_plan(oracle, TRAINING))
    sgd = MinibatchSettings(
        epochs=4, steps_per_epoch=150, batch=1000, rate=KAPPA / 1200, momentum=0.5
    )
    result = compute_distance(UNCHECKED_SETTINGS.replace(rounds=1, tracking=sgd, checkpoints=40))
    expected = oracle.GradientFlow(INITIAL_WEIGHTS, task, KAPPA).compute_lengths()[:3]
    assert astuple(result.lengths) == pytest.approx(expected, rel=0.02)


def test_uncoupled_is_b_along_the_mixture(oracle):
    expected = oracle.GradientFlow(
        INITIAL_WEIGHTS, oracle.build_mixture(*TRAINING), KAPPA
    ).compute_lengths()[:3]
    result = compute_distance(UNCHECKED_SETTINGS, method="uncoupled")
    assert (result.value, *astuple(result.lengths)) == pytest.approx(
        (expected[1], *expected), rel=5e-3
    )


@pytest.mark.parametrize(
    "settings",
    [
        UNCHECKED_SETTINGS,
        UNCHECKED_SETTINGS.replace(
            tracking=MinibatchSettings(
                epochs=4, steps_per_epoch=500, batch=1000, rate=KAPPA / 2000
            ),
            checkpoints=400,
        ),
    ],
    ids=["flow", "minibatches"],
)
def test_fine_tuning_is_a_until_the_accuracy_is_nearly_final(oracle, settings):
    path = oracle.GradientFlow(
        INITIAL_WEIGHTS, oracle.build_mixture(TARGET_TRAINING, TARGET_TRAINING), KAPPA
    )
    x, y = TARGET_HELD_OUT

    def compute_accuracy(tau):
        return np.mean(path.compute_logits(tau, x).argmax(1) == y.argmax(1))

    times = np.linspace(0, 1, 2001)
    crossing_bound = next(
        tau for tau in times if compute_accuracy(tau) >= 0.95 * compute_accuracy(1)
    )
    assert 0 < crossing_bound < 0.5
    crossing_time = brentq(
        lambda tau: compute_accuracy(tau) - 0.95 * compute_accuracy(1),
        crossing_bound - times[1],
        crossing_bound,
    )
    result = compute_distance(settings, method="fine-tuning")
    assert result.value == pytest.approx(path.compute_lengths(crossing_time)[0], rel=0.02)


def sample_toy_task(task, size):
    """Sample each class at `size` quantiles, all for training. The class means are held out."""
    z = norm.ppf((np.arange(size) + 0.5) / size)
    x = np.concatenate([mean + sd * z for mean, sd in zip(task.means, task.sds, strict=True)])
    y = np.repeat([0, 1], size)
    held_out = np.arange(2 * size + 2) >= 2 * size
    return as_task((np.r_[x, task.means], np.r_[y, 0, 1]), held_out=held_out)


@pytest.mark.parametrize(
    ("method", "interpolation", "kappa"),
    [("coupled", "displacement", 30), ("uncoupled", "mixture", 100)],
)
def test_samples_of_the_toy_approach_its_exact_lengths(method, interpolation, kappa):
    """The model starts untrained, and one block holds the whole monotone plan."""
    source = GaussianTask((-2, 2))
    target = source.shift_means(4)
    exact = np.array(gradient_flow(source, target, interpolation, kappa).lengths)
    errors = []
    for size, steps in (40, 32), (640, 256):
        settings = Settings(
            tracking=GradientFlowSettings(kappa=kappa, steps=steps, search_steps=steps),
            checkpoints=steps,
            block_size=2 * size if method == "coupled" else 25,
            rounds=1,
            tolerance=None,
            following=None,
        )
        tasks = sample_toy_task(source, size), sample_toy_task(target, size)
        result = distance(*tasks, build_logistic_model(1, 2), method=method, settings=settings)
        errors.append(abs(np.array(astuple(result.lengths)) / exact - 1).max())
    assert errors[1] < min(errors[0] / 4, 0.02)
