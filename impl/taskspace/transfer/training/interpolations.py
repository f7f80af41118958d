"""Tasks that change with the time τ, as weighted examples with soft labels.

A *sample* is a row of the source or of the target. An *example* is what the model is trained on: a
single sample in a `Mixture`, and a convex combination of two samples in a `Displacement`.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import torch
from scipy.sparse import coo_array
from scipy.special import betaincinv
from torch import Tensor, nn
from torch.nn.functional import embedding_bag

from taskspace.arrays import FloatArray, IndexArray
from taskspace.models.affine import split_affine
from taskspace.transfer.samples import Samples


class TaskInterpolation(ABC):
    """A fixed list of examples whose masses, inputs and labels may depend on τ, from 0 to 1.

    Where a method takes `quantiles`, they hold one number between 0 and 1 for each example, which
    fixes its draw under "beta" mixing. They are given in training and omitted in measurement.

    Args:
        samples: The samples that the examples combine, labelled by the model's output indices.
        output_count: The number of the model's outputs.

    Attributes:
        x: The inputs of `samples`.
        chunk_size: The number of examples in one forward pass.
    """

    def __init__(self, samples: Samples, output_count: int) -> None:
        self.x = samples.x
        self._one_hot_labels = torch.eye(output_count).to(samples.x)[samples.y]
        max_chunk_elements = 2**22 if self.x.is_cuda else 2**20
        self.chunk_size = min(max(max_chunk_elements // self.x[0].numel(), 32), 4096)

    @abstractmethod
    def compute_masses(self, tau: float) -> Tensor:
        """Return the probability of each example, in float64."""

    @abstractmethod
    def compute_labels(self, tau: float, quantiles: FloatArray | None = None) -> Tensor:
        """Return the label distribution of each example, of shape (examples, outputs)."""

    @abstractmethod
    def iterate_logits(
        self, model: nn.Module, times: Sequence[float], quantiles: FloatArray | None = None
    ) -> Iterator[list[Tensor]]:
        """Yield, for each chunk of examples, its logits at each τ in `times`."""

    @abstractmethod
    def sample_examples(
        self, times: FloatArray, rng: np.random.Generator
    ) -> tuple[IndexArray, FloatArray]:
        """Draw one example at each τ in `times`, as a row of sample indices and one of weights."""

    def blend_examples(self, indices: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        """Return the inputs and the soft labels of the examples from `sample_examples`."""
        inputs = _blend_rows(self.x, indices, weights)
        return inputs, _blend_rows(self._one_hot_labels, indices, weights)

    def compute_step_times(self, step_count: int) -> list[float]:
        """Return a flow's time grid: densest at both ends, where a confident model is fastest."""
        return [math.sin(math.pi / 2 * step / step_count) ** 2 for step in range(step_count + 1)]

    def select_checkpoint_steps(self, step_count: int, checkpoint_count: int) -> list[int]:
        """Return the minibatch steps, from 0 to `step_count`, at which the path is measured."""
        return space_steps_evenly(step_count, checkpoint_count)


def space_steps_evenly(step_count: int, interval_count: int) -> list[int]:
    """Return the endpoints of `interval_count` nearly equal intervals from 0 to `step_count`."""
    return [k * step_count // interval_count for k in range(interval_count + 1)]


class Mixture(TaskInterpolation):
    """The mixture p_τ = (1 − τ) p_source + τ p_target (Eq. 9): only the masses depend on τ.

    Args:
        samples: The source samples, followed by the target samples.
        output_count: The number of the model's outputs.
        source_count: The number of source samples.

    >>> samples = Samples(torch.eye(3), torch.tensor([0, 1, 1]), torch.arange(3))
    >>> Mixture(samples, 2, source_count=2).compute_masses(0.25).tolist()
    [0.375, 0.375, 0.25]
    """

    def __init__(self, samples: Samples, output_count: int, source_count: int) -> None:
        super().__init__(samples, output_count)
        self._source_count = source_count

    def compute_masses(self, tau: float) -> Tensor:
        masses = self.x.new_empty(len(self.x), dtype=torch.float64)
        masses[: self._source_count] = (1 - tau) / self._source_count
        masses[self._source_count :] = tau / (len(masses) - self._source_count)
        return masses

    def compute_labels(self, tau: float, quantiles: FloatArray | None = None) -> Tensor:
        return self._one_hot_labels

    def iterate_logits(
        self, model: nn.Module, times: Sequence[float], quantiles: FloatArray | None = None
    ) -> Iterator[list[Tensor]]:
        # The inputs are cloned because a first layer may work in place.
        return ([model(x.clone())] * len(times) for x in self.x.split(self.chunk_size))

    def sample_examples(
        self, times: FloatArray, rng: np.random.Generator
    ) -> tuple[IndexArray, FloatArray]:
        is_target = rng.random(len(times)) < times
        low = is_target * self._source_count
        high = np.where(is_target, len(self.x), self._source_count)
        return rng.integers(low, high)[:, None], np.ones((len(times), 1))


class FixedTask(Mixture):
    """A task that does not depend on τ, for training on one task and for fine-tuning."""

    def __init__(self, samples: Samples, output_count: int) -> None:
        super().__init__(samples, output_count, len(samples))

    def compute_masses(self, tau: float) -> Tensor:
        return self.x.new_full([len(self.x)], 1 / len(self.x), dtype=torch.float64)

    def sample_examples(
        self, times: FloatArray, rng: np.random.Generator
    ) -> tuple[IndexArray, FloatArray]:
        return super().sample_examples(np.zeros_like(times), rng)

    def compute_step_times(self, step_count: int) -> list[float]:
        """Return a time grid that is densest at τ = 0, where the whole change of task occurs."""
        return [(step / step_count) ** 4 for step in range(step_count + 1)]

    def select_checkpoint_steps(self, step_count: int, checkpoint_count: int) -> list[int]:
        times = self.compute_step_times(checkpoint_count)
        return [max(index, round(step_count * tau)) for index, tau in enumerate(times)]


class Displacement(TaskInterpolation):
    """The displacement interpolation of a transport plan Γ (Eqs. 7 and 8).

    Each entry (i, j) of the plan is an example of mass Γᵢⱼ, with the input (1 − t) xᵢ + t xⱼ and
    the label (1 − t) yᵢ + t yⱼ. The weight t is τ, unless `mixing` selects another schedule.

    Args:
        samples: The samples of the plan's rows, followed by those of its columns.
        output_count: The number of the model's outputs.
        plan: Γ. If its entries are ordered block by block, a chunk's pairs involve few distinct
            samples, and a model's affine prefix is applied to those before they are blended.
        mixing: A value of `Settings.mixing`.

    >>> samples = Samples(torch.tensor([[0.0], [8.0]]), torch.arange(2), torch.arange(2))
    >>> task = Displacement(samples, 2, coo_array([[1.0]]), "linear")
    >>> next(task.iterate_logits(nn.Identity(), [0.25])), task.compute_labels(0.25).tolist()
    ([tensor([[2.]])], [[0.75, 0.25]])
    """

    def __init__(self, samples: Samples, output_count: int, plan: coo_array, mixing: str) -> None:
        super().__init__(samples, output_count)
        self._mixing = mixing
        self._cumulative_masses = plan.data.cumsum()[:-1]
        self._pairs = np.column_stack([plan.row, plan.shape[0] + plan.col]).astype(np.intp)
        self._device_pairs = self._copy_to_device(self._pairs)
        self._masses = self._copy_to_device(plan.data)

    def compute_masses(self, tau: float) -> Tensor:
        return self._masses

    def compute_labels(self, tau: float, quantiles: FloatArray | None = None) -> Tensor:
        weights = self._compute_pair_weights(tau, quantiles)
        return _blend_rows(self._one_hot_labels, self._device_pairs, weights)

    def iterate_logits(
        self, model: nn.Module, times: Sequence[float], quantiles: FloatArray | None = None
    ) -> Iterator[list[Tensor]]:
        prefix, suffix = split_affine(model)
        weights_by_time = [
            self._compute_pair_weights(tau, quantiles).split(self.chunk_size) for tau in times
        ]
        for (indices, pairs), *chunk_weights in zip(self._chunks, *weights_by_time, strict=True):
            rows, layers = self.x.index_select(0, indices), model
            # The prefix commutes with blending, so it runs on whichever has fewer rows.
            if len(indices) < len(pairs) * len(times):
                rows, layers = prefix(rows), suffix
            yield [layers(_blend_rows(rows, pairs, weights)) for weights in chunk_weights]

    def sample_examples(
        self, times: FloatArray, rng: np.random.Generator
    ) -> tuple[IndexArray, FloatArray]:
        weight = self._apply_schedule(times)
        if self._mixing == "beta":
            weight = rng.beta(times, 1 - times)
        pairs = self._pairs[self._cumulative_masses.searchsorted(rng.random(len(times)), "right")]
        return pairs, np.column_stack([1 - weight, weight])

    @cached_property
    def _chunks(self) -> list[tuple[Tensor, Tensor]]:
        """For each chunk, its distinct sample indices, and its pairs as indices into those."""
        chunks = np.split(self._pairs, range(self.chunk_size, len(self._pairs), self.chunk_size))
        return [
            (self._copy_to_device(indices), self._copy_to_device(pairs.reshape(-1, 2)))
            for indices, pairs in (np.unique(chunk, return_inverse=True) for chunk in chunks)
        ]

    def _apply_schedule(self, times: FloatArray) -> FloatArray:
        """Return the target sample's weight t at each time, without any random draw."""
        return np.sin(np.pi / 2 * times) ** 2 if self._mixing == "arcsine" else times

    def _compute_pair_weights(self, tau: float, quantiles: FloatArray | None) -> Tensor:
        """Return the weights (1 − t, t) of each pair's source and target sample."""
        weight = self._apply_schedule(np.array([tau]))
        if self._mixing == "beta" and quantiles is not None and 0 < tau < 1:
            # With a fixed quantile of Beta(τ, 1 − τ), a pair's weight is continuous in τ.
            weight = betaincinv(tau, 1 - tau, quantiles)
        weights = torch.as_tensor(np.column_stack([1 - weight, weight])).to(self.x)
        return weights.expand(len(self._pairs), 2)

    def _copy_to_device(self, array: FloatArray | IndexArray) -> Tensor:
        return torch.tensor(array, device=self.x.device)


def _blend_rows(rows: Tensor, indices: Tensor, weights: Tensor) -> Tensor:
    """Return Σₖ weights[n, k] · rows[indices[n, k]] for each n, in one kernel."""
    if rows.ndim == 4 and not rows.is_contiguous():  # Keep a channels-last memory format.
        return _blend_rows(rows.movedim(1, 3).contiguous(), indices, weights).movedim(3, 1)
    blended = embedding_bag(
        indices, rows.flatten(1), mode="sum", per_sample_weights=weights.contiguous()
    )
    return blended.view(-1, *rows.shape[1:])
