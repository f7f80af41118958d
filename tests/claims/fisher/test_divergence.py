"""Checks of the KL divergence against the Fisher metric, and of B ≤ A."""

import math
from functools import partial

import mpmath as mp
import numpy as np
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from paperaudit.faults import Fault, planting
from taskspace.fisher import (
    compute_kl_divergence,
    compute_step_lengths,
    fisher_form,
    path_lengths,
    predict_logits,
    softmax_form,
)
from taskspace.models.mlp import mlp
from taskspace.studies.plotting import create_figure
from tests.claims.fisher.digits_classifier import build_random_step, load_digit_network
from tests.claims.fisher.strategies import tanh_networks
from tests.claims.fisher.tensors import group_by_layer, to_tensor
from tests.claims.precision import assert_close_to_reference
from tests.claims.strategies import bounded_floats, mass_lists, reduce_example_count
from tests.devices import on_each_device
from tests.oracles import softmax as oracle

kl_fisher = pytest.mark.claim("kl-fisher")
b_le_a = pytest.mark.claim("b-le-a")


@pytest.fixture(autouse=True)
def high_precision():
    with mp.workdps(oracle.DIGITS):
        yield


def compute_softmax_ratio(logits, step):
    """Compute 2 KL divided by the Fisher form, for a `step` of the logits."""
    return float(2 * compute_kl_divergence(logits, logits + step) / softmax_form(logits, step))


def compute_network_ratio(model, inputs, step, step_size):
    """Compute 2 KL divided by the Fisher form, for the change `step_size` · `step` of the
    weights."""
    new_weights = {
        name: parameter + step_size * step[name] for name, parameter in model.named_parameters()
    }
    kl = compute_kl_divergence(
        predict_logits(model, inputs), predict_logits(model, inputs, weights=new_weights)
    )
    return float(2 * kl.mean() / (step_size**2 * fisher_form(model, inputs, step).mean()))


@st.composite
def softmax_steps(draw):
    """Generate the logits before and after a step that changes the prediction."""
    class_count = draw(st.integers(2, 8))
    logits = draw(arrays(float, class_count, elements=bounded_floats(3) | bounded_floats(200)))
    direction = draw(arrays(float, class_count, elements=bounded_floats(1)))
    # The step must change the prediction, so one logit increases relative to another.
    up_class, down_class = draw(st.permutations(range(class_count)))[:2]
    direction[up_class] = direction[down_class] + draw(st.floats(0.01, 1))
    return logits, logits + 10 ** draw(st.floats(-9, 0)) * direction


@kl_fisher
@given(softmax_steps())
@example((np.array([0.0, -200.0]), np.array([0.0, -200.0 + 1e-9])))
@example((np.array([-50.0, 0.0, 1e-9]), np.array([-50.0, 1.0, 1.0])))
@example((np.array([-74.0, 0.0, 1.1920929e-07]), np.array([-74.0, 1.0, 1 + 1.1920929e-07])))
def test_softmax_ratio_is_one_plus_a_first_order_term(evidence, case):
    r"""Softmaxes of 2 to 8 classes, logits up to ±200, steps from $10^{-9}$ to 1: the ratio is
    $1 + m_3 / (3 m_2)$, with $m_k$ the step's central moments under $p$ from mpmath, up to
    Taylor's remainder $r^2 e^r / 12$ for a step of range $r$."""
    logits, new_logits = case
    # The KL and the form need the same step, so subtract its common shift before rounding.
    change = [mp.mpf(after) - before for before, after in zip(logits, new_logits, strict=True)]
    step = np.array([float(entry - change[logits.argmax()]) for entry in change])
    kl = float(compute_kl_divergence(to_tensor(logits), to_tensor(new_logits)))
    ratio = 2 * kl / float(softmax_form(to_tensor(logits), to_tensor(step)))
    m2, m3 = (oracle.compute_central_moment(logits, step, order) for order in (2, 3))
    step_range = np.ptp(step)
    remainder = step_range**2 * math.exp(step_range) / 12
    evidence.at_most("Beyond first order", abs(ratio - 1 - m3 / (3 * m2)), remainder + 1e-12)
    evidence.at_most(
        "KL against mpmath", abs(kl / oracle.compute_kl(logits, new_logits) - 1), 1e-11
    )


@kl_fisher
@reduce_example_count(2)
@given(tanh_networks())
def test_network_kl_tends_to_the_fisher_form(evidence, case):
    r"""Tanh networks of up to three layers, with zero and saturating weights: the engine's
    $dw^\top g\,dw$ equals $2\,\mathrm{KL} / \epsilon^2$ at $\epsilon = 10^{-40}$ in mpmath."""
    model, step, x = case
    weights, direction = group_by_layer(model.parameters()), group_by_layer(step.values())
    step_size = mp.mpf("1e-40")
    logits = (
        oracle.evaluate_tanh_network(weights, direction, scale, x) for scale in (0, step_size)
    )
    speed = mp.sqrt(2 * oracle.compute_kl(*logits)) / step_size
    form = float(fisher_form(model, to_tensor(x[None]), step))
    evidence.at_most("Error of the speed", abs(math.sqrt(form) - speed), 1e-9 * speed + 1e-11)


@kl_fisher
def test_error_is_of_first_order_unless_symmetry_cancels_it(evidence):
    """The error's fitted order is 1 for the notes' softmax and for a convolutional network with
    batch norm trained on digits, and 2 for a fair coin."""
    model, _, images, _ = load_digit_network()
    step, logits = build_random_step(model), to_tensor(evidence.given["logits"])
    direction = draw_notes_direction(evidence)
    cases = {
        "softmax": (1, lambda h: compute_softmax_ratio(logits, h * direction)),
        "network on digits": (1, lambda h: compute_network_ratio(model, images, step, h)),
        "fair coin": (2, lambda h: compute_softmax_ratio(to_tensor([0, 0]), to_tensor([0, h]))),
    }
    step_sizes = np.logspace(-5, 0, 11)
    figure, axes = create_figure()
    for (name, (expected_order, compute_ratio)), marker in zip(cases.items(), "os^", strict=True):
        errors = np.array([abs(compute_ratio(step_size) - 1) for step_size in step_sizes])
        fitted_order = np.polyfit(np.log(step_sizes[:5]), np.log(errors[:5]), 1)[0]
        evidence.value(f"order of the error, {name}", fitted_order)
        evidence.at_most(
            "Distance from the expected order", abs(fitted_order - expected_order), 0.01
        )
        axes.loglog(step_sizes, errors, marker=marker, label=name)
    axes.set(xlabel="size of the step", ylabel="|ratio − 1|")
    axes.legend(frameon=False)
    evidence.figure("The ratio's error against the size of the step.", figure)


def draw_notes_direction(evidence):
    """Draw the unit direction of the notes' example from its seed."""
    direction = np.random.default_rng(evidence.given["direction_seed"]).standard_normal(4)
    return to_tensor(direction / np.linalg.norm(direction))


@kl_fisher
def test_printed_ratios(evidence):
    """The notes' five ratios, by the engine and by mpmath."""
    logits = to_tensor(evidence.given["logits"])
    for step_size in evidence.given["steps"]:
        step = step_size * draw_notes_direction(evidence)
        ratio = compute_softmax_ratio(logits, step)
        z = logits.tolist()
        kl = oracle.compute_kl(z, (logits + step).tolist())
        expected = 2 * kl / oracle.compute_central_moment(z, step.tolist(), 2)
        evidence.at_most("Ratio against mpmath", abs(ratio - expected), 1e-12)
        evidence.printed(f"ratio_at_step_{step_size}", ratio)


@kl_fisher
@pytest.mark.auxiliary
def test_ratio_has_another_limit_on_a_kink():
    """Outside the assumption: a step activates a ReLU unit that is exactly on its kink, where torch
    takes the slope as 0. The logit moves twice as far as the gradient predicts, so the ratio is
    4."""
    model = mlp([1, 1, 2], seed=0).double()
    weights = [[0.0]], [0.0], [[0.0], [1.0]], [0.0, 0.0]
    for parameter, value in zip(model.parameters(), weights, strict=True):
        parameter.data = to_tensor(value)
    step = {name: torch.zeros_like(parameter) for name, parameter in model.named_parameters()}
    step["0.bias"][0] = step["2.bias"][1] = 1
    assert compute_network_ratio(model, to_tensor([[1.0]]), step, 1e-6) == pytest.approx(
        4, rel=1e-9
    )


@kl_fisher
@pytest.mark.auxiliary
@on_each_device
def test_divergence_and_metric_on_each_device(evidence, device):
    """For the digit network, the KL of a step and its Fisher form on the device match the CPU's
    float64 values, from a float64 model and from a float32 one."""

    def measure_step(target_device, dtype):
        model, checkpoints, images, _ = load_digit_network()
        model.to(target_device, dtype)
        logits = [predict_logits(model, images, weights=weights) for weights in checkpoints[-2:]]
        results = [
            compute_kl_divergence(*logits),
            fisher_form(model, images, build_random_step(model)),
        ]
        assert {value.device.type for value in results} == {torch.device(target_device).type}
        return torch.stack(results).cpu()

    reference = measure_step("cpu", torch.float64)
    for dtype, tolerance in (torch.float64, 1e-10), (torch.float32, 1e-3):
        error = (measure_step(device, dtype) / reference - 1).abs().max()
        assert_close_to_reference(evidence, device, dtype, error, tolerance)


@st.composite
def logit_steps(draw):
    """Generate logit matrices before and after a step, and a mass for each input."""
    shape = draw(st.integers(1, 6)), draw(st.integers(2, 4))
    before = draw(arrays(float, shape, elements=bounded_floats(3) | bounded_floats(200)))
    changes = bounded_floats(1e-6) | bounded_floats(1) | bounded_floats(200)
    after = before + draw(arrays(float, shape, elements=changes))
    return before, after, draw(mass_lists(shape[0]))


@b_le_a
@given(logit_steps())
def test_gap_between_the_squares_is_the_variance_of_the_speed(evidence, case):
    r"""Steps of up to 6 inputs, with saturated logits, repeated inputs and inputs of no mass:
    $B \le A$, both match mpmath, and $A^2 - B^2$ is the variance of the speed."""
    before, after, mass = case
    lengths = compute_step_lengths(to_tensor(before), to_tensor(after), mass=to_tensor(mass))
    evidence.at_most("B as a share of A", lengths.b, lengths.a * (1 + 1e-14) + 1e-150)

    probabilities = [m / mp.fsum(mass) for m in mass]
    speeds = [mp.sqrt(2 * oracle.compute_kl(*pair)) for pair in zip(before, after, strict=True)]
    b = mp.fdot(probabilities, speeds)
    a = mp.sqrt(mp.fdot(probabilities, [speed**2 for speed in speeds]))
    variance = mp.fdot(probabilities, [(speed - b) ** 2 for speed in speeds])
    # A common shift of the logits has length 0, but causes a rounding error in its last digit.
    tolerance = 1e-10 * a + 1e-15 * abs(after - before).max() + 1e-150
    evidence.at_most(
        "A and B against mpmath", max(abs(lengths.a - a), abs(lengths.b - b)), tolerance
    )
    gap = lengths.a**2 - lengths.b**2
    evidence.at_most(
        "The gap against the variance", abs(gap - variance), 4 * tolerance * (a + tolerance)
    )


@b_le_a
@given(logit_steps(), st.randoms())
def test_equal_speeds_give_equal_lengths(evidence, case, random):
    """Inputs that differ only by a permutation of the classes have equal speeds, so $B = A$. Inputs
    of zero mass may move arbitrarily."""
    before, after, mass = case
    class_indices = range(before.shape[1])
    permutations = [random.sample(class_indices, len(class_indices)) for _ in mass]
    permuted_logits = [
        to_tensor(np.vstack([logits[0][permutations], logits])) for logits in (before, after)
    ]
    lengths = compute_step_lengths(*permuted_logits, mass=to_tensor(mass + [0.0] * len(mass)))
    evidence.at_most("A − B", abs(lengths.a - lengths.b), 1e-12 * lengths.a + 1e-150)


@b_le_a
def test_b_is_shorter_along_a_real_training_path(evidence):
    """Along 30 checkpoints of training on digits $B < A$, and both match a sum over the same ones
    with torch's own categorical KL."""
    model, checkpoints, images, _ = load_digit_network()
    lengths = path_lengths(model, checkpoints, images)
    predictions = []
    for weights in checkpoints:
        model.load_state_dict(weights)
        predictions.append(model.eval()(images).detach())
    path = torch.stack(predictions)
    distributions = (torch.distributions.Categorical(logits=z) for z in (path[:-1], path[1:]))
    twice_kl = 2 * torch.distributions.kl_divergence(*distributions)
    assert lengths.a == pytest.approx(float(twice_kl.mean(1).sqrt().sum()), rel=1e-9)
    assert lengths.b == pytest.approx(float(twice_kl.sqrt().mean(1).sum()), rel=1e-9)
    assert lengths.b < lengths.a
    evidence.value("A along the training path", lengths.a)
    evidence.value("B along the training path", lengths.b)


@b_le_a
@pytest.mark.auxiliary
@on_each_device
def test_path_lengths_on_each_device(evidence, device, request):
    """A, B and TV of that path on the device match the CPU's float64 values, from a float64 model
    and from a float32 one whose caller has enabled TF32 and autocast."""
    model, checkpoints, images, labels = load_digit_network()

    def measure_lengths():
        lengths = path_lengths(model, checkpoints, images, labels=labels)
        return np.array([lengths.a, lengths.b, lengths.tv])

    reference, matmul = measure_lengths(), torch.backends.cuda.matmul
    request.addfinalizer(partial(setattr, matmul, "fp32_precision", matmul.fp32_precision))
    matmul.fp32_precision = "tf32"
    for dtype, tolerance in (torch.float64, 1e-10), (torch.float32, 1e-6):
        model.to(device, dtype)
        with torch.autocast(device.type):
            error = abs(measure_lengths() / reference - 1).max()
        assert_close_to_reference(evidence, device, dtype, error, tolerance)


FAULTS = [
    Fault(
        "the KL's arguments are swapped",
        claims=["kl-fisher"],
        file="taskspace/fisher/divergence.py",
        right="logits, other_logits = validate_logit_pair(logits, other_logits)",
        wrong="other_logits, logits = validate_logit_pair(logits, other_logits)",
        only="softmax_ratio",
    ),
    Fault(
        "B takes its root after the mean",
        claims=["b-le-a"],
        file="taskspace/fisher/lengths.py",
        right="b=float(mass @ (2 * kl).sqrt())",
        wrong="b=float((mass @ (2 * kl)).sqrt())",
        only="not training_path",
    ),
]
test_fault_is_caught = planting(FAULTS)
