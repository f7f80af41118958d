"""Meta-train a learner, with a checkpoint in the cache at each step that is measured.

A checkpoint's key includes the source of the training code and excludes the measurement settings.
So a change to the training code invalidates it, and a change to the analysis does not.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import torch

from taskspace.experiments.cache import Cache, compute_cache_key
from taskspace.experiments.seeding import create_generator
from taskspace.meta import MAML
from taskspace.meta.training import MetaTrainer
from taskspace.studies.subspace.training_settings import TaskFamily, TrainingSettings


def train_in_stages(
    settings: TrainingSettings,
    family: TaskFamily,
    data_hashes: Mapping[str, str],
    seed: int,
    device: torch.device,
    step_counts: Sequence[int],
) -> Iterator[MAML]:
    """Yield the same learner after each of the ascending `step_counts` of meta-training."""
    learner = settings.build_learner(family, seed, device)
    generator = create_generator(seed, "training")
    trainer = MetaTrainer(
        learner,
        partial(family.sample, settings.meta_batch_size, generator),
        rate=settings.meta_rate,
        factor_rate=settings.factor_rate,
        clip=settings.max_gradient_norm,
        generator=generator,
    )
    cache, key_settings = Cache(), settings.model_dump(include=set(TrainingSettings.model_fields))
    for step in step_counts:
        key = compute_cache_key(__name__, device, key_settings, dict(data_hashes), seed, step)
        if step and (checkpoint := cache.read(key)):
            with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
                trainer.restore_state(checkpoint)
        elif step:
            trainer.train_until(step)
            if lock := cache.try_lock(key):  # Otherwise another process is writing this checkpoint.
                try:
                    cache.write(key, trainer.serialize_state())
                finally:
                    lock.release()
        yield learner
