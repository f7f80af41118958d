"""Checks of the assumption that the cross-entropy is bounded."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.special import expit
from torch.nn.functional import cross_entropy

from paperaudit.faults import Fault, planting
from taskspace.bounds import FiniteClass, compute_max_cross_entropy
from taskspace.fisher import fisher_form
from tests.claims.strategies import bounded_floats, mass_lists, reduce_example_count

pytestmark = pytest.mark.claim("bounded-loss")


def compute_norm_and_losses(weight, inputs):
    """Compute √(wᵀ g w) of the logistic model σ(wx), and its loss on each input with label 0."""
    model, x = torch.nn.Linear(1, 2, bias=False), torch.tensor(inputs, dtype=torch.float64)[:, None]
    model.weight.data = torch.tensor([[0], [weight]], dtype=torch.float64)
    norm = fisher_form(model, x, {"weight": model.weight.data}).mean().sqrt()
    losses = cross_entropy(model(x), torch.zeros(len(x), dtype=torch.long), reduction="none")
    return norm.item(), losses.detach().numpy()


@pytest.mark.counterexample
def test_loss_is_unbounded_while_the_norm_vanishes(evidence):
    r"""The model $\sigma(wx)$ at the input 1 with the label 0, against the closed forms
    $\ln(1 + e^w)$ for the loss and $w \sqrt{p(1-p)}$ for the norm."""
    rows = []
    for weight in 1, 2.4, 10, 30, 100:
        norm, (loss,) = compute_norm_and_losses(weight, [1])
        closed_forms = weight * math.sqrt(expit(weight) * expit(-weight)), np.logaddexp(0, weight)
        assert (norm, loss) == pytest.approx(closed_forms, rel=1e-12, abs=0)
        assert loss >= weight
        assert (norm < 1e-5) == (weight >= 30)
        rows.append([weight, f"{loss:.4g}", f"{norm:.3g}"])
    columns = ["weight", "loss", "Fisher–Rao norm"]
    evidence.table("A confident weight has a small norm, even where it is wrong.", columns, rows)


@reduce_example_count(3)
@pytest.mark.counterexample
@given(
    st.lists(st.floats(0.01, 100) | st.floats(-100, -0.01), min_size=1, max_size=3),
    st.floats(-2, 6),
    st.floats(-9, 0),
    st.integers(1, 6),
)
def test_no_fisher_rao_ball_bounds_the_loss(
    evidence, inputs, log_loss_range, log_radius, sample_size
):
    r"""Up to 3 inputs of size 0.01 to 100, any $M$ up to $10^6$ and any radius down to $10^{-9}$:
    the ball holds a pair $\pm w$, one of which has a loss above $M$ on each input. For $N \le 6$
    that pair alone has a complexity above $M/(2N)$, so the ball's is infinite."""
    loss_range, radius = 10**log_loss_range, 10**log_radius
    weight = (loss_range + 4 * math.log(2 / radius)) / np.abs(inputs).min()
    norms, losses = zip(
        *(compute_norm_and_losses(w, inputs) for w in (weight, -weight)), strict=True
    )
    evidence.at_most("Norm as a share of the radius", max(norms), radius)
    assert np.max(losses, axis=0).min() > loss_range
    pair = FiniteClass(losses, np.full(len(inputs), 1 / len(inputs)))
    assert pair.rademacher(sample_size) > loss_range / (2 * sample_size)


@reduce_example_count(2)
@given(st.integers(2, 30), st.floats(0, 1) | st.floats(0, 1000), st.data())
def test_bounded_logits_bound_the_loss(evidence, class_count, logit_limit, data):
    r"""Up to 30 logits within $\pm B$ for $B \le 1000$, and any mixed label, by torch's
    cross-entropy. The maximum is reached when the true class alone has the logit $-B$."""
    logits = logit_limit * torch.tensor(
        data.draw(arrays(float, class_count, elements=bounded_floats(1)))
    )
    label = torch.tensor(data.draw(mass_lists(class_count)), dtype=torch.float64)
    loss = cross_entropy(logits, label / label.sum())
    max_loss = compute_max_cross_entropy(class_count, logit_limit)
    assert loss >= 0
    evidence.at_most("Loss as a share of the ceiling", loss, max_loss * (1 + 1e-13))
    worst_logits = torch.tensor(
        [-logit_limit] + [logit_limit] * (class_count - 1), dtype=torch.float64
    )
    assert cross_entropy(worst_logits, torch.tensor(0)).item() == pytest.approx(max_loss, rel=1e-13)


FAULTS = [
    Fault(
        "two logits are taken to differ by B at most, not 2B",
        claims=["bounded-loss"],
        file="taskspace/bounds/cross_entropy.py",
        right="+ 2 * logit_limit",
        wrong="+ logit_limit",
    ),
    Fault(
        "the Fisher form loses its term −ppᵀ",
        claims=["bounded-loss"],
        file="taskspace/fisher/metric.py",
        right="centred(step, log_p) ** 2",
        wrong="step**2",
    ),
]
test_fault_is_caught = planting(FAULTS)
