"""Hypothesis strategies for modules that are composed at random from torch's layers.

Every layer maps (points, 4, 4) to the same shape. All are smooth almost everywhere.
"""

import warnings
from typing import NamedTuple

import torch
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional
from torch.nn.utils import parametrizations, prune
from torch.utils.checkpoint import checkpoint

WIDTH = 4


class Apply(nn.Module):
    """Computes `function(x, *layers)`."""

    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, x):
        return self.function(x, *self.layers)


class Checkpointed(nn.Module):
    """Runs `layer` with activation checkpointing while `is_enabled` is true."""

    def __init__(self, layer, use_reentrant):
        super().__init__()
        self.layer, self.use_reentrant, self.is_enabled = layer, use_reentrant, True

    def forward(self, x):
        if not self.is_enabled:
            return self.layer(x)
        return checkpoint(self.layer, x, use_reentrant=self.use_reentrant)


def build_linear():
    return nn.Linear(WIDTH, WIDTH)


def build_hook_weight_norm():
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        return nn.utils.weight_norm(build_linear())


def build_hooked_linear():
    layer = build_linear()
    layer.register_forward_hook(lambda layer, inputs, output: output * layer.bias.cos())
    return layer


def build_tied_pair():
    first, second = build_linear(), build_linear()
    second.weight = first.weight
    return nn.Sequential(first, nn.Tanh(), second)


def build_tokens(x):
    """Build tokens that repeat, and do not depend on the weights."""
    return torch.tensor([0, 1, 1, 2]).expand(len(x), -1)


def build_embedding(**options):
    return Apply(lambda x, table: x * table(build_tokens(x)), nn.Embedding(3, WIDTH, **options))


def call_fused_layer_norm(x, norm):
    return torch.layer_norm(x, [WIDTH], norm.weight, norm.bias)


LAYERS = {
    "linear": build_linear,
    "frozen linear": lambda: build_linear().requires_grad_(False),
    "hooked linear": build_hooked_linear,
    "tied pair": build_tied_pair,
    "unused layer": lambda: Apply(lambda x, _: x, build_linear()),
    "bilinear": lambda: Apply(lambda x, layer: layer(x, x), nn.Bilinear(WIDTH, WIDTH, WIDTH)),
    "tanh": nn.Tanh,
    "gelu": nn.GELU,
    "hard sigmoid": nn.Hardsigmoid,
    "softmax": lambda: nn.Softmax(-1),
    "silu in place": lambda: Apply(lambda x: functional.silu(2 * x, inplace=True)),
    "branch on a value": lambda: Apply(lambda x: x if x.isfinite().all() else -x),
    "convolution": lambda: nn.Conv1d(WIDTH, WIDTH, 3, padding=1, groups=2),
    "transposed convolution": lambda: nn.ConvTranspose1d(WIDTH, WIDTH, 3, padding=1),
    "average pooling": lambda: nn.AvgPool1d(3, 1, 1),
    "batch norm": lambda: nn.BatchNorm1d(WIDTH),
    "layer norm": lambda: nn.LayerNorm(WIDTH),
    "layer norm of two axes": lambda: nn.LayerNorm((WIDTH, WIDTH), bias=False),
    "torch.layer_norm": lambda: Apply(call_fused_layer_norm, nn.LayerNorm(WIDTH)),
    "group norm": lambda: nn.GroupNorm(2, WIDTH),
    "rms norm": lambda: nn.RMSNorm(WIDTH, eps=1e-5),
    "instance norm": lambda: nn.InstanceNorm1d(WIDTH, affine=True),
    "tracking instance norm": lambda: nn.InstanceNorm1d(
        WIDTH, affine=True, track_running_stats=True
    ),
    "weight norm": lambda: parametrizations.weight_norm(build_linear()),
    "hook weight norm": build_hook_weight_norm,
    "orthogonal": lambda: parametrizations.orthogonal(build_linear()),
    "pruned": lambda: prune.random_unstructured(build_linear(), "weight", 0.5),
    "gru": lambda: Apply(lambda x, rnn: rnn(x)[0], nn.GRU(WIDTH, WIDTH, batch_first=True)),
    "lstm": lambda: Apply(lambda x, rnn: rnn(x)[0], nn.LSTM(WIDTH, 2, bidirectional=True)),
    "gru cell": lambda: Apply(lambda x, cell: x + cell(x[:, 0])[:, None], nn.GRUCell(WIDTH, WIDTH)),
    "attention": lambda: nn.TransformerEncoderLayer(WIDTH, 2, 4, 0.0, "gelu", batch_first=True),
    "embedding": build_embedding,
    "sparse embedding": lambda: build_embedding(sparse=True),
}

COMBINATORS = {
    "sequence": nn.Sequential,
    "sum": lambda *layers: Apply(lambda x, first, second: first(x) + second(x), *layers),
    "gate": lambda *layers: Apply(lambda x, value, gate: value(x) * gate(x).sigmoid(), *layers),
    "residual": lambda layer: Apply(lambda x, inner: x + inner(x), layer),
    "twice": lambda layer: nn.Sequential(layer, nn.Tanh(), layer),
    "checkpoint": lambda layer: Checkpointed(layer, use_reentrant=False),
    "reentrant checkpoint": lambda layer: Checkpointed(layer, use_reentrant=True),
}


class ArchitectureNode(NamedTuple):
    """An architecture: a key of `COMBINATORS`, applied to nodes or to keys of `LAYERS`."""

    combinator: str
    children: tuple


def combined_architectures(children):
    names = list(COMBINATORS)
    binary = st.builds(ArchitectureNode, st.sampled_from(names[:3]), st.tuples(children, children))
    return binary | st.builds(ArchitectureNode, st.sampled_from(names[3:]), st.tuples(children))


architectures = st.recursive(st.sampled_from(list(LAYERS)), combined_architectures, max_leaves=4)


def build_module(architecture):
    if isinstance(architecture, str):
        return LAYERS[architecture]()
    return COMBINATORS[architecture.combinator](*map(build_module, architecture.children))
