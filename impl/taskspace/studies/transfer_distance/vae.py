"""A variational autoencoder (Kingma & Welling, 2014), trained on one task and then on another."""

import math

import torch
from torch import Tensor, nn

from taskspace.models.copying import clone_module
from taskspace.models.mlp import mlp
from taskspace.studies.transfer_distance.measurements import MethodResult
from taskspace.studies.transfer_distance.settings import TransferSettings
from taskspace.transfer.problem import TransferProblem
from taskspace.transfer.samples import Samples
from taskspace.transfer.training.reproducibility import use_seeded_training

_HIDDEN_SIZE = 64
_LATENT_SIZE = 8
_BATCH_SIZE = 48
_LEARNING_RATE = 3e-3
_EVALUATION_COUNT = 20


class VAE(nn.Module):
    """A VAE with a standard normal prior, and Gaussian pixels that share one learned variance."""

    def __init__(self, pixel_count: int, *, seed: int) -> None:
        super().__init__()
        self.encoder = mlp(
            [pixel_count, _HIDDEN_SIZE, 2 * _LATENT_SIZE], seed=2 * seed, activation=nn.SiLU
        )
        self.decoder = mlp(
            [_LATENT_SIZE, _HIDDEN_SIZE, pixel_count], seed=2 * seed + 1, activation=nn.SiLU
        )
        self.log_variance = nn.Parameter(torch.tensor(-3.0))

    def forward(self, x: Tensor, generator: torch.Generator) -> Tensor:
        """Return the negative evidence lower bound in nats per pixel, from one code per row."""
        mean, log_variance = self.encoder(x).chunk(2, dim=1)
        noise = torch.randn(mean.shape, generator=generator).to(mean)
        error = self.decoder(mean + (log_variance / 2).exp() * noise) - x
        reconstruction = error.square().mean() / self.log_variance.exp() + self.log_variance
        kl = (mean.square() + log_variance.exp() - log_variance - 1).sum() / x.numel()
        loss: Tensor = (kl + math.log(2 * math.pi) + reconstruction) / 2
        return loss


def measure_vae_transfer(job_settings: TransferSettings, problem: TransferProblem) -> MethodResult:
    """Measure the target's held-out loss while a pretrained VAE trains on the target.

    Returns:
        The curve `transferred_loss` after pretraining on the source, and `baseline_loss` after
        pretraining on the target itself. `value` is the mean excess of the first over the second.
        `independent_pixel_loss` is the loss of independent Gaussian pixels; a VAE that has learned
        anything has a lower one.
    """
    source, target, held_out = (
        _flatten_images(samples, problem.device)
        for samples in (problem.source.training, problem.target.training, problem.target.held_out)
    )
    untrained, curves = VAE(source.shape[1], seed=problem.seed).to(problem.device), {}
    for name, pretraining_images in ("transferred_loss", source), ("baseline_loss", target):
        model = clone_module(untrained)
        _train_vae(model, pretraining_images, held_out, job_settings.vae_steps, problem.seed)
        curves[name] = _train_vae(
            model, target, held_out, job_settings.vae_steps // 5, problem.seed + 1
        )
    pixel_model = torch.distributions.Normal(target.mean(0), target.var(0).mean().sqrt())
    transferred, baseline = curves["transferred_loss"], curves["baseline_loss"]
    return MethodResult(
        value=(sum(transferred) - sum(baseline)) / len(baseline),
        curves=curves | {"independent_pixel_loss": [float(-pixel_model.log_prob(held_out).mean())]},
    )


def _flatten_images(samples: Samples, device: torch.device) -> Tensor:
    """Return the images as rows on `device`, shifted by −0.5."""
    return samples.x.flatten(1).to(device) - 0.5


def _train_vae(model: nn.Module, x: Tensor, held_out: Tensor, steps: int, seed: int) -> list[float]:
    """Train `model` with Adam. Return its loss on `held_out` at even intervals from step 0."""
    optimizer = torch.optim.Adam(model.parameters(), lr=_LEARNING_RATE, fused=True)
    generator, losses = torch.Generator().manual_seed(seed), []
    with use_seeded_training(model, seed):
        for step in range(steps):
            if step % math.ceil(steps / _EVALUATION_COUNT) == 0:
                with torch.no_grad():
                    losses.append(float(model(held_out, torch.Generator().manual_seed(0))))
            optimizer.zero_grad()
            batch = x[torch.randint(len(x), [_BATCH_SIZE], generator=generator)]
            model(batch, generator).backward()
            optimizer.step()
    return losses
