from itertools import batched

import numpy as np
import pytest
import torch
from scipy.sparse import coo_array

from taskspace.models.catalogue import MODELS, build_model
from taskspace.models.convolutional import build_released_cnn
from taskspace.transfer.paths.measurement import compute_logits
from taskspace.transfer.samples import Samples
from taskspace.transfer.training.interpolations import Displacement


def test_the_networks_have_their_published_sizes_and_take_other_shapes():
    def count_weights(name):
        model = build_model(name, torch.rand(2, 3, 32, 32), 10)
        return sum(weight.numel() for weight in model.parameters())

    widths = np.array([3, 32, 64, 128, 128, 256, 256])
    convolution_weight_count = (9 * widths[:-1] + 1) @ widths[1:] + 2 * widths[1::2].sum()
    assert count_weights("released-cnn") == convolution_weight_count + (256 * 4 * 4 + 1) * 10
    assert round(count_weights("wrn-16-4") / 1e6, 1) == 2.7
    for name in MODELS:
        for shape in (1, 28, 28), (3, 5, 37):
            x = torch.rand(2, *shape)
            assert build_model(name, x, 2)(x).shape == (2, 2)


@pytest.mark.parametrize("channel_count", [1, 3])
def test_released_cnn_equals_the_layers_in_their_usual_order_and_format(channel_count):
    x = torch.randn(6, channel_count, 9, 12, dtype=torch.float64)
    model = build_released_cnn((channel_count, 9, 12), 5, width=1).double()
    layers = [layer for layer in model if list(layer.parameters())]
    hidden = x
    for first, norm, second in batched(layers[:-1], 3):
        hidden = second(norm(first(hidden)).relu()).relu()
        hidden = torch.nn.functional.max_pool2d(hidden, 2, ceil_mode=True)
    observed, expected = (
        (logits, *torch.autograd.grad(logits.square().sum(), model.parameters()))
        for logits in (model(x), layers[-1](hidden.flatten(1)))
    )
    torch.testing.assert_close(observed, expected)


@pytest.mark.parametrize("name", ["narrow-cnn", "wrn-16-1"])
def test_blending_after_the_affine_prefix_equals_blending_the_images(name):
    x = torch.rand(6, 3, 8, 12, dtype=torch.float64)
    model = build_model(name, x, 2).double().eval()
    plan = coo_array(np.full((3, 3), 1 / 9))
    displacement = Displacement(Samples(x, torch.arange(6) % 2, torch.arange(6)), 2, plan, "linear")
    (logits,) = compute_logits(model, displacement, [0.25])
    torch.testing.assert_close(logits, model(0.75 * x[plan.row] + 0.25 * x[3 + plan.col]))
