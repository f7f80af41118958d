"""Call a user's module as a function of its weights, with correct second derivatives."""

from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode
from torch.utils.hooks import RemovableHandle

from taskspace.errors import InputError
from taskspace.models.activation_checkpointing import disable_activation_checkpointing
from taskspace.models.cudnn import has_recurrent_layer


def get_named_tensors(module: nn.Module, *, recurse: bool = True) -> dict[str, Tensor]:
    """Return the parameters and buffers of `module` by name, tied ones under each of their names.

    Args:
        module: Any module.
        recurse: Whether to include the tensors of its submodules.

    >>> layer = nn.Linear(1, 1, bias=False)
    >>> list(get_named_tensors(nn.Sequential(layer, layer)))
    ['0.weight', '1.weight']
    """
    return {
        **dict(module.named_parameters(recurse=recurse, remove_duplicate=False)),
        **dict(module.named_buffers(recurse=recurse, remove_duplicate=False)),
    }


def call_with_weights(model: nn.Module, weights: Mapping[str, Tensor], inputs: Tensor) -> Any:
    """Evaluate `model(inputs)` with some of the model's tensors replaced. Tied tensors stay tied.

    With `tie_weights=True`, torch swaps the tensors of a layer that is used twice two times, and
    then restores the wrong ones. So each layer's tensors are named once here.

    Args:
        model: The module, which is left unchanged.
        weights: The replacements, under the names of `get_named_tensors`.
        inputs: The argument of the call.

    Returns:
        The model's output, which is differentiable with respect to `weights`.

    >>> weights = {"weight": torch.tensor([[3.0]])}
    >>> call_with_weights(nn.Linear(1, 1, bias=False), weights, torch.tensor([2.0])).item()
    6.0
    """
    originals = get_named_tensors(model)
    replacements = {id(originals[name]): value for name, value in weights.items()}
    state = {
        f"{prefix}.{name}".lstrip("."): replacements[id(tensor)]
        for prefix, layer in model.named_modules()
        for name, tensor in get_named_tensors(layer, recurse=False).items()
        if id(tensor) in replacements
    }
    # A hook such as `weight_norm`'s stores a tensor that it computes from `weights`.
    derived_tensors = [
        (layer, name, value)
        for layer in model.modules()
        if layer._forward_pre_hooks
        for name, value in vars(layer).items()
        if isinstance(value, Tensor)
    ]
    try:
        return torch.func.functional_call(model, state, (inputs,), tie_weights=False)
    finally:
        for layer, name, value in derived_tensors:
            setattr(layer, name, value)


@contextmanager
def disable_fused_kernels(model: nn.Module) -> Iterator[None]:
    """Avoid fused kernels whose second derivative is missing or wrong, within the block.

    Attention and recurrent kernels have none. Those of the normalisations are silently wrong, by
    about 1% under `vmap`. Activation checkpointing is disabled, and embeddings get dense gradients.

    Args:
        model: The model to be differentiated. If it is recurrent, cuDNN and oneDNN are disabled.

    >>> with disable_fused_kernels(nn.Linear(1, 1)):
    ...     torch.backends.mha.get_fastpath_enabled()
    False
    """
    backends: Any = torch.backends
    previous = backends.cudnn.enabled, backends.mkldnn.enabled, backends.mha.get_fastpath_enabled()
    try:
        if has_recurrent_layer(model):
            backends.cudnn.enabled = backends.mkldnn.enabled = False
        backends.mha.set_fastpath_enabled(False)
        with (
            sdpa_kernel(SDPBackend.MATH),
            disable_activation_checkpointing(),
            _DifferentiableKernels(),
        ):
            yield
    finally:
        backends.cudnn.enabled, backends.mkldnn.enabled, fastpath = previous
        backends.mha.set_fastpath_enabled(fastpath)


class _DifferentiableKernels(TorchFunctionMode):
    """Replaces fused kernels by elementary operations, and makes sparse gradients dense."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if func is nn.functional.layer_norm:
            x, shape = args
            return _normalise(x, range(-len(shape), 0), kwargs, trailing_axes=0)
        if func is nn.functional.batch_norm and args[1] is None:
            return _normalise_channels(args[0], [0, *range(2, args[0].ndim)], kwargs, "batch norm")
        if func is nn.functional.instance_norm and kwargs["running_mean"] is None:
            return _normalise_channels(args[0], range(2, args[0].ndim), kwargs, "instance norm")
        if func is torch._weight_norm:
            direction, gain = _upcast(args[0]), args[1]
            weight = direction * gain / direction.square().sum_to_size(gain.shape).sqrt()
            return weight.to(args[0].dtype)
        if func is nn.functional.hardsigmoid:
            output = nn.functional.relu6(args[0] + 3) / 6
            return args[0].copy_(output) if kwargs["inplace"] else output
        if func is Tensor.register_hook and not torch.is_grad_enabled():
            return RemovableHandle(OrderedDict())  # torch raises without a gradient.
        if func is nn.functional.embedding or func is nn.functional.embedding_bag:
            kwargs = kwargs | {"sparse": False}
        return func(*args, **kwargs)


def _normalise_channels(
    x: Tensor, axes: Sequence[int], options: Mapping[str, Any], layer_name: str
) -> Tensor:
    """Normalise `x` over `axes`, with a `weight` and `bias` for each channel along axis 1."""
    if all(x.shape[axis] == 1 for axis in axes):
        raise InputError(
            f"{layer_name} needs more than 1 value per channel, and its input has shape "
            f"{tuple(x.shape)}; use larger inputs, or a layer norm"
        )
    return _normalise(x, axes, options, trailing_axes=x.ndim - 2)


def _normalise(
    x: Tensor, axes: Sequence[int], options: Mapping[str, Any], *, trailing_axes: int
) -> Tensor:
    """Standardise `x` over `axes`, and apply the `weight` and `bias` of `options`."""
    weight: Tensor | None = options["weight"]
    bias: Tensor | None = options["bias"]
    epsilon: float = options["eps"]
    values = _upcast(x)
    values = values - values.mean(tuple(axes), keepdim=True)
    values = values * (values.square().mean(tuple(axes), keepdim=True) + epsilon).rsqrt()
    broadcast = (..., *[None] * trailing_axes)
    if weight is not None:
        values = values * weight[broadcast]
    if bias is not None:
        values = values + bias[broadcast]
    return values.to(x.dtype)


def _upcast(x: Tensor) -> Tensor:
    """Convert half precision to float32, as fused kernels do: 256² overflows float16."""
    return x.float() if x.dtype in (torch.float16, torch.bfloat16) else x
