"""The settings of the short jobs that `taskspace verify` replays."""

from typing import Any

_COMMON = {
    "inner_rate": 0.01,
    "inner_steps": 1,
    "meta_rate": 0.01,
    "meta_batch_size": 4,
    "max_gradient_norm": 10.0,
    "meta_steps": 6,
    "test_tasks": 24,
    "max_dimension": 6,
    "neighbours": 8,
}
_CURVES = _COMMON | {"amplitude_range": [0.1, 5.0], "input_range": [-5.0, 5.0]}
_CURVES |= {"support_size": 20, "query_size": 10, "hidden_sizes": [8, 8]}
_CLASSES = _COMMON | {"ways": 3, "shots": 2, "queries": 2, "inner_rate": 0.1}
_DECODER = {"embedding_sizes": [0, 2, 4], "decoder_tasks": 24, "decoder_steps": 10}

REFERENCE_SETTINGS: list[dict[str, Any]] = [
    _CURVES | _DECODER | {"sines": 3, "method": ["maml", "meta-curvature"]},
    _CURVES | {"family": "tied-sines", "sines": 4, "tie": ["linear", "quadratic"]},
    # Enough tasks and support points to exercise the estimator's test for a clear gap.
    _CURVES
    | {"sines": 1, "support_size": 1000, "hidden_sizes": [24, 24]}
    | {"test_tasks": 60, "meta_steps": 2},
    _CURVES | {"family": "phase", "inner_steps": 2},
    _CLASSES | _DECODER | {"family": "grid", "grid_size": 5, "noise": 0.1, "hidden_sizes": [8, 8]},
    _CLASSES
    | {"family": "digits", "filters": 4, "method": "meta-curvature"}
    | {"meta_steps": 2, "epochs": 2, "measured_epochs": [1]},
]
