"""Compare the default distance's time and memory at two sizes, each in its own process.

The memory is what a run adds to that of the loaded libraries. The small run adds only 9 to 16 MiB,
so the ratio varies between about 6 and 11; take the median of several runs.
"""

from functools import partial
from pathlib import Path

import numpy as np
import torch

from benchmarks.common import CLASS_COUNT, BenchmarkRows, time_call
from taskspace.experiments.processes import LocalProcesses
from taskspace.transfer import distance

SAMPLE_COUNTS, FEATURE_COUNT = (500, 5000), 64


def run_benchmark(device: torch.device) -> BenchmarkRows:
    """Yield the measurements at both sizes, and their ratios."""
    measurements, thread_count = [], torch.get_num_threads()
    for sample_count in SAMPLE_COUNTS:
        with LocalProcesses(1) as executor:
            future = executor.submit(_profile_distance, sample_count, device, thread_count)
            measurements.append(future.result())
    small, large = measurements
    ratios = {f"{name}_ratio": large[name] / small[name] for name in ("seconds", "added_mib")}
    yield {**ratios, "small": small, "large": large}


def _profile_distance(
    sample_count: int, device: torch.device, thread_count: int
) -> dict[str, float]:
    torch.set_num_threads(thread_count)
    # A warm-up loads the libraries, so that their memory is not counted.
    distance(_generate_blobs(20, 0), _generate_blobs(20, 0), "logistic", device=device)
    baseline_bytes = _get_peak_bytes(device)
    tasks = _generate_blobs(sample_count, 0), _generate_blobs(sample_count, 1)
    result, seconds = time_call(partial(distance, *tasks, device=device), device)
    return {
        "samples": sample_count,
        "value": result.value,
        "rounds": len(result.rounds),
        "seconds": seconds,
        "added_mib": (_get_peak_bytes(device) - baseline_bytes) / 2**20,
        "peak_mib": _get_peak_bytes(device) / 2**20,
    }


def _generate_blobs(sample_count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the inputs and labels of Gaussian classes with random means."""
    rng, y = np.random.default_rng(seed), np.arange(sample_count) % CLASS_COUNT
    means = rng.normal(size=(CLASS_COUNT, FEATURE_COUNT))
    return means[y] + rng.normal(size=(sample_count, FEATURE_COUNT)), y


def _get_peak_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device)
    # This needs Linux. `ru_maxrss` would start from the parent process's peak.
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
