"""Measure how much each layer's adapted parameters differ between tasks."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel

from taskspace.analysis.components import convert_to_rows, iterate_column_blocks
from taskspace.arrays import FloatArray
from taskspace.errors import InputError

_CARRIER_CHANGE_FRACTION = 0.9


class LayerChange(BaseModel):
    """The change of the adapted parameters. That of one is its mean |θᵢ − θⱼ| over pairs of tasks.

    Attributes:
        layers: The mean change of each layer's parameters, in the model's order.
        sizes: The number of parameters of each layer, in the same order.
        carriers: The smallest fraction of the parameters that accounts for 90% of the total change.
    """

    layers: dict[str, float]
    sizes: list[int]
    carriers: float


def compute_layer_change(rows: ArrayLike, sizes: Mapping[str, int]) -> LayerChange:
    """Compute each layer's mean absolute difference between the tasks' adapted parameters.

    Args:
        rows: An array or tensor of shape (tasks, parameters).
        sizes: The number of columns of each parameter tensor, by name and in the order of the
            columns. The tensor `fc.weight` belongs to the layer `fc`.

    Returns:
        The change of each layer, and the fraction of the parameters that has most of it.

    Raises:
        InputError: If `rows` is not a real matrix with 3 to 10,000 rows, or if the sum of `sizes`
            is not its number of columns.

    >>> compute_layer_change([[0, 7], [3, 7], [6, 7]], {"fc.weight": 1, "gain": 1})
    LayerChange(layers={'fc': 4.0, 'gain': 0.0}, sizes=[1, 1], carriers=0.5)
    """
    change = _compute_mean_differences(rows)
    if sum(sizes.values()) != len(change):
        raise InputError(f"sizes sum to {sum(sizes.values())}, but rows has {len(change)} columns")
    layers: dict[str, FloatArray] = {}
    for name, part in zip(sizes, np.split(change, np.cumsum(list(sizes.values()))), strict=False):
        layer = name.rpartition(".")[0] or name
        layers[layer] = np.r_[layers.get(layer, []), part]
    cumulative = np.cumsum(np.sort(change)[::-1])
    carrier_count = np.searchsorted(cumulative, _CARRIER_CHANGE_FRACTION * cumulative[-1]) + 1
    return LayerChange(
        layers={name: part.mean() for name, part in layers.items()},
        sizes=[len(part) for part in layers.values()],
        carriers=carrier_count / len(change),
    )


def _compute_mean_differences(rows: ArrayLike) -> FloatArray:
    """Compute each column's mean of |θᵢ − θⱼ| over all pairs of rows, by sorting.

    >>> _compute_mean_differences([[0.0], [1.0], [5.0]]).round(9).tolist()  # (1 + 5 + 4) / 3
    [3.333333333]
    """
    data = convert_to_rows(rows)
    # The increment after the k-th smallest of n values contributes to k (n − k) pairs.
    k = np.arange(1, len(data))
    pair_fractions = k * k[::-1] / k.sum()
    increments = (
        np.diff(np.sort(data[:, columns].astype(float), axis=0), axis=0)
        for columns in iterate_column_blocks(data)
    )
    return np.concatenate([pair_fractions @ block for block in increments])
