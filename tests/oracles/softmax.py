"""Softmax quantities and a small network in mpmath, directly from their definitions."""

import mpmath as mp

DIGITS = 400
"""The decimal precision that resolves a step of 1e-60 in a class of probability 1e-200."""


def compute_log_probabilities(logits):
    logits = [mp.mpf(z) for z in logits]
    log_normaliser = mp.log(mp.fsum(map(mp.exp, logits)))
    return [z - log_normaliser for z in logits]


def compute_kl(logits, other_logits):
    """Compute KL(softmax(`logits`) ‖ softmax(`other_logits`))."""
    pairs = zip(*map(compute_log_probabilities, (logits, other_logits)), strict=True)
    return max(mp.fsum(mp.exp(log_p) * (log_p - log_q) for log_p, log_q in pairs), mp.mpf(0))


def compute_central_moment(logits, values, order):
    """Compute a central moment of `values` under softmax(`logits`)."""
    probabilities = map(mp.exp, compute_log_probabilities(logits))
    pairs = list(zip(probabilities, map(mp.mpf, values), strict=True))
    mean = mp.fsum(p * v for p, v in pairs)
    return mp.fsum(p * (v - mean) ** order for p, v in pairs)


def evaluate_tanh_network(layers, direction, step_size, x):
    """Compute the logits at the weights `layers` + `step_size` · `direction`.

    `layers` and `direction` each contain one (matrix, bias) pair per layer.
    """
    activations = mp.matrix(list(x))
    for depth, (layer, step) in enumerate(zip(layers, direction, strict=True)):
        weight, bias = (
            mp.matrix(value.tolist()) + step_size * mp.matrix(change.tolist())
            for value, change in zip(layer, step, strict=True)
        )
        activations = weight * (activations.apply(mp.tanh) if depth else activations) + bias
    return list(activations)


def compute_sphere_distance(p, q):
    """Compute 2 arccos Σ √(pq), for masses that need not sum to exactly 1."""
    overlap = mp.fsum(mp.sqrt(mp.mpf(a) * b) for a, b in zip(p, q, strict=True))
    return 2 * mp.acos(min(overlap / mp.sqrt(mp.fsum(p) * mp.fsum(q)), 1))
