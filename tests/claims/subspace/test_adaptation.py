import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn.functional import cross_entropy, mse_loss
from torch.nn.utils import parameters_to_vector

from paperaudit.faults import Fault, planting
from taskspace.meta import MAML, Episodes, MetaCurvature, SineTasks
from taskspace.models.mlp import mlp
from tests.claims.strategies import reduce_example_count
from tests.devices import on_each_device
from tests.oracles import maml as oracle

seeds = st.integers(0, 2**31)


def build_cnn():
    layers = nn.Conv2d(2, 3, 2), nn.BatchNorm2d(3), nn.Tanh(), nn.Flatten(), nn.Linear(12, 3)
    return nn.Sequential(*layers)


# These cover the engine's three batching implementations. Each value is the network's factory, an
# input's shape, and the loss.
NETWORKS = {
    "ReLU regression": (lambda seed: mlp([2, 5, 4, 3], seed=seed), (2,), mse_loss),
    "ReLU classifier": (lambda seed: mlp([2, 5, 4, 3], seed=seed), (2,), cross_entropy),
    "tanh regression": (lambda seed: mlp([2, 5, 3], seed=seed, activation=nn.Tanh), (2,), mse_loss),
    "CNN with batch norm": (lambda _: build_cnn(), (2, 3, 3), cross_entropy),
}


def build_problem(kind, method, steps, seed, device="cpu"):
    """Return a float64 learner, its model, its factors, and three random tasks.

    The factors are far from the identity.
    """
    build_model, shape, loss = NETWORKS[kind]
    torch.manual_seed(seed)
    model, x = build_model(seed).double(), torch.randn(2, 3, 6, *shape).double()
    y = torch.randn(2, 3, 6, 3).double() if loss is mse_loss else torch.randint(3, (2, 3, 6))
    learner, factors = method(model.to(device), loss, inner_rate=0.1, inner_steps=steps), {}
    for name, matrix in learner.get_factors().items():
        matrix.detach().add_(0.3 * torch.randn(matrix.shape).to(matrix))
        factors.setdefault(name.partition(":")[0], []).append(matrix.detach().cpu().clone())
    return learner, model.cpu(), factors, Episodes(x[0], y[0], x[1], y[1])


def assert_matches_loop(evidence, kind, method, steps, seed, device="cpu"):
    """Check the adapted weights and the meta-gradient against the oracle's loop over tasks."""
    learner, model, factors, episodes = build_problem(kind, method, steps, seed, device)
    rows = learner.adapted_parameters(episodes).cpu()
    for row, x, y in zip(rows, *episodes[:2], strict=True):
        adapted = oracle.adapt_model(model, learner.loss, x, y, 0.1, steps, factors)
        error = (row - parameters_to_vector(adapted.parameters()).detach()).abs().max()
        evidence.at_most("Adapted weights", error, 1e-11)
    trainable = [*learner.parameters().values(), *learner.get_factors().values()]
    gradients = torch.autograd.grad(learner.query_losses(episodes).mean(), trainable)
    gradient = torch.cat([g.flatten() for g in gradients]).cpu()
    for direction in gradient, torch.randn_like(gradient):
        direction = direction / direction.norm()
        # A step of this size seldom crosses a point at which a ReLU is not differentiable.
        expected = oracle.compute_directional_derivative(
            direction, model, learner.loss, episodes, 0.1, steps, factors, step_size=1e-8
        )
        error = abs(gradient @ direction - expected)
        evidence.at_most("Meta-gradient", error, 1e-6 * (1 + gradient.norm()))


@pytest.mark.claim("gbml-gradient")
@pytest.mark.parametrize("method", [MAML, MetaCurvature])
@pytest.mark.parametrize("kind", NETWORKS)
@reduce_example_count(10)
@given(st.integers(1, 3), seeds)
def test_both_methods_match_a_plain_loop(evidence, kind, method, steps, seed):
    """One to three inner steps, in float64. The adapted weights match SGD on one task at a time
    with the dense Kronecker product $G$. The meta-gradient matches finite differences through that
    loop, along itself and along a random direction."""
    assert_matches_loop(evidence, kind, method, steps, seed)


@pytest.mark.claim("gbml-gradient")
@on_each_device
@pytest.mark.parametrize("method", [MAML, MetaCurvature])
@pytest.mark.parametrize("kind", NETWORKS)
def test_both_methods_on_each_device(evidence, device, kind, method):
    """The same on the device, against the loop on the CPU."""
    assert_matches_loop(evidence, kind, method, 2, 0, device)


@pytest.mark.claim("gbml-gradient")
@pytest.mark.auxiliary
def test_meta_curvature_starts_as_maml_with_three_factors_for_a_filter():
    """At first $G$ is the identity. A convolution has output, input and filter factors."""
    episodes = build_problem("CNN with batch norm", MAML, 1, 0)[3]
    model = build_cnn().double()
    maml, meta_curvature = (m(model, cross_entropy, inner_rate=0.1) for m in (MAML, MetaCurvature))
    assert torch.allclose(
        maml.adapted_parameters(episodes), meta_curvature.adapted_parameters(episodes)
    )
    factor_sizes = {
        name: len(m) for name, m in meta_curvature.get_factors().items() if name.startswith("0.")
    }
    assert factor_sizes == {
        "0.weight:output": 3,
        "0.weight:input": 2,
        "0.weight:filter": 4,
        "0.bias:output": 3,
    }


def compute_jacobian(learner, amplitudes, x, *, inputs_vary=False, step_size=1e-5):
    """Differentiate the adapted weights in `amplitudes`, and in `x` if `inputs_vary` is true.

    The result has a row for each variable, computed by a central difference with `step_size`.
    """
    sine_count, point = len(amplitudes), torch.cat([amplitudes, x])
    variable_count = len(point) if inputs_vary else sine_count
    shifts = step_size * torch.eye(len(point), dtype=point.dtype)[:variable_count]
    shifted = torch.cat([point + shifts, point - shifts])
    inputs = shifted[:, sine_count:, None]
    y = SineTasks(sines=sine_count).compute_curve(shifted[:, :sine_count], inputs)
    forward, backward = learner.adapted_parameters(Episodes(inputs, y, inputs, y)).chunk(2)
    return ((forward - backward) / (2 * step_size)).numpy()


def compute_rank(matrix):
    return np.linalg.matrix_rank(matrix, rtol=1e-7)


def build_tanh_case(sine_count, point_count, seed, steps=1):
    """Return a tanh learner, amplitudes in the paper's range, and stratified random inputs."""
    rng = np.random.default_rng(seed)
    model = mlp([1, 40, 40, 1], seed=seed, activation=nn.Tanh).double()
    x = (np.arange(point_count) + rng.uniform(0.1, 0.9, point_count)) / point_count * 10 - 5
    learner = MAML(model, mse_loss, inner_rate=0.01, inner_steps=steps)
    return learner, torch.tensor(rng.uniform(0.1, 5, sine_count)), torch.tensor(x)


def build_linear_learner(rate):
    """Return a learner whose model is a straight line with zero weight and bias."""
    model = nn.Linear(1, 1).double()
    for p in model.parameters():
        nn.init.zeros_(p)
    return MAML(model, mse_loss, inner_rate=rate)


@pytest.mark.claim("dimension-bound")
@reduce_example_count(5)
@given(st.integers(1, 5), st.integers(1, 3), seeds)
def test_fixed_inputs_bound_the_local_dimension(evidence, sine_count, steps, seed):
    """With 20 fixed inputs and up to three steps, 40 tasks near one another adapt to weights that
    lie in $N$ dimensions, up to terms of second order. With their own inputs they do not."""
    learner, amplitudes, x = build_tanh_case(sine_count, 20, seed, steps)
    rng = np.random.default_rng(seed)
    nearby_amplitudes = amplitudes + 1e-6 * torch.tensor(rng.normal(size=(40, sine_count)))

    def compute_singular_value_ratio(inputs):
        """Compute singular value N + 1 of the adapted weights, divided by the first."""
        y = SineTasks(sines=sine_count).compute_curve(nearby_amplitudes, inputs)
        rows = learner.adapted_parameters(Episodes(inputs, y, inputs, y)).numpy()
        singular_values = np.linalg.svd(rows - rows.mean(0), compute_uv=False)
        return singular_values[sine_count] / singular_values[0]

    fixed_inputs = x[:, None].expand(40, -1, -1)
    ratio = compute_singular_value_ratio(fixed_inputs)
    evidence.at_most("Singular value N + 1, over the first", ratio, 1e-6)
    varying_inputs = fixed_inputs + 1e-6 * torch.tensor(rng.normal(size=fixed_inputs.shape))
    assert compute_singular_value_ratio(varying_inputs) > 1e-4


@pytest.mark.claim("dimension-bound")
@pytest.mark.counterexample
@given(st.floats(0.1, 5), st.floats(0.2, 3))
def test_one_amplitude_covers_a_plane(evidence, amplitude, x):
    """The counterexample: the step is the closed form, and its Jacobian in $(A, x)$ has the
    determinant $-(2 \\alpha \\sin x)^2 A$, which is not zero."""
    learner, point = build_linear_learner(0.5), torch.tensor([amplitude, x], dtype=torch.float64)
    actual = compute_jacobian(learner, point[:1], point[1:], inputs_vary=True)
    assert actual[0] == pytest.approx(np.sin(x) * np.array([x, 1]))
    expected = -amplitude * np.sin(x) ** 2
    evidence.at_most("Determinant", abs(np.linalg.det(actual) / expected - 1), 1e-6)
    assert compute_rank(actual) == 2


@pytest.mark.claim("dimension-equality")
@pytest.mark.auxiliary
@reduce_example_count(5)
@given(st.integers(1, 5), st.integers(1, 12), seeds)
def test_the_jacobian_is_that_of_the_repair(evidence, sine_count, point_count, seed):
    """For one step at $K$ fixed inputs the Jacobian is $(2 \\alpha / K) J^T B$, with $J$ from
    backpropagation at each input. So its rank is at most $K$."""
    learner, amplitudes, x = build_tanh_case(sine_count, point_count, seed)
    model, basis = learner.model, np.sin(np.outer(x.numpy(), np.arange(1, sine_count + 1)))
    gradients = (torch.autograd.grad(model(v[None]), list(model.parameters())) for v in x)
    model_jacobian = np.array([parameters_to_vector(g).tolist() for g in gradients])
    expected = 0.02 / point_count * basis.T @ model_jacobian
    actual = compute_jacobian(learner, amplitudes, x)
    evidence.at_most("Jacobian", abs(actual - expected).max(), 1e-9)
    assert np.linalg.matrix_rank(actual, tol=1e-8) <= point_count


@pytest.mark.claim("dimension-equality")
@pytest.mark.parametrize("sine_count", range(2, 6))
def test_equality_holds_with_enough_points_and_a_tanh_network(sine_count):
    """Under the condition: with 100 points and a tanh network the rank is $N$, for 2 to 5 sines."""
    assert compute_rank(compute_jacobian(*build_tanh_case(sine_count, 100, 0))) == sine_count


@pytest.mark.claim("dimension-equality")
@pytest.mark.counterexample
def test_equality_needs_enough_points_and_a_rich_enough_network(evidence):
    """The sines are independent functions, so no task is redundant. The rank is $N$ with 100
    points, 1 with one point, and at most 2 for a straight line with any number."""
    rows = []
    for sine_count in range(2, 6):
        learner, amplitudes, x = build_tanh_case(sine_count, 100, 0)
        assert compute_rank(np.sin(np.outer(x.numpy(), np.arange(1, sine_count + 1)))) == sine_count
        cases = (learner, x), (learner, x[:1]), (build_linear_learner(0.01), x)
        jacobians = (compute_jacobian(maml, amplitudes, inputs) for maml, inputs in cases)
        rows.append([sine_count, *map(compute_rank, jacobians)])
        assert rows[-1] == [sine_count, sine_count, 1, 2]
    columns = ["N", "Tanh network, 100 points", "The same, one point", "A line, 100 points"]
    evidence.table("The rank of the adapted weights' Jacobian in the amplitudes.", columns, rows)


FAULTS = [
    Fault(
        "an inner step is skipped",
        claims=["gbml-gradient"],
        file="taskspace/meta/maml.py",
        right="range(self.inner_steps)",
        wrong="range(max(self.inner_steps - 1, 1))",
    ),
    Fault(
        "the meta-gradient is of first order",
        claims=["gbml-gradient"],
        file="taskspace/meta/batching.py",
        right="create_graph=is_grad_enabled",
        wrong="create_graph=False",
    ),
    Fault(
        "a term of the ReLU network's Hessian is missing",
        claims=["gbml-gradient"],
        file="taskspace/meta/relu_stack.py",
        right="product[0].baddbmm_(deltas[k].mT, input_tangents.pop(k))",
        wrong="input_tangents.pop(k)",
    ),
    Fault(
        "the factors are transposed",
        claims=["gbml-gradient"],
        file="taskspace/meta/curvature.py",
        right="@ factor.mT",
        wrong="@ factor",
    ),
    Fault(
        "every task adapts on the first task's inputs",
        claims=["dimension-bound"],
        file="taskspace/meta/maml.py",
        right="gradients(weights, x, y,",
        wrong="gradients(weights, x[:1].expand_as(x), y,",
    ),
    Fault(
        "all the sines have one frequency",
        claims=["dimension-equality"],
        file="taskspace/meta/sines.py",
        right="torch.arange(1, self.sines + 1,",
        wrong="torch.ones(self.sines,",
    ),
]
test_fault_is_caught = planting(FAULTS)
