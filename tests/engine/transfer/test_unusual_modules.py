"""Distances and predictions of modules with sparse gradients, checkpointing or backend flags."""

from functools import partial

import pytest
import torch
from torch import nn
from torch.backends import cudnn

from taskspace.data.loading import load_task
from taskspace.fisher import fisher_form, predict_logits
from taskspace.transfer import distance
from tests.engine.meta.random_modules import Apply, Checkpointed
from tests.engine.small_settings import SMALL_SETTINGS, build_seeded

TASKS = load_task("digits:0-1"), load_task("digits:2-3")


def compute_distance(model, settings=SMALL_SETTINGS):
    return distance(*TASKS, model, settings=settings, samples=20).value


@pytest.mark.parametrize("optimiser", ["adam", "sgd"])
def test_a_sparse_embedding_gives_the_distance_of_a_dense_one(optimiser):
    def build_model(sparse):
        table = nn.Embedding(2, 2, sparse=sparse)
        lookup = Apply(lambda x, table: table((x > 0.5).long()), table)
        return nn.Sequential(lookup, nn.Flatten(), nn.Linear(128, 2))

    settings = SMALL_SETTINGS.replace(training=SMALL_SETTINGS.training.replace(optimiser=optimiser))
    sparse = compute_distance(build_seeded(lambda: build_model(True).double()), settings)
    dense = compute_distance(build_seeded(lambda: build_model(False).double()), settings)
    assert sparse == pytest.approx(dense, rel=1e-6)


@pytest.mark.parametrize("use_reentrant", [False, True])
def test_activation_checkpointing_changes_no_distance_or_fisher_form(use_reentrant):
    def build_model():
        block = nn.Sequential(nn.Linear(64, 4), nn.LayerNorm(4), nn.Tanh())
        return nn.Sequential(nn.Flatten(), Checkpointed(block, use_reentrant), nn.Linear(4, 2))

    def compute_results(is_enabled):
        model = build_seeded(build_model)
        model[1].is_enabled = is_enabled
        form = fisher_form(model, TASKS[0].x[:3], dict(model.named_parameters()))
        return compute_distance(model), form.tolist()

    assert compute_results(True) == compute_results(False)


@pytest.mark.parametrize("matmul_precision", ["highest", "high", "medium"])
def test_a_forward_pass_may_use_backend_flags_once_cuda_is_initialised(
    monkeypatch, request, matmul_precision
):
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    matmuls = torch.backends.cuda.matmul, torch.backends.mkldnn.matmul
    for kernel in matmuls:
        request.addfinalizer(partial(setattr, kernel, "fp32_precision", kernel.fp32_precision))
    request.addfinalizer(lambda: torch.set_float32_matmul_precision("highest"))
    torch.set_float32_matmul_precision(matmul_precision)

    def get_flags():
        precisions = {kernel.fp32_precision for kernel in (cudnn.conv, cudnn.rnn, *matmuls)}
        return cudnn.allow_tf32, torch.backends.cuda.matmul.allow_tf32, precisions

    def call_without_cudnn(x, layer):
        with cudnn.flags(enabled=False):
            output = layer(x)
        observed.append(get_flags())
        return output

    observed, before, layer, x = [], get_flags(), nn.Linear(2, 2), torch.ones(1, 2)
    assert torch.equal(predict_logits(Apply(call_without_cudnn, layer), x), layer(x))
    assert observed[0][:2] == (False, False)
    assert observed[0][2] <= {"none", "ieee"}
    assert (get_flags(), torch.get_float32_matmul_precision()) == (before, matmul_precision)
