"""The length B of σ(wx) at the single input x = 1 + τ, whose mean label is p = 2/3 + 2τ/15.

It is computed in mpmath, without a transport plan or a point cloud.
"""

import mpmath as mp


def compute_exact_minimiser_length():
    """Integrate B along w = logit(p)/x, which falls and then rises, so the speed has one kink."""

    def compute_signed_speed(tau):
        p = (10 + 2 * tau) / 15
        return mp.sqrt(p * (1 - p)) * (2 / (15 * p * (1 - p)) - mp.log(p / (1 - p)) / (1 + tau))

    kink = mp.findroot(compute_signed_speed, 0.5)
    return float(
        mp.quad(compute_signed_speed, [kink, 1]) - mp.quad(compute_signed_speed, [0, kink])
    )


@mp.workdps(40)
def compute_exact_descent_length(learning_rate, step_count):
    """Sum √(2 KL) over the steps of gradient descent, from the source's minimiser w = log 2."""
    weight, length = mp.log(2), 0
    for k in range(step_count):
        x = 1 + mp.mpf(2 * k + 1) / (2 * step_count)
        p = mp.sigmoid(weight * x)
        weight -= learning_rate * x * (p - (8 + 2 * x) / 15)
        q = mp.sigmoid(weight * x)
        length += mp.sqrt(2 * (p * mp.log(p / q) + (1 - p) * mp.log((1 - p) / (1 - q))))
    return float(length)
