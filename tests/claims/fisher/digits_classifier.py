"""A small convolutional network trained on scikit-learn's handwritten digits."""

import copy
from functools import cache

import torch
from sklearn.datasets import load_digits
from torch import nn


@cache
def _train_digit_network():
    """Train the network once, and return it with its checkpoints, images and labels."""
    digits = load_digits()
    images = torch.tensor(digits.images[:300, None] / 16)
    labels = torch.tensor(digits.target[:300])
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        layers = nn.Conv2d(1, 16, 3), nn.BatchNorm2d(16), nn.GELU(), nn.Conv2d(16, 16, 3), nn.Tanh()
        model = nn.Sequential(*layers, nn.Flatten(), nn.Linear(256, 10)).double()
    optimiser = torch.optim.SGD(model.parameters(), lr=0.2)
    checkpoints = []
    for _ in range(30):
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(images), labels).backward()
        optimiser.step()
        checkpoints.append(copy.deepcopy(model.state_dict()))
    return model, checkpoints, images, labels


def load_digit_network():
    """Return a copy of the trained model, its 30 checkpoints, and its 300 images and labels."""
    return copy.deepcopy(_train_digit_network())


def build_random_step(model):
    """Return a fixed Gaussian step for each parameter of `model`, with a norm of about 1."""
    generator = torch.Generator().manual_seed(0)
    return {
        name: torch.randn(parameter.shape, generator=generator, dtype=torch.float64)
        / parameter.numel() ** 0.5
        for name, parameter in model.named_parameters()
    }
