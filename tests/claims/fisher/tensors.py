"""Constructors of the float64 tensors and curves that the checks of Fisher geometry share."""

import torch


def to_tensor(values):
    """Copy `values` into a float64 tensor."""
    return torch.tensor(values, dtype=torch.float64)


def build_binary_logits(z):
    """Build the two-class logits (0, z) for each entry of `z`."""
    z = torch.as_tensor(z, dtype=torch.float64)
    return torch.stack([torch.zeros_like(z), z], -1)


def build_line(start, end):
    """Build the function that maps a vector of times to points on the line `start` to `end`."""
    return lambda t: (1 - t[:, None]) * start + t[:, None] * end


def group_by_layer(tensors):
    """Convert a network's tensors to the (matrix, bias) pairs of arrays that the oracle takes."""
    values = [value.detach().numpy() for value in tensors]
    return list(zip(values[::2], values[1::2], strict=True))
