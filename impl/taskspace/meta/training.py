"""The outer loop of meta-learning, which can resume from a checkpoint."""

import hashlib
import io
import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from taskspace.atomic_write import write_atomically
from taskspace.errors import ConvergenceError, InputError
from taskspace.meta.episodes import Episodes
from taskspace.meta.maml import MAML
from taskspace.models.cudnn import use_deterministic_cudnn

# The keys and values of a checkpoint, including those of its settings, are a released format.
_CHECKPOINT_FORMAT = 1
_FIRST_BATCH_KEY = "first batch"
_MOMENT_KEYS = "exp_avg", "exp_avg_sq"


class MetaTrainer:
    """Minimises the learner's mean query loss with Adam, and serialises its own state.

    The arguments are those of `meta_train`. `losses` has the mean query loss of each step so far.

    Raises:
        InputError: If `rate`, `factor_rate` or `clip` is not positive.

    >>> learner = MAML(nn.Linear(1, 1), nn.functional.mse_loss, inner_rate=0.01)
    >>> trainer = MetaTrainer(learner, lambda: Episodes(*torch.rand(4, 2, 5, 1)), rate=0.01)
    >>> trainer.train_until(2)
    >>> state = trainer.serialize_state()
    >>> trainer.train_until(3)
    >>> trainer.restore_state(state)
    >>> len(trainer.losses)
    2
    """

    def __init__(
        self,
        learner: MAML,
        sample: Callable[[], Episodes],
        *,
        rate: float,
        factor_rate: float = 1e-3,
        clip: float = 10.0,
        generator: torch.Generator | None = None,
    ) -> None:
        if not (rate > 0 and factor_rate > 0 and clip > 0):
            raise InputError(
                f"rate, factor_rate and clip must be positive, not {rate}, {factor_rate} and {clip}"
            )
        self.losses: list[float] = []
        self._learner, self._sample, self._max_gradient_norm = learner, sample, clip
        self._trainable = learner.parameters() | learner.get_factors()
        groups = (learner.parameters(), rate), (learner.get_factors(), factor_rate)
        self._optimiser = torch.optim.Adam(
            [{"params": list(group.values()), "lr": lr} for group, lr in groups if group],
            fused=True,
        )
        self._has_task_generator = generator is not None
        self._generators = [torch.default_generator, *([generator] if generator else [])]
        if (parameter := next(iter(self._trainable.values()))).is_cuda:
            self._generators.append(torch.cuda.default_generators[parameter.get_device()])
        model, loss = learner.model, learner.loss
        self._settings = {
            "format": _CHECKPOINT_FORMAT,
            "model": [type(layer).__name__ for layer in model.modules()],
            "set of parameters": [
                [name, *p.shape, str(p.dtype)] for name, p in self._trainable.items()
            ],
            "frozen part": _hash_tensors(p for p in model.parameters() if not p.requires_grad),
            "loss": getattr(loss, "__name__", type(loss).__name__),
            "inner loop": [learner.inner_rate, learner.inner_steps],
            "rate or clip": [rate, factor_rate, clip],
            "kind of device or generator": [g.device.type for g in self._generators],
        }

    @use_deterministic_cudnn()
    def train_until(self, steps: int) -> None:
        """Train until the total number of steps is `steps`.

        Raises:
            ConvergenceError: If the loss or the gradient is not finite.
        """
        while len(self.losses) < steps:
            self._optimiser.zero_grad()
            episodes, mean_loss = self._sample_episodes(), torch.zeros(())
            for chunk in self._learner.split_episodes(episodes):
                chunk_loss = self._learner.query_losses(chunk).sum() / len(episodes.query_x)
                chunk_loss.backward()
                mean_loss = mean_loss + chunk_loss.detach()
            norm = nn.utils.clip_grad_norm_(self._trainable.values(), self._max_gradient_norm)
            if not (norm + mean_loss).isfinite():
                step = len(self.losses) + 1
                raise ConvergenceError(f"meta-training diverged at step {step}; lower the rates")
            self._optimiser.step()
            self.losses.append(mean_loss.item())

    def serialize_state(self) -> bytes:
        """Return the state that an exact continuation needs, as an `.npz` file of plain arrays."""
        tensors = {f"random {k}": g.get_state() for k, g in enumerate(self._generators)}
        tensors |= {f"value {name}": value for name, value in self._get_model_state().items()}
        for name, p in self._trainable.items():
            tensors |= {f"{key} {name}": value for key, value in self._optimiser.state[p].items()}
        arrays = {name: _convert_to_array(tensor) for name, tensor in tensors.items()}
        arrays |= {
            "losses": np.array(self.losses),
            "settings": np.array(json.dumps(self._settings)),
        }
        np.savez(file := io.BytesIO(), allow_pickle=False, **arrays)
        return file.getvalue()

    def restore_state(self, state: bytes) -> None:
        """Restore the learner, the optimiser and the generators from `serialize_state`'s result.

        Raises:
            InputError: If `state` is damaged, or if it is from a run with other settings. The
                initial weights are not compared.
        """
        settings, losses, tensors = _deserialize_state(state)
        self._validate_checkpoint(settings, tensors)
        for name, tensor in self._get_model_state().items():
            tensor.detach().copy_(tensors[f"value {name}"])
        for name, p in self._trainable.items():
            if f"step {name}" in tensors:
                # The fused step requires each moment to have the memory layout of its parameter.
                self._optimiser.state[p] = {
                    key: torch.empty_like(p).copy_(tensors[f"{key} {name}"]) for key in _MOMENT_KEYS
                } | {"step": tensors[f"step {name}"].to(p.device)}
        for k, generator in enumerate(self._generators):
            generator.set_state(tensors[f"random {k}"])
        self.losses = losses.tolist()

    def _validate_checkpoint(self, settings: dict[str, Any], tensors: dict[str, Tensor]) -> None:
        """Raise `InputError` if a checkpoint's `settings` or `tensors` are from another run."""
        if self._needs_first_batch_hash():
            self._sample_episodes()
        for name, value in self._settings.items():
            if settings.get(name) != value:
                raise InputError(f"the checkpoint is from another run: its {name} differs")
        if missing := [name for name in self._get_model_state() if f"value {name}" not in tensors]:
            raise InputError(f"the checkpoint is from another run: it has no {missing[0]!r}")

    def _get_model_state(self) -> dict[str, Tensor]:
        """Return the trainable tensors and the buffers; a sparse buffer is assumed constant."""
        buffers = self._learner.model.named_buffers()
        return self._trainable | {name: b for name, b in buffers if b.layout == torch.strided}

    def _sample_episodes(self) -> Episodes:
        """Sample a batch. The hash of the first batch identifies the tasks in a checkpoint."""
        episodes = self._sample()
        if self._needs_first_batch_hash():
            self._settings[_FIRST_BATCH_KEY] = _hash_tensors(episodes)
        return episodes

    def _needs_first_batch_hash(self) -> bool:
        return self._has_task_generator and _FIRST_BATCH_KEY not in self._settings


def meta_train(
    learner: MAML,
    sample: Callable[[], Episodes],
    *,
    steps: int,
    rate: float,
    factor_rate: float = 1e-3,
    clip: float = 10.0,
    checkpoint: Path | str | None = None,
    generator: torch.Generator | None = None,
    save_every: int = 100,
) -> list[float]:
    """Meta-train `learner` in place, with Adam on the mean query loss of each batch of tasks.

    The objective is E[L(θ′; query)] over the tasks, which is Eq. 2 of "On the Subspace Structure of
    Gradient-Based Meta-Learning".

    Args:
        learner: A `MAML` or `MetaCurvature` learner.
        sample: Returns the batch of tasks for one step.
        steps: The total number of steps, including those in `checkpoint`.
        rate: The learning rate of the initialisation θ.
        factor_rate: The learning rate of Meta-Curvature's factors.
        clip: The maximum norm of the meta-gradient.
        checkpoint: A file in which the run is saved, and from which it resumes if the file exists.
            The result equals that of an uninterrupted run if `sample` uses `generator` or torch's
            global generator. The file is an `.npz` of plain arrays, and is never unpickled.
        generator: The generator that `sample` uses. A checkpoint stores its state.
        save_every: The number of steps between two writes of `checkpoint`.

    Returns:
        The mean query loss of each step, including the steps in `checkpoint`.

    Raises:
        InputError: If a numeric argument is not positive, if the learner's model is unsupported, or
            if `checkpoint` is damaged, beyond `steps` or from another run. Runs differ by their
            architecture, frozen parameters, loss, inner loop, rates, `clip` or device type and,
            with `generator`, by their first batch. The initial weights are not compared. A rejected
            file is not modified.
        ConvergenceError: If the loss or the gradient is not finite.

    >>> from taskspace.meta import SineTasks
    >>> family, generator = SineTasks(sines=2), torch.Generator().manual_seed(0)
    >>> learner = MAML(nn.Linear(1, 1), nn.functional.mse_loss, inner_rate=0.01)
    >>> len(meta_train(learner, lambda: family.sample(4, generator), steps=3, rate=0.01))
    3
    """
    if not (steps >= 1 and save_every >= 1):
        raise InputError(f"steps and save_every must be 1 or more, not {steps} and {save_every}")
    trainer = MetaTrainer(
        learner, sample, rate=rate, factor_rate=factor_rate, clip=clip, generator=generator
    )
    if checkpoint is None:
        trainer.train_until(steps)
        return trainer.losses
    if Path(checkpoint).exists():
        try:
            trainer.restore_state(Path(checkpoint).read_bytes())
            if len(trainer.losses) > steps:
                raise InputError(
                    f"the checkpoint is already at step {len(trainer.losses)}, beyond {steps=}"
                )
        except InputError as error:
            raise InputError(f"{checkpoint}: {error}; use another checkpoint path") from error
    while len(trainer.losses) < steps:
        trainer.train_until(min(len(trainer.losses) + save_every, steps))
        with write_atomically(checkpoint) as temporary_path:
            temporary_path.write_bytes(trainer.serialize_state())
    return trainer.losses


def _deserialize_state(state: bytes) -> tuple[dict[str, Any], NDArray[Any], dict[str, Tensor]]:
    """Return a checkpoint's settings, its losses, and its tensors, whose keys contain a space."""
    try:
        with np.load(io.BytesIO(state), allow_pickle=False) as file:
            tensors = {name: torch.from_numpy(file[name]) for name in file if " " in name}
            return dict(json.loads(file["settings"].item())), file["losses"], tensors
    except Exception as error:  # A damaged archive raises errors of many classes.
        raise InputError("the file is not a complete meta-training checkpoint") from error


def _convert_to_array(tensor: Tensor) -> NDArray[Any]:
    """Convert `tensor`. NumPy has no bfloat16, so float32 holds those values, exactly."""
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)


def _hash_tensors(tensors: Iterable[Tensor]) -> str:
    digest = hashlib.sha256()
    for tensor in tensors:
        digest.update(tensor.float().numpy(force=True).tobytes())
    return digest.hexdigest()
