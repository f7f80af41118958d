import numpy as np
import torch
from scipy.stats import multivariate_normal

from taskspace.studies.transfer_distance.vae import VAE, _train_vae


def test_on_gaussian_images_the_loss_falls_to_their_entropy_and_no_further():
    """The images have two factors and isotropic noise, which this VAE can represent exactly."""
    rng = np.random.default_rng(0)
    factors = 0.2 * rng.normal(size=(12, 2))
    distribution = multivariate_normal(cov=factors @ factors.T + 0.1**2 * np.eye(12))
    x, held_out = distribution.rvs((2, 4000), rng)
    entropy = -distribution.logpdf(held_out).mean() / 12
    independent_pixel_loss = np.log(2 * np.pi * np.e * held_out.var(0)).mean() / 2

    rows = (torch.tensor(part).float() for part in (x, held_out))
    losses = _train_vae(VAE(12, seed=0), *rows, steps=2000, seed=0)
    assert entropy < min(losses) <= losses[-1] < entropy + (independent_pixel_loss - entropy) / 10
