"""Checks that a user's module is a twice differentiable function of its parameters."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from taskspace.errors import InputError
from taskspace.models.functional import get_named_tensors

_EMBEDDINGS = functional.embedding, functional.embedding_bag
_FUSED_NORMS = (
    torch.layer_norm,
    torch.batch_norm,
    torch.instance_norm,
    torch.native_layer_norm,
    torch.native_batch_norm,
)


def validate_layers(model: nn.Module) -> None:
    """Raise `InputError`, naming the layer, if the weights of `model` cannot be replaced."""
    for name, layer in model.named_modules():
        label = _describe_layer(name, layer)
        if any(map(nn.parameter.is_lazy, get_named_tensors(layer, recurse=False).values())):
            raise InputError(
                f"{label} is lazy and has no weights yet; call the model on one batch first"
            )
        for parameter_name, parameter in layer.named_parameters(recurse=False):
            if parameter.requires_grad and parameter.is_complex():
                raise InputError(
                    f"{label} has the complex parameter {parameter_name!r}; store it as real "
                    "pairs, and call torch.view_as_complex in forward"
                )
        if isinstance(layer, nn.DataParallel):
            raise InputError(f"{label} is a wrapper for several devices; use its `module`")
        if isinstance(layer, torch.jit.ScriptModule) and not name:
            raise InputError(f"{label} is TorchScript; use the module that it was compiled from")


def validate_second_derivative(model: nn.Module, gradients: Sequence[Tensor]) -> None:
    """Raise `InputError` if the `gradients` of `model` cannot be differentiated again.

    `torch.autograd.grad` would silently omit a `once_differentiable` function's term.
    """
    for name, layer in model.named_modules():
        if isinstance(layer, nn.EmbeddingBag) and layer.weight.requires_grad:
            raise InputError(
                f"{_describe_layer(name, layer)} has no second derivative in torch; "
                "use nn.Embedding and pool its output, or freeze the layer"
            )
    pending, visited = [gradient.grad_fn for gradient in gradients], set()
    while pending:
        if (node := pending.pop()) is not None and node not in visited:
            if node.name() == "torch::autograd::Error":
                raise InputError(
                    "the model or the loss calls a once_differentiable autograd.Function, and "
                    "the meta-gradient needs its second derivative"
                )
            visited.add(node)
            pending.extend(parent for parent, _ in node.next_functions)


def _describe_layer(name: str, layer: nn.Module) -> str:
    return f"{f'layer {name!r}' if name else 'the model'} ({type(layer).__name__})"


class OperationValidator(TorchFunctionMode):
    """Inspects the operations of one forward pass with replaced weights.

    Args:
        weights: The replacement weights, by parameter name.
        stale_names: The names of the replaced parameters, by `id`. A module that uses one
            holds it outside its registered parameters, and would silently not adapt it.
        is_vectorised: Whether the pass runs under `vmap`. An operation whose gradient is wrong
            there raises `RuntimeError`, like one that `vmap` itself does not support.
    """

    def __init__(
        self, weights: Mapping[str, Tensor], stale_names: Mapping[int, str], *, is_vectorised: bool
    ) -> None:
        super().__init__()
        self._weight_names = {id(weight): name for name, weight in weights.items()}
        self._stale_names, self._is_vectorised = stale_names, is_vectorised

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Collection[type],
        args: Sequence[Any] = (),
        kwargs: Any = None,
    ) -> Any:
        kwargs = kwargs or {}
        requires_loop = func in _FUSED_NORMS
        if func in _EMBEDDINGS:
            if kwargs["max_norm"] is not None and (name := self._weight_names.get(id(args[1]))):
                raise InputError(
                    f"the embedding {name!r} has max_norm, which overwrites its weights and has "
                    "no meta-gradient; set max_norm=None, or freeze the embedding"
                )
            requires_loop = kwargs["padding_idx"] is not None or kwargs["scale_grad_by_freq"]
        if requires_loop and self._is_vectorised:
            raise RuntimeError(f"the gradient of {func.__name__} is wrong under vmap")
        result = func(*args, **kwargs)
        if isinstance(result, Tensor | tuple):
            self._reject_stale_parameters([*args, *kwargs.values()])
        return result

    def _reject_stale_parameters(self, values: Sequence[Any]) -> None:
        """Raise `InputError` if the nested `values` contain a parameter that was replaced."""
        for value in values:
            if isinstance(value, list | tuple):
                self._reject_stale_parameters(value)
            elif isinstance(value, nn.Parameter) and (name := self._stale_names.get(id(value))):
                raise InputError(
                    f"the model uses {name!r} through a closure or an unregistered attribute, so "
                    "it cannot be adapted; read it from `self` in a method of the module"
                )
