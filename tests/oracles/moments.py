"""Moment generating functions in 60-digit arithmetic."""

import mpmath as mp


@mp.workdps(60)
def compute_log_moment(values, probabilities, rate):
    """Compute log E exp(λ (X − E X)) at λ = `rate`, directly from its definition."""
    mean = _compute_mean(values, probabilities)
    return float(mp.log(_compute_mean([mp.exp(rate * (v - mean)) for v in values], probabilities)))


@mp.workdps(60)
def compute_two_point_log_moment(values, probabilities, rate):
    """Compute the log moment of the distribution on min and max of `values` with the same mean."""
    low, high, mean = min(values), max(values), _compute_mean(values, probabilities)
    return compute_log_moment([low, high], [high - mean, mean - low], rate) if low < high else 0.0


def _compute_mean(values, weights):
    return mp.fdot(values, weights) / mp.fsum(weights)
