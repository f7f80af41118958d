"""Copy the user's model, validate it, and train it on the source task."""

from dataclasses import dataclass
from functools import partial

import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor, nn

from taskspace.errors import InputError, get_first_line
from taskspace.fisher import predict_logits
from taskspace.models.copying import clone_module
from taskspace.models.functional import get_named_tensors
from taskspace.transfer.problem import TransferProblem
from taskspace.transfer.samples import Samples
from taskspace.transfer.training.reproducibility import use_seeded_training
from taskspace.transfer.training.single_task import train_on_task


@dataclass(frozen=True, eq=False)
class SourceModel:
    """Two copies of the user's model, on the problem's device."""

    untrained: nn.Module
    """The copy with the original weights."""
    model: nn.Module
    """The copy after training on the source."""
    output_count: int
    """The number of logits."""
    class_outputs: Tensor
    """The output index of each source class."""


def train_source_model(problem: TransferProblem, *, min_output_count: int) -> SourceModel:
    """Train a copy of `problem.model` on the source, or load its weights if they are cached.

    Args:
        problem: The problem. The trained weights are stored in `problem.source.cache`.
        min_output_count: The minimum number of logits that the model must have.

    Returns:
        The trained and the untrained copy, with the output index of each source class.

    Raises:
        InputError: If the model cannot be trained or run on the inputs, or has too few logits.
        ConvergenceError: If training diverges.

    >>> from taskspace.data.task import as_task
    >>> from taskspace.transfer import Ruler
    >>> task = as_task(([0, 1, 2, 7, 8, 9], list("aaabbb")))
    >>> problem = Ruler().build_problem(task, task, seed=0)
    >>> train_source_model(problem, min_output_count=2).output_count
    2
    """
    samples, cache, settings = problem.source.training, problem.source.cache, problem.settings
    untrained = _copy_and_validate_model(problem.model, samples.x[:2], problem.device, problem.seed)
    output_count = predict_logits(untrained, samples.x[:2]).shape[1]
    if output_count < min_output_count:
        hint = "; append nn.ZeroPad1d((1, 0)) to get two logits" if output_count == 1 else ""
        raise InputError(
            f"the model has {output_count} outputs, and these tasks need {min_output_count}{hint}"
        )

    if "heads" not in cache:
        is_separate = settings.head == "separate"
        candidate_count = len(problem.source.classes) if is_separate else output_count
        class_outputs = _assign_source_outputs(untrained, samples, candidate_count)
        model = clone_module(untrained)
        with use_seeded_training(model, problem.seed):
            samples = samples.relabel(class_outputs).cast_like(next(model.parameters()))
            progress = partial(problem.progress, "learning the source")
            train_on_task(model, samples, output_count, settings, progress)
        for name, tensor in get_named_tensors(model).items():
            cache[f"weights/{name}"] = tensor.detach().cpu()
        cache["heads"] = class_outputs

    model = clone_module(untrained)
    with torch.no_grad():
        for name, tensor in get_named_tensors(model).items():
            tensor.copy_(cache[f"weights/{name}"])
    return SourceModel(untrained, model, output_count, cache["heads"])


def _copy_and_validate_model(
    model: nn.Module, example: Tensor, device: torch.device, seed: int
) -> nn.Module:
    """Return a copy of `model` on `device`, after checking its logits for the batch `example`."""
    if not any(weight.requires_grad for weight in model.parameters()):
        raise InputError("the model has no parameter that requires a gradient, so it cannot learn")
    try:
        model = clone_module(model).to(device)
        with use_seeded_training(model, seed):
            if any(map(nn.parameter.is_lazy, model.parameters())):
                model.eval()(example.clone().to(next(model.parameters())))
            logits = predict_logits(model, example)
    except (RuntimeError, ValueError) as error:
        cause = get_first_line(error)
        raise InputError(
            f"the model cannot be run on inputs of shape {tuple(example.shape[1:])}: {cause}"
        ) from error
    if not logits.isfinite().all():
        raise InputError("the model's logits are not finite; check its weights and inputs")
    if logits.shape[1] > 1 and (logits >= 0).all() and (logits.sum(1) - 1).abs().max() < 1e-5:
        raise InputError("the model returns probabilities; remove its final softmax")
    return model


def _assign_source_outputs(model: nn.Module, source: Samples, candidate_count: int) -> Tensor:
    """Assign one of the first `candidate_count` outputs to each class.

    The assignment maximises the predicted probability, so a pretrained head retains its classes.
    """
    probabilities = predict_logits(model, source.x).double().softmax(1)[:, :candidate_count].cpu()
    class_totals = probabilities.new_zeros(int(source.y.max()) + 1, candidate_count)
    class_totals.index_add_(0, source.y, probabilities)
    return torch.as_tensor(linear_sum_assignment(class_totals.numpy(), maximize=True)[1])
