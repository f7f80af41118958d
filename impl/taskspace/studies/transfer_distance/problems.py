"""Build a job's `TransferProblem`. Source models and probe outputs are cached across jobs."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor, nn

from taskspace.data.task import Task
from taskspace.experiments.cache import compute_cache_key
from taskspace.experiments.scheduling import WorkItem, run_work_item
from taskspace.experiments.serialization import deserialize_tensors, hash_task, serialize_tensors
from taskspace.models.mlp import mlp
from taskspace.models.pretrained import load_resnet50
from taskspace.studies.transfer_distance.settings import TransferSettings
from taskspace.studies.transfer_distance.subsets import load_subsets
from taskspace.transfer import Ruler
from taskspace.transfer.baselines.task2vec import compute_task2vec_embedding
from taskspace.transfer.features import compute_embeddings
from taskspace.transfer.problem import TransferProblem
from taskspace.transfer.training.source_model import train_source_model


def build_problem(settings: TransferSettings, seed: int, device: torch.device) -> TransferProblem:
    """Load the tasks, and attach the trained source model and the probe's outputs.

    The probe gets the images at full size, whatever `settings.image_size` is.
    """
    engine_settings, tasks = settings.build_engine_settings(), load_subsets(settings)
    source, target = (_downsample_images(task, settings.image_size) for task in tasks)
    estimator = Ruler(settings.method, settings.model, engine_settings, device=device)
    problem = estimator.build_problem(source, target, seed)
    output_count = engine_settings.count_outputs(*(len(task.classes) for task in tasks))

    def train_source() -> dict[str, Tensor]:
        train_source_model(problem, min_output_count=output_count)
        return problem.source.cache

    if "source model" in settings.prerequisites:
        training_settings = engine_settings.model_dump(include={"training", "rest", "head"})
        key = hash_task(source), settings.model, output_count, training_settings, seed
        problem.source.cache.update(_compute_cached(train_source, device, *key))
    for task, split in zip(tasks, (problem.source, problem.target), strict=True):
        if "embedding" in settings.prerequisites:
            split.cache.update(_compute_embedding(settings, task, seed, device))
        if "features" in settings.prerequisites:
            features = _compute_features(settings, task, device)
            for part in problem.partitions:
                split.cache[f"features/{part}"] = features[getattr(split, part).rows]
    return problem


def _compute_cached(
    compute: Callable[[], dict[str, Tensor]], device: torch.device, *key: object
) -> dict[str, Tensor]:
    """Return `compute()`, from the cache if it has an entry for `device` and `key`."""
    work_item = WorkItem(
        "shared work",
        lambda: serialize_tensors(compute()),
        compute_cache_key(__name__, device, *key),
    )
    return deserialize_tensors(run_work_item(work_item))


def _downsample_images(task: Task, image_size: int | None) -> Task:
    """Return `task` with its images average-pooled to `image_size`, unless that is None."""
    if image_size is None:
        return task
    return replace(task, x=nn.functional.adaptive_avg_pool2d(task.x, image_size))


def _build_probe(settings: TransferSettings, task: Task, device: torch.device) -> nn.Module:
    """Return the network that computes features: ResNet-50, or a small untrained MLP."""
    if settings.probe == "resnet-50":
        return load_resnet50(image_size=settings.probe_image_size).to(device)
    return nn.Sequential(nn.Flatten(), mlp([task.x[0].numel(), 16, 16], seed=0)).to(device)


def _compute_features(settings: TransferSettings, task: Task, device: torch.device) -> Tensor:
    """Return the probe's features of every image of `task`."""

    def compute() -> dict[str, Tensor]:
        return {"features": compute_embeddings(_build_probe(settings, task, device), task.x)}

    key = hash_task(task), settings.probe, settings.probe_image_size
    return _compute_cached(compute, device, *key)["features"]


def _compute_embedding(
    settings: TransferSettings, task: Task, seed: int, device: torch.device
) -> dict[str, Tensor]:
    """Return the Task2Vec embedding of `task`.

    It uses one random backward pass for each image, as Task2Vec draws one label.
    """

    def compute() -> dict[str, Tensor]:
        probe, sample_count = _build_probe(settings, task, device), settings.task2vec_samples
        embedding = compute_task2vec_embedding(
            task, probe, max_samples=sample_count, max_passes=1, seed=seed
        )
        return {"embedding": embedding}

    key = (
        hash_task(task),
        settings.probe,
        settings.probe_image_size,
        settings.task2vec_samples,
        seed,
    )
    return _compute_cached(compute, device, *key)
