"""The state that every path starts from: the source model, the initial plan and the labels."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from taskspace.transfer.paths.coupling import Coupling
from taskspace.transfer.problem import TransferProblem
from taskspace.transfer.samples import PartitionName, Samples, Split
from taskspace.transfer.training.interpolations import Displacement, TaskInterpolation
from taskspace.transfer.training.source_model import SourceModel, train_source_model


@dataclass(frozen=True, eq=False)
class SourceTargetSamples:
    """One partition of the two tasks, on the model's device and labelled by its output indices."""

    combined: Samples
    """The source samples, followed by the target samples."""
    source_count: int
    """The number of source samples."""

    @property
    def target(self) -> Samples:
        return self.combined[self.source_count :]


@dataclass(frozen=True, eq=False)
class InitialState:
    """Everything that is computed once, before the first path of a problem."""

    problem: TransferProblem
    source_model: SourceModel
    """The model after training on the source."""
    partitions: list[SourceTargetSamples]
    """The training samples, and then the held-out samples if both tasks have some."""
    couplings: list[Coupling]
    """The initial plan of each partition."""
    matching: dict[str, str | None]
    """For each target class, the source class whose output it shares, or None."""

    def build_interpolations(
        self, couplings: list[Coupling], *, include_zero_mass: bool = False
    ) -> list[TaskInterpolation]:
        """Return the displacement interpolation of each partition under its coupling.

        Args:
            couplings: One coupling for each partition.
            include_zero_mass: Whether to include a block's pairs of mass 0, as Eq. 12b requires.
        """
        return [
            Displacement(
                partition.combined,
                self.source_model.output_count,
                coupling.build_sparse_plan(include_zero_mass=include_zero_mass),
                self.problem.settings.mixing,
            )
            for partition, coupling in zip(self.partitions, couplings, strict=True)
        ]


def build_initial_state(problem: TransferProblem) -> InitialState:
    """Solve the initial plans, train the model on the source, and label the target classes.

    Args:
        problem: The tasks, the model and the settings.

    Returns:
        The state from which any number of paths can be trained.

    Raises:
        InputError: If the model cannot be run on the inputs, or has too few outputs.
        ConvergenceError: If training on the source diverges.

    >>> from taskspace.data.task import as_task
    >>> from taskspace.transfer import Ruler
    >>> source, target = (as_task(([0, 1, 2, 7, 8, 9], list(y))) for y in ("aaabbb", "dddccc"))
    >>> build_initial_state(Ruler().build_problem(source, target, seed=0)).matching
    {'c': 'b', 'd': 'a'}
    """
    source, target, settings = problem.source, problem.target, problem.settings
    rng = np.random.default_rng(problem.seed)
    couplings = [
        Coupling.solve_initial_plan(
            _get_plan_inputs(problem, source, name),
            _get_plan_inputs(problem, target, name),
            settings,
            rng,
        )
        for name in problem.partitions
    ]

    output_count = settings.count_outputs(len(source.classes), len(target.classes))
    source_model = train_source_model(problem, min_output_count=output_count)

    matches = {} if settings.head == "separate" else _match_classes(source, target, couplings[0])
    target_outputs = _assign_target_outputs(source_model, matches, len(target.classes))
    partitions = []
    for name in problem.partitions:
        source_samples = source.get_partition(name).relabel(source_model.class_outputs)
        target_samples = target.get_partition(name).relabel(target_outputs)
        combined = source_samples.concatenate(target_samples)
        combined = combined.cast_like(next(source_model.model.parameters()))
        partitions.append(SourceTargetSamples(combined, len(source_samples)))

    matching = {
        class_name: source.classes[matches[label]] if label in matches else None
        for label, class_name in enumerate(target.classes)
    }
    matching = dict(sorted(matching.items()))
    return InitialState(problem, source_model, partitions, couplings, matching)


def _get_plan_inputs(problem: TransferProblem, task: Split, partition: PartitionName) -> Samples:
    """Return the samples as the initial plan compares them: as inputs, or as probe features."""
    samples = task.get_partition(partition)
    if problem.settings.first_plan != "features":
        return samples
    return replace(samples, x=problem.get_features(task, partition))


def _match_classes(source: Split, target: Split, coupling: Coupling) -> dict[int, int]:
    """Map target classes one to one to source classes, maximising the mass between matches."""
    plan = coupling.build_sparse_plan()
    class_masses = np.zeros((len(target.classes), len(source.classes)))
    class_pairs = target.training.y.numpy()[plan.col], source.training.y.numpy()[plan.row]
    np.add.at(class_masses, class_pairs, plan.data)
    target_labels, source_labels = linear_sum_assignment(class_masses, maximize=True)
    return dict(zip(target_labels.tolist(), source_labels.tolist(), strict=True))


def _assign_target_outputs(
    source_model: SourceModel, matches: dict[int, int], class_count: int
) -> Tensor:
    """Return each target class's output index: that of its match, or else an unused one."""
    source_outputs = source_model.class_outputs.tolist()
    unused = (index for index in range(source_model.output_count) if index not in source_outputs)
    return torch.tensor(
        [source_outputs[matches[k]] if k in matches else next(unused) for k in range(class_count)]
    )
