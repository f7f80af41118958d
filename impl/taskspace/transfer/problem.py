"""The validated arguments of one distance computation."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor, nn

from taskspace.models.pretrained import load_resnet50
from taskspace.transfer.features import compute_embeddings
from taskspace.transfer.samples import PartitionName, Split
from taskspace.transfer.settings import Settings

type StageCallback = Callable[[str, float], None]
"""A progress callback. It takes the name of a stage and its completed fraction, from 0 to 1."""

_FEATURE_BATCH_SIZE = 64


@dataclass(frozen=True, eq=False)
class TransferProblem:
    """The single argument of every function in `METHODS`. `Ruler.build_problem` creates it.

    >>> from taskspace.data.task import as_task
    >>> from taskspace.transfer import Ruler
    >>> task = as_task(([[0], [1], [2], [7], [8], [9]], list("aaabbb")))
    >>> problem = Ruler().build_problem(task, task, seed=0)
    >>> problem.sample_counts, problem.partitions
    ((4, 4), ['training', 'held_out'])
    """

    source: Split
    target: Split
    model: nn.Module
    """The model before training on the source. The methods modify only copies of it."""
    settings: Settings
    seed: int
    device: torch.device
    progress: StageCallback
    custom_probe: nn.Module | None
    """The user's feature extractor, if any."""

    @property
    def sample_counts(self) -> tuple[int, int]:
        """The numbers of training samples of the source and of the target."""
        return len(self.source.training), len(self.target.training)

    @property
    def partitions(self) -> list[PartitionName]:
        """The names of the partitions in which both tasks have samples."""
        has_held_out = len(self.source.held_out) and len(self.target.held_out)
        return ["training", "held_out"] if has_held_out else ["training"]

    @cached_property
    def probe(self) -> nn.Module:
        """`custom_probe` on its own device, or else ResNet-50 on the problem's device."""
        return load_resnet50().to(self.device) if self.custom_probe is None else self.custom_probe

    def get_features(self, task: Split, partition: PartitionName) -> Tensor:
        """Return the probe's features of one partition of `task`, computing them on first use."""
        key = f"features/{partition}"
        if key not in task.cache:
            batches = task.get_partition(partition).x.split(_FEATURE_BATCH_SIZE)
            features = []
            for batch in batches:
                features.append(compute_embeddings(self.probe, batch).cpu())
                self.progress("computing features", len(features) / len(batches))
            task.cache[key] = torch.cat(features)
        return task.cache[key]
