"""LEEP, LogME and the H-score, each computed directly from its definition with dense matrices."""

import math

import numpy as np
from scipy.optimize import minimize


def compute_leep(theta, labels):
    sample_count, source_class_count = np.shape(theta)
    total = 0.0
    for row, label in zip(theta, labels, strict=True):
        likelihood = 0.0
        for z in range(source_class_count):
            marginal = sum(theta[k][z] for k in range(sample_count)) / sample_count
            joint = (
                sum(theta[k][z] for k in range(sample_count) if labels[k] == label) / sample_count
            )
            likelihood += joint / marginal * row[z] if marginal else 0
        total += math.log(likelihood)
    return total / sample_count


def compute_logme(features, labels, noise_floor=1e-8):
    """Maximise the Gaussian likelihood over both log variances, from four starting points."""
    gram, sample_count = features @ features.T, len(features)
    gram = gram / gram.diagonal().mean()

    def compute_loss(log_variances, y):
        covariance = np.exp(log_variances[0]) * gram + np.exp(log_variances[1]) * np.eye(
            sample_count
        )
        misfit = y @ np.linalg.solve(covariance, y)
        return (np.linalg.slogdet(2 * np.pi * covariance)[1] + misfit) / (2 * sample_count)

    bounds = [(-30, 8), (math.log(noise_floor), 2)]
    limits = {"bounds": bounds, "options": {"ftol": 1e-14, "gtol": 1e-9}}
    min_losses = [
        min(
            minimize(compute_loss, start, (y,), "L-BFGS-B", "3-point", **limits).fun
            for start in [(-5, -1), (-2, -2), (-1, -5), (-1, bounds[1][0])]
        )
        for y in (labels == np.unique(labels)[:, None]).astype(float)
    ]
    return -np.mean(min_losses)


def compute_h_score(features, labels, ridge=0.0):
    class_means = np.array([features[labels == label].mean(axis=0) for label in labels])
    total, between = (np.cov(rows.T, bias=True) for rows in (features, class_means))
    return np.trace(np.linalg.pinv(total + ridge * np.eye(len(total))) @ between)
