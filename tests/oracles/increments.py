"""The toy's loss increments, without the engine's panels or its split of the absolute value."""

import mpmath as mp
import numpy as np
from scipy.integrate import quad
from scipy.optimize import brentq
from scipy.special import expit


def compute_increment(task, before, after):
    """Compute E|Δℓ| between two classifiers (slope, bias), by QUADPACK on the absolute value."""
    linear_functions = before, after, np.subtract(after, before)

    def integrate_class(sign, mean, sd):
        def evaluate_integrand(z):
            loss_before, loss_after = (
                np.logaddexp(0, sign * (slope * (mean + sd * z) + bias))
                for slope, bias in (before, after)
            )
            return abs(loss_after - loss_before) * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)

        breakpoints = [
            (logit - bias - slope * mean) / (slope * sd)
            for slope, bias in linear_functions
            for logit in (-30, 0, 30)
            if abs(logit - bias - slope * mean) < 12 * abs(slope * sd)
        ]
        # Nearly equal breakpoints would give QUADPACK an interval that it cannot bisect.
        points = np.unique(np.round([0, *breakpoints], 10))
        integral, _ = quad(
            evaluate_integrand, -13, 13, points=points, epsabs=1e-13, epsrel=1e-11, limit=200
        )
        return integral

    return np.mean([integrate_class(1 - 2 * y, task.means[y], task.sds[y]) for y in (0, 1)])


@mp.workdps(20)
def compute_translation_total(half_gap, shift, step_count):
    """Compute T_K in mpmath, for classes N(±`half_gap`, 1) that are translated by `shift`.

    The optimal slope is 2·half_gap. Relative to the task at its end, every step is identical: the
    logit decreases by slope·shift/K at all x, so the loss change has one sign on each class.
    """
    slope = 2 * mp.mpf(half_gap)
    logit_step = slope * shift / step_count

    def evaluate_integrand(z):
        logit = slope * (half_gap + z)
        change = mp.log1p(mp.exp(logit_step - logit)) - mp.log1p(mp.exp(-logit_step - logit))
        return mp.npdf(z) * change

    integral = mp.quad(evaluate_integrand, [-12, -4, -2, 0, 2, 12], method="gauss-legendre")
    return float(step_count * integral / 2)


def approximate_translation_total(half_gap, shift, step_count, rule):
    """Compute the same T_K with a fixed quadrature `rule` for both the slope and the means."""
    nodes, weights = rule
    x = half_gap + nodes
    slope = brentq(lambda a: weights @ (x * expit(-a * x)), half_gap, 4 * half_gap, xtol=1e-14)
    logit_step = slope * shift / step_count
    change = np.logaddexp(0, logit_step - slope * x) - np.logaddexp(0, -logit_step - slope * x)
    return step_count * weights @ change / 2
