"""Compare a result from any device and dtype with the reference result from the CPU in float64."""

import torch


def assert_close_to_reference(evidence, device, dtype, error, tolerance):
    """Assert that the relative `error` is at most `tolerance`, and record the margin.

    The CPU in float64 only repeats the reference computation, so its margin is not recorded.
    """
    __tracebackhide__ = True
    if device.type == "cpu" and dtype == torch.float64:
        assert error <= tolerance, f"two float64 runs on the CPU differ by {error}"
    else:
        evidence.at_most(f"Relative difference in {dtype}", error, tolerance)
