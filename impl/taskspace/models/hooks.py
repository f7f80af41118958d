"""Detect hooks, which a fast path that bypasses a module's `__call__` would skip."""

from torch import nn

_HOOK_ATTRIBUTES = "_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks"


def has_global_hooks() -> bool:
    """Return whether a hook is registered for all modules, as by `register_module_forward_hook`."""
    return any(getattr(nn.modules.module, f"_global{name}") for name in _HOOK_ATTRIBUTES)


def has_custom_call(module: nn.Module) -> bool:
    """Return whether `module` itself, excluding its children, has a hook or an instance `forward`.

    >>> layer = nn.ReLU()
    >>> with layer.register_forward_hook(print):
    ...     has_custom_call(layer)
    True
    """
    attributes = vars(module)
    return "forward" in attributes or any(attributes[name] for name in _HOOK_ATTRIBUTES)
