"""Fisher lengths by SciPy's adaptive quadrature, from analytically derived velocities."""

import math

import numpy as np
from scipy.integrate import quad
from scipy.special import expit


def _integrate_speed(speed):
    return quad(speed, 0, 1, epsabs=1e-11, epsrel=1e-11, points=np.linspace(0, 1, 9), limit=500)[0]


def compute_polynomial_length(coefficients):
    """Compute the length of the curve of logits Σ tᵏ coefficients[k], for t from 0 to 1."""
    coefficients = np.asarray(coefficients)
    powers = np.arange(len(coefficients))

    def compute_speed(t):
        z = t**powers @ coefficients
        velocity = powers[1:] * t ** powers[:-1] @ coefficients[1:]
        mass = np.exp(z - z.max())
        return math.sqrt(mass @ np.subtract.outer(velocity, velocity) ** 2 @ mass / 2) / mass.sum()

    return _integrate_speed(compute_speed)


def compute_probability_line_length(p, q):
    """Compute the length of the straight line from the probabilities `p` to `q`."""
    p, q = np.asarray(p), np.asarray(q)
    return _integrate_speed(lambda t: math.sqrt(np.sum((q - p) ** 2 / ((1 - t) * p + t * q))))


def compute_logistic_line_lengths(inputs, start, end):
    """Compute A and B of logistic regression on the line of (slope, bias) from `start` to `end`."""
    start_logits, end_logits = (slope * np.asarray(inputs) + bias for slope, bias in (start, end))
    velocity = end_logits - start_logits

    def compute_rms_speed(t):
        z = start_logits + t * velocity
        return math.sqrt(np.mean(expit(z) * expit(-z) * velocity**2))

    arcs = 2 * abs(np.arctan(np.exp(end_logits / 2)) - np.arctan(np.exp(start_logits / 2)))
    return _integrate_speed(compute_rms_speed), arcs.mean()
