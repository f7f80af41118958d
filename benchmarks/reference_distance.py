"""An unoptimized implementation of Eq. 12, which shares no code with the engine.

As the paper describes it, batches are built sample by sample, and the costs of all pairs are
computed at every checkpoint. The pairs of one block are evaluated as one batch.
"""

import copy
import math
import random

import numpy as np
import ot
import torch
from torch import Tensor, nn

from taskspace.transfer import MinibatchSettings, Settings

LabelledImages = tuple[Tensor, Tensor]


def compute_reference_distance(
    source: LabelledImages, target: LabelledImages, model: nn.Module, settings: Settings, seed: int
) -> float:
    """Return the length of the last round's path.

    Both tasks must have the same number of images, a multiple of the block size, and labels that
    index the outputs of `model`.
    """
    rng, size = random.Random(seed), settings.block_size
    image_count = len(source[0])
    (xs, ys), (xt, yt) = (
        (x[order], y[order])
        for x, y in (source, target)
        for order in [rng.sample(range(image_count), image_count)]
    )
    blocks = [slice(start, start + size) for start in range(0, image_count, size)]
    marginal = np.full(size, 1 / size)
    plans = [
        ot.emd(marginal, marginal, 1 - _compute_cosine_similarities(xs[b], xt[b])) for b in blocks
    ]
    for round_index in range(settings.rounds):
        costs = _compute_pair_costs(
            (xs, ys), (xt, yt), copy.deepcopy(model), blocks, plans, settings, rng
        )
        length = float(
            np.mean([(plan * cost).sum() for plan, cost in zip(plans, costs, strict=True)])
        )
        proximal_weight = settings.proximal * settings.proximal_growth**round_index
        plans = [
            _update_plan(marginal, cost, plan, proximal_weight)
            for plan, cost in zip(plans, costs, strict=True)
        ]
    return length


def _compute_pair_costs(
    source: LabelledImages,
    target: LabelledImages,
    model: nn.Module,
    blocks: list[slice],
    plans: list[np.ndarray],
    settings: Settings,
    rng: random.Random,
) -> list[np.ndarray]:
    """Train `model` along `plans` (Eq. 12c), and return each block's pair costs (Eq. 12b)."""
    (xs, ys), (xt, yt), sgd = source, target, settings.tracking
    assert isinstance(sgd, MinibatchSettings)
    step_count, size = sgd.epochs * sgd.steps_per_epoch, settings.block_size
    one_hot = torch.eye(int(yt.max()) + 1, device=xs.device)
    cumulative_masses = [plan.ravel().cumsum().tolist() for plan in plans]
    costs, previous_model = [np.zeros_like(plan) for plan in plans], copy.deepcopy(model)
    for step in range(step_count):
        if step % sgd.steps_per_epoch == 0:
            optimiser = torch.optim.SGD(
                model.parameters(), sgd.rate, momentum=sgd.momentum, weight_decay=sgd.weight_decay
            )
        mixing_weight, inputs, targets = _compute_mixing_weight((step + 0.5) / step_count), [], []
        for _ in range(sgd.batch):
            block = rng.randrange(len(blocks))
            (pair,) = rng.choices(range(size * size), cum_weights=cumulative_masses[block])
            i, j = (block * size + offset for offset in divmod(pair, size))
            inputs.append(_crop_and_flip((1 - mixing_weight) * xs[i] + mixing_weight * xt[j], rng))
            targets.append((1 - mixing_weight) * one_hot[ys[i]] + mixing_weight * one_hot[yt[j]])
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(torch.stack(inputs)), torch.stack(targets)).backward()
        optimiser.step()
        if (step + 1) % (step_count // settings.checkpoints) == 0:
            mixing_weight = _compute_mixing_weight(
                (step + 1) / step_count - 0.5 / settings.checkpoints
            )
            for block, cost in zip(blocks, costs, strict=True):
                pairs = (1 - mixing_weight) * xs[block, None] + mixing_weight * xt[None, block]
                x = pairs.flatten(0, 1)
                with torch.no_grad():
                    p, q = (net(x).double().log_softmax(1) for net in (previous_model, model))
                kl = (p.exp() * (p - q)).sum(1).clamp(min=0)
                cost += (2 * kl).sqrt().view(size, size).cpu().numpy()
            previous_model = copy.deepcopy(model)
    return costs


def _compute_mixing_weight(tau: float) -> float:
    """Return the target's weight in a blended sample at time `tau`."""
    return math.sin(math.pi / 2 * tau) ** 2


def _crop_and_flip(image: Tensor, rng: random.Random) -> Tensor:
    top, left = rng.randrange(9), rng.randrange(9)
    image = nn.functional.pad(image, [4] * 4)[:, top : top + 32, left : left + 32]
    return image.flip(2) if rng.random() < 0.5 else image


def _compute_cosine_similarities(x: Tensor, y: Tensor) -> np.ndarray:
    x, y = (nn.functional.normalize(points.flatten(1).double()) for points in (x, y))
    return (x @ y.T).cpu().numpy()


def _update_plan(
    marginal: np.ndarray, cost: np.ndarray, previous: np.ndarray, proximal_weight: float
) -> np.ndarray:
    """Minimize ⟨plan, cost⟩ + proximal_weight ‖plan − previous‖² (Eq. 12a)."""
    return ot.optim.cg(
        marginal,
        marginal,
        cost,
        proximal_weight,
        lambda g: ((g - previous) ** 2).sum(),
        lambda g: 2 * (g - previous),
        G0=previous,
    )
