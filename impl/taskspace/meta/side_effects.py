"""Detect what a forward pass does besides computing its output."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from taskspace.errors import InputError
from taskspace.models.copying import clone_module
from taskspace.models.functional import disable_fused_kernels, get_named_tensors

_SCALAR_CONVERSIONS = {"__bool__", "__int__", "__float__", "item", "tolist", "equal", "allclose"}


class SideEffects(NamedTuple):
    """The side effects of a forward pass. Any of them requires a sequential loop over tasks."""

    writes_state: bool = False
    """The pass changes a buffer, a parameter or an attribute, or may do so through `.data`."""
    registers_hooks: bool = False
    """The pass hooks a tensor's gradient, which `vmap` would omit from the meta-gradient."""
    reads_values: bool = False
    """The pass can branch on a tensor's values, so another input may have other side effects."""


def detect_side_effects(model: nn.Module, inputs: Tensor) -> SideEffects:
    """Run a copy of `model` on one task's `inputs`, without advancing torch's random state.

    Raises:
        InputError: If the pass assigns another object to a trainable parameter.
    """
    devices = [inputs.device] if inputs.is_cuda else []
    with torch.inference_mode(False), torch.enable_grad(), torch.random.fork_rng(devices):
        probe, recorder = clone_module(model), _OperationRecorder()
        parameters, before = dict(probe.named_parameters()), _snapshot_state(probe)
        with disable_fused_kernels(probe), recorder:
            probe(inputs.clone())
        after, tensors = _snapshot_state(probe), get_named_tensors(probe)
    for name, parameter in parameters.items():
        if parameter.requires_grad and tensors.get(name) is not parameter:
            raise InputError(
                f"the forward pass replaces the parameter {name!r}, so it cannot be adapted; "
                "compute the new value in a local variable"
            )
    is_unchanged = (
        len(before) == len(after)
        and all(
            old is new and old_version == new_version
            for (old, old_version), (new, new_version) in zip(before, after, strict=True)
        )
        # A fused kernel updates running statistics without incrementing their version counter.
        and all(
            torch.equal(buffer, tensors[name])
            for name, buffer in model.named_buffers()
            if buffer.layout is torch.strided
        )
    )
    return SideEffects(
        writes_state=not is_unchanged or "data" in recorder.names,
        registers_hooks="register_hook" in recorder.names,
        reads_values=bool(_SCALAR_CONVERSIONS & recorder.names),
    )


def _snapshot_state(model: nn.Module) -> list[tuple[Any, int | None]]:
    """List the values in the layers' attributes, each tensor with its count of in-place writes."""
    return [
        (value, value._version if isinstance(value, Tensor) else None)
        for layer in model.modules()
        for value in _iterate_leaves(vars(layer))
    ]


def _iterate_leaves(value: Any) -> Iterator[Any]:
    """Yield the items of nested dictionaries, lists and tuples."""
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _iterate_leaves(item)
    else:
        yield value


class _OperationRecorder(TorchFunctionMode):
    """Records the names of the functions and tensor properties that are used."""

    def __init__(self) -> None:
        super().__init__()
        self.names: set[str] = set()

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        is_property = getattr(func, "__name__", "") in ("__get__", "__set__")
        operation = getattr(func, "__self__", func) if is_property else func
        self.names.add(getattr(operation, "__name__", ""))
        return func(*args, **(kwargs or {}))
