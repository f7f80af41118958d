"""Check the jobs of an experiment's smoke scale against direct calls of `distance`."""

from collections import Counter
from dataclasses import replace

import pytest
import torch

from taskspace.data.loading import load_task
from taskspace.data.task import as_task
from taskspace.models.mlp import mlp
from taskspace.studies.transfer_distance.grouping import group_records
from taskspace.transfer import PRESETS, GradientFlowSettings, distance
from tests.claims.experiments import for_claims
from tests.claims.transfer_distance.records import compute_smoke_records


def make_direct_call_check(*claims):
    """Return a check for each of `claims`. Assign it to a test name in their file."""

    @for_claims(*claims)
    def test(evidence, claim):
        """At the smoke scale, the first and the last length of each method are those of a direct
        call of `distance`, on images selected one by one, with the preset changed field by field.
        This tests that the settings are passed on; the engine's tests have the oracles."""
        records = compute_smoke_records(evidence)
        groups = group_records(records, "method", "preset", "replicate").values()
        for record in {id(r): r for group in groups for r in (group[0], group[-1])}.values():
            seed = record.seed + 10**6 * record.settings.replicate
            expected = _compute_distance(record.settings, seed)
            evidence.at_most(
                "Difference", abs(record.value - expected.value), 1e-5 * expected.value
            )
            accuracies = expected.path.held_out_accuracy
            assert record.endpoint_accuracies == pytest.approx([accuracies[0], accuracies[-1]])

    return test


def select_images(name, settings, block_index=0):
    """Return a smoke task at full size, with block `block_index` of each class's training rows."""
    task, counts, rows = load_task(name), Counter(), []
    class_count = len(task.classes)
    test_counts = (sum(task.y[::5] == label) for label in range(class_count))
    test_count = min(settings.held_out_size // class_count, *test_counts)
    for row, label in enumerate(task.y.tolist()):
        is_test = row % 5 == 0
        block_size = test_count if is_test else settings.training_size // class_count
        if counts[label, is_test] // block_size == (0 if is_test else block_index):
            rows.append(row)
        counts[label, is_test] += 1
    return as_task((task.x[rows], task.y[rows]), held_out=[row % 5 == 0 for row in rows])


def _compute_distance(settings, seed):
    """Call `distance` for a job's `settings`, without the study's code.

    The probe takes full-size digits, which a nearest-neighbour lookup recovers from the downsampled
    ones.
    """
    source, target = settings.pair
    originals = (
        select_images(source, settings),
        select_images(target, settings, settings.disjoint_target),
    )
    size = settings.image_size or 8
    shape = -1, 1, size, 8 // size, size, 8 // size
    tasks = [replace(task, x=task.x.view(shape).mean((3, 5))) for task in originals]
    downsampled, full_size = (
        torch.cat([task.x.flatten(1) for task in pair]) for pair in (tasks, originals)
    )
    probe = torch.nn.Sequential(torch.nn.Flatten(), mlp([64, 16, 16], seed=0))
    probe[0].forward = lambda x: full_size[
        (x.flatten(1)[:, None] - downsampled).abs().sum(2).argmin(1)
    ]
    options = {"method": settings.method, "settings": _apply_to_preset(settings), "seed": seed}
    return distance(*tasks, settings.model, probe=probe, **options)


def _apply_to_preset(settings):
    """Return the engine's settings for a job, independently of `build_engine_settings`."""
    preset, divisor = PRESETS[settings.preset].settings, settings.step_divisor
    fields = {k: v for k, v in settings if k in type(preset).model_fields and v is not None}
    if isinstance(tracking := preset.tracking, GradientFlowSettings):
        tracking = GradientFlowSettings(kappa=settings.kappa)
    else:
        tracking = tracking.replace(
            epochs=tracking.epochs // divisor,
            rate=tracking.rate * divisor,
            batch=settings.batch_size or tracking.batch,
            augment=settings.augment,
        )
    training = preset.training.replace(epochs=settings.source_epochs)
    if training.optimiser == "sgd":
        training = training.replace(rate=settings.source_rate, augment=settings.augment)
    return preset.replace(**fields, tracking=tracking, training=training, following=None)
