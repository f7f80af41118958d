"""Extract a feature vector for each input, from a classifier or from a probe."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn

from taskspace.errors import InputError
from taskspace.fisher.predictions import iterate_batches, use_full_precision_eval


def compute_penultimate_features(
    model: nn.Module, inputs: Tensor, *, batch_size: int = 256
) -> Tensor:
    """Return the input of the last `nn.Linear` that `model` calls, of shape (inputs, features).

    If it calls none, or the last one receives several rows for each input, return the logits. The
    model runs in evaluation mode and is left unchanged. The result is on its device.

    >>> model = nn.Sequential(nn.Linear(2, 7), nn.ReLU(), nn.Linear(7, 3))
    >>> tuple(compute_penultimate_features(model, torch.ones(5, 2)).shape)
    (5, 7)
    """
    captured: dict[str, Tensor] = {}

    def capture_input(_: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        captured["input"] = (*args, *kwargs.values())[0].clone()

    def extract_features(batch: Tensor) -> Any:
        captured.clear()
        logits, features = model(batch), captured.get("input")
        if features is None or features.is_nested or features.shape[:-1].numel() != len(batch):
            return logits
        return features.reshape(len(batch), -1)

    layers = [layer for layer in model.modules() if isinstance(layer, nn.Linear)]
    hooks = [layer.register_forward_pre_hook(capture_input, with_kwargs=True) for layer in layers]
    try:
        return _extract_in_batches(extract_features, model, inputs, batch_size)
    finally:
        for hook in hooks:
            hook.remove()


def compute_embeddings(probe: nn.Module, inputs: Tensor, *, batch_size: int = 32) -> Tensor:
    """Return the flattened outputs of a feature extractor.

    Args:
        probe: The feature extractor. It runs in evaluation mode and is left unchanged.
        inputs: The samples, along the first axis.
        batch_size: The number of inputs that are moved to the probe's device at a time.

    Returns:
        A tensor of shape (inputs, features) on the probe's device.

    Raises:
        InputError: If `inputs` is empty, `batch_size` is below 1, or the probe does not return one
            finite row for each input.

    >>> tuple(compute_embeddings(nn.AvgPool2d(2), torch.ones(5, 3, 4, 4)).shape)
    (5, 12)
    """
    return _extract_in_batches(probe, probe, inputs, batch_size)


def _extract_in_batches(
    extract: Callable[[Tensor], Any], model: nn.Module, inputs: Tensor, batch_size: int
) -> Tensor:
    """Apply `extract` to each batch, with `model` in evaluation mode, and validate the rows."""
    if batch_size < 1:
        raise InputError(f"batch_size must be 1 or more, not {batch_size}")
    if len(inputs) == 0:
        raise InputError("there are no inputs")
    if next(model.parameters(), None) is None:
        inputs = torch.as_tensor(inputs)
        device = next(model.buffers(), inputs).device
        batches: Iterator[Tensor] = (batch.to(device) for batch in inputs.split(batch_size))
    else:
        batches = iterate_batches(model, inputs, batch_size)
    with use_full_precision_eval(model), torch.no_grad():
        # A first layer may work in place, and an output may be a view of a far larger tensor.
        features = torch.cat(
            [_flatten_output(extract(batch.clone()), len(batch)).clone() for batch in batches]
        )
    if not (is_finite := features.isfinite().all(1)).all():
        sample_number = int(is_finite.int().argmin()) + 1
        raise InputError(
            f"sample {sample_number} gets NaN or infinite features; check it and the weights"
        )
    return features


def _flatten_output(output: Any, row_count: int) -> Tensor:
    """Return `output` as a matrix, or raise if it is not a tensor with `row_count` rows."""
    if not isinstance(output, Tensor) or output.shape[:1] != (row_count,):
        actual = tuple(output.shape) if isinstance(output, Tensor) else type(output).__name__
        raise InputError(f"the model must return a tensor with a row for each input, not {actual}")
    return output.reshape(row_count, -1)
