"""The distances between all ordered pairs of tasks, cached so that an interrupted run resumes."""

import json
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np
import torch
from torch import nn

from taskspace.arrays import FloatArray
from taskspace.data.task import Task, TaskLike, align_columns, as_task, unify_categories
from taskspace.errors import InputError
from taskspace.experiments.cache import compute_cache_key, hash_cache_key_parts
from taskspace.experiments.gpu_slots import assign_gpu_slot
from taskspace.experiments.scheduling import (
    ProgressCallback,
    WorkItem,
    WorkOutcome,
    call_on_worker,
    run_work_items,
)
from taskspace.experiments.serialization import deserialize_tensors, hash_task, serialize_tensors
from taskspace.transfer import Ruler

MAX_MATRIX_ENTRIES = 10**6
"""The limit on the number of pairs times the number of seeds."""


@dataclass(frozen=True, eq=False)
class Matrix:
    """The result of `distance_matrix`. A row is a source, and a column is a target."""

    labels: tuple[str, ...]
    """The names of the tasks."""
    by_seed: FloatArray
    """`[k, i, j]` is the distance from task i to task j with the k-th seed; NaN if it failed."""
    failures: list[str]
    """A line for each job that failed, with its cause."""

    @property
    def values(self) -> FloatArray:
        """The mean over the seeds."""
        return np.asarray(self.by_seed.mean(axis=0))

    @property
    def spread(self) -> FloatArray | None:
        """The sample standard deviation over the seeds, or None for a single seed."""
        return self.by_seed.std(axis=0, ddof=1) if len(self.by_seed) > 1 else None


def distance_matrix(
    tasks: Sequence[TaskLike],
    ruler: Ruler,
    *,
    seeds: Sequence[int] = (0,),
    executor: Executor | None = None,
    progress: ProgressCallback | None = None,
) -> Matrix:
    """Compute the distance of every ordered pair of `tasks`, including each task with itself.

    The result is D[i, j] = meanₖ d(tasks[i], tasks[j]; seeds[k]), where d is `distance` with the
    arguments in `ruler`. Gao & Chaudhari's Figures 2 and 3 are such matrices.

    For each seed, one job for each task trains its source model, or computes its features or its
    embedding. Then one job for each pair computes the distance. Each job's result is cached in
    `TASKSPACE_CACHE` as it ends, so an interrupted call resumes.

    Args:
        tasks: Two or more tasks with distinct names. Each is a `Task`, a torch `Dataset` or a pair
            `(inputs, labels)`. Each table gets an indicator column for every category of any
            table. The held-out split and the model's initial weights depend on the columns, so an
            entry can differ from `distance` on its two tables alone, as with another seed.
        ruler: The method, the model and the settings. A model that is given by name has the
            outputs that the task with the most classes needs, for all pairs, so an entry can
            differ from `distance`. If the model or the probe is a module, nothing is cached,
            because the cache key cannot include its code.
        seeds: Each pair is computed once with each seed.
        executor: Runs the jobs in other processes, such as `LocalProcesses` or `Cluster`. Threads
            would share torch's random state. By default the jobs run in this process.
        progress: Called with the number of finished jobs and the total number of jobs.

    Returns:
        The distances. A job that fails raises nothing: its entries are NaN, and `failures` has
        its cause.

    Raises:
        InputError: If there are fewer than two tasks, no seed, or more than `MAX_MATRIX_ENTRIES`
            pairs times seeds; if a task is invalid, a name repeats, or the tasks' shapes or columns
            differ; if `ruler` is invalid for every task; or if the cache cannot be used.

    >>> from taskspace.experiments.cache import use_temporary_cache
    >>> tasks = [([[shift], [shift + 1]], ["a", "b"]) for shift in (0.0, 2.0)]
    >>> with use_temporary_cache():
    ...     matrix = distance_matrix(tasks, Ruler(method="w2-pixels"))
    >>> matrix.labels, matrix.values.round(6).tolist()
    (('task 1', 'task 2'), [[0.0, 4.0], [4.0, 0.0]])
    """
    valid_tasks = _validate_tasks(tasks, ruler, len(seeds))
    task_count, task_hashes = len(valid_tasks), list(map(hash_task, valid_tasks))
    max_class_count = max(len(task.classes) for task in valid_tasks)
    output_count = ruler.settings.count_outputs(max_class_count, max_class_count)
    device, base_key = call_on_worker(
        executor, partial(_resolve_device_and_base_key, ruler, output_count)
    )
    total_count, failures = len(seeds) * task_count * (task_count + 1), list[str]()

    def compute_key(seed: int, *task_indices: int) -> str | None:
        hashes = [task_hashes[index] for index in task_indices]
        return base_key and hash_cache_key_parts(base_key, seed, hashes)

    def run_items[Index](
        items: dict[Index, WorkItem], finished_count: int
    ) -> dict[Index, WorkOutcome | None]:
        item_progress = progress and (
            lambda count, _: progress(finished_count + count, total_count)
        )
        gpu_items = [assign_gpu_slot(item, device) for item in items.values()]
        outcomes = run_work_items(gpu_items, executor=executor, progress=item_progress)
        for item, outcome in zip(items.values(), outcomes, strict=True):
            if isinstance(outcome, Exception):
                failures.append(item.describe_failure(outcome))
        return dict(zip(items, outcomes, strict=True))

    source_items = {
        (k, i): WorkItem(
            f"{task.name} → every task, seed {seed}",
            partial(_prepare_source, ruler, task, seed, output_count),
            compute_key(seed, i),
        )
        for (k, seed), (i, task) in product(enumerate(seeds), enumerate(valid_tasks))
    }
    source_outcomes = run_items(source_items, 0)
    input_errors = [error for error in source_outcomes.values() if isinstance(error, InputError)]
    if len(input_errors) == len(source_items):  # Then `ruler` is invalid, and not a single task.
        raise input_errors[0]
    prepared = {index: data for index, data in source_outcomes.items() if isinstance(data, bytes)}

    pair_items = {}
    for (k, i), j in product(prepared, range(task_count)):
        source, target, seed = valid_tasks[i], valid_tasks[j], seeds[k]
        prepared_pair = prepared[k, i], prepared.get((k, j))
        pair_items[k, i, j] = WorkItem(
            f"{source.name} → {target.name}, seed {seed}",
            partial(_compute_entry, ruler, source, target, seed, output_count, prepared_pair),
            compute_key(seed, i, j),
        )
    values = np.full((len(seeds), task_count, task_count), np.nan)
    for index, outcome in run_items(pair_items, len(source_items)).items():
        if isinstance(outcome, bytes):
            values[index] = json.loads(outcome)
    return Matrix(tuple(task.name for task in valid_tasks), values, failures)


def _validate_tasks(tasks: Sequence[TaskLike], ruler: Ruler, seed_count: int) -> list[Task]:
    """Return `tasks` as `Task` objects with distinct names and compatible columns."""
    if len(tasks) < 2 or not seed_count:
        raise InputError("a matrix needs two tasks or more, and a seed")
    if seed_count * len(tasks) ** 2 > MAX_MATRIX_ENTRIES:
        raise InputError(
            f"{len(tasks):,} tasks and {seed_count:,} seeds give more than "
            f"{MAX_MATRIX_ENTRIES:,} distances; give fewer"
        )
    # `replace` makes new objects: a cluster uploads an object only once, and its tensors may have
    # changed since an earlier call.
    copies = [replace(as_task(task, f"task {k}")) for k, task in enumerate(tasks, start=1)]
    for index, task in enumerate(copies):
        if task.name.casefold() in (other.name.casefold() for other in copies[:index]):
            raise InputError(f"{task.name} is given twice; name each task once")
    unified = unify_categories(copies)
    reference_task = next((task for task in unified if task.columns), unified[0])
    aligned_tasks = [align_columns(task, reference_task) for task in unified]
    # A user's module expects one column order. A named model is built for each source's order.
    return aligned_tasks if _has_user_module(ruler) else unified


def _has_user_module(ruler: Ruler) -> bool:
    return isinstance(ruler.model, nn.Module) or ruler.probe is not None


def _resolve_device_and_base_key(
    ruler: Ruler, output_count: int
) -> tuple[torch.device, str | None]:
    """Return the device, and the common part of all cache keys, or None to disable the cache."""
    device = ruler.resolve_device()
    if _has_user_module(ruler):
        return device, None
    arguments = ruler.method, ruler.model, ruler.settings.model_dump(), ruler.samples
    return device, compute_cache_key(__name__, device, *arguments, output_count)


def _prepare_source(ruler: Ruler, task: Task, seed: int, output_count: int) -> bytes:
    """Return the serialized tensors that depend on `task` alone, which its pairs share."""
    problem = ruler.build_problem(task, task, seed, output_count=output_count)
    return serialize_tensors(ruler.prepare_source(problem))


def _compute_entry(
    ruler: Ruler,
    source: Task,
    target: Task,
    seed: int,
    output_count: int,
    prepared_pair: tuple[bytes, bytes | None],
) -> bytes:
    """Return one distance as JSON. `prepared_pair` holds each task's `_prepare_source` result."""
    problem = ruler.build_problem(source, target, seed, output_count=output_count)
    for split, prepared in zip((problem.source, problem.target), prepared_pair, strict=True):
        if prepared is not None:
            split.cache.update(deserialize_tensors(prepared))
    return json.dumps(ruler.compute_distance(problem).value).encode()
