"""Time the H-score, W₂² and the Mantel test beside plain NumPy, POT and scikit-bio.

Each case first checks that both sides give the same value. A time is the minimum CPU time of
interleaved calls on one thread, and includes the validation of the inputs.
"""

import math
import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import ot
import torch
from scipy.spatial.distance import pdist, squareform
from threadpoolctl import threadpool_limits

from benchmarks.common import BenchmarkRows
from taskspace import mantel
from taskspace.arrays import FloatArray, IndexArray
from taskspace.transfer.scores import h_score
from taskspace.transport.large import compute_squared_wasserstein

type Case = tuple[str, Callable[[], float], Callable[[], float]]
"""A description, the engine's call and the peer's call."""

_REPEAT_COUNT = 3


def run_benchmark(device: torch.device) -> BenchmarkRows:
    """Yield the engine's and the peer's time for each case. These functions use only the CPU."""
    with threadpool_limits(1):
        for name, *calls in _generate_cases(np.random.default_rng(0)):
            ours, theirs = (call() for call in calls)
            if not math.isclose(ours, theirs, rel_tol=1e-6):
                raise RuntimeError(f"{name}: the engine gives {ours}, and the peer {theirs}")
            times = [[_measure_cpu_time(call) for call in calls] for _ in range(_REPEAT_COUNT)]
            seconds, peer_seconds = np.min(times, axis=0).round(4).tolist()
            ratio = round(seconds / peer_seconds, 2)
            yield {"case": name, "seconds": seconds, "peer_seconds": peer_seconds, "ratio": ratio}


def _measure_cpu_time(call: Callable[[], float]) -> float:
    start = time.process_time()
    call()
    return time.process_time() - start


def _generate_cases(rng: np.random.Generator) -> Iterator[Case]:
    for row_count, width in (500, 32), (5000, 512), (20_000, 256):
        labels = rng.integers(10, size=row_count)
        features = (rng.normal(size=(row_count, width)) + rng.normal(size=(10, width))[labels]) ** 2
        calls = (partial(score, features, labels) for score in (h_score, _compute_numpy_h_score))
        yield f"H-score, {row_count} × {width}, NumPy", *calls
    for row_count, width in (200, 64), (1000, 3072), (2500, 2048), (3000, 20):
        x, y = rng.random((2, row_count, width))
        calls = (partial(solve, x, y) for solve in (compute_squared_wasserstein, _compute_pot_cost))
        yield f"W₂², {row_count} × {width}, POT", *calls
    for task_count, permutation_count in (20, 9999), (60, 9999), (400, 9999), (1500, 199):
        x, y = (squareform(pdist(points)) for points in rng.normal(size=(2, task_count, 5)))
        calls = (partial(run, x, y, permutation_count) for run in (_run_mantel, _run_skbio_mantel))
        yield f"Mantel, {task_count} tasks, {permutation_count} permutations, scikit-bio", *calls


def _compute_numpy_h_score(features: FloatArray, labels: IndexArray) -> float:
    means = np.array([features[labels == label].mean(axis=0) for label in range(labels.max() + 1)])
    return float(np.trace(np.linalg.pinv(np.cov(features.T)) @ np.cov(means[labels].T)))


def _compute_pot_cost(x: FloatArray, y: FloatArray) -> float:
    return float(ot.emd2([], [], ot.dist(x, y), numItermax=10**9))


def _run_mantel(x: FloatArray, y: FloatArray, permutation_count: int) -> float:
    return mantel(x, y, samples=permutation_count).r


def _run_skbio_mantel(x: FloatArray, y: FloatArray, permutation_count: int) -> float:
    from skbio.stats.distance import mantel as skbio_mantel  # Only this benchmark needs it.

    return float(skbio_mantel(x, y, permutations=permutation_count, alternative="greater")[0])
