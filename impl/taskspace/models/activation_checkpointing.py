"""Correct gradients for a module that calls `torch.utils.checkpoint`.

torch has no switch for either context here, so each replaces a name in `torch.utils.checkpoint`
while any thread is inside it. Other threads' modules are affected for that time too.
"""

import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from torch.utils import checkpoint

_lock = threading.Lock()
_active_counts: Counter[str] = Counter()
_originals: dict[str, Any] = {}


def disable_reentrant_checkpointing() -> AbstractContextManager[None]:
    """Treat `use_reentrant=True` as `use_reentrant=False`.

    The reentrant variant does not support `torch.autograd.grad`, and gives its function's weights
    no gradient if no input requires one.
    """
    return _replace_attribute("CheckpointFunction", _NonReentrantFunction)


@contextmanager
def disable_activation_checkpointing() -> Iterator[None]:
    """Make checkpointed functions save their activations, so that none is recomputed.

    A recomputation runs in the backward pass, after `functional_call` has restored the module's
    own weights, and gives a wrong gradient.
    """
    with disable_reentrant_checkpointing(), _replace_attribute("_checkpoint_hook", nullcontext):
        yield


class _NonReentrantFunction:
    """A replacement for `CheckpointFunction` that delegates to the non-reentrant variant."""

    @staticmethod
    def apply(function: Callable[..., Any], preserve_rng_state: bool, *args: Any) -> Any:
        return checkpoint.checkpoint(
            function, *args, use_reentrant=False, preserve_rng_state=preserve_rng_state
        )


@contextmanager
def _replace_attribute(name: str, replacement: object) -> Iterator[None]:
    """Replace `name` in `torch.utils.checkpoint` until the last thread leaves the block."""
    with _lock:
        if not _active_counts[name]:
            _originals[name] = getattr(checkpoint, name)
            setattr(checkpoint, name, replacement)
        _active_counts[name] += 1
    try:
        yield
    finally:
        with _lock:
            _active_counts[name] -= 1
            if not _active_counts[name]:
                setattr(checkpoint, name, _originals.pop(name))
