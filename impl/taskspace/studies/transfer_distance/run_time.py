"""A rough model of a transfer job's run time."""

from taskspace.studies.transfer_distance.settings import TransferSettings
from taskspace.transfer import GradientFlowSettings

_TRAINING_SECONDS_PER_IMAGE = {
    "logistic": 1e-5,
    "mlp": 2e-5,
    "small-cnn": 4e-5,
    "narrow-cnn": 1.2e-3,
    "wrn-16-1": 3e-3,
    "released-cnn": 8e-3,
    "wrn-16-4": 4e-2,
}
"""For one forward and backward pass at 32 × 32 pixels, on one CPU core."""
_SECONDS_PER_STEP = 8e-4
_SECONDS_PER_CHECKPOINT = 8e-3
_INFERENCE_SHARE = 1 / 3
_FLOW_GRADIENTS_PER_STEP = 10


def estimate_seconds(settings: TransferSettings, speed: float) -> float:
    """Estimate the run time from the number of image passes, at `speed` times a CPU core's.

    Work that jobs share, such as the source's training, is excluded.
    """
    if "source model" not in settings.prerequisites:
        return 1.0
    if settings.study == "direct-minimisation":
        return 0.04 * (settings.build_engine_settings().rounds + 3 * settings.descent_steps)
    engine_settings, training_size = settings.build_engine_settings(), settings.training_size
    if isinstance(tracking := engine_settings.tracking, GradientFlowSettings):
        step_count, batch_size = tracking.steps * _FLOW_GRADIENTS_PER_STEP, training_size
    else:
        step_count = tracking.epochs * (
            tracking.steps_per_epoch or training_size // tracking.batch + 1
        )
        batch_size = tracking.batch
    runs_loop = settings.method == "coupled" and settings.study in ("distance", "proximal-growth")
    round_count = min(engine_settings.rounds, 5) if runs_loop else 1
    measured_image_count = 3 * engine_settings.checkpoints * training_size * round_count
    cost_image_count = (
        2
        * engine_settings.cost_checkpoints
        * training_size
        * engine_settings.block_size
        * (round_count - 1)
    )
    image_count = round_count * step_count * batch_size
    image_count += int(_INFERENCE_SHARE * (measured_image_count + cost_image_count))
    pixel_share = ((settings.image_size or 32) / 32) ** 2
    image_seconds = _TRAINING_SECONDS_PER_IMAGE.get(settings.model, 1e-3) * pixel_share / speed
    overhead_seconds = round_count * step_count * _SECONDS_PER_STEP
    overhead_seconds += sum(settings.checkpoint_counts) * _SECONDS_PER_CHECKPOINT
    return overhead_seconds + image_count * image_seconds
