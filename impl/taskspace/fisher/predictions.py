"""Evaluate a module's logits at given weights, without modifying the module."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial

import torch
from torch import Tensor, nn

from taskspace.errors import InputError
from taskspace.fisher.kernel_precision import use_full_precision_kernels
from taskspace.models.functional import call_with_weights, get_named_tensors

type PartialStateDict = Mapping[str, Tensor]
"""Values for some or all of a module's parameters and buffers, named as in its `state_dict`."""


def predict_logits(
    model: nn.Module,
    inputs: Tensor,
    *,
    weights: PartialStateDict | None = None,
    batch_size: int = 1024,
) -> Tensor:
    """Compute the logits of `model` in evaluation mode, without gradients, autocast or TF32.

    Args:
        model: A module that maps `inputs` to logits. It is not modified.
        inputs: One input per row, on any device.
        weights: Values that replace some or all of the model's parameters and buffers.
        batch_size: The number of inputs per forward pass.

    Returns:
        The logits, with shape (inputs, classes), on the model's device.

    Raises:
        InputError: If `inputs` is empty, `weights` does not match the model, `model` or `weights`
            is in half precision, or `model` has no parameters or does not return logits.

    Example:
        >>> weights = {"weight": torch.tensor([[0.0], [3.0]])}
        >>> predict_logits(nn.Linear(1, 2, bias=False), torch.ones(1, 1), weights=weights).tolist()
        [[0.0, 3.0]]
    """
    weights = cast_weights_to_model(model, weights or {})
    with use_full_precision_eval(model), torch.no_grad():
        batches = iterate_batches(model, inputs, batch_size)
        return torch.cat([compute_batch_logits(model, weights, batch) for batch in batches])


def cast_weights_to_model(model: nn.Module, weights: PartialStateDict) -> dict[str, Tensor]:
    """Validate `weights` and cast them to the model's device and dtypes, one name per tensor."""
    model_tensors = get_named_tensors(model)
    entries_by_tensor_id = {}  # Tied tensors have several names and one id.
    for name, value in weights.items():
        if name not in model_tensors:
            raise InputError(f"the model has no parameter or buffer named {name!r}")
        if not isinstance(value, Tensor):
            raise InputError(f"{name!r} must be a tensor, not {type(value).__name__}")
        _reject_half_precision(value, repr(name))
        model_tensor = model_tensors[name]
        if value.shape != model_tensor.shape:
            raise InputError(
                f"{name!r} has shape {tuple(value.shape)}, "
                f"but the model expects {tuple(model_tensor.shape)}"
            )
        entries_by_tensor_id[id(model_tensor)] = name, value.detach().to(model_tensor)
    return dict(entries_by_tensor_id.values())


def iterate_batches(model: nn.Module, inputs: Tensor, batch_size: int) -> Iterator[Tensor]:
    """Split `inputs` into batches that `model` accepts.

    Args:
        model: The module whose first parameter determines the device and the dtype.
        inputs: One input per row.
        batch_size: The maximum number of rows per batch.

    Yields:
        Batches on the model's device. Floating-point inputs are also cast to its dtype.

    Raises:
        InputError: If `inputs` is empty, or `model` has no parameters or is in half precision.

    Example:
        >>> [len(batch) for batch in iterate_batches(nn.Linear(1, 2), torch.ones(5, 1), 2)]
        [2, 2, 1]
    """
    parameter = next(model.parameters(), None)
    if parameter is None:
        raise InputError("the model has no parameters")
    _reject_half_precision(parameter, "the model")
    if len(inputs) == 0:
        raise InputError("there are no inputs")
    for batch in torch.as_tensor(inputs).split(batch_size):
        yield batch.to(parameter) if batch.is_floating_point() else batch.to(parameter.device)


def compute_batch_logits(model: nn.Module, weights: PartialStateDict, batch: Tensor) -> Tensor:
    """Run one forward pass with `weights` substituted for the model's, and check the output."""
    batch = batch.clone()  # The first layer may modify its input in place.
    logits = call_with_weights(model, weights, batch) if weights else model(batch)
    if not isinstance(logits, Tensor) or logits.ndim != 2 or len(logits) != len(batch):
        actual = tuple(logits.shape) if isinstance(logits, Tensor) else type(logits).__name__
        raise InputError(f"the model must return logits of shape (inputs, classes), not {actual}")
    return logits


@contextmanager
def use_full_precision_eval(model: nn.Module) -> Iterator[None]:
    """Put `model` in evaluation mode and disable autocast and TF32, within the context.

    The rounding errors of autocast and TF32 would otherwise be measured as length.

    Args:
        model: The module to evaluate. The mode of each submodule is restored on exit.

    Example:
        >>> model = nn.Dropout()
        >>> with use_full_precision_eval(model):
        ...     model.training
        False
        >>> model.training
        True
    """
    original_modes = [(module, module.training) for module in model.modules()]
    try:
        if any(was_training for _, was_training in original_modes):
            model.eval()
        with use_full_precision_kernels(), disable_autocast():
            yield
    finally:
        for module, was_training in original_modes:
            if module.training != was_training:
                module.train(was_training)  # An overridden `train` may do more than set the flag.
        for module, was_training in original_modes:
            if module.training != was_training:  # A second parent module has overwritten the flag.
                module.training = was_training


@contextmanager
def disable_autocast() -> Iterator[None]:
    """Disable autocast on the CPU and on CUDA, within the context.

    The weight cache is disabled too. Otherwise a model that enables autocast itself would reuse its
    first cast weights until this context exits.

    Example:
        >>> with torch.autocast("cpu"), disable_autocast():
        ...     torch.is_autocast_enabled("cpu")
        False
    """
    disable_on_device = partial(torch.autocast, enabled=False, cache_enabled=False)
    with disable_on_device("cpu"), disable_on_device("cuda"):
        yield


def _reject_half_precision(tensor: Tensor, description: str) -> None:
    """Raise an `InputError` that starts with `description` if `tensor` has a 16-bit dtype."""
    if tensor.dtype in (torch.float16, torch.bfloat16):
        raise InputError(
            f"{description} is in {tensor.dtype}, too coarse for small steps; use float32"
        )
