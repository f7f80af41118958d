"""Hypothesis strategies for the networks and predictions in the checks of Fisher geometry."""

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from torch import nn

from taskspace.models.mlp import mlp
from tests.claims.fisher.tensors import to_tensor
from tests.claims.strategies import bounded_floats, mass_lists


@st.composite
def tanh_networks(draw):
    """Generate a tanh network of up to three layers, a step of its weights, and one input."""
    widths = [*draw(st.lists(st.integers(1, 3), min_size=1, max_size=3)), draw(st.integers(2, 4))]
    model = mlp(widths, seed=0, activation=nn.Tanh).double()
    step = {}
    for name, parameter in model.named_parameters():
        weights = arrays(float, parameter.shape, elements=bounded_floats(1) | bounded_floats(8))
        parameter.data = to_tensor(draw(weights))
        step[name] = to_tensor(draw(arrays(float, parameter.shape, elements=bounded_floats(1))))
    return model, step, draw(arrays(float, widths[0], elements=bounded_floats(3)))


def distributions(class_count):
    """Generate predictions with zeros, ties, and probabilities down to about 1e-9."""
    return mass_lists(class_count).map(lambda mass: to_tensor(np.divide(mass, sum(mass))))


def logit_vectors(class_count, limit):
    """Generate `class_count` logits, each within ±1 or within ±`limit`."""
    logits = bounded_floats(1) | bounded_floats(limit)
    return st.lists(logits, min_size=class_count, max_size=class_count).map(to_tensor)
