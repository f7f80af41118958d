"""The entry points: validate the arguments, build a `TransferProblem` and run a method on it."""

from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from taskspace.data.task import Task, TaskLike, align_columns, as_task, unify_categories
from taskspace.errors import InputError, get_first_line
from taskspace.models.catalogue import build_model, choose_default_model
from taskspace.transfer.baselines.task2vec import get_task_embedding
from taskspace.transfer.methods import METHODS, PATH_METHODS, get_prerequisites
from taskspace.transfer.preprocessing import (
    min_max_scale_tasks,
    remove_rounding_noise,
    replace_outliers,
)
from taskspace.transfer.problem import StageCallback, TransferProblem
from taskspace.transfer.results import Distance
from taskspace.transfer.samples import check_held_out_samples, check_repeated_labels, split_task
from taskspace.transfer.settings import Settings
from taskspace.transfer.training.source_model import train_source_model


@torch.inference_mode(False)
def distance(
    source: TaskLike,
    target: TaskLike,
    model: nn.Module | str | None = None,
    *,
    method: str = "coupled",
    settings: Settings | None = None,
    seed: int = 0,
    samples: int | None = None,
    device: torch.device | str | None = None,
    probe: nn.Module | None = None,
    progress: StageCallback | None = None,
) -> Distance:
    """Compute the distance from the task `source` to the task `target`.

    The default method is the coupled transfer distance (Gao & Chaudhari, Definition 2, Eq. 11):

        min_Γ  ∫₀¹ E_{x ~ p_τ} √(2 KL[p_w(τ)(· | x), p_w(τ + dτ)(· | x)])

    p_τ is the task that the transport plan Γ interpolates from source to target, and w(τ) are the
    weights of a model that is trained on it. The distance is not symmetric. The docstring of
    `taskspace.transfer` lists the steps of the computation.

    With the default settings, the value does not depend on the class names or the row order, and a
    seed repeats exactly on one machine and thread count. Compare only distances with the same
    model, κ and sample count. The plan is a local optimum, so another seed can give another value.

    Scale the inputs of your own module to about ±1. Its frozen parameters stay frozen, and a head
    that already classifies the source keeps its outputs. The caller's autocast is disabled, and
    torch's default device must be the CPU. ReLUs, especially after batch norm, need far shorter
    steps than smooth activations, and the length may not converge.

    Args:
        source: A pair `(inputs, labels)`, a torch `Dataset`, or a `Task` from `load_task`.
        target: A task in any of the same forms, with inputs of the same shape.
        model: A module that maps a batch of inputs to logits, one for each class of the task that
            has more classes. It is copied and left unchanged. A string selects one of
            `taskspace.models.catalogue.MODELS`, and None selects a default for the inputs.
        method: A key of `METHODS`.
        settings: The options of the method; `Settings()` by default.
        seed: The seed of every random choice, from 0 to 2⁶³ − 1.
        samples: If given, each task is subsampled to about this many training samples.
        device: The device to compute on. By default it is the model's, or else the CPU.
        probe: A module that maps inputs to features. The default, a pretrained ResNet-50, needs
            the extra `pretrained` and images in [0, 1], and is downloaded on first use.
        progress: Called with the name of the current stage and its completed fraction.

    Returns:
        The value and, for the methods that train along a path, the metrics of that path.

    Raises:
        InputError: If an argument is invalid, or the model cannot be run on the tasks.
        ConvergenceError: If training diverges, the model does not learn the target, or the length
            does not converge.

    >>> source = [[0], [1], [2], [7], [8], [9]], list("aaabbb")
    >>> target = [[6], [7], [8], [13], [14], [15]], list("cccddd")
    >>> result = distance(source, target, "logistic")
    >>> result.value == result.lengths.b > 0, result.matching
    (True, {'c': 'a', 'd': 'b'})
    >>> round(distance(source, target, method="w2-pixels").value, 6)  # Each input moves by 6.
    36.0
    """
    ruler = Ruler(method, model, settings or Settings(), samples, device, probe)
    tasks = as_task(source, "the source"), as_task(target, "the target")
    return ruler.compute_distance(ruler.build_problem(*tasks, seed, progress=progress))


@dataclass(frozen=True, eq=False)
class Ruler:
    """A configured distance estimator, for use on many pairs of tasks.

    The fields are the arguments of `distance` that do not depend on the pair or the seed.

    Raises:
        InputError: If `method` is unknown, `model` has the wrong type, or `samples` is below 2.

    >>> task = as_task(([[0], [1], [8], [9]], list("aabb")))
    >>> ruler = Ruler(method="w2-pixels")
    >>> ruler.compute_distance(ruler.build_problem(task, task, seed=0)).value
    0.0
    """

    method: str = "coupled"
    model: nn.Module | str | None = None
    settings: Settings = field(default_factory=Settings)
    samples: int | None = None
    device: torch.device | str | None = None
    probe: nn.Module | None = None

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise InputError(
                f"there is no method {self.method!r}; choose from {', '.join(METHODS)}"
            )
        if not isinstance(self.model, nn.Module | str | None):
            type_name = type(self.model).__name__
            raise InputError(f"the model must be a torch.nn.Module or a name, not {type_name}")
        if self.samples is not None and self.samples < 2:
            raise InputError(f"samples must be 2 or more, not {self.samples}")

    def resolve_device(self) -> torch.device:
        """Select and test the device of the computation.

        Returns:
            `device`, or else the model's device, or else the CPU.

        Raises:
            InputError: If the device is unavailable or does not support float64.

        Example:
            >>> Ruler().resolve_device()
            device(type='cpu')
        """
        weights = self.model.parameters() if isinstance(self.model, nn.Module) else iter(())
        device = self.device or next(weights, torch.empty(0)).device
        try:
            test_tensor = torch.zeros(1, dtype=torch.float64, device=device)
            test_tensor.item()
        except (RuntimeError, AssertionError, TypeError, ImportError) as error:
            cause = get_first_line(error)
            raise InputError(f"cannot use the device {device!r}; try cpu: {cause}") from error
        return test_tensor.device

    def build_problem(
        self,
        source: Task,
        target: Task,
        seed: int,
        *,
        output_count: int | None = None,
        progress: StageCallback | None = None,
    ) -> TransferProblem:
        """Validate, preprocess and split a pair of tasks, and build the model if it is named.

        Args:
            source, target, seed, progress: As in `distance`.
            output_count: The number of logits of a named model; by default the pair's minimum.

        Returns:
            The argument of `compute_distance`.

        Raises:
            InputError: If the seed, a task, the model's name or the device is invalid.

        Example:
            >>> task = as_task(([[0], [1], [8], [9]], list("aabb")))
            >>> ruler = Ruler(method="w2-pixels")
            >>> ruler.build_problem(task, task, seed=7).seed
            7
        """
        if not 0 <= seed < 2**63:
            raise InputError(f"the seed must lie between 0 and 2⁶³ − 1, not {seed}")
        source, target = self._preprocess_tasks(source, target)
        model = self.model
        if not isinstance(model, nn.Module):
            class_counts = len(source.classes), len(target.classes)
            logit_count = output_count or self.settings.count_outputs(*class_counts)
            model_name = model or choose_default_model(source.x)
            model = build_model(model_name, source.x, logit_count, seed=seed)
        return TransferProblem(
            source=split_task(source, seed=seed, max_samples=self.samples),
            target=split_task(target, seed=seed, max_samples=self.samples),
            model=model,
            settings=self.settings,
            seed=seed,
            device=self.resolve_device(),
            progress=progress or (lambda stage, fraction: None),
            custom_probe=self.probe,
        )

    def prepare_source(self, problem: TransferProblem) -> dict[str, Tensor]:
        """Compute the method's prerequisites for `problem.source`.

        Args:
            problem: The result of `build_problem`.

        Returns:
            The entries of `Split.cache`, which other problems that include this task can reuse.

        Raises:
            InputError: If the model or the probe cannot be run on the source.
            ConvergenceError: If training on the source diverges.

        Example:
            >>> task = as_task(([[0], [1], [8], [9]], list("aabb")))
            >>> ruler = Ruler(method="w2-pixels")
            >>> ruler.prepare_source(ruler.build_problem(task, task, seed=0))  # It needs none.
            {}
        """
        source, prerequisites = problem.source, get_prerequisites(self.method, self.settings)
        if "source model" in prerequisites:
            train_source_model(problem, min_output_count=len(source.classes))
        if "embedding" in prerequisites:
            get_task_embedding(problem, source)
        if "features" in prerequisites:
            for partition in (
                problem.partitions if self.method in PATH_METHODS else problem.partitions[:1]
            ):
                problem.get_features(source, partition)
        return source.cache

    def compute_distance(self, problem: TransferProblem) -> Distance:
        """Run `method` on a pair of tasks.

        Args:
            problem: The result of `build_problem`.

        Returns:
            The distance from `problem.source` to `problem.target`, as `distance` returns it.

        Raises:
            InputError: If the model cannot be run on the tasks.
            ConvergenceError: If training diverges, the model does not learn the target, or the
                length does not converge.

        Example:
            >>> task = as_task(([[0], [1], [8], [9]], list("aabb")))
            >>> ruler = Ruler(method="w2-pixels")
            >>> ruler.compute_distance(ruler.build_problem(task, task, seed=0)).value
            0.0
        """
        return METHODS[self.method](problem)

    def _preprocess_tasks(self, source: Task, target: Task) -> tuple[Task, Task]:
        """Align the tasks' columns, check their labels, and clean and scale tabular inputs."""
        source, target = unify_categories([source, target])
        target = align_columns(target, source)
        uses_labels = self.method not in ("w2-pixels", "w2-features")
        for task in source, target:
            if uses_labels or task.schema:
                check_repeated_labels(task)
        if uses_labels:
            check_held_out_samples(target)
        if source.x.ndim != 2:
            return source, target
        source, target = remove_rounding_noise(replace_outliers(source), replace_outliers(target))
        # A user's model or probe expects the original units, and "w2-pixels" is reported in them.
        if (
            isinstance(self.model, nn.Module)
            or self.probe is not None
            or self.method == "w2-pixels"
        ):
            return source, target
        return min_max_scale_tasks(source, target)
