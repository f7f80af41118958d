"""The toy's minimiser path, without the engine's panels, Newton steps or implicit derivative.

A `rule` is a pair (nodes, weights) for the standard normal distribution. A `sample` is a triple
(features, labels, masses), where the features are the rows x and 1. Lengths are arrays (A, B, TV).
"""

from functools import partial
from itertools import pairwise, product

import mpmath as mp
import numpy as np
from scipy.optimize import root
from scipy.special import expit

_LEGENDRE_NODES, _LEGENDRE_WEIGHTS = np.polynomial.legendre.leggauss(120)


def build_hermite_rule(node_count):
    z, weight = np.polynomial.hermite_e.hermegauss(node_count)
    return z, weight / weight.sum()


def build_trapezoid_rule(node_count):
    z = np.linspace(-9, 9, node_count)
    weight = np.exp(-(z**2) / 2)
    return z, weight / weight.sum()


def compute_minimiser(source, target, interpolation, tau, rule):
    """Compute the (slope, bias) with the minimum loss at `tau`."""
    return _fit_classifier(*_build_sample(source, target, interpolation, rule, tau), np.zeros(2))


def compute_polyline_lengths(source, target, interpolation, rule, step_count, *, uniform=False):
    """Sum the lengths of `step_count` chords of the path, with `rule` for each Gaussian.

    The steps in τ are shortest near both ends. With `uniform` they are equal, which is too coarse
    at the ends of a mixture.
    """
    if uniform:
        times = np.linspace(0, 1, step_count + 1)
    else:
        times = (1 - np.cos(np.linspace(0, np.pi, step_count + 1))) / 2
    return compute_chord_lengths(partial(_build_sample, source, target, interpolation, rule), times)


def compute_chord_lengths(build_sample, times):
    """Sum the lengths of the chords between the minimisers of `build_sample(τ)` at `times`."""
    classifier = _fit_classifier(*build_sample(0), np.zeros(2))
    lengths = np.zeros(3)
    for start, end in pairwise(times):
        previous, classifier = classifier, _fit_classifier(*build_sample(end), classifier)
        features, y, mass = build_sample((start + end) / 2)
        p = expit((previous + classifier) / 2 @ features)
        lengths += _compute_step_lengths(p, y, mass, abs((classifier - previous) @ features))
    return lengths


def compute_lengths(source, target, interpolation, *, step=0.025):
    """Compute the lengths to eight digits.

    Tasks over twenty standard deviations apart need a smaller `step`. With logit τ = sinh t, the
    speed is smooth in t and decays at both ends, so equal steps in t converge geometrically. The
    velocity is a central difference.
    """
    problem, rule, half_width = (source, target, interpolation), build_trapezoid_rule(161), 1e-4
    classifier, lengths = compute_minimiser(*problem, 0, rule), np.zeros(3)
    for t in np.arange(-4.1, 4.1, step):
        earlier, later = (
            _fit_classifier(*_build_sample(*problem, rule, expit(np.sinh(t) + du)), classifier)
            for du in (-half_width, half_width)
        )
        classifier = (earlier + later) / 2
        change = (later - earlier) / (2 * half_width) * np.cosh(t) * step
        kink = -change[1] / change[0] if change[0] else 0.0
        x, y, mass = _build_split_quadrature(*problem, expit(np.sinh(t)), kink)
        p = expit(classifier[0] * x + classifier[1])
        lengths += _compute_step_lengths(p, y, mass, abs(change[0] * x + change[1]))
    return lengths


@mp.workdps(30)
def compute_rescaling_lengths(half_gap, sd, factor):
    """Compute the lengths of displacing classes N(±half_gap, sd²) to the task scaled by `factor`.

    The optimal logit at x = mean + sd·z is then a fixed function ℓ(z), and at a fixed x it changes
    at the rate −ℓ · d log(scale). So each length is |log factor| times one mpmath integral over z.
    """
    ratio = mp.mpf(half_gap) / sd

    def compute_mean(function):
        def evaluate_integrand(z):
            logit = 2 * ratio * (ratio + z)
            return mp.npdf(z) * function(mp.sigmoid(logit), abs(logit))

        return mp.quad(evaluate_integrand, [-14, -ratio - 2, -ratio, -ratio + 2, 14])

    speeds = (
        mp.sqrt(compute_mean(lambda p, rate: p * (1 - p) * rate**2)),
        compute_mean(lambda p, rate: mp.sqrt(p * (1 - p)) * rate),
        compute_mean(lambda p, rate: (1 - p) * rate),
    )
    return np.array([float(abs(mp.log(factor)) * speed) for speed in speeds])


@mp.workdps(20)
def compute_translation_lengths(half_gap, sd, shift):
    """Compute the lengths of displacing classes N(±half_gap, sd²) by `shift`, in mpmath.

    The optimal logit is Bayes's, of slope 2·half_gap/sd², and at a fixed x it changes at the rate
    −slope·shift. With r = half_gap/sd, E √(p(1−p)) is exp(−r²/2)/2, and E |p − y| = 2 E p(1−p).
    """
    r = mp.mpf(half_gap) / sd
    # E p(1−p) = ½ ∫ f₀f₁/(f₀ + f₁) dx, with the classes' densities f₀ and f₁.
    overlap = mp.exp(-(r**2) / 2) / 2
    variance = overlap * mp.quad(lambda z: mp.npdf(z) * mp.sech(r * z), [0, 1, 4, 12])
    logit_rate = abs(2 * r / sd * shift)
    means = mp.sqrt(variance), overlap, 2 * variance
    return np.array([float(logit_rate * mean) for mean in means])


def build_displaced_sample(source, target, cross_class_fraction, correlation, rule, tau):
    """Build the sample at `tau` under a non-optimal plan, with labels interpolated as in Eq. 8.

    The plan sends `cross_class_fraction` of each class to the other class, and the standardised
    endpoints of a pair are jointly Gaussian with this `correlation`. The toy's own displacement has
    a fraction of 0 and a correlation of 1.
    """
    z, weight = rule
    x, label, mass = [], [], []
    for source_class, target_class in product((0, 1), repeat=2):
        a, b = (1 - tau) * source.sds[source_class], tau * target.sds[target_class]
        mean = (1 - tau) * source.means[source_class] + tau * target.means[target_class]
        x.append(mean + np.sqrt(a**2 + b**2 + 2 * correlation * a * b) * z)
        label.append(np.full_like(z, (1 - tau) * source_class + tau * target_class))
        is_same_class = source_class == target_class
        fraction = 1 - cross_class_fraction if is_same_class else cross_class_fraction
        mass.append(weight * fraction / 2)
    x = np.concatenate(x)
    return np.array([x, np.ones_like(x)]), np.concatenate(label), np.concatenate(mass)


def _build_sample(source, target, interpolation, rule, tau):
    z, weight = rule
    clouds = [[task.means[y] + task.sds[y] * z for task in (source, target)] for y in (0, 1)]
    if interpolation == "displacement":
        x, mass = [(1 - tau) * s + tau * t for s, t in clouds], weight
    else:
        x, mass = [np.r_[s, t] for s, t in clouds], np.r_[(1 - tau) * weight, tau * weight]
    x = np.concatenate(x)
    return np.array([x, np.ones_like(x)]), np.repeat([0, 1], len(mass)), np.tile(mass, 2) / 2


def _build_split_quadrature(source, target, interpolation, tau, kink):
    """Return inputs, labels and masses, with a Gauss–Legendre rule on each side of x = `kink`."""
    task_mass = np.array([1 - tau, tau])
    means, sds = np.array([source.means, target.means]), np.array([source.sds, target.sds])
    if interpolation == "displacement":
        means, sds, task_mass = task_mass @ means, task_mass @ sds, np.ones(1)
    means, sds, task_mass = means.reshape(-1, 1), sds.reshape(-1, 1), task_mass.repeat(2)[:, None]
    z_kink = np.clip((kink - means) / sds, -9, 9)
    z = np.hstack([(z_kink + end) / 2 + (z_kink - end) / 2 * _LEGENDRE_NODES for end in (-9, 9)])
    weights = np.hstack([abs(z_kink - end) / 2 * _LEGENDRE_WEIGHTS for end in (-9, 9)])
    mass = task_mass / 2 * weights * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
    return (means + sds * z).ravel(), (np.arange(len(z)) % 2).repeat(z.shape[1]), mass.ravel()


def _fit_classifier(features, y, mass, initial_guess):
    def compute_gradient(w):
        return features @ (mass * (expit(w @ features) - y))

    def compute_hessian(w):
        return (features * mass * expit(w @ features) * expit(-w @ features)) @ features.T

    # The solver bounds its first step by the norm of a nonzero guess, so a tiny one is set to zero.
    initial_guess = initial_guess * (abs(initial_guess).max() > 1e-9)
    solution = root(compute_gradient, initial_guess, jac=compute_hessian, method="lm", tol=1e-14).x
    assert abs(compute_gradient(solution)).max() < 1e-9
    return solution


def _compute_step_lengths(p, y, mass, logit_change):
    """Compute (A, B, TV) of a small step that changes the logits by ±`logit_change`."""
    arc_length = np.sqrt(p * (1 - p)) * logit_change
    return np.sqrt(mass @ arc_length**2), mass @ arc_length, mass @ (abs(p - y) * logit_change)
