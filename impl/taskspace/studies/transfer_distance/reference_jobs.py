"""The settings of the short jobs that `taskspace verify` replays, by study."""

from typing import Any

_COMMON = {
    "pair": ["digits:0-1", "digits:2-4"],
    "training_size": 24,
    "held_out_size": 12,
    "model": "mlp",
    "probe": "untrained",
    "source_epochs": 3,
    "source_rate": 0.02,
    "checkpoints": 4,
    "cost_checkpoints": 2,
    "block_size": 6,
    "rounds": 2,
}
_PAPER = _COMMON | {"preset": "paper", "step_divisor": 60, "batch_size": 100}
_RELEASED = _COMMON | {"preset": "released", "step_divisor": 80, "batch_size": 100}
_DEFAULT = _COMMON | {"preset": "default", "checkpoints": 64, "kappa": 1, "rounds": 1}
_SCORES = ["task2vec", "w2-pixels", "w2-features", "leep", "logme", "h-score"]
_NETWORKS = ["small-cnn", "narrow-cnn", "wrn-16-1"]

REFERENCE_SETTINGS: dict[str, list[dict[str, Any]]] = {
    "distance": [
        _PAPER | {"augment": False, "image_size": 4},
        _RELEASED | {"method": ["coupled", "uncoupled", "fine-tuning"]},
        _RELEASED | {"replicate": True, "disjoint_target": True, "head": "matched", "rounds": 1},
        _DEFAULT | {"method": ["coupled", "uncoupled", "fine-tuning"]},
        _PAPER | {"method": _SCORES},
        # SGD's path through a ReLU network amplifies rounding errors, so these only train a source.
        _PAPER | {"method": "logme", "model": _NETWORKS, "source_epochs": 1, "source_rate": 0.001},
    ],
    "checkpoint-density": [_RELEASED | {"checkpoint_counts": [5, 50]}],
    "released-script": [_RELEASED | {"checkpoint_counts": [5, 10]}],
    "augmented-mixture": [_RELEASED | {"method": "uncoupled"}],
    "proximal-growth": [_RELEASED],
    "direct-minimisation": [
        _DEFAULT
        | {"model": "logistic", "training_size": 3, "rounds": 3, "kappa": 30}
        | {"descent_steps": 1}  # Later steps depend on rounding at the kinks of the projection.
    ],
    "vae": [_PAPER | {"vae_steps": 20}],
}
