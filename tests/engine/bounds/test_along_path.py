"""Tests of the modules that relate a bound to a path's increments, speeds and loss ball."""

import numpy as np
import pytest
import torch

from taskspace.bounds.along_path import (
    build_length_bound,
    build_variation_bound,
    compute_riemann_sum,
)
from taskspace.bounds.loss_ball import compute_independent_error_rademacher, select_loss_ball
from taskspace.errors import InputError
from taskspace.fisher.empirical import compute_empirical_form
from taskspace.toy import GaussianTask
from taskspace.toy.increments import compute_loss_increments, compute_minimiser_path
from tests.claims.bounds.examples import FAIR_COIN
from tests.devices import on_each_device

PROBLEM = GaussianTask((-1, 1)), GaussianTask((0, 3)), "mixture"
LOGITS = torch.zeros(2, 3)


@on_each_device
def test_the_empirical_form_is_the_squared_derivative_of_the_loss(device):
    logits, step = torch.randn(2, 5, 3, generator=torch.Generator().manual_seed(0)).double()
    labels = torch.tensor([0, 2, 1, 1, 0])
    _, derivatives = torch.autograd.functional.jvp(
        lambda z: torch.nn.functional.cross_entropy(z, labels, reduction="none"), logits, step
    )
    form = compute_empirical_form(logits.to(device), step.to(device), labels)
    torch.testing.assert_close(form.cpu(), derivatives**2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: compute_riemann_sum([]), "for each checkpoint"),
        (lambda: compute_riemann_sum([[1.0]]), "for each checkpoint"),
        (lambda: build_length_bound([1, -1], loss_range=1), "0 or more"),
        (lambda: build_variation_bound([np.nan], sample_size=1, loss_range=1), "finite"),
        (lambda: select_loss_ball(FAIR_COIN, 1, 0.5), "between 0 and 0"),
        (lambda: select_loss_ball(FAIR_COIN, 0, np.nan), "radius"),
        (
            lambda: compute_independent_error_rademacher(1, predictor_count=1, sample_size=1),
            "strictly between",
        ),
        (
            lambda: compute_independent_error_rademacher(0.5, predictor_count=1, sample_size=0),
            "1 or more",
        ),
        (
            lambda: compute_independent_error_rademacher(0.5, predictor_count=1e300, sample_size=1),
            "underflow",
        ),
        (
            lambda: compute_independent_error_rademacher(
                0.25, predictor_count=2, sample_size=10**5
            ),
            "at most",
        ),
        (lambda: compute_minimiser_path(*PROBLEM, 0), "1 or more"),
        (lambda: compute_loss_increments(*PROBLEM, [[1, 0]]), "two or more"),
        (lambda: compute_loss_increments(*PROBLEM, [1, 0]), "rows"),
        (lambda: compute_loss_increments(*PROBLEM, [[1, 0], [np.inf, 0]]), "finite"),
        (lambda: compute_empirical_form(LOGITS, LOGITS, torch.tensor([0])), "shape"),
        (lambda: compute_empirical_form(LOGITS, LOGITS, torch.zeros(2)), "integers"),
        (lambda: compute_empirical_form(LOGITS, LOGITS, torch.tensor([0, 3])), "between 0 and 2"),
    ],
)
def test_invalid_input_raises_input_error(call, message):
    with pytest.raises(InputError, match=message):
        call()
