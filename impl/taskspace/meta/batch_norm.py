"""Select the statistics that a learner's batch norm layers use."""

from functools import partial

from torch import nn
from torch.func import replace_all_batch_norm_modules_
from torch.nn.modules.batchnorm import _BatchNorm


def configure_batch_norm(module: nn.Module, *, is_parent_frozen: bool = False) -> None:
    """Make the batch norm layers of `module` use the statistics of their input, in place.

    A frozen layer in evaluation mode keeps its running statistics instead, even after `train()`.
    A layer without parameters is frozen if the closest enclosing module with parameters is.
    """
    requires_grad = [parameter.requires_grad for parameter in module.parameters()]
    is_frozen = not any(requires_grad) if requires_grad else is_parent_frozen
    if not isinstance(module, _BatchNorm):
        for child in module.children():
            configure_batch_norm(child, is_parent_frozen=is_frozen)
    elif is_frozen and not module.training:
        vars(module)["train"] = partial(_keep_evaluation_mode, module)
    else:
        replace_all_batch_norm_modules_(module)


def _keep_evaluation_mode(layer: nn.Module, mode: bool = True) -> nn.Module:
    """Ignore `mode`. This function replaces the `train` method of a frozen layer."""
    return layer
