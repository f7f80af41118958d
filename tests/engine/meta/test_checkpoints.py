import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.functional import mse_loss
from torch.nn.utils import vector_to_parameters

from taskspace.errors import InputError
from taskspace.meta import MAML, Episodes, MetaCurvature, SineTasks, meta_train
from taskspace.models.mlp import mlp
from tests.devices import on_each_device


def run_training(
    *,
    method=MAML,
    device="cpu",
    width=8,
    sines=2,
    interrupt_after=None,
    rate=0.01,
    steps=9,
    **options,
):
    """Meta-train, and return the losses, the trained tensors and the number of sampled batches.

    The sampler raises `KeyboardInterrupt` once it has returned `interrupt_after` batches.
    """
    torch.manual_seed(0)
    model = nn.Sequential(mlp([1, width, 4], seed=0), nn.Dropout(0.2), nn.Linear(4, 1))
    model[0][2].weight = nn.Parameter(model[0][2].weight.T.contiguous().T)  # Column-major.
    learner, batches = method(model.to(device), mse_loss, inner_rate=0.01), []
    generator = torch.Generator().manual_seed(1)

    def sample_batch():
        if len(batches) == interrupt_after:
            raise KeyboardInterrupt
        batches.append(SineTasks(sines=sines, support=5, query=5).sample(3, generator))
        return batches[-1]

    losses = meta_train(
        learner, sample_batch, steps=steps, rate=rate, generator=generator, **options
    )
    trainable = learner.parameters() | learner.get_factors()
    return losses, {name: p.tolist() for name, p in trainable.items()}, len(batches)


@on_each_device
@pytest.mark.parametrize("method", [MAML, MetaCurvature])
def test_a_resumed_run_equals_an_uninterrupted_one(tmp_path, device, method):
    run_method = partial(run_training, method=method, device=device)
    checkpoint_options = {"checkpoint": tmp_path / "run.npz", "save_every": 2}
    with pytest.raises(KeyboardInterrupt):
        run_method(interrupt_after=5, **checkpoint_options)
    *expected, _ = run_method()
    # A resumed run samples the first batch again, to compare its hash with the checkpoint's.
    assert run_method(**checkpoint_options) == (*expected, 1 + 5)
    assert run_method(**checkpoint_options) == (*expected, 1)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"width": 9}, "another run"),
        ({"method": MetaCurvature}, "another run"),
        ({"rate": 0.1}, "another run"),
        ({"sines": 3}, "first batch differs"),
        ({"steps": 2}, "already at step 3"),
    ],
)
def test_another_runs_checkpoint_is_rejected_and_not_modified(tmp_path, overrides, message):
    run_training(checkpoint=(file := tmp_path / "run.npz"), steps=3)
    before = file.read_bytes()
    with pytest.raises(InputError, match=message):
        run_training(checkpoint=file, **overrides)
    assert file.read_bytes() == before


def test_an_invalid_checkpoint_is_rejected_and_not_modified(tmp_path):
    run_training(checkpoint=tmp_path / "complete.npz")
    (tmp_path / "truncated.npz").write_bytes((tmp_path / "complete.npz").read_bytes()[:-99])
    torch.save({"weight": torch.ones(1)}, tmp_path / "pickled.pt")
    np.savez(tmp_path / "objects.npz", settings=np.array({}), losses=[1.0])
    for file in (tmp_path / name for name in ("truncated.npz", "pickled.pt", "objects.npz")):
        before = file.read_bytes()
        with pytest.raises(InputError, match="not a complete meta-training checkpoint"):
            run_training(checkpoint=file)
        assert file.read_bytes() == before


def train_on_fixed_episodes(dtype, steps, **options):
    """Meta-train without random numbers, so that a checkpoint is valid on every platform."""
    model = nn.Sequential(nn.Linear(1, 3), nn.LayerNorm(3), nn.Linear(3, 1))
    vector_to_parameters(torch.arange(16.0).sin(), model.parameters())
    learner = MetaCurvature(model.to(dtype), mse_loss, inner_rate=0.01)
    episodes = Episodes(*(torch.arange(40.0) % 7 / 8).reshape(4, 2, 5, 1))
    losses = meta_train(
        learner, lambda: episodes, steps=steps, rate=0.01, generator=torch.Generator(), **options
    )
    return losses, learner.parameters() | learner.get_factors()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64])
def test_a_run_resumes_exactly_in_each_dtype(tmp_path, dtype):
    train_on_fixed_episodes(dtype, 3, checkpoint=tmp_path / "run.npz")
    resumed = train_on_fixed_episodes(dtype, 6, checkpoint=tmp_path / "run.npz")
    torch.testing.assert_close(resumed, train_on_fixed_episodes(dtype, 6), rtol=0, atol=0)


def test_a_released_checkpoint_resumes(tmp_path):
    """The first release of format 1 wrote the file, by `train_on_fixed_episodes` for 3 steps."""
    file = shutil.copy(Path(__file__).with_name("checkpoint_format_1.npz"), tmp_path)
    with pytest.raises(InputError, match="already at step 3"):
        train_on_fixed_episodes(torch.float32, 2, checkpoint=file)
    resumed = train_on_fixed_episodes(torch.float32, 6, checkpoint=file)
    torch.testing.assert_close(resumed, train_on_fixed_episodes(torch.float32, 6))
