"""Three lengths of a path of classifiers, summed over its steps."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import pairwise
from math import fsum

import torch
from torch import Tensor, nn

from taskspace.errors import InputError
from taskspace.fisher.divergence import compute_kl_divergence
from taskspace.fisher.logits import move_class_axis_first, validate_class_indices
from taskspace.fisher.metric import softmax_form
from taskspace.fisher.predictions import PartialStateDict, predict_logits


@dataclass(frozen=True)
class Lengths:
    """The three lengths of a path of classifiers, each a sum over the steps of the path.

    KLₓ is the divergence and Δℓₓ is the change of the loss over one step, at the input x.

    Attributes:
        a: Σ √(Eₓ 2 KLₓ), the Riemannian length (Gao & Chaudhari, Eqs. 3–5).
        b: Σ Eₓ √(2 KLₓ), the length of their Definition 2.
        tv: Σ Eₓ |Δℓₓ|, the total variation of the cross-entropy, or None without labels.

    Example:
        >>> compute_step_lengths(torch.zeros(1, 2), torch.zeros(1, 2))
        Lengths(a=0.0, b=0.0, tv=None)
    """

    a: float
    b: float
    tv: float | None


def compute_step_lengths(
    before: Tensor, after: Tensor, *, mass: Tensor | None = None, labels: Tensor | None = None
) -> Lengths:
    """Compute the lengths of one step from the logits `before` to the logits `after`.

    Args:
        before: The logits before the step, with shape (inputs, classes).
        after: The logits after the step, with the same shape.
        mass: A non-negative weight per input, normalised to sum to 1. The default is uniform.
        labels: A class index, or a distribution over the classes, per input. `tv` needs them.

    Returns:
        One term of each sum that `Lengths` defines.

    Raises:
        InputError: If the logits are not finite matrices of one shape with two or more classes,
            or `mass` or `labels` is invalid.

    Example:
        >>> after = torch.tensor([[0.0, 0.0], [0.0, 1.0]])
        >>> lengths = compute_step_lengths(torch.zeros(2, 2), after, labels=torch.tensor([0, 1]))
        >>> round(lengths.a, 3), round(lengths.b, 3), round(lengths.tv, 3)
        (0.347, 0.245, 0.19)
    """
    kl = compute_kl_divergence(before, after)
    _check_logit_matrix(before)
    mass = _normalise_mass(mass, kl)
    tv = None
    if labels is not None:
        log_p_change = (
            move_class_axis_first(after).log_softmax(0)
            - move_class_axis_first(before).log_softmax(0)
        ).T
        soft_labels = _convert_to_soft_labels(torch.as_tensor(labels), log_p_change)
        tv = float(mass @ (log_p_change * soft_labels).sum(1).abs())
    return Lengths(a=float((mass @ (2 * kl)).sqrt()), b=float(mass @ (2 * kl).sqrt()), tv=tv)


def compute_tangent_lengths(
    logits: Tensor, velocity: Tensor, *, mass: Tensor | None = None
) -> Lengths:
    """Compute the lengths A and B per unit of time, for logits that move at `velocity`.

    They are the limit of `compute_step_lengths` divided by the step size, in which 2 KLₓ becomes
    dzᵀ gₓ dz.

    Args:
        logits: The logits, with shape (inputs, classes).
        velocity: Their time derivative dz, with the same shape.
        mass: A non-negative weight per input, normalised to sum to 1. The default is uniform.

    Returns:
        The speeds `a` and `b`; `tv` is None.

    Raises:
        InputError: If `logits` and `velocity` are not finite matrices of one shape with two or
            more classes, or `mass` is invalid.

    Example:
        >>> velocity = torch.tensor([[0.0, 4.0]] + [[0.0, 0.0]] * 3)
        >>> compute_tangent_lengths(torch.zeros(4, 2), velocity)
        Lengths(a=1.0, b=0.5, tv=None)
    """
    squared_speeds = softmax_form(logits, velocity)
    _check_logit_matrix(logits)
    mass = _normalise_mass(mass, squared_speeds)
    return Lengths(
        a=float((mass @ squared_speeds).sqrt()), b=float(mass @ squared_speeds.sqrt()), tv=None
    )


def path_lengths(
    model: nn.Module,
    checkpoints: Iterable[PartialStateDict],
    inputs: Tensor,
    *,
    mass: Tensor | None = None,
    labels: Tensor | None = None,
    batch_size: int = 1024,
) -> Lengths:
    """Compute the lengths of the path of `model` through `checkpoints`, at fixed `inputs`.

    On a smooth path, the sums converge to integrals as the checkpoints get denser.

    Minibatch noise is part of a path, so such a path gets longer as its checkpoints get denser. The
    forward pass runs in the model's precision, without TF32 or autocast, and the KL in float64. For
    steps that move the logits by less than about 1e-6, use `model.double()`.

    Args:
        model: A module that maps `inputs` to logits of shape (inputs, classes). It is evaluated in
            evaluation mode and is not modified.
        checkpoints: Two or more state dicts, which may be partial. Only the logits of two of them
            are in memory at a time, so this may be a generator that trains the model.
        inputs: One input per row.
        mass: A non-negative weight per input, normalised to sum to 1. The default is uniform.
        labels: A class index, or a distribution over the classes, per input. `tv` needs them.
        batch_size: The number of inputs per forward pass.

    Returns:
        The sums over consecutive checkpoints that `Lengths` defines.

    Raises:
        InputError: If there are fewer than two checkpoints, consecutive checkpoints in a
            collection share their memory, or `predict_logits` or `compute_step_lengths` rejects
            an argument.

    Example:
        >>> checkpoints = [{"weight": torch.tensor([[0.0], [slope]])} for slope in (0, 0.5, 1)]
        >>> lengths = path_lengths(nn.Linear(1, 2, bias=False), checkpoints, torch.ones(1, 1))
        >>> round(lengths.b, 2)
        0.49
    """
    if isinstance(checkpoints, Collection):
        _check_checkpoints_are_copies(checkpoints)
    logits = (
        predict_logits(model, inputs, weights=checkpoint, batch_size=batch_size)
        for checkpoint in checkpoints
    )
    steps = [compute_step_lengths(*pair, mass=mass, labels=labels) for pair in pairwise(logits)]
    if not steps:
        raise InputError("a path needs two checkpoints or more")
    return Lengths(
        a=fsum(step.a for step in steps),
        b=fsum(step.b for step in steps),
        tv=None if labels is None else fsum(step.tv or 0 for step in steps),
    )


def _check_logit_matrix(logits: Tensor) -> None:
    """Raise `InputError` unless `logits` has two axes."""
    if logits.ndim != 2:
        raise InputError(f"logits must have shape (inputs, classes), not {tuple(logits.shape)}")


def _normalise_mass(mass: Tensor | None, values: Tensor) -> Tensor:
    """Return weights for `values` that sum to 1, in the dtype and on the device of `values`."""
    mass = torch.ones_like(values) if mass is None else torch.as_tensor(mass).to(values)
    if mass.shape != values.shape:
        raise InputError(f"mass has shape {tuple(mass.shape)} for {len(values)} inputs")
    if not (mass.isfinite().all() and (mass >= 0).all() and mass.sum() > 0):
        raise InputError("mass must be finite, not negative, and not all zero")
    return mass / mass.sum()


def _convert_to_soft_labels(labels: Tensor, logits: Tensor) -> Tensor:
    """Return `labels` as one distribution per row of `logits`; class indices become one-hot."""
    if labels.shape == logits.shape:
        if not ((labels >= 0).all() and ((labels.sum(1) - 1).abs() <= 1e-5).all()):
            raise InputError("each row of labels must be a distribution over the classes")
        return labels.to(logits)
    class_indices = validate_class_indices(labels, logits)
    return nn.functional.one_hot(class_indices, logits.shape[1]).to(logits)


def _check_checkpoints_are_copies(checkpoints: Iterable[PartialStateDict]) -> None:
    """Raise `InputError` if two consecutive checkpoints share all of their memory.

    Every entry of a list of uncopied `state_dict()`s holds the final weights, so the measured
    length would be 0.
    """
    for first, second in pairwise(checkpoints):
        first_pointers, second_pointers = (
            [value.data_ptr() for value in checkpoint.values() if torch.is_tensor(value)]
            for checkpoint in (first, second)
        )
        if first is not second and first_pointers and first_pointers == second_pointers:
            raise InputError(
                "successive checkpoints are views of the same weights; "
                "save each with copy.deepcopy(model.state_dict())"
            )
